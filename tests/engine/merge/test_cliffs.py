"""Properties that must hold at every size, count and dimension. Each seed draws its own."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import radius_neighbors_graph

from streamproc import StreamClusterer
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.rounding import feature_steps
from streamproc.engine.settings import Settings
from streamproc.engine.space import EARTH_RADIUS_KM, Space
from tests.engine.streams import agreement, cluster, mixture, names


@pytest.fixture(params=range(3))
def draw(request):
    return np.random.default_rng([21, request.param])


def around(draw, centres, size):
    truth = draw.permutation(np.arange(size * len(centres)) % len(centres))
    return centres[truth] + draw.normal(size=(len(truth), centres.shape[1])), truth


def lattice(side, gap, dimensions=2):
    return gap * np.indices((side,) * dimensions, float).reshape(dimensions, -1).T


@pytest.mark.slow
def test_close_blobs_are_told_apart_at_any_count(draw, shards):
    dimensions = draw.choice([2, 3])
    side, size = round(draw.integers(500, 1500) ** (1 / dimensions)), draw.integers(40, 80)
    points, truth = around(draw, lattice(side, draw.uniform(6, 7), dimensions), size)
    assert agreement(cluster(points, 5000, shards=shards)[1], truth) > 0.93


def test_close_blobs_in_many_dimensions_are_told_apart(draw, shards):
    dimensions = draw.integers(12, 32)
    points, truth = around(draw, 12 / np.sqrt(dimensions) * draw.normal(size=(draw.integers(300, 900), dimensions)), 40)
    assert agreement(cluster(points, 5000, shards=shards)[1], truth) > 0.9


@pytest.mark.slow
def test_a_stream_keeps_its_resolution_as_it_ages(draw):
    centres, shards = lattice(draw.integers(24, 30), draw.uniform(7, 8)), draw.choice([1, 4])
    model = StreamClusterer(shards=shards, max_points=40 * len(centres))
    for step in range(10):
        points, truth = around(draw, centres, 20)
        model.upsert(ids := step * len(points) + np.arange(len(points)), points)
        if step in (1, 9):
            model.refresh()
            assert agreement(model.labels(ids[-5000:]), truth[-5000:]) > 0.97


@pytest.mark.slow
def test_copies_count_once_in_every_leaf(draw, shards):
    points, truth = around(draw, 20 * np.eye(3, draw.choice([2, 3, 8])), draw.integers(2000, 5000))
    rows = draw.integers(len(points), size=draw.integers(3, 8) * len(points))
    assert agreement(cluster(points[rows], 5000, shards=shards)[1], truth[rows]) > 0.97


def test_ratings_form_the_groups_of_what_was_rounded(draw, shards):
    questions, top, truth = draw.integers(3, 7), draw.choice([5, 7]), draw.integers(2, size=draw.integers(2000, 6000))
    usual = np.where(np.arange(questions) % 2 == truth[:, None], top - 0.6, 1.6)
    points = np.clip(np.rint(usual + draw.normal(0, 0.7, usual.shape)), 1, top)
    assert agreement(cluster(points, shards=shards)[1], truth) > 0.9


def test_traces_of_members_that_left_a_mean_are_no_step():
    means = np.r_[np.arange(-10, 10) * 2.0**-55, 1, 0.5][:, None]
    variances = np.r_[np.zeros(21), 0.25][:, None]
    cells = Cells(weights=np.full(22, 50.0), means=means, variances=variances, dimensions=0 * means, copies=0 * means)
    steps = feature_steps(cells, Space(Settings(), 1))
    assert (steps.sizes[0], steps.continuous[0]) == (0, False)
    cells = replace(cells, means=means * 2.0**55)
    assert feature_steps(cells, Space(Settings(), 1)).sizes[0] == 1


def test_whole_hours_on_a_circle_form_the_times_of_day(draw, shards):
    peaks, truth = (count := draw.integers(2, 4)), draw.integers(count, size=draw.integers(1000, 5000))
    angles = np.floor(24 / peaks * truth + draw.normal(0, 1.2, len(truth))) * np.pi / 12
    assert agreement(cluster(np.c_[np.sin(angles), np.cos(angles)].round(9), shards=shards)[1], truth) > 0.9


@pytest.mark.parametrize("dimensions", [1, 2, 5, 40])
def test_far_groups_of_few_points_stay_apart(draw, shards, dimensions):
    for _ in range(5):
        centres = np.zeros((draw.integers(2, 25), dimensions))
        centres[:, 0] = 100 * np.arange(len(centres))
        centres[:, 1:] = draw.normal(0, 50, (len(centres), dimensions - 1))
        points, truth = around(draw, centres, draw.integers(8, 20))
        labels = cluster(points, shards=shards)[1]
        assert all(len(set(truth[labels == label])) == 1 for label in set(labels) - {-1})
        assert agreement(labels, truth) > 0.85


def test_tight_groups_stay_out_of_the_unrelated_points_around_them(draw, shards):
    groups, size, columns = draw.integers(10, 80), draw.integers(10, 40), draw.integers(48, 100)
    truth = draw.permutation(np.r_[np.repeat(np.arange(groups), size), np.full(draw.integers(500, 3000), -1)])
    near_copies = (draw.random((groups, columns)) < 0.5)[truth] ^ (draw.random((len(truth), columns)) < 0.04)
    points = np.where(truth[:, None] >= 0, near_copies, draw.random(near_copies.shape) < 0.5).astype(float)
    labels, grouped = cluster(points, shards=shards)[1], truth >= 0
    assert agreement(labels[grouped], truth[grouped]) > 0.9
    assert np.isin(labels[~grouped], [np.median(labels[truth == group]) for group in range(groups)]).mean() < 0.05


def test_rare_templates_share_no_cluster(draw, shards):
    common, rare = draw.integers(6, 40), draw.integers(30, 120)
    truth = draw.permutation(np.repeat(np.arange(common + rare), np.r_[[100] * common, draw.integers(1, 4, rare)]))
    templates = draw.random((common + rare, 300)) < 0.03
    labels = cluster(np.c_[templates, np.full(len(templates), 0.1)][truth], metric="cosine", shards=shards)[1]
    assert agreement(labels, truth) > 0.98


@pytest.mark.parametrize("dimensions", [1, 2, 6, 30])
def test_one_blob_of_few_points_stays_one_and_three_stay_three(draw, dimensions):
    ones = [len(cluster(draw.normal(size=(draw.integers(20, 150), dimensions)))[0].clusters) for _ in range(10)]
    centres = 10 * np.arange(3)[:, None] * np.eye(1, dimensions) * max(1, dimensions / 10) ** 0.5
    threes = [len(cluster(around(draw, centres, draw.integers(15, 50))[0])[0].clusters) for _ in range(10)]
    assert ones.count(1) >= 9 and threes.count(3) >= 9


def distances_in(metric, points, scale):
    """In the units of a cluster's radius."""
    if metric == "haversine":
        return EARTH_RADIUS_KM * haversine_distances(np.radians(points))
    return cdist(points / scale, points / scale, metric) if metric == "cosine" else cdist(points, points)


