"""The Kafka clients and the metrics that a worker's parts share."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.records.fetch import Fetch

_WRITING = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "linger.ms": 100,  # each write ends in a flush, which does not wait for this
    "queue.buffering.max.messages": 0,  # checkpoints and fetches are bounded already
    "reconnect.backoff.max.ms": 1000,
}

log = logging.getLogger(__name__)


class Clients:
    def __init__(self, connection: Connection, config: WorkerConfig, metrics: Metrics) -> None:
        self.connection, self.config, self.metrics = connection, config, metrics
        self.admin = AdminClient(
            connection.confluent({"reconnect.backoff.max.ms": 1000, "allow.auto.create.topics": False})
        )
        self.offsets = Offsets(connection, config.topics, timeout=3)
        # A shard drops rows below the last one it took, so a block must never overtake one that failed.
        self.plain = Producer(
            connection.confluent({**_WRITING, "enable.gapless.guarantee": True, "message.timeout.ms": 0})
        )

    def read_back(self, partition: int, offsets: Sequence[int]) -> Iterator[Fetch]:
        """Each record that the input still has at these rising offsets. Blocks, and gives up if Kafka fails."""
        topics, wanted = self.config.topics, set(offsets)
        try:
            with closing(Reader(self.connection.confluent({"group.id": topics.group}))) as reader:
                for message in reader.read(topics.points, partition, offsets[0], offsets[-1] + 1):
                    if message.offset() in wanted:
                        yield Fetch.from_messages([message], 0, with_schemas=True)
        except KafkaException as error:
            log.warning("Cannot read refused records from %s, so their rejects have no value: %s", topics.points, error)

    def writer(self, task: str) -> Producer:
        """Every owner of a task uses the same transactional id, so that each locks out the one before."""
        own = {"transactional.id": self.config.topics.named(task), "delivery.report.only.error": True}
        return Producer(self.connection.confluent({**_WRITING, **own}))
