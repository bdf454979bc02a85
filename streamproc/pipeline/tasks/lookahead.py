"""How shards that have no memory left make room: from the input that waits for them, without storing any of it.

They only give up points early that the waiting records would remove anyway. Those records are still applied in their
turn, so looking twice, or crashing in between, changes nothing.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from streamproc.pipeline.records.fetch import Decoded
from streamproc.pipeline.tasks.positions import InputLog, Position
from streamproc.pipeline.tasks.shard import ShardTask


class LookAhead:
    """Keeps only its place in each input partition, from one pause to the next."""

    def __init__(self, tasks: Sequence[ShardTask], shards: int) -> None:
        self._tasks, self._shards = tasks, shards
        self.reached: Mapping[int, Position] = {}  # the caller moves it past what it has shown
        self._ends: dict[int, int] = {}
        self._rows_at_start = self._rows

    @property
    def at_end(self) -> bool:
        """Whether it has seen all that was waiting at `begin`."""
        return all(self.reached[partition].offset >= end for partition, end in self._ends.items())

    @property
    def must_go_back(self) -> bool:
        """Whether all that is left is to `begin` again, for the deletes it passed before their points were stored."""
        return self._rows != self._rows_at_start and self.at_end

    @property
    def _rows(self) -> int:
        return sum(task.progress.rows for task in self._tasks)

    def begin(self, log: InputLog, labelled: Mapping[int, int]) -> Mapping[int, Position]:
        """Where to read from. `log` has every partition, and no record below an offset in `labelled` waits."""
        reached = {} if self.must_go_back else {partition: at.offset for partition, at in self.reached.items()}
        self._rows_at_start = self._rows if self.must_go_back else self._rows_at_start
        self._ends, starts = {partition: extent.stop for partition, extent in log.extents.items()}, {}
        for partition, extent in log.extents.items():
            known = (
                offset for offset in (reached.get(partition, 0), labelled.get(partition, 0)) if offset <= extent.stop
            )
            starts[partition] = Position(log.topic_id, 0, max([extent.start, *known]))
        self.reached = starts
        return starts

    def show(self, partition: int, decoded: Decoded) -> None:
        """Take the next records of a partition."""
        batch, offsets = decoded.batch, decoded.offsets
        owners, ranks = batch.ids.partitions(self._shards), np.arange(len(batch)) - np.searchsorted(offsets, offsets)
        for task in self._tasks:
            waiting = owners == task.index
            if (mark := task.progress.marks.get(partition)) is not None:
                waiting &= (offsets > mark.offset) | ((offsets == mark.offset) & (ranks > mark.rank))
            task.shard.preview(batch.take(waiting))
