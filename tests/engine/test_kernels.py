"""Kernels against plain references."""

import itertools

import numpy as np
import pytest
from aiokafka.partitioner import murmur2
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from streamproc.engine.merge.density.borders import GAP_SHARE, chart
from streamproc.engine.merge.density.joins import after_joins, join_order
from streamproc.engine.merge.density.sites import pool
from streamproc.engine.merge.density.terrain import climb, survey
from streamproc.engine.merge.density.valleys import Rules, valley_depth
from streamproc.engine.merge.items import Items
from streamproc.engine.shard.cells import LEAF, cells_of
from streamproc.engine.shard.leaf_classes import THRESHOLD
from streamproc.engine.shard.leaf_index import index_leaves, near_leaf
from streamproc.engine.shard.reshaping import likelihood_loss
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import renumber
from streamproc.kernels.moments import add_point, new_gaussians
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.tree import LEAF_PARENTS, exact_nearest_leaf, new_tree, regrow
from tests.engine.streams import blob, cluster, mixture


def test_ids_go_where_kafkas_partitioner_puts_them(rng):
    keys = [rng.bytes(length) for length in rng.integers(20, size=300)]
    assert list(Texts.from_bytes(keys).partitions(12)) == [(murmur2(key) & 0x7FFFFFFF) % 12 for key in keys]


@pytest.mark.parametrize("strings", [[], [""], ["", "", "a"], ["é", "😀", ""], ["a\0", "b"]])
def test_texts_come_back_as_given(strings):
    texts = Texts.from_strings(strings)
    assert texts.to_strings() == strings
    assert Texts.concatenate([texts, texts]).take(np.arange(len(strings))[::-1].copy()).to_strings() == strings[::-1]


@pytest.mark.parametrize(("count", "dimensions"), [(5, 2), (300, 3), (1500, 2), (1500, 12), (400, 40)])
def test_nearest_neighbours_are_exact(rng, count, dimensions):
    points = mixture(rng, rng.uniform(-20, 20, (6, dimensions)), count)[0] + 1.7e9
    points[0] = 1e30
    rows, gaps = nearest_neighbours(points[1:], points, 9)
    distances = cdist(points[1:], points, "sqeuclidean")
    assert np.allclose(gaps, np.sort(distances)[:, :9]) and np.allclose(np.take_along_axis(distances, rows, 1), gaps)


@pytest.mark.parametrize("dimensions", [1, 2, 9])
def test_both_leaf_searches_match_a_scan(rng, dimensions):
    centres = rng.uniform(-20, 20, (12, dimensions))
    means, queries = mixture(rng, centres, 700)[0], mixture(rng, centres, 200)[0]
    tree = new_tree(700, dimensions, full=False)
    tree.nodes.weight[:700], tree.nodes.mean[:700] = 1, means
    regrow(tree, np.arange(700), np.inf)
    distances, leaf_index = cdist(queries, means), index_leaves(tree)
    assert [exact_nearest_leaf(tree, queries, row, -1)[0] for row in range(200)] == list(distances.argmin(axis=1))
    leaf_parents = tree.leaf_parents[: tree.state[LEAF_PARENTS]]
    for row, order in enumerate(np.argsort(cdist(queries, tree.nodes.mean[leaf_parents]))):
        searched = np.isin(tree.parent[:700], leaf_parents[order[:2]])
        assert distances[row, near_leaf(leaf_index, queries, row)] <= 1.001 * distances[row, searched].min()


@pytest.fixture
def terrain(rng):
    means, weights = mixture(rng, [(0, 0), (5, 0), (0, 6)], 300)[0], rng.integers(1, 9, 300).astype(float)
    return survey(pool(Items(weights, means, np.full((300, 2), 0.01), np.arange(300), np.full(300, -1, np.int32))))


