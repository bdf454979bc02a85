"""Streams of Gaussians, and the engine taking them."""

from typing import NamedTuple

import numpy as np

from streamproc import StreamClusterer

BATCH = 4096
APART = 8  # deviations between any two centres


class Stream(NamedTuple):
    ids: list[str]
    points: np.ndarray
    truth: np.ndarray

    def first(self, count):
        return Stream(*(column[:count] for column in self))


def mixture(count, dimensions, clusters=20, precision=np.float64, seed=0):
    """Unit Gaussians in a cube, which grows with their number where it would be crowded."""
    rng, centres = np.random.default_rng(0), np.empty((0, dimensions))
    half_side = max(30, 6 * clusters ** (1 / dimensions))
    while len(centres) < clusters:
        centre = rng.uniform(-half_side, half_side, (1, dimensions))
        centres = np.r_[centres, centre] if (np.linalg.norm(centres - centre, axis=1) >= APART).all() else centres
    rng = np.random.default_rng(seed + 1)
    truth, points = rng.integers(clusters, size=count), rng.standard_normal((count, dimensions), precision)
    for rows in batches(count):
        points[rows] += centres[truth[rows]]
    return Stream([f"p{row}" for row in range(count)], points, truth)


def batches(count):
    return (slice(start, start + BATCH) for start in range(0, count, BATCH))


def feed(model, ids, points):
    for rows in batches(len(ids)):
        model.upsert(ids[rows], points[rows])
    model.refresh()
    return model


def learn_and_label(ids, points, **settings):
    return feed(StreamClusterer(**settings), ids, points).labels(ids)
