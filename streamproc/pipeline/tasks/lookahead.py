"""How shards that have no memory left make room: from the input that waits for them, without storing any of it.

They only give up points early that the waiting records would remove anyway. Those records are still applied in their
turn, so looking twice, or crashing in between, changes nothing.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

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

    def is_outdated(self, labelled: Mapping[int, Position]) -> bool:
        """Whether a partition's offsets have started again since `begin`."""
        return any(at.generation != labelled.get(partition, at).generation for partition, at in self.reached.items())

    def begin(self, log: InputLog, labelled: Mapping[int, Position]) -> Mapping[int, Position]:
        """Where to read from. `log` has every partition, and no record below a position in `labelled` waits."""
        if self.must_go_back or self.is_outdated(labelled):
            self.reached, self._rows_at_start = {}, self._rows
        self._ends, starts = {partition: extent.stop for partition, extent in log.extents.items()}, {}
        for partition, extent in log.extents.items():
            start = labelled.get(partition, Position(log.topic_id, 0, 0))
            known = (at.offset for at in (start, self.reached.get(partition, start)) if at.offset <= extent.stop)
            starts[partition] = replace(start, offset=max([extent.start, *known]))
        self.reached = starts
        return starts

    def show(self, partition: int, decoded: Decoded) -> None:
        """Take the next records of a partition."""
        batch, offsets, generation = decoded.batch, decoded.offsets, self.reached[partition].generation
        owners, ranks = batch.ids.partitions(self._shards), np.arange(len(batch)) - np.searchsorted(offsets, offsets)
        for task in self._tasks:
            waiting = owners == task.index
            mark = task.progress.marks.get(partition)
            if mark is not None and mark.generation > generation:
                continue  # it is not yet known which of these records were applied
            if mark is not None and mark.generation == generation:
                waiting &= (offsets > mark.offset) | ((offsets == mark.offset) & (ranks > mark.rank))
            task.shard.preview(batch.take(waiting))
