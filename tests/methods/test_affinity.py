import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import AffinityPropagation as Reference
from sklearn.metrics import adjusted_rand_score

from streamproc.methods import AffinityPropagation, ConvergenceWarning, LandmarkAP, PartitionedAP

FORMS = [AffinityPropagation, PartitionedAP, lambda **options: LandmarkAP(landmarks=100, **options)]
each_form = pytest.mark.parametrize("form", FORMS, ids=["plain", "partitioned", "landmark"])


def uphill(points, candidates):
    """Asymmetric: an exemplar to the right costs more than one to the left."""
    return -cdist(points, candidates, "sqeuclidean") - 4 * np.maximum(candidates[:, 0] - points[:, :1], 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("asymmetric", [False, True])
def test_plain_agrees_with_scikit_learn(seed, asymmetric):
    points = np.random.default_rng(seed).normal(size=(120, 3))
    similarities = uphill(points, points) if asymmetric else -cdist(points, points, "sqeuclidean")
    schedule = {"damping": 0.9, "max_iter": 1000, "convergence_iter": 50}
    expected = Reference(affinity="precomputed", random_state=0, **schedule).fit(similarities)
    model = AffinityPropagation(similarity="precomputed", **schedule).fit(similarities)
    assert model.exemplars_.tolist() == expected.cluster_centers_indices_.tolist()
    assert model.labels_.tolist() == expected.labels_.tolist()
    assert model.n_iter_ == expected.n_iter_


@each_form
def test_asymmetric_similarities_as_matrix_or_function(form, blobs):
    points, truth = blobs
    similarities = uphill(points, points)
    by_matrix, by_function = form(similarity="precomputed").fit(similarities), form(similarity=uphill).fit(points)
    assert by_matrix.exemplars_.tolist() == by_function.exemplars_.tolist()
    assert adjusted_rand_score(truth, by_matrix.labels_) == 1
    assert (by_matrix.predict(similarities[:9]) == by_matrix.labels_[:9]).all()
    expected = similarities[:, by_matrix.exemplars_].max(axis=1).sum() + 3 * by_matrix.preference_
    assert by_matrix.net_similarity_ == pytest.approx(expected)
    transposed = form(similarity="precomputed").fit(similarities.T)
    assert points[by_matrix.exemplars_, 0].sum() < points[transposed.exemplars_, 0].sum() - 1


@each_form
def test_a_run_that_does_not_converge_says_so(form, blobs):
    assert form().fit(blobs[0]).converged_
    with pytest.warns(ConvergenceWarning, match="raise max_iter or damping"):
        model = form(max_iter=3).fit(blobs[0])
    assert not model.converged_
    assert model.labels_.min() == 0


@pytest.mark.filterwarnings("ignore::streamproc.methods.ConvergenceWarning")
def test_oscillation_does_not_make_every_point_an_exemplar():
    truth = np.arange(300) % 3
    points = np.eye(3)[truth] + np.random.default_rng(0).normal(scale=1e-5, size=(300, 3))
    assert adjusted_rand_score(truth, AffinityPropagation(damping=0.5, max_iter=100).fit_predict(points)) == 1


def test_blocks_recurse_within_the_published_bound():
    points = np.random.default_rng(0).random((400, 2))
    plain = AffinityPropagation().fit(points)
    works = []
    for options in {"max_clusters": 50}, {"depth": 1}, {"depth": 2}:
        model = PartitionedAP(blocks=2, **options).fit(points)
        assert model.net_similarity_ == pytest.approx(plain.net_similarity_, rel=0.03)
        works.append((model.work_ - model.n_iter_ * 400**2, model.n_iter_))
    assert works[0] == (0, plain.n_iter_)
    assert 0 < works[1][0] < works[2][0]
    assert works[1][1] != plain.n_iter_


def test_landmarks_come_close_to_the_full_run():
    points = np.random.default_rng(0).random((800, 2))
    plain = AffinityPropagation().fit(points)
    assert LandmarkAP(150, plain.preference_).fit(points).net_similarity_ > 1.1 * plain.net_similarity_


def test_a_cluster_that_no_landmark_hit_is_found_among_the_leftovers():
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    points[:5] += 1000
    tracemalloc.start()
    labels = LandmarkAP(landmarks=200, preference=-2000).fit_predict(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2, 3, 4]
    assert peak < 200e6


@each_form
def test_query_finds_the_most_similar_rows(form, blobs):
    points, model = blobs[0], form().fit(blobs[0])
    queries = points[:20] + 0.3
    nearest = cdist(queries, points).argsort(axis=1)
    assert (model.query(queries, count=5, probes=1) == nearest[:, :5]).all()
    assert model.query(queries, count=150, probes=1).shape == (20, 150)
    assert (model.predict(queries) == model.labels_[:20]).all()


@each_form
def test_inserts_join_clusters_or_found_one(form, blobs):
    model = form().fit(blobs[0])
    before = model.labels_.copy()
    assert (model.insert(blobs[0][:10] + 0.1) == before[:10]).all()
    # No single one of these is worth an exemplar.
    for point in np.random.default_rng(1).normal([-15, 0], size=(20, 2)):
        model.insert([point])
    assert set(model.labels_[310:]) == {3}
    assert (model.labels_[:300] == before).all()
    assert model.query(blobs[0][:1] + 0.1)[0, 0] == 300


@each_form
def test_a_moved_exemplar_leaves_its_cluster_behind(form, blobs):
    points, model = blobs[0].copy(), form().fit(blobs[0])
    expected, row = model.labels_.copy(), model.exemplars_[0]
    expected[row] = 1
    assert model.update([row], [points[model.exemplars_[1]] + 0.01]).tolist() == [1]
    assert (model.labels_ == expected).all()
    assert model.labels_[model.exemplars_].tolist() == [0, 1, 2]
    assert (points == blobs[0]).all()


def test_misuse_is_refused(blobs):
    with pytest.raises(ValueError, match="not fitted"):
        LandmarkAP().predict(blobs[0])
    with pytest.raises(ValueError, match="at most 0"):
        LandmarkAP(similarity="precomputed").fit(np.ones((3, 3)))
    with pytest.raises(ValueError, match="square"):
        PartitionedAP(similarity="precomputed").fit(-np.ones((3, 2)))
    with pytest.raises(ValueError, match="use LandmarkAP"):
        PartitionedAP().fit(np.zeros((20_000, 1)))
    with pytest.raises(ValueError, match="to change the index"):
        LandmarkAP(similarity="precomputed").fit(np.eye(3) - 1).insert([[0, 0, 0]])
    with pytest.raises(ValueError, match="3 features, but LandmarkAP is expecting 2"):
        LandmarkAP().fit(blobs[0]).insert([[0, 0, 0]])
    with pytest.raises(ValueError, match="2 rows were named, but X has 1"):
        LandmarkAP().fit(blobs[0]).update([0, 1], [[0, 0]])
