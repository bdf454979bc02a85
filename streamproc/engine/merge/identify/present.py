"""All that `identify` is told of the stream as it is now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.engine.merge.activity import StreamActivity
from streamproc.engine.merge.cells import Cells
from streamproc.engine.messages import CellRows
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Int32s, Ints


@dataclass(frozen=True)
class Present:
    """`leaves`, `cells`, `activity` and `clusters` have the same rows."""

    leaves: CellRows
    cells: Cells
    activity: StreamActivity
    clusters: Int32s  # as the last model has them
    settings: Settings
    space: Space
    model: int  # the number of the one that is being made
    next_id: int  # of the next new cluster, in any group
    time: float  # of the merge

    @property
    def grain(self) -> float:
        """The squared distance in the inner space within which chains link all points; else 0."""
        gap = self.settings.max_gap if self.settings.is_chained else None
        return 0.0 if gap is None else self.space.squared_step(gap) / float(self.space.axis_units.max()) ** 2

    @cached_property
    def keys(self) -> Ints:
        """For each cell, a number that no other cell of any shard ever has."""
        return np.asarray(self.leaves.uids * self.cells.shards + self.activity.shards)
