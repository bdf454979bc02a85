"""The three ways in which a worker writes to Kafka. The guarantee rests on the order of their steps."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from confluent_kafka import KafkaError, KafkaException

BY_KEY = -1  # as a partition

_PATIENCE_SECONDS = 10.0
# `produce` sets no flags on its errors. These say that the transaction or the producer had failed before.
_FAILED_BEFORE = {KafkaError._STATE, KafkaError._FATAL, KafkaError._FENCED}
# These abort a transaction too, but would meet the next owner just the same.
_REFUSALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Write(NamedTuple):
    """Records for one partition. A value of None is a tombstone."""

    topic: str
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[list[tuple[str, bytes]]] | None = None


class Producer(Protocol):
    """The part of confluent-kafka's producer that is used here."""

    def produce(self, *args: Any, **kwargs: Any) -> None: ...
    def flush(self, timeout: float, /) -> int: ...
    def init_transactions(self, timeout: float, /) -> None: ...
    def begin_transaction(self) -> None: ...
    def commit_transaction(self, timeout: float, /) -> None: ...


class OwnershipLost(Exception):
    """A commit failed or its outcome is unknown. Memory may be ahead of Kafka, so the task must be restored anew."""


def take_over(writer: Producer, plain: Producer, barrier: Write) -> int:
    """Lock out the task's previous owner. Returns the offset of a record that follows all that it committed."""
    # Fence first: the old owner could still commit after a barrier that was written before.
    _patiently(writer.init_transactions)
    return deliver(plain, [barrier])[0]


def commit(writer: Producer, writes: Iterable[Write]) -> None:
    """Write all or nothing. Blocks while the broker is away. Raises OwnershipLost, or KafkaException if refused."""
    try:
        writer.begin_transaction()
        _fill(writer, writes)
        _patiently(writer.commit_transaction)
    except KafkaException as error:
        cause = error.args[0]
        # There is no need to abort: whoever takes the task next does that by fencing.
        if cause.code() not in _REFUSALS and (
            cause.txn_requires_abort() or cause.fatal() or cause.code() in _FAILED_BEFORE
        ):
            raise OwnershipLost(cause.str()) from error
        raise


def deliver(plain: Producer, writes: Iterable[Write]) -> list[int]:
    """Write outside a transaction, and block until the broker has it all. Returns each record's offset, in order."""
    reports: dict[int, tuple[KafkaError | None, int]] = {}

    def note(place: int, error: KafkaError | None, record: Any) -> None:
        reports[place] = error, record.offset()

    records = ((write, *record) for write in writes for record in zip(write.keys, write.values, strict=True))
    for place, (write, key, value) in enumerate(records):
        plain.produce(write.topic, value, key, write.partition, on_delivery=partial(note, place))
    while plain.flush(_PATIENCE_SECONDS):
        pass
    for error, _ in reports.values():
        if error:
            raise KafkaException(error)
    return [reports[place][1] for place in sorted(reports)]


def _fill(writer: Producer, writes: Iterable[Write]) -> None:
    try:
        for write in writes:
            _produce(writer, write)
    except KafkaException as error:
        if error.args[0].code() == KafkaError._STATE:
            writer.commit_transaction(_PATIENCE_SECONDS)  # cannot succeed, but raises the first cause
        raise


def _produce(writer: Producer, write: Write) -> None:
    if write.headers is None:
        # Every label passes through here, and `map` keeps the loop out of the interpreter.
        deque(map(writer.produce, repeat(write.topic), write.values, write.keys, repeat(write.partition)), maxlen=0)
        return
    for key, value, headers in zip(write.keys, write.values, write.headers, strict=True):
        writer.produce(write.topic, value, key, write.partition, headers=headers)


def _patiently(step: Callable[[float], None]) -> None:
    while True:
        try:
            return step(_PATIENCE_SECONDS)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
