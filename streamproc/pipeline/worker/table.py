"""The Faust table through which stored state comes back. Checkpoints write its changelog themselves."""

import time
from collections.abc import Iterable

import faust
from faust.types import TP, EventT, Message

from streamproc.pipeline.tasks.ledger import Entries
from streamproc.pipeline.worker.driver import is_next


class StateTable(faust.Table[bytes, bytes]):
    """Holds a partition's entries only from its recovery until its task has taken them."""

    def __init__(self, app: faust.App, topic: str) -> None:
        changelog = app.topic(topic, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
        super().__init__(app, name=topic, changelog_topic=changelog, recovery_buffer_size=32)
        self._next: dict[int, int] = {}
        self.moved_at = time.monotonic()

    def expect(self, partition: int) -> None:
        """The partition is about to be read from its beginning."""
        self._remove(partition)
        self._next[partition] = 0
        self.moved_at = time.monotonic()

    def take(self, partition: int, barrier: int) -> Entries | None:
        """The partition's entries, or None unless every record up to the barrier came."""
        entries = self._remove(partition)
        return entries if self._next.pop(partition, 0) > barrier else None

    def abandon(self) -> None:
        for partition in list(self._next):
            self.take(partition, 0)

    def persisted_offset(self, tp: TP) -> int:
        """Before the beginning, even if an earlier recovery had read some."""
        return -1

    def apply_changelog_batch(self, batch: Iterable[EventT[bytes]]) -> None:
        super().apply_changelog_batch([event for event in batch if self._follows(event.message)])

    async def on_changelog_event(self, event: EventT[bytes]) -> None:
        self.moved_at = time.monotonic()

    def _follows(self, message: Message) -> bool:
        if message.partition not in self._next or not is_next(message, self._next[message.partition]):
            return False
        self._next[message.partition] = message.offset + 1
        return True

    def _remove(self, partition: int) -> Entries:
        prefix = b"%d/" % partition
        return {key: self.data.pop(key) for key in list(self.data) if key.startswith(prefix)}
