"""Neighbours chosen along the leading directions, against a plain scan."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamproc.kernels.probing import projected_lists
from streamproc.kernels.projection import NARROWEST, nearest_of_many, project
from tests.engine.streams import topics


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e9, 1), (0, 1e-60)])
def test_texts_find_their_nearest_in_few_directions_despite_a_far_stray(origin, unit):
    rng = np.random.default_rng(0)
    points = origin + unit * topics(rng, 30, 900, 256)
    points[5] += 1e40 * unit
    assert project(points, np.arange(900))[1].shape == (900, NARROWEST)
    rows, found = (column[6:] for column in projected_lists(points, 16))
    distances = cdist(points[6:], points, "sqeuclidean")
    assert np.allclose(np.take_along_axis(distances, rows, 1), found, atol=0) and (np.diff(found) >= 0).all()
    assert (found[:, 1] <= 1.001 * np.sort(distances)[:, 1]).mean() > 0.97


def test_pairs_that_only_a_rare_feature_makes_alike_find_each_other():
    rng = np.random.default_rng(0)
    common, rare = 0.15 * rng.normal(size=(1200, 16)), np.repeat(np.eye(600), 2, axis=0)
    wide = np.repeat(3 * rng.normal(size=(1, 84)), 1200, axis=0) + 0.08 * rng.normal(size=(1200, 84))
    crowd = np.c_[rng.normal(size=(1200, 100)), np.zeros((1200, 600))]
    points = np.r_[np.c_[common, wide, rare], crowd]
    assert (projected_lists(points, 6)[0][:1200, 1] == np.arange(1200) ^ 1).mean() > 0.97


@pytest.mark.parametrize(("count", "least"), [(100, 1.0), (1500, 0.97)])
def test_few_queries_find_the_nearest_and_many_nearly_always(count, least):
    points = topics(np.random.default_rng(0), 30, 900 + count, 256)
    rows, found = nearest_of_many(points[900:], points[:900])
    distances = cdist(points[900:], points[:900], "sqeuclidean")
    assert found == pytest.approx(distances[np.arange(count), rows])
    assert (rows == distances.argmin(axis=1)).mean() >= least
