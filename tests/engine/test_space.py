"""Cosine, haversine and scale."""

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from streamproc import StreamClusterer
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from tests.engine.streams import agreement, blob, cluster, mixture


def test_a_blob_across_the_date_line_is_one_cluster(rng, shards):
    points = blob(rng, [0, 180])
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    model, labels = cluster(points, metric="haversine", shards=shards)
    (record,) = model.clusters.values()
    assert abs(record.centroid[1]) > 179.7 and abs(record.centroid[0]) < 0.3
    members = np.c_[points[:, 0], points[:, 1] % 360][labels >= 0]
    assert len(members) > 190 and record.radius == pytest.approx(111.2 * np.sqrt(members.var(axis=0).sum()), rel=0.01)


def test_cosine_ignores_length(rng):
    points, truth = mixture(rng, 10 * np.eye(3), 600)
    _, labels = cluster(np.r_[points, 2 * points, 1e-150 * points], metric="cosine")
    assert (labels.reshape(3, -1) == labels[:600]).all()
    assert agreement(labels[:600], truth) > 0.97


def test_cosine_takes_the_widest_embeddings():
    rng = np.random.default_rng(0)
    points, truth = mixture(rng, rng.normal(size=(5, 4096)), 1200)
    model, labels = cluster(points, metric="cosine", shards=2)
    assert agreement(labels, truth) > 0.97
    assert np.linalg.norm(model.clusters[0].centroid) == pytest.approx(1)


@pytest.mark.parametrize("filled", [2, 3, 384])
def test_wide_directions_are_rounded_once_and_barely_turned(rng, filled):
    space, points = Space(Settings(metric="cosine"), 384), rng.normal(size=(2000, 384)) * (np.arange(384) < filled)
    inner = space.embed(points)
    assert (space.embed(inner.astype(np.float16)) == inner).all() and (space.embed(4 * points) == inner).all()
    assert max(map(cosine, points, inner.astype(float))) < 1.2e-7


def test_scale_weighs_the_features_and_results_keep_their_units(rng):
    points, truth = mixture(rng, [(0, 0), (0, 10)], 2000)
    model, labels = cluster(points * [1000, 1] + [5000, 0], scale=np.array([1000, 1]))
    assert agreement(labels, truth) > 0.97
    for record in model.clusters.values():
        assert record.centroid[0] == pytest.approx(5000, abs=150)
        assert record.radius == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("metric", "point", "cause"),
    [
        ("haversine", [120, 0], "latitude"),
        ("cosine", [0, 0], "zero vector"),
        ("euclidean", [np.nan, 0], "not a finite"),
        ("euclidean", [np.inf, 0], "not a finite"),
        ("euclidean", [1e200, 0], "beyond"),
    ],
)
def test_a_bad_point_is_refused_with_its_row_and_nothing_changes(metric, point, cause):
    model = StreamClusterer(metric=metric)
    with pytest.raises(ValueError, match=f"row 1 .*{cause}"):
        model.upsert(["good", "bad"], [[1, 1], point])
    assert model.n_points == 0


@pytest.mark.parametrize(
    ("groups", "dimensions", "count", "shards"),
    [(5, 64, 10_000, 1), (5, 384, 2000, 4), (20, 384, 3000, 1), (100, 384, 10_000, 4)],
)
def test_clean_embeddings_are_all_found_and_only_strangers_are_outliers(groups, dimensions, count, shards):
    rng = np.random.default_rng(0)
    points, truth = mixture(rng, rng.normal(size=(groups, dimensions)), count + 500)
    model, labels = cluster(points[:count], metric="cosine", shards=shards)
    assert agreement(np.r_[labels, model.predict(points[count:])], truth) > 0.99
    assert (model.predict(rng.normal(size=(200, dimensions))) == -1).mean() > 0.9


@pytest.mark.parametrize("settings", [{}, {"scale": [3, 7]}, {"metric": "cosine"}, {"metric": "haversine"}])
@pytest.mark.parametrize("order", ["float32 first", "float64 first", "mixed"])
def test_equal_points_are_one_cluster_in_either_precision(rng, shards, settings, order):
    doubles = np.tile(rng.uniform(1, 80, 2), (200, 1))
    singles, model = doubles.astype(np.float32), StreamClusterer(shards=shards, **settings)
    mixed = rng.permutation(np.r_[singles, doubles])
    for batch in {"float32 first": [singles, doubles], "float64 first": [doubles, singles], "mixed": [mixed]}[order]:
        model.partial_fit(batch)
    assert [record.size for record in model.clusters.values()] == [400]


@pytest.mark.parametrize(
    "groups",
    [
        lambda rng: (np.full((200, 1), 1_700_000_000), np.full((200, 1), 1_700_000_030)),
        lambda rng: (np.ones((200, 2)), 1 + 1e-9 * blob(rng, 30)),
        lambda rng: (1e6 + 1e-4 * blob(rng, 0), 1e6 + 1e-4 * blob(rng, 30)),
    ],
)
def test_what_float32_cannot_tell_apart_stays_apart(rng, groups):
    model = StreamClusterer()
    for points in groups(rng):
        model.partial_fit(points)
    assert len(model.clusters) == 2


def test_a_scale_that_the_points_have_outgrown_is_to_be_taken_again(rng):
    [advice] = cluster(mixture(rng, [(0, 0), (0, 10)], 1000)[0] * [1000, 1], scale=[1.1, 0.9])[0].advice
    assert "take it again" in advice and "streamproc reset" in advice


@pytest.mark.parametrize("scale", [None, tuple(np.linspace(1, 9, 100))])
@pytest.mark.parametrize(("metric", "itemsize"), [("cosine", 2), ("euclidean", 8)])
def test_rows_that_are_narrowed_for_their_way_embed_as_before(metric, itemsize, scale):
    space, vectors = Space(Settings(metric=metric, scale=scale), 100), np.random.default_rng(0).normal(size=(50, 100))
    assert space.narrow(vectors).itemsize == itemsize
    assert (space.embed(space.narrow(vectors)) == space.embed(vectors)).all()
