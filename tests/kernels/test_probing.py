import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamproc.kernels.probing import probed_neighbours


@pytest.mark.parametrize(("clusters", "shift"), [(5, 0), (200, 0), (200, 1e9)])
def test_probing_finds_nearly_all_near_neighbours_and_measures_them_exactly(clusters, shift):
    rng = np.random.default_rng(0)
    points = (
        shift + 5 * rng.normal(size=(clusters, 12))[rng.integers(clusters, size=2000)] + rng.normal(size=(2000, 12))
    )
    points[0] += 1e6  # a pivot with a bucket to itself
    rows, distances = probed_neighbours(points, 32)
    exact = cdist(points, points, "sqeuclidean")
    assert np.allclose(distances, np.take_along_axis(exact, rows, 1))
    assert (np.diff(distances) >= 0).all() and (np.diff(np.sort(rows)) > 0).all()
    assert (distances[:, :8] <= np.sort(exact)[:, 7:8] * (1 + 1e-9)).mean() > 0.98


def test_a_point_whose_buckets_are_nearly_empty_still_gets_a_full_list():
    points = np.random.default_rng(0).normal(size=(1024, 8))
    points[:192:16] += 1e3  # twelve pivots, far from all else
    rows, distances = probed_neighbours(points, 32)
    assert np.isfinite(distances).all() and (np.diff(np.sort(rows)) > 0).all()
