"""Reading the input topic. confluent-kafka does it, as a Faust event a record would cost more than all else."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicCollection, TopicPartition
from msgspec.structs import replace

from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.tasks.positions import InputLog, Position
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.compaction import CompactionWatch, now_ms

_IDLE_SECONDS = 0.5
# Each read becomes a block for every shard, and a small block costs as much as a hundred points. So with more shards a
# read gathers for longer, and the blocks that a worker writes and takes in a second stay about this many.
_BLOCKS_A_SECOND = 80
_GATHER_SECONDS = 0.05, 0.25  # the least and the most
_BEHIND_SECONDS = 1.0  # without once reaching the input's end. A live stream's bursts are read sooner
_ASSIGN_SECONDS = 30
_READ_BYTES = 4 << 20  # a read is copied several times on its way to blocks
_RECORDS_A_SHARD = 3000  # enough to spread a block's fixed cost; a much larger read outgrows the processor's cache
_READING = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.partition.eof": True,  # tells of the offsets that markers and aborted records take up at the end
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 12 << 10,
    "receive.message.max.bytes": 2**31 - 1,  # whatever the broker took, so that it can be rejected
    "reconnect.backoff.max.ms": 1000,
}
# The client gives every reason for not going on at an offset the same code, and adds this text for a truncation.
_TRUNCATION = KafkaError(KafkaError._LOG_TRUNCATION).str()


class InputChanged(Exception):
    """The topic is no longer the one that was opened, has more partitions, or has lost records. `describe` tells."""


class InputReader:
    """Every method blocks, and raises KafkaException if the broker fails it. After any error, `open` again.

    One that is not `watchful` does not look for deletes that compaction removed.
    """

    def __init__(self, clients: Clients, watchful: bool = True) -> None:
        self._watch = CompactionWatch(clients) if watchful else None
        self.positions: Mapping[int, Position] = {}  # past all that `read` has returned
        self.is_behind, self._near_end_at = False, time.monotonic()
        self._diverged = self._cleaned = frozenset[int]()
        self._admin, self._offsets, self._topic = clients.admin, clients.offsets, clients.config.topics.points
        self._settings = clients.connection.confluent({**_READING, "group.id": clients.config.topics.group})
        self._has_registry = "schema.registry.url" in clients.connection.registry
        self._consumer: Consumer | None = None
        self.shape, self._checked_at = ("", 0), 0.0  # the topic's id, and its number of partitions
        self._row_bytes = 8 * clients.config.layout.dimensions  # even a tombstone becomes a row
        shards = clients.config.settings.shards
        self._count, self._most = 100, _RECORDS_A_SHARD * shards
        self._gather = float(np.clip(shards / _BLOCKS_A_SECOND, *_GATHER_SECONDS))

    @property
    def partitions(self) -> int:
        return self.shape[1]

    def describe(self, shards: Collection[int] = (0,), shard_count: int = 1) -> InputLog:
        """The part of the topic that the owner of these shards routes; by default all of it."""
        topic_id, count = self.shape = self._current_shape()
        partitions = [(self._topic, number) for number in range(count) if number % shard_count in shards]
        first, end = self._offsets.first(partitions), self._offsets.end(partitions)
        extents = {at[1]: range(first[at], end[at]) for at in partitions}
        log = InputLog(self._topic, topic_id, extents, now_ms(), self._diverged, self._cleaned)
        self._diverged = self._cleaned = frozenset()
        return log

    def open(self, positions: Mapping[int, Position]) -> None:
        self.positions = {number: at for number, at in positions.items() if number < self.partitions}
        self.release()
        self._consumer = Consumer(self._settings)  # a used one remembers the topic as it was
        if self._watch:
            self._watch.start(self.positions)
        starts = [self._start(number, at) for number, at in self.positions.items()]
        self._consumer.assign(starts)
        for start in starts:
            if start.leader_epoch is not None:
                _seek(self._consumer, start)

    def read_at_most(self, records: int) -> None:
        """For the next read alone."""
        self._count = min(self._count, records)

    def release(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = None

    def read(self) -> list[Fetch]:
        """What comes within a moment. Raises InputChanged."""
        assert self._consumer is not None
        if self._watch:
            self._watch.look(self.positions)
        first = self._consumer.poll(_IDLE_SECONDS)
        messages = [] if first is None else [first, *self._consumer.consume(self._count, self._gather)]
        # The client would go on at the old offsets in a topic that was made again, so look before using its records.
        if time.monotonic() - self._checked_at > (0.25 if messages else 3) and self._current_shape() != self.shape:
            raise InputChanged
        ends = {}
        if any(map(Message.error, messages)):
            ends = {message.partition() or 0: self._end_offset(message) for message in messages if message.error()}
            messages = [message for message in messages if not message.error()]
        runs = self._by_partition(messages) if messages else {}
        fetches = {
            number: Fetch.from_messages(run, self.positions[number].generation, self._has_registry)
            for number, run in runs.items()
        }
        positions = {}
        for number, old in self.positions.items():
            new = old.past(fetches[number], now_ms(), runs[number][-1].leader_epoch()) if number in runs else old
            new = replace(new, offset=max(new.offset, ends.get(number, 0)))
            if self._watch and self._watch.may_have_missed_deletes(number, old, new, len(runs.get(number, ()))):
                self._cleaned |= {number}
                raise InputChanged
            positions[number] = self._watch.note_if_caught_up(number, new) if self._watch else new
        self.positions = positions
        if not messages or self._waiting(self._consumer) <= len(messages):
            self._near_end_at = time.monotonic()
        self.is_behind = time.monotonic() - self._near_end_at > _BEHIND_SECONDS
        return list(fetches.values())

    def _waiting(self, consumer: Consumer) -> int:
        """How many offsets lie ahead, as the broker's last answers tell."""
        return sum(
            max(0, consumer.get_watermark_offsets(TopicPartition(self._topic, number), cached=True)[1] - at.offset)
            for number, at in self.positions.items()
        )

    def _start(self, number: int, at: Position) -> TopicPartition:
        if at.trail.epoch == -1:
            return TopicPartition(self._topic, number, at.offset)
        # Not at the position, as the markers before it may be of a later epoch, which would look like a truncation.
        return TopicPartition(self._topic, number, at.trail.after, leader_epoch=at.trail.epoch)

    def _end_offset(self, event: Message) -> int:
        error = event.error()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            return event.offset() or 0
        if _TRUNCATION in error.str():
            self._diverged |= {event.partition() or 0}
            raise InputChanged
        raise KafkaException(error)

    def _by_partition(self, messages: list[Message]) -> dict[int, list[Message]]:
        sample = messages[::16]
        record_bytes = max(self._row_bytes, sum(map(len, sample)) // len(sample))
        self._count = min(self._most, _READ_BYTES // record_bytes + 1)
        numbers = np.fromiter(map(Message.partition, messages), np.int64, len(messages))
        runs: dict[int, list[Message]] = defaultdict(list)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(messages)]):
            runs[int(numbers[start])] += messages[start:stop]
        return runs

    def _current_shape(self) -> tuple[str, int]:
        topic = self._admin.describe_topics(TopicCollection([self._topic]), request_timeout=3)[self._topic].result()
        self._checked_at = time.monotonic()
        return str(topic.topic_id), len(topic.partitions)


def _seek(consumer: Consumer, start: TopicPartition) -> None:
    """A seek has the broker check the offset against its epoch. An assignment alone does not."""
    deadline = time.monotonic() + _ASSIGN_SECONDS
    while True:
        try:
            return consumer.seek(start)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._STATE or time.monotonic() > deadline:
                raise
        time.sleep(0.005)  # the assignment takes effect in the client's own thread
