"""Squared distances by matrix products, which in many dimensions are far quicker than differences."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Bools, Floats, Ints, Reals
from streamproc.kernels.jit import step

BLOCK_CELLS = 1 << 17  # distances held at once
FEWEST_ROWS = 128  # of a product, for it to run at full speed
CENTRE_SAMPLE = 64  # points from which their centre and size are taken
SINGLE_RESOLUTION = 1e-3  # of a squared norm: float32 products rank squared distances above this well


class Frame(NamedTuple):
    """An origin among some points, as products cancel badly far from it, and a unit that suits float32."""

    centre: Floats
    per_unit: float

    @classmethod
    def of(cls, points: Floats, rows: Ints) -> "Frame":
        """By medians, which an outlier does not drag."""
        sample = points[rows[:: len(rows) // CENTRE_SAMPLE + 1]]
        centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        size = np.sort(np.abs(sample - centre).max(axis=1))[len(sample) // 2]
        return cls(centre, 1 / float(size) if size > 1e-150 else 1.0)

    def offsets(self, points: Floats, rows: Ints, precision: type[np.floating], spare: int = 0) -> Reals:
        """These rows in the frame, followed by `spare` columns that are not set."""
        offsets: Reals = np.empty((len(rows), points.shape[1] + spare), precision)
        _write_offsets(points, np.ascontiguousarray(rows), self.centre, self.per_unit, offsets)
        return offsets


@step
def _write_offsets(points: Floats, rows: Ints, centre: Floats, per_unit: float, offsets: Reals) -> None:
    for place in range(len(rows)):
        row = rows[place]
        for axis in range(len(centre)):
            offsets[place, axis] = (points[row, axis] - centre[axis]) * per_unit


class Products:
    """Points, or some `rows` of them, made ready for any number of queries. `handicaps` add to their squared distances.

    In float32, which is twice as fast, distances come in a unit that keeps them in range.
    """

    def __init__(
        self, points: Floats, precision: type[np.floating], handicaps: Floats | float = 0.0, rows: Ints | None = None
    ) -> None:
        points, self._precision = np.ascontiguousarray(points, np.float64), precision
        rows = np.arange(len(points)) if rows is None else rows
        frame = Frame.of(points, rows)
        self._frame = frame if precision is np.float32 else Frame(frame.centre, 1.0)
        # Each point's norm goes in a last column, so that the product adds it too.
        self._columns = self._frame.offsets(points, rows, precision, spare=1)
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = self._columns[:, :-1]
            self._columns[:, -1] = (np.vecdot(offsets, offsets) + handicaps * self._frame.per_unit**2) / -2
            self._columns *= -2
        self.are_in_range = bool(np.isfinite(self._columns[:, -1]).all())

    def blocks(self, queries: Floats) -> Iterator[tuple[slice, Reals, Reals]]:
        """For each run of queries: its rows, a block, and the sizes that make each row of it squared distances.

        Each block overwrites the one before.
        """
        queries, height = np.ascontiguousarray(queries, np.float64), max(FEWEST_ROWS, BLOCK_CELLS // len(self._columns))
        block = np.empty((min(height, len(queries)), len(self._columns)), self._precision)
        for start in range(0, len(queries), height):
            rows = np.arange(start, min(start + height, len(queries)))
            run = self._frame.offsets(queries, rows, self._precision, spare=1)
            run[:, -1] = 1
            with np.errstate(over="ignore", invalid="ignore"):
                np.matmul(run, self._columns.T, out=block[: len(run)])
                sizes = np.vecdot(run[:, :-1], run[:, :-1])
            yield slice(start, start + len(run)), block[: len(run)], sizes


def are_resolved(entries: Reals, sizes: Reals) -> Bools:
    """Whether these entries of a float32 block, one a row, stand clear of its rounding errors."""
    with np.errstate(invalid="ignore"):
        return np.asarray(entries + sizes > np.maximum(SINGLE_RESOLUTION * sizes, 1e-20))
