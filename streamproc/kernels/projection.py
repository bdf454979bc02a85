"""Wide points on their leading directions, where candidates for the nearest are found at a fraction of the cost."""

from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Ints, Singles
from streamproc.kernels.neighbours import candidates, measure_again, nearest_neighbours
from streamproc.kernels.products import Frame

NARROWEST = 64  # directions
FEWEST_POINTS = 512  # among fewer, an exact search costs less than finding the directions
SAMPLE = 1024  # points from which the directions are found
ROUNDS = 2  # of subspace iteration
CANDIDATES = 6  # are measured exactly, in a search for the one nearest
TRIALS = 128  # points whose nearest neighbour is sought both ways
LOSS = 0.02  # by this share, on average, may the squared distance to the neighbour found exceed that to the nearest
FARTHEST = 1e12  # units; a coordinate beyond it would overflow float32 once it is squared and summed
RUN = 256  # points projected at once


class Projection(NamedTuple):
    frame: Frame
    directions: Singles  # orthonormal columns

    def apply(self, points: Floats, rows: Ints) -> Floats:
        projected = np.empty((len(rows), self.directions.shape[1]))
        for start in range(0, len(rows), RUN):
            projected[start : start + RUN] = _offsets(self.frame, points, rows[start : start + RUN]) @ self.directions
        projected /= self.frame.per_unit
        return projected


def project(points: Floats, rows: Ints) -> tuple[Projection, Floats] | None:
    """The narrowest projection in which these rows find their nearest neighbours, and the rows in it.

    None where none would save half of the work: sparse points may differ in directions that few of them share.
    """
    width = NARROWEST
    while len(rows) >= FEWEST_POINTS and 2 * width <= min(points.shape[1], len(rows)):
        projection = _leading(points, rows[:: len(rows) // SAMPLE + 1], width)
        projected = projection.apply(points, rows)
        if width == NARROWEST:
            trials = np.arange(0, len(rows), len(rows) // TRIALS)
            queries = points[rows[trials]]
            least = measure_again(queries, points, candidates(queries, points, CANDIDATES, rows))[:, 1]
        found = measure_again(queries, points, rows[candidates(projected[trials], projected, CANDIDATES)])[:, 1]
        if (found - least <= 0).all() or np.mean(1 - least[found > 0] / found[found > 0]) <= LOSS:
            return projection, projected
        width *= 2
    return None


def nearest_of_many(queries: Floats, points: Floats) -> tuple[Ints, Floats]:
    """Each query's nearest point and its squared distance; or, for many wide queries, at times one nearly as near."""
    found = project(points, np.arange(len(points))) if len(queries) >= SAMPLE else None
    if found is None:
        rows, distances = nearest_neighbours(queries, points, 1)
    else:
        projection, projected = found
        rows = candidates(projection.apply(queries, np.arange(len(queries))), projected, CANDIDATES)
        distances = measure_again(queries, points, rows)
    return rows[:, 0], distances[:, 0]


def _leading(points: Floats, sample: Ints, width: int) -> Projection:
    frame = Frame.of(points, sample)
    offsets = _offsets(frame, points, sample)
    # Each point has an equal say, however far off it lies.
    offsets /= np.maximum(np.sqrt(np.vecdot(offsets, offsets)), 1e-12)[:, None]
    weights = np.random.default_rng(0).standard_normal((len(sample), width), np.float32)
    directions = offsets.T @ weights
    for _ in range(ROUNDS):
        directions = np.linalg.qr(offsets.T @ (offsets @ directions))[0]
    return Projection(frame, directions)


def _offsets(frame: Frame, points: Floats, rows: Ints) -> Singles:
    offsets = frame.offsets(points, rows, np.float32).view(np.float32)
    return offsets.clip(-FARTHEST, FARTHEST, out=offsets)
