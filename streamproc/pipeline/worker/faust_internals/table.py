"""The Faust table through which stored state comes back. Checkpoints write its changelog themselves."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import faust
from faust.types import TP, EventT, Message

from streamproc.engine.shard.shard import Restorer
from streamproc.pipeline.tasks.ledger import Entries, Replay
from streamproc.pipeline.worker.faust_internals.driver import is_next


class Recovered(NamedTuple):
    entries: Entries
    begun: Restorer | None  # holds the parts that were applied on arrival
    bytes_read: int


class StateTable(faust.Table[bytes, bytes]):
    """Holds a partition's entries only from its recovery until its task has taken them."""

    def __init__(self, app: faust.App, topic: str) -> None:
        changelog = app.topic(topic, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
        super().__init__(app, name=topic, changelog_topic=changelog, recovery_buffer_size=8)
        self._next: dict[int, int] = {}
        self._replays: dict[int, Replay] = {}
        self._bytes_read: dict[int, int] = {}
        self.moved_at = time.monotonic()

    def expect(self, partition: int, replay: Replay | None = None) -> None:
        """The partition is about to be read from its beginning."""
        self._remove(partition)
        self._next[partition] = self._bytes_read[partition] = 0
        if replay is not None:
            self._replays[partition] = replay
        self.moved_at = time.monotonic()

    def take(self, partition: int, barrier: int) -> Recovered | None:
        """What the partition holds, or None unless every record up to the barrier came."""
        entries, replay = self._remove(partition), self._replays.pop(partition, None)
        recovered = Recovered(entries, replay.restorer(entries) if replay else None, self._bytes_read.pop(partition, 0))
        return recovered if self._next.pop(partition, 0) > barrier else None

    def abandon(self) -> None:
        for partition in list(self._next):
            self.take(partition, 0)

    def persisted_offset(self, tp: TP) -> int:
        """Before the beginning, even if an earlier recovery had read some."""
        return -1

    def apply_changelog_batch(self, batch: Iterable[EventT[bytes]]) -> None:
        for event in batch:
            if self._follows(message := event.message):
                super().apply_changelog_batch([event])
                self._bytes_read[message.partition] += len(message.value or b"")
                if replay := self._replays.get(message.partition):
                    replay.note(self.data, message.key or b"")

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
