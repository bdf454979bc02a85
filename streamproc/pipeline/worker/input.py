"""Reading the input topic. confluent-kafka does it, as a Faust event a record would cost more than all else."""

import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicCollection, TopicPartition

from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.tasks.positions import InputLog, Position
from streamproc.pipeline.worker.clients import Clients

_IDLE_SECONDS = 0.5
_GATHER_SECONDS = 0.05
_READ_BYTES = 8 << 20
_RECORDS_A_SHARD = 3000  # enough to spread a block's fixed cost; a much larger read outgrows the processor's cache
_READING = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.partition.eof": True,  # tells of the offsets that markers and aborted records take up at the end
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 32 << 10,
    "receive.message.max.bytes": 2**31 - 1,  # whatever the broker took, so that it can be rejected
    "reconnect.backoff.max.ms": 1000,
}


class InputChanged(Exception):
    """The topic is no longer the one that was opened, or has more partitions."""


class Reading(NamedTuple):
    fetches: list[Fetch]
    ends: dict[int, int]  # of the partitions that were read to their end


class InputReader:
    """Every method blocks, and raises KafkaException if the broker fails it. After any error, `open` again."""

    def __init__(self, clients: Clients) -> None:
        self._admin, self._offsets, self._topic = clients.admin, clients.offsets, clients.config.topics.points
        self._settings = clients.connection.confluent({**_READING, "group.id": clients.config.topics.group})
        self._consumer: Consumer | None = None
        self._positions: Mapping[int, Position] = {}
        self._shape, self._checked_at = ("", 0), 0.0
        self._row_bytes = 8 * clients.config.layout.dimensions  # even a tombstone becomes a row
        self._count, self._most = 100, _RECORDS_A_SHARD * clients.config.settings.shards

    @property
    def partitions(self) -> int:
        return self._shape[1]

    def describe(self, shards: list[int], shard_count: int) -> dict[int, InputLog]:
        """The part of the topic that the owner of each of these shards routes."""
        topic_id, count = self._shape = self._current_shape()
        shares = {shard: [(self._topic, number) for number in range(shard, count, shard_count)] for shard in shards}
        partitions = [at for share in shares.values() for at in share]
        first, end = self._offsets.first(partitions), self._offsets.end(partitions)
        return {
            shard: InputLog(self._topic, topic_id, {at[1]: range(first[at], end[at]) for at in share})
            for shard, share in shares.items()
        }

    def open(self, positions: Mapping[int, Position]) -> None:
        self._positions = {number: at for number, at in positions.items() if number < self.partitions}
        self.release()
        self._consumer = Consumer(self._settings)  # a used one remembers the topic as it was
        self._consumer.assign(
            [TopicPartition(self._topic, number, at.offset) for number, at in self._positions.items()]
        )

    def release(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = None

    def read(self) -> Reading:
        """What comes within a moment. Raises InputChanged."""
        assert self._consumer is not None
        first = self._consumer.poll(_IDLE_SECONDS)
        messages = [] if first is None else [first, *self._consumer.consume(self._count, _GATHER_SECONDS)]
        # The client would go on at the old offsets in a topic that was made again, so look before using its records.
        if time.monotonic() - self._checked_at > (0.25 if messages else 3) and self._current_shape() != self._shape:
            raise InputChanged
        ends = {}
        if any(map(Message.error, messages)):
            ends = {message.partition() or 0: _end_offset(message) for message in messages if message.error()}
            messages = [message for message in messages if not message.error()]
        return Reading(self._by_partition(messages) if messages else [], ends)

    def _by_partition(self, messages: list[Message]) -> list[Fetch]:
        sample = messages[::16]
        record_bytes = max(self._row_bytes, sum(map(len, sample)) // len(sample))
        self._count = min(self._most, _READ_BYTES // record_bytes + 1)
        numbers = np.fromiter(map(Message.partition, messages), np.int64, len(messages))
        runs: dict[int, list[Message]] = defaultdict(list)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(messages)]):
            runs[int(numbers[start])] += messages[start:stop]
        return [Fetch.from_messages(run, self._positions[number].generation) for number, run in runs.items()]

    def _current_shape(self) -> tuple[str, int]:
        topic = self._admin.describe_topics(TopicCollection([self._topic]), request_timeout=3)[self._topic].result()
        self._checked_at = time.monotonic()
        return str(topic.topic_id), len(topic.partitions)


def _end_offset(event: Message) -> int:
    error = event.error()
    if error is not None and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return event.offset() or 0
