"""Reading a topic's committed records: a range on demand, or whatever comes next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

TIMEOUT = 5.0

# For a reader that follows a topic: the broker answers as soon as there is a record, so waiting saves requests.
LONG_POLL = {"fetch.wait.max.ms": 5000}

_DEFAULTS = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    # The next range cannot be fetched until the last one's read-ahead has returned.
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 5,
    "queued.max.messages.kbytes": 4096,
    "queued.min.messages": 20_000,
}
_HARMLESS = (KafkaError._PARTITION_EOF, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)


class Reader:
    """Joins no group and commits nothing, though the client wants a `group.id` in its settings.

    Not thread-safe. Every method blocks, and raises KafkaException if the broker refuses, or is silent for `timeout`.
    """

    def __init__(self, client_config: Mapping[str, Any], timeout: float | None = None) -> None:
        self._consumer = Consumer({**_DEFAULTS, **client_config})
        self._timeout = timeout or TIMEOUT

    def bounds(self, topic: str) -> list[tuple[int, int]]:
        """Each partition's first offset, and the one that ends its committed records."""
        metadata = self._consumer.list_topics(topic, timeout=self._timeout).topics[topic]
        if metadata.error:
            raise KafkaException(metadata.error)
        partitions = [TopicPartition(topic, number) for number in range(len(metadata.partitions))]
        return [self._consumer.get_watermark_offsets(partition, timeout=self._timeout) for partition in partitions]

    def read(self, topic: str, partition: int, start: int, stop: int) -> Iterator[Message]:
        """The records with offsets from `start` up to `stop`. Afterwards nothing is fetched."""
        if start >= stop:
            return
        self._consumer.assign([TopicPartition(topic, partition, start)])
        try:
            while messages := self._fetch(self._timeout):
                for message in messages:
                    error, offset = message.error(), message.offset() or 0
                    if not error and offset < stop:
                        yield message
                    if (error.code() == KafkaError._PARTITION_EOF) if error else (offset >= stop - 1):
                        return
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        finally:
            self._consumer.unassign()

    def follow(self, topic: str, starts: Sequence[int]) -> None:
        """Have `poll` read each partition from its offset in `starts`."""
        self._consumer.assign([TopicPartition(topic, partition, start) for partition, start in enumerate(starts)])

    def poll(self, seconds: float) -> list[Message]:
        """The followed topic's next records, if any come in this time. A broker's restart is no error."""
        return [message for message in self._fetch(seconds) if not message.error()]

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, seconds: float) -> list[Message]:
        # consume() alone would wait out its timeout for a full batch.
        first = self._consumer.poll(seconds)
        messages = [] if first is None else [first, *self._consumer.consume(2000, 0)]
        for error in filter(None, map(Message.error, messages)):
            if error.code() not in _HARMLESS:
                raise KafkaException(error)
        return messages
