"""Offsets as the broker knows them, and how far an app is behind."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self

import msgspec
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.topics import REQUEST_SECONDS, Topics

Partition = tuple[str, int]

_ASKING = {
    "enable.auto.commit": False,
    "isolation.level": "read_uncommitted",
    "session.timeout.ms": 6000,  # also how long a commit waits for a coordinator
    "reconnect.backoff.max.ms": 1000,
}
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


class Lag(NamedTuple):
    input: int  # records from the first on that has a point with no committed label
    blocks: int  # the same in blocks, of many points each; their records count as input too


class Commit(NamedTuple):
    offset: int
    note: str = ""


class _Note(msgspec.Struct, frozen=True, omit_defaults=True):
    @classmethod
    def of(cls, commit: Commit) -> Self:
        try:
            return msgspec.json.decode(commit.note, type=cls)
        except msgspec.DecodeError:  # no owner has written one yet
            return cls()

    def at(self, offset: int) -> Commit:
        return Commit(offset, msgspec.json.encode(self).decode())


class ShardNote(_Note, frozen=True):
    """What a shard's owner tells routers and `status`, beside its offset in the blocks topic."""

    next_block: int = 0  # taken, though perhaps not yet labelled
    paused: str = ""  # why, and what to do


class InputNote(_Note, frozen=True):
    """What a router tells the other workers of its position, beside its offset in the input."""

    epoch: int = 0  # of the app's settings, as generations start again with each
    generation: int = 0
    stamp: int = 0


class Offsets:
    """Every method blocks, and raises KafkaException if there is no answer in time.

    It asks through a consumer. librdkafka's admin calls keep stale leaders, and can abort the process in an outage.
    """

    def __init__(self, connection: Connection, topics: Topics, timeout: float = REQUEST_SECONDS) -> None:
        self._consumer = Consumer(connection.confluent({**_ASKING, "group.id": topics.group}))
        self._topics, self._timeout = topics, timeout

    def first(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._edges(partitions, OFFSET_BEGINNING)

    def end(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Past the last record, even one of an open transaction."""
        return self._edges(partitions, OFFSET_END)

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        """The group's offsets; 0 where it has none."""
        found = self._ask(self._consumer.committed, [TopicPartition(*at) for at in partitions])
        return {(at.topic, at.partition): Commit(max(0, at.offset), at.metadata or "") for at in found}

    def commit(self, offsets: Mapping[Partition, Commit]) -> None:
        self._consumer.commit(
            offsets=[TopicPartition(*at, *commit) for at, commit in offsets.items()], asynchronous=False
        )

    def lag(self) -> Lag:
        """Both numbers are 0 once every input record is applied, and its labels are committed."""
        known = self._consumer.list_topics(timeout=self._timeout).topics
        # Input first: a record that moves on meanwhile is then counted twice, and not missed.
        names = self._topics.points, self._topics.blocks
        return Lag(
            *(self._lag(partitions_of(name, len(known[name].partitions))) if name in known else 0 for name in names)
        )

    def pauses(self) -> list[str]:
        """What each paused worker last said."""
        blocks = self._consumer.list_topics(timeout=self._timeout).topics.get(self._topics.blocks)
        commits = self.committed(partitions_of(self._topics.blocks, len(blocks.partitions) if blocks else 0))
        return sorted({ShardNote.of(commit).paused for commit in commits.values()} - {""})

    def close(self) -> None:
        self._consumer.close()

    def _lag(self, partitions: list[Partition]) -> int:
        first, done, end = self.first(partitions), self.committed(partitions), self.end(partitions)
        return sum(max(0, end[at] - max(first[at], done[at].offset)) for at in partitions)

    def _edges(self, partitions: Collection[Partition], edge: int) -> dict[Partition, int]:
        found = self._ask(self._consumer.offsets_for_times, [TopicPartition(*at, edge) for at in partitions])
        return {(at.topic, at.partition): at.offset for at in found}

    def _ask(
        self, call: Callable[[list[TopicPartition], float], list[TopicPartition]], question: list[TopicPartition]
    ) -> list[TopicPartition]:
        deadline = time.monotonic() + self._timeout
        while question:
            try:
                answer = call(question, self._timeout)
                if error := next((at.error for at in answer if at.error), None):
                    raise KafkaException(error)
                return answer
            except KafkaException as error:
                if error.args[0].code() in _REFUSALS:
                    raise
                # Leaders move, and a new topic is listed before its partitions have any. The client keeps to what it
                # knew until it is made to look, so look even when time is up: a dead leader uses all of it.
                for topic in {at.topic for at in question}:
                    self._consumer.list_topics(topic, self._timeout)
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)
        return []


def partitions_of(topic: str, count: int) -> list[Partition]:
    return [(topic, number) for number in range(count)]
