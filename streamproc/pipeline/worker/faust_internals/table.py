"""The Faust table through which stored state comes back. Checkpoints write its changelog themselves."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import faust
from faust.types import TP, EventT

from streamproc.pipeline.tasks.changelog import Entries, Replay
from streamproc.pipeline.worker.faust_internals.driver import is_next


@dataclass
class Recovery:
    """What has been read of one partition."""

    replay: Replay | None
    next_offset: int = 0
    bytes_read: int = 0
    entries: Entries = field(default_factory=dict)  # filled by `take`


class StateTable(faust.Table[bytes, bytes]):
    """Holds a partition's entries only from its recovery until its task has taken them."""

    def __init__(self, app: faust.App, topic: str) -> None:
        changelog = app.topic(topic, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
        super().__init__(app, name=topic, changelog_topic=changelog, recovery_buffer_size=8)
        self._recoveries: dict[int, Recovery] = {}
        self.moved_at = time.monotonic()

    def expect(self, partition: int, replay: Replay | None = None) -> None:
        """The partition is about to be read from its beginning."""
        self._recoveries[partition] = Recovery(replay)
        self.moved_at = time.monotonic()

    def take(self, partition: int, barrier: int) -> Recovery | None:
        """What the partition holds, or None unless every record up to the barrier came."""
        recovery, prefix = self._recoveries.pop(partition, Recovery(None)), b"%d/" % partition
        recovery.entries = {key: self.data.pop(key) for key in list(self.data) if key.startswith(prefix)}
        return recovery if recovery.next_offset > barrier else None

    def abandon(self) -> None:
        self._recoveries.clear()
        self.data.clear()

    def persisted_offset(self, tp: TP) -> int:
        """Before the beginning, even if an earlier recovery had read some."""
        return -1

    def apply_changelog_batch(self, batch: Iterable[EventT[bytes]]) -> None:
        for event in batch:
            message, recovery = event.message, self._recoveries.get(event.message.partition)
            if recovery and is_next(message, recovery.next_offset):
                super().apply_changelog_batch([event])
                recovery.next_offset = message.offset + 1
                recovery.bytes_read += len(message.value or b"")
                if recovery.replay:
                    recovery.replay.note(self.data, message.key or b"")

    async def on_changelog_event(self, event: EventT[bytes]) -> None:
        self.moved_at = time.monotonic()
