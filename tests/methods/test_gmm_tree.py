import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

from streamproc.kernels.moments import Gaussians
from streamproc.methods import GMMTree
from streamproc.methods.gmm_tree.cq_cut import _ward
from streamproc.methods.gmm_tree.growth import likeliest_leaf
from streamproc.methods.gmm_tree.mixture import Mixture, gqfd


def checked_rows(node, points, leaves):
    """The rows below a node, after comparing it and all its descendants with their points."""
    parts = [checked_rows(child, points, leaves) for child in node.children]
    rows = np.concatenate(parts) if parts else np.flatnonzero(leaves == node.number)
    covariance = np.atleast_2d(np.cov(points[rows].T, bias=True))
    assert node.weight == len(rows)
    np.testing.assert_allclose(node.mean, points[rows].mean(axis=0), atol=1e-8)
    expected = covariance if node.covariance.ndim == 2 else covariance.diagonal()
    np.testing.assert_allclose(node.covariance, expected, atol=1e-7)
    return rows


@pytest.mark.parametrize(("dimensions", "t_insert"), [(1, 0.05), (2, None), (3, 0.4), (12, 4.0)])
@pytest.mark.parametrize("descend_above", [0, 10_000])
def test_every_node_matches_its_points_after_inserts_and_deletes(dimensions, t_insert, descend_above):
    rng = np.random.default_rng(dimensions)
    model, points = GMMTree(2, t_insert, descend_above=descend_above), np.empty((0, dimensions))
    for inserts, deletes in (2, 1), (500, 100), (50, 440), (200, 30):
        new = rng.normal(size=(inserts, dimensions)) + 1e4 + 9 * rng.integers(2, size=(inserts, 1))
        gone = rng.choice(len(points) + inserts, deletes, replace=False)
        points = np.delete(np.vstack([points, new]), gone, axis=0)
        model.partial_fit(new).delete(gone)
        assert sorted(checked_rows(model.root_, points, model.leaves_)) == list(range(len(points)))


def test_an_emptied_tree_starts_again(blobs):
    model = GMMTree(t_insert=1.0).fit(blobs[0]).delete(range(300))
    assert model.root_ is None
    assert adjusted_rand_score(blobs[1], model.partial_fit(blobs[0]).labels_) == 1


def test_nearest_mean_search_equals_the_plain_version(blobs):
    members, expected = [], []
    for point in blobs[0]:
        gaps = [np.linalg.norm(point - np.mean(rows, axis=0)) for rows in members]
        expected.append(np.argmin([*gaps, 0.7]))
        if expected[-1] == len(members):
            members.append([])
        members[expected[-1]].append(point)
    assert GMMTree(t_insert=0.7).fit(blobs[0]).leaves_.tolist() == expected


def test_descent_follows_the_highest_density(blobs):
    model = GMMTree(t_insert=0.5).fit(blobs[0])
    root = model.root_
    for row, point in enumerate(blobs[0][:30]):
        node = root
        while node.children:
            spreads = [np.sqrt(child.covariance.diagonal() + 0.1) for child in node.children]
            densities = norm.logpdf(point, [child.mean for child in node.children], spreads).sum(axis=1)
            node = node.children[densities.argmax()]
        assert likeliest_leaf(model._tree, blobs[0], row, 0.1) == node.number


def test_the_two_searches_differ_in_leaves_but_not_in_clusters(blobs):
    nearest, descent = (GMMTree(t_insert=1.0, descend_above=limit).fit(blobs[0]) for limit in (1000, 0))
    assert (nearest.leaves_ != descent.leaves_).any()
    assert (nearest.labels_ == descent.labels_).all()


def test_a_node_splits_at_t_divide():
    points = [[0.0], [0.1], [0.2], [0.3], [0.4], [50.0]]
    assert len(GMMTree(t_insert=0.01, t_divide=1.4).fit(points).root_.children) == 6
    assert GMMTree(t_insert=0.01, t_divide=0.8).fit(points).root_.children[0].children


@pytest.mark.parametrize("count", [1, 2, 7])
def test_cuts_into_the_clusters_asked_for(blobs, count):
    assert set(GMMTree(count).fit_predict(blobs[0])) - {-1} == set(range(count))


def test_the_cut_stops_at_many_real_clusters_or_at_one():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 20
    points = rng.normal(size=(3000, 2))
    assert adjusted_rand_score(truth, GMMTree().fit_predict(points + 12 * np.c_[truth % 5, truth // 5])) > 0.99
    assert set(GMMTree().fit_predict(rng.random((3000, 2)))) == {0}


def test_weighted_ward_equals_scipy_on_repeated_rows():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(30, 2)), rng.integers(1, 5, 30)

    def sizes(pairs, leaves):
        for pair in pairs:
            leaves.append(leaves[pair[0]] + leaves[pair[1]])
        return leaves[-29:]

    expected = linkage(points.repeat(weights, axis=0), "ward")[:, :2].astype(int)
    found = _ward(cdist(points, points, "sqeuclidean"), weights.astype(float))
    assert sizes(found, weights.tolist()) == sizes(expected, [1] * weights.sum())


def test_gqfd_agrees_with_sampling():
    rng = np.random.default_rng(0)
    clouds = [rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 2)) + shift for shift in (0, 2)]
    scatter = np.array([1500 * np.cov(cloud.T, bias=True).ravel() for cloud in clouds])
    mixture = Mixture(Gaussians(np.full(2, 1500.0), np.mean(clouds, axis=1), scatter, scatter[:, ::3].sum(axis=1)), 2)
    kernels = [[np.exp(-cdist(a, b, "sqeuclidean") / 2 / mixture.variance).mean() for a in clouds] for b in clouds]
    assert gqfd(mixture.overlaps)[0, 1] == pytest.approx(np.sqrt([1, -1] @ np.array(kernels) @ [1, -1]), rel=0.02)
