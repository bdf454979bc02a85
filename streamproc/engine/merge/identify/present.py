"""All that `identify` is told of the stream as it is now."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamproc.engine.merge.activity import StreamActivity
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.norms import Norms
from streamproc.engine.messages import CellRows
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Bools, Int32s, Ints


@dataclass(frozen=True)
class Present:
    """`leaves`, `cells`, `activity`, `clusters` and `is_open` have the same rows: the cells in the merge's scope."""

    leaves: CellRows
    cells: Cells
    activity: StreamActivity
    clusters: Int32s  # as the last model has them
    settings: Settings
    space: Space
    model: int  # the number of the one that is being made
    next_id: int  # of the next new cluster, in any group
    time: float  # of the merge
    continuity: float  # the share of all points that the last model could have seen
    usual_age: float  # of all points, in upserts
    norms: Norms
    is_open: Bools | None = None  # see `scope`; None in a full merge

    def take(self, rows: Ints, is_open: Bools, norms: Norms) -> "Present":
        leaves = self.leaves.take(rows)
        cells, activity, clusters = Cells.of(leaves, self.cells.shards), self.activity.take(rows), self.clusters[rows]
        return replace(
            self, leaves=leaves, cells=cells, activity=activity, clusters=clusters, norms=norms, is_open=is_open
        )

    @property
    def grain(self) -> float:
        """The squared distance in the inner space within which chains link all points; else 0."""
        gap = self.settings.max_gap if self.settings.is_chained else None
        return 0.0 if gap is None else self.space.squared_step(gap) / float(self.space.axis_units.max()) ** 2

    @cached_property
    def keys(self) -> Ints:
        """For each cell, a number that no other cell of any shard ever has."""
        return np.asarray(self.leaves.uids * self.cells.shards + self.activity.shards)
