"""Reading a range of a topic on demand. Between reads, nothing is fetched."""

from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

TIMEOUT = 5.0

_READING = {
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


class Reader:
    """Not thread-safe. Every method blocks, and raises KafkaException if the broker does not answer."""

    def __init__(self, client_config: Mapping[str, Any]) -> None:
        self._consumer = Consumer({**client_config, **_READING})
        self._partitions: dict[str, int] = {}

    def partitions(self, topic: str) -> int:
        if topic not in self._partitions:
            metadata = self._consumer.list_topics(topic, timeout=TIMEOUT).topics[topic]
            if metadata.error:
                raise KafkaException(metadata.error)
            self._partitions[topic] = len(metadata.partitions)
        return self._partitions[topic]

    def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        """The first offset, and the one that ends the committed records."""
        first, end = self._consumer.get_watermark_offsets(TopicPartition(topic, partition), timeout=TIMEOUT)
        return first, end

    def read(self, topic: str, partition: int, start: int, stop: int) -> Iterator[Message]:
        """The committed records with offsets from `start` up to `stop`."""
        if start >= stop:
            return
        self._consumer.assign([TopicPartition(topic, partition, start)])
        try:
            for message in self._fetch():
                offset = message.offset() or 0
                if offset < stop:
                    yield message
                if offset >= stop - 1:
                    return
        finally:
            self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self) -> Iterator[Message]:
        # consume() alone would wait out its timeout for a full batch.
        while (first := self._consumer.poll(TIMEOUT)) is not None:
            for message in (first, *self._consumer.consume(2000, 0)):
                error = message.error()
                if error is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    return
                else:
                    raise KafkaException(error)
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