def test_a_radius_is_the_mean_over_the_nearest_points(terrain):
    sites = terrain.sites
    for site, scale in itertools.product(range(0, 300, 13), range(3)):
        distances = np.sort(
            np.repeat(cdist(sites.means[[site]], sites.means, "sqeuclidean")[0], sites.weights.astype(int))
        )
        shares = np.clip(terrain.masses[site, scale] - np.arange(len(distances)), 0, 1)
        assert np.exp(terrain.log_radii[site, scale]) == pytest.approx(np.average(distances, weights=shares) + 0.02)


def test_joining_step_by_step_equals_charting_afresh(terrain):
    basins = climb(terrain)
    joins = join_order(terrain, basins, Rules())
    assert len(joins.depths) > 5
    for done, depth in enumerate(joins.depths):
        regions, borders = chart(terrain, renumber(after_joins(joins, done)[basins]))
        depths = [
            valley_depth(regions, borders, each, terrain.dimension, Rules()) for each in range(len(borders.links))
        ]
        assert depth == pytest.approx(min(depths))


def test_a_pass_is_the_highest_link_between_two_groups(terrain):
    basins, expected = climb(terrain), {}
    for site, place in np.ndindex(terrain.neighbours.shape):
        ends = [site, terrain.neighbours[site, place]]
        length = max(np.sqrt(terrain.gaps[site, place]) - np.sqrt(0.02), 1e-9)
        stretch = np.maximum(1, GAP_SHARE * length**2 / np.exp(terrain.log_radii[ends]))
        height = (terrain.density[ends] - terrain.dimension / 2 * np.log(stretch)).min(axis=0)
        if len(pair := tuple(np.unique(basins[ends]))) == 2:
            expected[pair] = np.maximum(expected.get(pair, -np.inf), height)
    borders = chart(terrain, basins)[1]
    assert list(map(tuple, borders.ends)) == sorted(expected)
    assert np.allclose(borders.passes, [expected[pair] for pair in sorted(expected)])


def test_a_valley_deepens_as_two_blobs_part(rng):
    offsets, sides, depths = rng.normal(size=(2000, 2)), np.arange(2000) % 2, []
    for distance in 0, 3, 4, 5:
        means = offsets + np.c_[distance * (sides - 0.5), np.zeros(2000)]
        terrain = survey(pool(Items(np.ones(2000), means, 0 * means, np.arange(2000), np.full(2000, -1, np.int32))))
        depths.append(valley_depth(*chart(terrain, (means[:, 0] > 0).astype(int)), 0, terrain.dimension, Rules()))
    assert depths == sorted(depths) and depths[0] < 0 < 1 < depths[-1]


@pytest.fixture
def cells(rng):
    return cluster(mixture(rng, [(0, 0), (9, 0)], 20_000)[0])[0]._shards[0]._cells


def test_fuzzy_classes_are_the_components_of_the_similar_leaves(cells):
    leaves, nodes = cells_of(cells, LEAF), cells.tree.nodes
    variances, means = nodes.spread[leaves] / nodes.weight[leaves], nodes.mean[leaves]
    similar = cdist(means, means, "sqeuclidean") <= -4 * np.log(THRESHOLD) * np.minimum.outer(variances, variances)
    assert (renumber(cells.classes[leaves].astype(int)) == renumber(connected_components(similar)[1].astype(int))).all()


def test_a_merge_costs_the_likelihood_that_it_loses(rng):
    parts, gaussians = [blob(rng, 0, 3000), blob(rng, 4, 1000, 2)], new_gaussians(2, 2, full=False)
    for node, part in enumerate(parts):
        for row in range(len(part)):
            add_point(gaussians, node, part, row, 1.0)
    first, second, both = (len(part) * np.log(part.var(axis=0).sum()) for part in [*parts, np.concatenate(parts)])
    gap = ((gaussians.mean[0] - gaussians.mean[1]) ** 2).sum()
    assert likelihood_loss(gaussians, 0, 1, gap) == pytest.approx(both - first - second, rel=0.01)
