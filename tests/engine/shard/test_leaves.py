"""The tree's search and the judging of leaves, against plain references; and how many leaves a stream gets."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans

from streamproc import StreamClusterer
from streamproc.engine.shard import constants, patches, resolution
from streamproc.engine.shard.clumps import _measure_pairs, judge_samples
from streamproc.engine.shard.leaf_index import LeafTree, Search, find_leaf
from streamproc.engine.shard.leaves import LEAF, cells_of, leaves_by_parent, reach, usual_distance
from streamproc.kernels.bisection import split_groups, two_means
from tests.engine.streams import agreement, cluster, mixture, names

NEAREST = Search(thorough=True, close=constants.THOROUGH_CLOSE, dimension=2.0, widest=np.inf)


def shard_of(points, **settings):
    return cluster(points, **settings)[0]._shards[0]


@pytest.mark.parametrize("dimensions", [1, 2, 9, 40])
def test_the_tree_finds_the_nearest_leaf_or_a_close_one(rng, dimensions):
    centres = rng.uniform(-20, 20, (12, dimensions))
    cells, queries = shard_of(mixture(rng, centres, 12_000)[0])._groups.cells(0), mixture(rng, centres, 100)[0]
    leaves, moments = cells_of(cells, LEAF), cells.moments
    distances = cdist(queries, moments.mean[leaves], "sqeuclidean")
    handicapped = distances + constants.VARIANCE_SHARE * moments.spread[leaves] / moments.weight[leaves]
    for search in NEAREST._replace(close=0.0), NEAREST, NEAREST._replace(thorough=False, close=constants.CLOSE):
        index = LeafTree().index(cells, search)
        for row in range(len(queries)):
            leaf, distance = find_leaf(index, cells, queries, row)
            column = np.searchsorted(leaves, leaf)
            assert distance == pytest.approx(distances[row, column])
            is_nearest = handicapped[row, column] <= 1.001 * handicapped[row].min()
            is_close = distance <= index.close * usual_distance(cells, leaf)
            assert is_nearest or is_close or (not index.thorough and distance <= reach(cells, leaf, 2.0))


def test_the_index_is_built_again_only_once_the_leaves_have_changed(rng):
    shard, tree = shard_of(rng.normal(size=(5000, 2))), LeafTree()
    blocks = tree.index(shard._groups.cells(0), NEAREST).blocks
    assert tree.index(shard._groups.cells(0), NEAREST._replace(dimension=3.0)).blocks is blocks
    shard._learners.of(0)._split(shard._points, np.array([shard._groups.cells(0).moments.weight.argmax()]))
    index = tree.index(shard._groups.cells(0), NEAREST)
    children = index.children[: index.parents]
    assert sorted(children[children >= 0]) == list(cells_of(shard._groups.cells(0), LEAF))


def test_a_weighted_cut_is_the_one_that_k_means_finds(rng):
    points, weights = mixture(rng, [(0, 0, 0), (4, 1, 0)], 200)[0] + 1e6, rng.integers(1, 9, 200)
    sides = KMeans(2, n_init=3, random_state=0).fit_predict(points, sample_weight=weights)
    assert agreement((two_means(points, weights.astype(float)) > 0).astype(int), sides) > 0.97


def test_groups_are_split_until_none_is_too_large(rng):
    points, groups = np.r_[rng.normal(size=(400, 2)), np.zeros((100, 2))], rng.integers(3, size=500)
    order, bounds = split_groups(points, np.arange(500), groups, 32)
    assert sorted(order) == list(range(500)) and np.diff(bounds).max() <= 32
    assert all(len(set(groups[rows])) == 1 for rows in np.split(order, bounds[1:-1]))


def judged(samples):
    """Each of these samples of points, which are all of one size."""
    shard = shard_of(np.concatenate(samples))
    return judge_samples(shard._points, np.arange(shard.points).reshape(len(samples), -1))


@pytest.mark.slow
@pytest.mark.parametrize("size", [constants.LEAF_SAMPLE, constants.PATCH_SAMPLE])
@pytest.mark.parametrize("dimensions", [1, 2, 8])
def test_even_samples_are_seldom_clumpy_and_separate_blobs_nearly_always(size, dimensions):
    rng, seldom = np.random.default_rng(0), 0.15 if dimensions == 1 else 0.08  # a line has the most chance gaps
    for draw in rng.uniform, rng.normal:
        assert (judged(draw(size=(300, size, dimensions))).clumpiness > constants.CLUMPY).mean() < seldom
    blobs = [mixture(rng, 15 * np.arange(3)[:, None] * np.eye(1, dimensions), size)[0] for _ in range(100)]
    assert (judged(blobs).clumpiness > constants.CLUMPY).mean() > 0.9


def test_copies_are_counted_and_many_copies_or_a_stray_are_set_apart(rng):
    samples = rng.normal(size=(4, 24, 3))
    samples[1, :3], samples[2, 10:20], samples[3, 5] = samples[1, 0], samples[2, 10], 50
    shapes = judged(samples)
    assert shapes.equal_pairs == pytest.approx([(pdist(sample) == 0).mean() for sample in samples])
    assert list(shapes.apart[[0, 1, 3]]) == [-1, -1, 3 * 24 + 5] and 10 <= shapes.apart[2] - 2 * 24 < 20


@pytest.mark.parametrize("count", [4, 24, 32, 33, 101, 128])
@pytest.mark.parametrize("tightness", [1, 1e-9])
def test_a_samples_distances_are_those_of_its_pairs(rng, count, tightness):
    points = 1e3 + rng.normal(size=(count, 5)) * np.where(np.arange(count) % 2, 1, tightness)[:, None]
    samples, found = np.where(np.arange(128) < count, np.arange(128), -1)[None], np.empty((1, 8128), np.float32)
    _measure_pairs(shard_of(points)._points, samples, np.empty((129, 5)), found, np.zeros(1), np.full(1, -1))
    found, expected = np.sort(found[found < np.inf]), np.sort(pdist(points, "sqeuclidean"))
    assert np.allclose(found / found[-1], expected / expected[-1], rtol=1e-4, atol=0)


def test_a_patch_is_the_siblings_that_near_pairs_link(rng):
    cells = shard_of(mixture(rng, 9 * rng.normal(size=(300, 3)), 20_000)[0])._groups.cells(0)
    leaves, moments = leaves_by_parent(cells), cells.moments
    weights, parents, known = (
        moments.weight[leaves],
        cells.records["parent"][leaves],
        cells.records["dimension"][leaves],
    )
    allowed = (1 / weights + constants.NEARBY / np.where(known > 0, known, 3.0)) * moments.spread[leaves]
    allowed = np.where(allowed > 0, allowed / np.maximum(weights - 1, 1), -np.inf)
    near = cdist(moments.mean[leaves], moments.mean[leaves], "sqeuclidean") <= allowed + allowed[:, None]
    expected = connected_components(near & (parents == parents[:, None]))[1]
    assert agreement(patches._find_patches(cells, leaves, 3.0), expected) == 1 and expected.max() > parents.max()


def test_a_review_measures_dimensions(rng):
    shard = shard_of(mixture(rng, rng.uniform(-20, 20, (12, 5)), 12_000)[0])
    points, cells = shard._points, shard._groups.cells(0)
    weights = cells.moments.weight
    leaves = np.flatnonzero((weights >= 6) & (weights <= constants.LEAF_SAMPLE))[:50]
    shapes = resolution.review(points, cells, leaves)
    assert len(leaves) == 50
    for leaf, dimension in zip(leaves, shapes.dimensions, strict=True):
        members = points.vectors.doubles[:12_000][points.records["cell"][:12_000] == leaf]
        distances = pdist(members, "sqeuclidean")
        assert dimension == pytest.approx(2 * distances.mean() ** 2 / distances.var(), rel=1e-3)


def test_leaves_stay_few_for_twenty_blobs_and_grow_for_five_thousand():
    rng = np.random.default_rng(0)
    assert shard_of(mixture(rng, 5 * rng.normal(size=(20, 16)), 150_000)[0], batch=10_000).leaves < 2500
    points, truth = mixture(rng, 5 * rng.normal(size=(5000, 16)), 150_000)
    model, labels = cluster(points, 10_000)
    assert model._shards[0].leaves >= 5000 and not model.advice
    assert agreement(labels, truth) > 0.95


def test_the_bound_holds_and_says_when_it_limits_the_result(rng):
    points = mixture(rng, 5 * rng.normal(size=(500, 16)), 20_000)[0]
    model = StreamClusterer(max_leaves=400)
    model.upsert(names("p", len(points)), points)
    model.refresh()
    assert len(model._shards[0].summary().cells.uids) <= 400
    assert any("--max-leaves" in advice for advice in model.advice)
    assert not cluster(mixture(rng, [(0, 0), (20, 0)], 20_000)[0], max_leaves=400)[0].advice
