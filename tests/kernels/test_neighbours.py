"""The searches against a plain scan."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamproc.kernels.neighbours import candidates, nearest_neighbours
from tests.engine.streams import mixture


@pytest.mark.parametrize("far", [1e3, 1e30])
@pytest.mark.parametrize("apart", [20, 1e5])
@pytest.mark.parametrize(("count", "dimensions"), [(5, 2), (300, 3), (1500, 2), (1500, 12), (400, 40), (129, 40)])
def test_nearest_neighbours_are_exact(count, dimensions, apart, far):
    rng = np.random.default_rng(0)
    points = mixture(rng, rng.uniform(-apart, apart, (6, dimensions)), count)[0] + 1.7e9
    points[0] += far
    rows, found = nearest_neighbours(points[1:], points, 9)
    distances = cdist(points[1:], points, "sqeuclidean")
    assert np.allclose(found, np.sort(distances)[:, :9]) and np.allclose(np.take_along_axis(distances, rows, 1), found)


@pytest.mark.parametrize("count", [1, 8, 9, 64, 65])
@pytest.mark.parametrize("length", [128, 256, 1000])
def test_candidates_among_equals_are_the_first(length, count):
    rng = np.random.default_rng(0)
    points, among = rng.integers(2, size=(2 * length, 8)).astype(float), np.arange(1, 2 * length, 2)
    expected = cdist(points[:50], points[among], "sqeuclidean").argsort(axis=1, kind="stable")[:, :count]
    assert (candidates(points[:50], points, count, among) == among[expected]).all()
