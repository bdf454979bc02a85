"""Finding wide points' nearest cells: a projection of the means gives candidates, which are then measured exactly."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.leaves import NEXT_UID, UNUSED, Cells, variances_of
from streamproc.engine.shard.points import NONE
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.neighbours import candidates, measure_again
from streamproc.kernels.projection import CANDIDATES, Projection, project


class Found(NamedTuple):
    cells: Ints  # NONE where there was no choice
    distances: Floats  # squared


def is_wide(cells: Cells) -> bool:
    """Whether a sketch finds the very nearest cell sooner than the tree or a scan."""
    return bool(cells.moments.mean.shape[1] >= constants.PRODUCTS_FROM)


class Sketch:
    """Follows one learner's cells. It is never stored, as it decides only which cells are measured."""

    def __init__(self) -> None:
        self._projection: Projection | None = None
        self._means: Floats = np.zeros((0, 0))  # projected, by cell
        self._marks: Floats = np.zeros((3, 0))  # of the cells as they were then
        self._good_until = 0  # the uid at which the directions are found again

    def expire(self) -> None:
        self._good_until = 0

    def nearest(self, cells: Cells, queries: Floats, *choices: Ints, own: Ints | None = None) -> list[Found]:
        """Each query's nearest in each choice of cells, counting their handicaps, and leaving out its `own`."""
        means, handicaps = cells.moments.mean, constants.VARIANCE_SHARE * variances_of(cells)
        results, each = [], np.arange(len(queries))
        for found in self.candidates(cells, queries, *choices, own=own, handicaps=handicaps):
            if not found.size:
                results.append(Found(np.full(len(queries), NONE), np.full(len(queries), np.inf)))
                continue
            distances = measure_again(queries, means, found) + handicaps[found]
            if own is not None:
                distances[found == own[:, None]] = np.inf
            best = distances.argmin(axis=1)
            results.append(Found(found[each, best], distances[each, best]))
        return results

    def candidates(
        self, cells: Cells, queries: Floats, *choices: Ints, own: Ints | None, handicaps: Floats | None = None
    ) -> list[Ints]:
        """For each choice of cells, a row of likely ones for each query. A query is the mean of its `own` cell."""
        self._follow(cells)
        places = self._means if self._projection else cells.moments.mean
        if self._projection:
            queries = self._projection.apply(queries, np.arange(len(queries))) if own is None else places[own]
        # A projection keeps at least its share of a cell's variance.
        kept = (
            np.zeros(len(places)) if handicaps is None else handicaps * (places.shape[1] / cells.moments.mean.shape[1])
        )
        none = np.zeros((len(queries), 0), np.int64)
        return [
            candidates(queries, places, CANDIDATES, among, kept[among]) if len(among) else none for among in choices
        ]

    def _follow(self, cells: Cells) -> None:
        kinds, moments = cells.records["kind"], cells.moments
        used = np.flatnonzero(kinds != UNUSED)
        marks = np.array([cells.records["uid"], moments.weight, moments.spread])
        if cells.counters[NEXT_UID] >= self._good_until:
            self._good_until = cells.counters[NEXT_UID] + int(constants.SKETCH_RENEWAL * len(used))
            self._projection, projected = project(moments.mean, used) or (None, np.zeros((len(used), 0)))
            self._means, self._marks = np.zeros((len(kinds), projected.shape[1])), np.full(marks.shape, np.nan)
            self._means[used], self._marks[:, used] = projected, marks[:, used]
        elif self._projection:
            if more := len(kinds) - len(self._means):
                self._means = np.pad(self._means, ((0, more), (0, 0)))
                self._marks = np.pad(self._marks, ((0, 0), (0, more)), constant_values=np.nan)
            moved = used[(marks != self._marks).any(axis=0)[used]]
            self._means[moved], self._marks[:, moved] = self._projection.apply(moments.mean, moved), marks[:, moved]
