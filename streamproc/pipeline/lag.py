"""Offsets as the broker knows them, and how far an app is behind."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamproc.pipeline.topics import REQUEST_SECONDS, Topics, partition_counts

Partition = tuple[str, int]


class Lag(NamedTuple):
    input: int  # records not yet routed
    blocks: int  # blocks, of many points each, that are routed but not yet in a checkpoint


def read_lag(admin: AdminClient, topics: Topics) -> Lag:
    """Both numbers are 0 once every input record is in a checkpoint. Raises KafkaException."""
    counts = partition_counts(admin)
    # Input first: a record that moves on meanwhile is then counted twice, and not missed.
    return Lag(*(_topic_lag(admin, topics.group, name, counts.get(name, 0)) for name in (topics.points, topics.blocks)))


def _topic_lag(admin: AdminClient, group: str, topic: str, count: int) -> int:
    if not count:
        return 0
    partitions = partitions_of(topic, count)
    done = first_offsets(admin, partitions)
    for at, commit in committed(admin, group).items():
        done[at] = max(commit.offset, done.get(at, 0))
    return sum(max(0, end - done[at]) for at, end in end_offsets(admin, partitions).items())


def partitions_of(topic: str, count: int) -> list[Partition]:
    return [(topic, number) for number in range(count)]


def first_offsets(admin: AdminClient, partitions: Iterable[Partition]) -> dict[Partition, int]:
    return _offsets(admin, partitions, OffsetSpec.earliest(), REQUEST_SECONDS)  # type: ignore[no-untyped-call]


def end_offsets(
    admin: AdminClient, partitions: Iterable[Partition], timeout: float = REQUEST_SECONDS
) -> dict[Partition, int]:
    """Past the last record, even one of an open transaction."""
    return _offsets(admin, partitions, OffsetSpec.latest(), timeout)  # type: ignore[no-untyped-call]


def _offsets(
    admin: AdminClient, partitions: Iterable[Partition], spec: OffsetSpec, timeout: float
) -> dict[Partition, int]:
    asked = {TopicPartition(*at): spec for at in partitions}
    if not asked:
        return {}
    answers = admin.list_offsets(asked, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=timeout)
    return {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}


class Commit(NamedTuple):
    offset: int
    note: str = ""


def committed(admin: AdminClient, group: str, timeout: float = REQUEST_SECONDS) -> dict[Partition, Commit]:
    answers = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)], request_timeout=timeout)
    found = answers[group].result().topic_partitions
    return {(at.topic, at.partition): Commit(at.offset, at.metadata or "") for at in found if at.offset >= 0}


def commit_offsets(admin: AdminClient, group: str, offsets: Mapping[Partition, Commit], timeout: float) -> None:
    partitions = [TopicPartition(*at, commit.offset, commit.note) for at, commit in offsets.items()]
    request = ConsumerGroupTopicPartitions(group, partitions)
    admin.alter_consumer_group_offsets([request], request_timeout=timeout)[group].result()
