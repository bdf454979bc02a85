"""The two ways in which a shard looks for its points' leaves."""

from typing import NamedTuple, Protocol

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.leaf_index import LeafTree
from streamproc.engine.shard.leaves import LEAF, WAITING, Cells, cells_of
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.sketch import is_wide
from streamproc.engine.shard.vectors import take
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.neighbours import nearest_neighbours


class Run(NamedTuple):
    """Points to place in one go, with what is known of each beforehand."""

    slots: Ints
    suggested: Ints  # its nearest leaf, or NONE
    to_buffer: Floats  # squared distance to the nearest waiting point, or infinity


class Strategy(Protocol):
    thorough: bool  # these two as in a `Search`
    close: float

    def next_run(self, points: Points, cells: Cells, tree: LeafTree, slots: Ints, capacity: int) -> Run:
        """Some of the first of these slots. `capacity` is the buffer's."""


class Descent:
    """For smooth data. A point descends the tree and joins the first leaf that suits it, as any nearby would do."""

    thorough, close = False, constants.CLOSE

    def next_run(self, points: Points, cells: Cells, tree: LeafTree, slots: Ints, capacity: int) -> Run:
        return Run(slots, np.full(len(slots), NONE), np.full(len(slots), np.inf))


class Nearest:
    """For clumpy data, such as texts. A point joins its very nearest leaf, and waits if a waiting point is nearer."""

    thorough, close = True, constants.THOROUGH_CLOSE

    def next_run(self, points: Points, cells: Cells, tree: LeafTree, slots: Ints, capacity: int) -> Run:
        slots, waiting = slots[: capacity // 2], cells_of(cells, WAITING)
        queries = take(points.vectors, slots)
        if is_wide(cells):
            (suggested, _), (_, to_buffer) = tree.sketch.nearest(cells, queries, cells_of(cells, LEAF), waiting)
            return Run(slots, suggested, to_buffer)
        to_buffer = np.full(len(slots), np.inf)
        if len(waiting):
            to_buffer[:] = nearest_neighbours(queries, cells.moments.mean[waiting], 1)[1][:, 0]
        return Run(slots, np.full(len(slots), NONE), to_buffer)
