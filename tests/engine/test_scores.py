"""Scores belong to the point, are 1 at the boundary, and keep rising."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from streamproc import StreamClusterer
from streamproc.engine.scores import score
from streamproc.engine.shard import constants as shard_constants
from streamproc.engine.shard import scores as shard_scores
from tests.engine.streams import Scene, blob, names, topics


def test_the_formula():
    assert [score(distance, 4.0, 0.5, 1.0) for distance in (0, 1, 4, 16, 4e200)] == [0.5, 0.625, 1, 2, 1e100]
    assert [score(distance, 4.0, 0.5, 9.0) for distance in (0, 1, 4, 16)] == [0.5, 0.53125, 1, 10]


@pytest.mark.parametrize("count", [300, 20_000])
def test_far_points_rank_by_distance_before_and_after_a_merge(rng, shards, count):
    scene, far = Scene(shards=shards), np.c_[[-99_999, 25, -1000, 12, 1e90, 100], np.zeros(6)]
    scene.add(a=blob(rng, 0, count))
    model, ids, by_distance = scene.model, names("far", 6), np.argsort(np.abs(far[:, 0]))
    predicted = model.outlier_scores(far)
    model.upsert(ids, far)
    fresh = model.details(ids).score
    published = {change.id: change.score for change in model.refresh().changes}
    for scores in predicted, fresh, model.details(ids).score, np.array([published[name] for name in ids]):
        assert (np.diff(scores[by_distance]) > 0).all() and scores.min() > 1
        assert np.allclose(np.log(scores), np.log(predicted), atol=0.7)
    assert model.members(-1)[:6] == [ids[row] for row in by_distance[::-1]]


@pytest.mark.parametrize("count", [500, 20_000])
def test_members_score_higher_towards_the_edge(rng, shards, count):
    scene, points = Scene(shards=shards), blob(rng, 0, count)
    scene.add(a=points)
    found, radii = scene.model.details(scene.ids["a"]), np.linalg.norm(points, axis=1)
    assert spearmanr(found.score, radii).statistic > 0.6 and len(np.unique(found.score)) > count / 2
    assert 0 <= found.score.min() < np.quantile(found.score, 0.98) < 1


def test_the_score_is_1_where_a_prediction_becomes_an_outlier(rng):
    model = StreamClusterer().fit(np.r_[blob(rng, 0, 1000), blob(rng, 1000, 1000, 20)])
    for centre, deviation in (0, 1), (1000, 20):
        ray = np.c_[np.full(2000, centre), deviation * np.linspace(0, 300, 2000)]
        assert 1 <= model.outlier_scores(ray)[np.argmax(model.predict(ray) < 0)] < 1.15


def test_texts_of_no_known_topic_are_outliers(rng):
    known, strays = topics(rng, 25, 2500), topics(rng, 40, 40)
    scene = Scene(metric="cosine", shards=4)
    scene.add(known=known)
    scene.add(strays=strays)
    assert (scene.labels("strays") < 0).mean() > 0.8 and (scene.labels("known") >= 0).mean() > 0.96


def test_one_threshold_alerts_on_most_strange_texts_and_on_no_known_ones(rng):
    known, model = topics(rng, 25, 3000), StreamClusterer(metric="cosine", shards=4)
    model.fit(known[:2500])
    assert (model.outlier_scores(topics(rng, 100, 100)) >= 3).mean() > 0.5
    assert (model.outlier_scores(known[2500:]) >= 3).mean() < 0.04


@pytest.mark.parametrize("dimensions", [2, 8, 40])
def test_a_small_tight_group_of_anomalies_outscores_the_rest_and_no_member_passes_1(rng, shards, dimensions):
    scene, away = Scene(shards=shards), 8 * np.eye(1, dimensions)[0]
    scene.add(usual=blob(rng, 0 * away, 8000), odd=blob(rng, away * (1 + dimensions / 20), 120, 0.2))
    usual, odd = (scene.model.details(scene.ids[name]) for name in ("usual", "odd"))
    assert (odd.cluster >= 0).mean() > 0.9 and np.median(odd.score) > np.quantile(usual.score, 0.95)
    assert all(found.score[found.cluster >= 0].max() <= 1 for found in (usual, odd))


def test_an_outlier_is_published_again_once_it_can_be_judged_and_when_it_moves(rng, shards):
    scene = Scene(shards=shards)
    [first] = scene.add(lone=np.array([[50.0, 0]])).changes
    assert (first.cluster, first.nearest, first.score) == (-1, None, 1)
    [judged] = [change for change in scene.add(a=blob(rng, 0)).changes if change.id == first.id]
    assert (judged.previous, judged.nearest) == (-1, scene.cluster_of("a")) and judged.score > 5
    [moved] = [change for change in scene.add(lone=np.array([[500.0, 0]])).changes if change.id == first.id]
    assert moved.previous == -1 and moved.score > 5 * judged.score
    assert first.id not in scene.add(lone=np.array([[500.0, 0]])).changes.ids.to_strings()


def test_an_unknown_id_has_no_score_and_asking_changes_nothing(rng, tmp_path):
    model = StreamClusterer().fit(blob(rng, 0))
    model.save(tmp_path / "before")
    assert np.isnan(model.details(["nobody"]).score[0]) and model.outlier_scores([[9, 9]])[0] > 1
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_point_beside_an_outlier_gets_the_label_that_was_predicted(rng):
    points = np.r_[blob(rng, 0, 600), blob(rng, 7, 600), rng.uniform(-8, 15, (100, 2))]
    model = StreamClusterer().fit(points)
    outliers = points[model.labels_ < 0]
    probes = np.repeat(outliers, 10, axis=0) + rng.normal(0, 0.3, (10 * len(outliers), 2))
    predicted, ids = model.predict(probes), names("probe", len(probes))
    model.upsert(ids, probes)
    assert (model.labels(ids) == predicted).all() and 0 < (predicted >= 0).sum() < len(probes) / 2


def test_many_new_outliers_get_the_labels_and_scores_that_scans_would_give(monkeypatch):
    rng = np.random.default_rng(0)
    points = 30 * np.argwhere(np.ones((12, 12)))[np.arange(40_000) % 144] + rng.normal(size=(40_000, 2))
    strays, found = rng.uniform(0, 330, (2000, 2)), []
    for least in 0, 10**12:
        monkeypatch.setattr(shard_scores, "MANY_CELLS", least)
        monkeypatch.setattr(shard_constants, "SEARCHED_FROM", least)
        model = StreamClusterer().fit(points)
        model.upsert(ids := names("stray", 2000), strays)
        found.append(model.details(ids))
    searched, scanned = found
    assert 1024 < np.count_nonzero(scanned.cluster == -1) < 2000 and scanned.score.max() > 2
    for column in "cluster", "nearest", "score":
        assert getattr(searched, column) == pytest.approx(getattr(scanned, column))


def test_texts_that_the_leading_directions_say_nothing_of_are_outliers(rng):
    points = topics(rng, 30, 3000, 384)
    loose = points[:200] + 0.6 * points.std() * rng.normal(size=(200, 384))
    strangers = points.mean(axis=0) + points.std() * rng.normal(size=(100, 384))
    model = StreamClusterer().fit(np.r_[points[200:], loose])
    assert (model.predict(strangers) == -1).mean() > 0.9 and (model.labels_ >= 0).mean() > 0.9
