import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from streamproc.methods import CURE, DCNDA
from streamproc.methods.dcnda.dbscan import dbscan
from streamproc.methods.dcnda.estimator import peak_weight


@pytest.mark.parametrize(("dimensions", "eps", "min_pts"), [(1, 0.02, 15), (2, 0.15, 14), (2, 0.6, 150), (5, 1.0, 12)])
def test_dbscan_agrees_with_scikit_learn(dimensions, eps, min_pts):
    rng = np.random.default_rng(dimensions)
    points, weights = rng.normal(size=(600, dimensions)), rng.integers(1, 5, 600).astype(float)
    expected = DBSCAN(eps, min_samples=min_pts).fit(points, sample_weight=weights)
    labels, core = dbscan(points, weights, eps, min_pts), expected.core_sample_indices_
    assert ((labels < 0) == (expected.labels_ < 0)).all()
    assert adjusted_rand_score(labels[core], expected.labels_[core]) == 1
    assert (labels == labels[core][cdist(points, points[core]).argmin(axis=1)])[labels >= 0].all()


def test_mean_shift_climbs_to_the_higher_peak():
    points = np.random.default_rng(0).normal(size=(3000, 1)) + 20 * (np.arange(3000) % 3 == 0)[:, None]
    assert peak_weight(points, np.ones(3000), 1.0) == pytest.approx(2000 * 0.683, rel=0.04)


def test_dcnda_is_dbscan_with_the_rule_of_thumb(blobs):
    points = blobs[0]
    model = DCNDA(partitions=1).fit(points)
    assert model.eps_ == pytest.approx(np.sqrt(points.var(axis=0).mean()) * 300 ** (-1 / 6))
    expected = DBSCAN(model.eps_, min_samples=int(model.min_pts_)).fit_predict(points)
    assert adjusted_rand_score(expected, model.labels_) == 1


def test_partitions_double_until_few_rows_are_outliers():
    points = np.random.default_rng(0).normal(size=(2000, 3))
    model = DCNDA().fit(points)
    assert (model.labels_ < 0).mean() <= 0.2 < (DCNDA(partitions=model.partitions_ // 2).fit_predict(points) < 0).mean()


def test_dcnda_merges_the_nearest_centroids_and_never_cuts(blobs):
    points, truth = blobs
    assert adjusted_rand_score(truth == 1, DCNDA(2).fit_predict(points)) == 1
    assert adjusted_rand_score(truth, DCNDA(5).fit_predict(points)) == 1


@pytest.mark.parametrize("method", [DCNDA, CURE])
def test_scattered_points_are_outliers(method, blobs):
    angles = np.arange(8)
    labels = method(3).fit_predict(np.vstack([blobs[0], 12 + 45 * np.c_[np.cos(angles), np.sin(angles)]]))
    assert (labels[300:] == -1).all()
    assert (labels[:300] == -1).mean() < 0.05


@pytest.mark.parametrize("method", [DCNDA, CURE])
def test_weight_makes_a_cluster_of_a_lone_row(method, blobs):
    points = np.vstack([blobs[0], [35, 30]])
    assert method(4).fit_predict(points)[-1] == -1
    labels = method(4).fit_predict(points, sample_weight=[1] * 300 + [100])
    assert labels[-1] not in [-1, *labels[:-1]]
    with pytest.raises(ValueError, match="sample_weight must hold 301"):
        method(4).fit(points, sample_weight=[1])


def test_scattered_representatives_follow_shapes_that_centroids_cut():
    points, truth = make_moons(3000, noise=0.04, random_state=0)
    assert adjusted_rand_score(truth, CURE(2, shrink=0.2, sample_size=600).fit_predict(points)) > 0.95
    assert adjusted_rand_score(truth, CURE(2, shrink=1, sample_size=600).fit_predict(points)) < 0.6
