"""The three ways in which a worker writes to Kafka. The guarantee rests on the order of their steps."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from confluent_kafka import KafkaError, KafkaException

BY_KEY = -1  # as a partition

_PATIENCE_SECONDS = 10.0
# Another owner took over, or the broker was away for longer than a transaction may last.
_LOST = {
    KafkaError._FENCED,
    KafkaError._FATAL,
    KafkaError._STATE,
    KafkaError._TIMED_OUT,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._INCONSISTENT,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
    KafkaError.INVALID_PRODUCER_ID_MAPPING,
    KafkaError.INVALID_TXN_STATE,
    KafkaError.UNKNOWN_PRODUCER_ID,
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
        for write in writes:
            _produce(writer, write)
        _patiently(writer.commit_transaction)
    except KafkaException as error:
        if error.args[0].code() in _LOST:
            raise OwnershipLost(error.args[0].str()) from error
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
