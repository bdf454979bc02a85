import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from streamproc.engine.merge.cells import group_moments
from streamproc.kernels.arrays import renumber, weighted_median
from streamproc.kernels.components import components


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("links", [0, 50, 200, 1000])
def test_components_are_those_of_scipy(rng, links):
    pairs = rng.integers(300, size=(2, links))
    expected = connected_components(coo_array((np.ones(links), pairs), (300, 300)), directed=False)[1]
    assert np.array_equal(components(300, *pairs), renumber(expected))


@pytest.mark.parametrize("count", [1, 2, 9, 100])
def test_the_weighted_median_is_that_of_numpy(rng, count):
    values, weights = rng.normal(size=count), np.r_[1.0, rng.integers(3, size=count - 1)]
    assert weighted_median(values, weights) == np.quantile(values, 0.5, weights=weights, method="inverted_cdf")


@pytest.mark.parametrize("shape", [(), (1,), (5,)])
def test_moments_of_groups_are_exact_far_from_zero(rng, shape):
    groups, weights, offsets = np.arange(60) % 4, rng.uniform(1, 9, 60), rng.integers(64, size=(60, 5)) / 64
    variances = rng.random((60, *shape))
    means, found = group_moments(groups, weights, 2.0**44 + offsets, variances)
    for group in range(4):
        rows = groups == group
        centre = np.average(offsets[rows], axis=0, weights=weights[rows])
        squares = (offsets[rows] - centre) ** 2
        expected = np.average((squares if shape else squares.sum(axis=1)) + variances[rows], 0, weights[rows])
        assert means[group] - 2.0**44 == pytest.approx(centre, abs=2**-8)
        assert found[group] == pytest.approx(expected, rel=1e-9)
