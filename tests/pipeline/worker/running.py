"""One app's workers, input and output, for tests that are short to read."""

import json
from functools import cached_property

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from streamproc.pipeline.kafka.topics import Topics, create_points_topic
from tests.pipeline.workers import Output, Workers


class Running(Workers):
    def __init__(self, broker, app, env=None):
        super().__init__(broker, app, "--dimensions", "2", env=env, forked=env is None)
        self.broker, self.app, self.topics = broker, app, Topics(app)
        self.admin = AdminClient({"bootstrap.servers": broker, "log_level": 2})

    def __exit__(self, *failure):
        if "output" in vars(self):
            self.output.__exit__()
        super().__exit__(True)  # a fixture is not told of a failure, and pytest shows the logs only after one

    @cached_property
    def output(self):
        return Output(self.broker, self.app)

    def producer(self, **settings):
        create_points_topic(self.admin, self.topics)
        named = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({"bootstrap.servers": self.broker, "log_level": 2, **named})

    def send(self, points, producer=None, **record):
        """`points` maps each id to a vector, a whole value, raw bytes, or None for a tombstone."""
        producer = self.producer() if producer is None else producer
        for name, value in points.items():
            value = {"vector": value} if isinstance(value, list) else value
            producer.produce(
                self.topics.points, json.dumps(value) if isinstance(value, dict) else value, name, **record
            )
        assert producer.flush(60) == 0

    def groups(self):
        """The sets of id prefixes that share a cluster."""
        members = {}
        for name, label in self.output.labels.items():
            members.setdefault(label["cluster"], set()).add(name.split("-")[0])
        return sorted("".join(sorted(prefixes)) for cluster, prefixes in members.items() if cluster >= 0)


def blob(name, centre, count=200, spread=1.0):
    vectors = np.random.default_rng(list(name.encode())).normal(centre, spread, (count, len(centre)))
    return {f"{name}-{number}": vector for number, vector in enumerate(vectors.round(5).tolist())}
