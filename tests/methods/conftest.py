import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Three shuffled blobs of 100 points, and which blob each point is from."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(300) % 3
    return np.array([[0, 0], [30, 0], [10, 25]])[truth] + rng.normal(size=(300, 2)), truth
