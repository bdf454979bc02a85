import numpy as np
import pytest

from streamproc.methods import PriorityClustering


@pytest.mark.parametrize("seed", range(3))
def test_equals_the_plain_version(blobs, seed):
    points, expected = blobs[0], np.full(300, -1)
    for row in np.random.default_rng(seed).permutation(300):
        sample = (expected < 0) & (np.linalg.norm(points - points[row], axis=1) <= 0.8)
        if expected[row] < 0 and sample.sum() > 4:
            near = np.linalg.norm(points - points[sample].mean(axis=0), axis=1) <= 0.8
            expected[(expected < 0) & near] = expected.max() + 1
    model = PriorityClustering(radius=0.8, min_pts=4, random_state=seed).fit(points)
    assert model.labels_.tolist() == expected.tolist()
    assert model.cluster_centers_[2] == pytest.approx(points[expected == 2].mean(axis=0))


def test_a_sample_needs_more_than_min_pts_and_leftovers_stay_out():
    points = [[0]] * 5 + [[10]] * 4
    assert PriorityClustering(radius=1, min_pts=4).fit_predict(points).tolist() == [0] * 5 + [-1] * 4
