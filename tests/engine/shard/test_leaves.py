"""The tree's search and the judging of leaves, against plain references; and how many leaves a stream gets."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from streamproc import StreamClusterer
from streamproc.engine.shard import resolution
from streamproc.engine.shard.leaf_index import VARIANCE_SHARE, find_leaf, index_leaves, suggest_leaves
from streamproc.engine.shard.leaves import LEAF, cells_of, reach, usual_distance
from streamproc.kernels.bisection import project, split_groups
from tests.engine.streams import agreement, cluster, mixture, names


def shard_of(points, **settings):
    return cluster(points, **settings)[0]._shards[0]


@pytest.mark.parametrize("dimensions", [1, 2, 9, 40])
def test_the_tree_finds_the_nearest_leaf_or_a_close_one(rng, dimensions):
    centres = rng.uniform(-20, 20, (12, dimensions))
    cells, queries = shard_of(mixture(rng, centres, 12_000)[0])._cells, mixture(rng, centres, 100)[0]
    leaves, moments = cells_of(cells, LEAF), cells.moments
    distances = cdist(queries, moments.mean[leaves], "sqeuclidean")
    handicapped = distances + VARIANCE_SHARE * moments.spread[leaves] / moments.weight[leaves]
    thorough = index_leaves(cells, True, True, 2.0)
    for index in thorough._replace(close=0.0), thorough, index_leaves(cells, True, False, 2.0):
        for row in range(len(queries)):
            leaf, distance = find_leaf(index, cells, queries, row)
            column = np.searchsorted(leaves, leaf)
            assert distance == pytest.approx(distances[row, column])
            is_nearest = handicapped[row, column] <= 1.001 * handicapped[row].min()
            is_close = distance <= index.close * usual_distance(cells, leaf)
            assert is_nearest or is_close or (not index.thorough and distance <= reach(cells, leaf, 2.0))


@pytest.mark.parametrize(("apart", "suggests"), [(1, True), (1e6, False)])
def test_a_product_finds_the_nearest_leaf_or_leaves_it_to_the_tree(rng, apart, suggests):
    centres = 1e9 + apart * rng.normal(size=(12, 80))
    cells, queries = shard_of(mixture(rng, centres, 4000)[0])._cells, mixture(rng, centres, 100)[0]
    leaves, moments = cells_of(cells, LEAF), cells.moments
    handicapped = cdist(queries, moments.mean[leaves], "sqeuclidean")
    handicapped += VARIANCE_SHARE * moments.spread[leaves] / moments.weight[leaves]
    suggested = suggest_leaves(index_leaves(cells, True, True, 2.0), cells, queries, np.arange(100))
    rows = np.flatnonzero(suggested >= 0)
    assert (len(rows) == 100) == suggests
    found = handicapped[rows, np.searchsorted(leaves, suggested[rows])]
    assert found == pytest.approx(handicapped[rows].min(axis=1), rel=1e-3)


def test_a_cut_is_two_rounds_of_two_means(rng):
    points = mixture(rng, [(0, 0, 0), (4, 1, 0)], 200)[0] + 1e6
    first = points[cdist(points, [points.mean(axis=0)]).argmax()]
    second = 2 * points.mean(axis=0) - first
    for _ in range(3):
        side = cdist(points, [first, second]).argmin(axis=1) == 0
        first, second = points[side].mean(axis=0), points[~side].mean(axis=0)
    along = np.empty(200)
    project(points, np.arange(200), np.empty((3, 3)), along)
    assert ((along > 0) == side).all()


def test_groups_are_split_until_none_is_too_large(rng):
    points, groups = np.r_[rng.normal(size=(400, 2)), np.zeros((100, 2))], rng.integers(3, size=500)
    order, bounds = split_groups(points, np.arange(500), groups, 32)
    assert sorted(order) == list(range(500)) and np.diff(bounds).max() <= 32
    assert all(len(set(groups[rows])) == 1 for rows in np.split(order, bounds[1:-1]))


def clumpiness(points):
    steps = np.diff(np.log(np.sort(pdist(points, "sqeuclidean"))))
    steps, count, ratios = steps * np.arange(1, len(steps) + 1), len(steps) + 1, [0.0]
    rank = int(0.6 * count)
    while rank >= 1:
        late = steps[rank : min(int(0.85 * count), 4 * rank + 4)]
        for early in steps[:rank], steps[rank // 2 : rank]:
            if early.mean() > late.mean():
                joint = np.r_[early, late].mean()
                ratios.append(sum(len(part) * np.log(joint / part.mean()) for part in (early, late)))
        rank = int(rank / 1.5)
    return np.sqrt(2 * max(ratios))


def test_a_review_measures_clumps_and_dimensions(rng):
    shard = shard_of(mixture(rng, rng.uniform(-20, 20, (12, 5)), 12_000)[0])
    points, cells = shard._points, shard._cells
    weights = cells.moments.weight
    leaves = np.flatnonzero((weights >= 6) & (weights <= resolution.SAMPLE))[:50]
    shapes = resolution.review(points, cells, leaves)
    assert len(leaves) == 50
    for leaf, found, dimension in zip(leaves, shapes.clumpiness, shapes.dimensions, strict=True):
        members = points.vectors.doubles[:12_000][points.records["cell"][:12_000] == leaf]
        distances = pdist(members, "sqeuclidean")
        assert found == pytest.approx(clumpiness(members), abs=0.05)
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
    assert len(model._shards[0].summary().items.uids) <= 400
    assert any("--max-leaves" in advice for advice in model.advice)
    assert not cluster(mixture(rng, [(0, 0), (20, 0)], 20_000)[0], max_leaves=400)[0].advice