@pytest.mark.parametrize("merge", ["valley", "fuzzy", "dcnda"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_no_cluster_spans_a_gap_longer_than_max_gap(draw, merge, metric):
    dimensions = 2 if metric == "haversine" else draw.integers(3, 10)
    points = mixture(draw, draw.uniform(0, 20, (30, dimensions)), 2600)[0]
    scale = None if metric == "haversine" else tuple(draw.uniform(0.5, 2, dimensions))
    distances = distances_in(metric, points, scale)
    gap = float(np.median(np.sort(distances)[:, draw.integers(2, 8)]))
    chains = connected_components(distances <= gap * (1 + 1e-5))[1]
    settings = {"n_clusters": draw.choice([None, 2]), "shards": draw.choice([1, 4]), "scale": scale}
    labels = cluster(points, merge=merge, metric=metric, max_gap=gap, **settings)[1]
    assert labels.max() > 0 and all(len(set(chains[labels == label])) == 1 for label in set(labels) - {-1})


@pytest.mark.slow
@pytest.mark.parametrize("set_later", [False, True])
def test_the_fuzzy_merge_gives_the_chains_themselves(draw, shards, set_later):
    dimensions, gap = draw.choice([2, 3]), draw.uniform(1.5, 2.5)
    points = mixture(draw, draw.uniform(0, 30 * 2000 ** (1 / dimensions) / 3, (2000, dimensions)), 10_000)[0]
    settings, ids = {"merge": "fuzzy", "max_gap": gap, "min_cluster_size": 1}, names("p", len(points))
    model = cluster(points, shards=shards, **({} if set_later else settings))[0]
    model.set_params(**settings).refresh()
    assert agreement(model.labels(ids), connected_components(radius_neighbors_graph(points, gap))[1]) > 0.93


def test_crowded_chains_are_linked_beyond_their_lists_of_neighbours(draw):
    points, truth = around(draw, np.array([[0.0, 0], [100, 0], [300, 0]]), 300)
    model, labels = cluster(points, merge="fuzzy", max_gap=110)
    assert agreement(labels, truth // 2) == 1
    assert list(model.predict([[400, 0], [430, 0]])) == [labels[truth == 2][0], -1]


def test_a_giant_over_finer_structure_gets_advice_and_a_plain_blob_none(draw, shards):
    points = around(draw, lattice(draw.integers(8, 14), 3.3), 150)[0]
    model = cluster(points, shards=shards)[0]
    largest = max(record.size for record in model.clusters.values())
    assert (largest > 0.8 * len(points)) == any("--detail" in advice for advice in model.advice)
    assert not cluster(draw.normal(size=(draw.integers(200, 20_000), draw.integers(2, 12))), shards=shards)[0].advice


def test_an_even_bar_of_single_points_is_a_thread_in_any_dimension(draw, shards):
    """Among light leaves a bar can still be cut, which the README gives as a limit."""
    count, width = draw.integers(1000, 2000), draw.uniform(0.05, 0.2)
    points = np.c_[draw.normal(0, width, (count, draw.integers(1, 8))), draw.uniform(0, 3.4, count)]
    assert len(cluster(points, shards=shards)[0].clusters) == 1


def test_a_search_for_duplicates_that_can_find_none_says_what_to_set(draw):
    points = np.repeat(draw.uniform(0, 1000, (100, 2)), 2, axis=0)
    assert "--min-cluster-size" in cluster(points, merge="fuzzy", max_gap=0.1)[0].advice[0]
    model = cluster(points, merge="fuzzy", max_gap=0.1, min_cluster_size=2)[0]
    assert len(model.clusters) == 100 and (model.details(model.ids).membership == 1).all()


def test_one_forced_cut_stays_in_the_same_group_of_a_fleet(draw):
    homes, model = lattice(4, 15)[np.arange(1600) % 16], StreamClusterer(n_clusters=17)
    for report in range(20):
        model.upsert(np.arange(1600), homes + draw.normal(size=homes.shape))
        assert not model.refresh().events or report == 0
