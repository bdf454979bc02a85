"""Finding the cells around a few places without looking at all cells, as an inverted file does."""

from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import step
from streamproc.kernels.neighbours import insert_sorted, nearest_neighbours, squared_distance
from streamproc.kernels.probing import PROBES


class Buckets(NamedTuple):
    pivots: Floats
    homes: Ints  # each cell's nearest pivot

    @classmethod
    def of(cls, means: Floats) -> "Buckets":
        pivots = means[:: int(np.sqrt(len(means)) / 2) + 1].copy()
        return cls(pivots, nearest_neighbours(means, pivots, 1)[0][:, 0])

    def refile(self, rows: Ints, means: Floats) -> None:
        """Note where these cells are now."""
        self.homes[rows] = nearest_neighbours(means[rows], self.pivots, 1)[0][:, 0]

    def around(self, places: Floats, means: Floats, among: Ints, count: int) -> tuple[Ints, Floats]:
        """About the `count` nearest of these cells to each place, nearest first, and the squared distances.

        A list that falls short ends in infinite distances.
        """
        probed = nearest_neighbours(places, self.pivots, PROBES)[0]
        rows, distances = np.zeros((len(places), count), np.int64), np.full((len(places), count), np.inf)
        order, bounds = self._sorted(self.homes[among])
        members = among[order]
        # Its own bucket comes first for every place, so that few of the others' members get into its list.
        for turn in probed[:, :1], probed[:, 1:]:
            order, starts = self._sorted(turn.ravel())
            _search(places, order // max(1, turn.shape[1]), starts, means, members, bounds, rows, distances)
        return rows, distances

    def _sorted(self, buckets: Ints) -> tuple[Ints, Ints]:
        """The order of these buckets, and where each begins in it."""
        sizes = np.bincount(buckets + 1, minlength=len(self.pivots) + 1)
        return np.argsort(buckets.astype(np.int16), kind="stable"), sizes.cumsum()


@step
def _search(
    places: Floats,
    seekers: Ints,
    starts: Ints,
    means: Floats,
    members: Ints,
    bounds: Ints,
    rows: Ints,
    distances: Floats,
) -> None:
    last = rows.shape[1] - 1
    for bucket in range(len(bounds) - 1):
        for place in seekers[starts[bucket] : starts[bucket + 1]]:
            for member in members[bounds[bucket] : bounds[bucket + 1]]:
                distance = squared_distance(places, place, means, member)
                if distance < distances[place, last]:
                    insert_sorted(rows, distances, place, last, member, distance)
