"""Following an output topic as it grows."""

from collections.abc import Sequence

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamproc.pipeline.kafka.connection import Connection

_READING = {"isolation.level": "read_committed", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
_TRANSIENT = (KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)


class Follower:
    """Reads each partition from its offset in `starts`. Joins no group and commits nothing."""

    def __init__(self, connection: Connection, group: str, topic: str, starts: Sequence[int]) -> None:
        self._consumer = Consumer(connection.confluent({**_READING, "group.id": group}))
        self._consumer.assign([TopicPartition(topic, partition, start) for partition, start in enumerate(starts)])

    def poll(self, timeout: float) -> list[Message]:
        """The records committed since the last call. Waits out a broker's restart; raises KafkaException."""
        messages = self._consumer.consume(10_000, timeout)
        for error in filter(None, map(Message.error, messages)):
            if error.code() not in _TRANSIENT:
                raise KafkaException(error)
        return [message for message in messages if not message.error()]

    def close(self) -> None:
        self._consumer.close()
