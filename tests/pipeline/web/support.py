"""Metrics, topics, and a worker's stand-in for the tests that need no clustering."""

import json
from dataclasses import dataclass

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from prometheus_client.parser import text_string_to_metric_families

from streamproc.pipeline.web.protocol import Health
from tests.support import call, eventually

HEALTHY = Health(True, None, True, False, False, 100, 1000)


def scrape(url, name, /, **labels):
    """The values of a metric's series that have these labels."""
    samples = [
        sample for family in text_string_to_metric_families(call(url, "/metrics").text) for sample in family.samples
    ]
    return [one.value for one in samples if one.name == f"streamproc_{name}" and labels.items() <= one.labels.items()]


def create_topics(connection, app, **partitions):
    admin = AdminClient(connection.confluent())
    for made in admin.create_topics([NewTopic(f"{app}-{name}", count) for name, count in partitions.items()]).values():
        made.result()
    # A new partition has its leader a moment later.
    ends = {
        TopicPartition(f"{app}-{name}", at): OffsetSpec.latest()
        for name, count in partitions.items()
        for at in range(count)
    }
    eventually(lambda: not any(found.exception() for found in admin.list_offsets(ends).values()))


class Writer:
    """Writes the output topics as a worker does: in transactions, with Java's partitioner."""

    def __init__(self, connection, app):
        self.app = app
        self.producer = Producer(connection.confluent({"transactional.id": app, "partitioner": "murmur2"}))
        self.producer.init_transactions(30)

    def begin(self, name, records):
        self.producer.begin_transaction()
        self.producer.list_topics(f"{self.app}-{name}")
        for key, value in records:
            self.producer.produce(f"{self.app}-{name}", value and json.dumps(value), key)
        self.producer.flush()

    def commit(self, name, records):
        self.begin(name, records)
        self.producer.commit_transaction()

    def abort(self, name, records):
        self.begin(name, records)
        self.producer.abort_transaction()


@dataclass
class StandIn:
    state: Health = HEALTHY

    def health(self):
        return self.state

    def correct(self, wanted, token):
        return None

    def overview(self):
        return None

    def predictor(self, group):
        return None

    def read_shards(self, read, wanted=None):
        return {}

    def rename(self, number, name, kind):
        return None
