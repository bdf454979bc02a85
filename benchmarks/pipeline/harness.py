"""Data, topics and workers for the benchmark."""

import contextlib
import json
import time
import uuid
from typing import NamedTuple

import msgspec
import numpy as np
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from benchmarks.harness import Labelled
from benchmarks.workloads import classes, read_table
from streamproc.encoders.embedder import open_embedder
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets
from streamproc.pipeline.kafka.topics import DEFAULT_SHARDS, Topics, create_points_topic
from streamproc.pipeline.producer import PointProducer
from tests.pipeline.workers import Workers, wait_for

GAUSSIANS = 20
PATIENCE = 1800
REPEATS, NOISE = 3, 0.01  # on each of the 384 axes, which leaves a cosine of 0.98 with the original


class Data(NamedTuple):
    vectors: np.ndarray
    truth: np.ndarray  # from 1; 0 is noise
    texts: list[str] | None = None

    @classmethod
    def gaussians(cls, count, dimensions, seed=0):
        centres = np.random.default_rng(0).uniform(-20, 20, (GAUSSIANS, dimensions))
        random = np.random.default_rng(seed + 1)
        truth = random.integers(GAUSSIANS, size=count)
        return cls((centres[truth] + random.normal(size=(count, dimensions))).round(4), truth + 1)

    @classmethod
    def clinc(cls, folder):
        """Its requests, shuffled, with MiniLM's vectors."""
        table = read_table(folder / "texts/clinc150.csv.gz").sample(frac=1, random_state=0)
        texts = table["text"].tolist()
        return cls(open_embedder("minilm").embed(texts).vectors, classes(table["label"]), texts)

    def repeated(self):
        """With a little noise, so that no point is a copy."""
        vectors = np.tile(self.vectors, (REPEATS, 1))
        vectors += NOISE * np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
        return Data(vectors, np.tile(self.truth, REPEATS), self.texts * REPEATS)

    def first(self, count):
        return Data(self.vectors[:count], self.truth[:count], self.texts and self.texts[:count])

    def ari(self, labels):
        return Labelled(None, [self.truth]).ari(np.array([labels[str(number)] for number in range(len(self.truth))]))

    def json_values(self):
        return [msgspec.json.encode({"vector": vector}) for vector in self.vectors.tolist()]


def new_app(broker, partitions=DEFAULT_SHARDS):
    topics = Topics(f"bench-{uuid.uuid4().hex[:8]}")
    create_points_topic(AdminClient({"bootstrap.servers": broker}), topics, partitions)
    return topics


def load(broker, topics, data, form="json"):
    """In one of the producer's forms, or as `text` with no vector."""
    with PointProducer(broker, topics.app, form="json" if form == "text" else form) as producer:
        for start in range(0, len(data.truth), 10_000):
            vectors = data.vectors[start : start + 10_000]
            ids = list(map(str, range(start, start + len(vectors))))
            fields = data.texts and [{"text": text} for text in data.texts[start : start + 10_000]]
            if form == "text":
                producer.upsert_records(ids, fields)
            else:
                producer.upsert(ids, vectors, fields=fields)


def publish_at(bench, keys, values, rate, sent_at=None):
    """So many records a second. Notes in `sent_at` when each was sent."""
    producer = Producer(
        {"bootstrap.servers": bench.broker, "queue.buffering.max.messages": 0, "delivery.report.only.error": True}
    )
    producer.list_topics(bench.topics.points)
    began, sent = time.perf_counter(), 0
    while sent < len(keys):
        time.sleep(0.005)
        due = min(len(keys), int((time.perf_counter() - began) * rate))
        if sent_at is not None:
            sent_at[sent:due] = time.perf_counter()
        for number in range(sent, due):
            producer.produce(bench.topics.points, values[number], keys[number])
        sent = due
    producer.flush()


@contextlib.contextmanager
def held_back(broker, topics):
    """An open transaction at the head of each partition hides what follows, so that a worker can start up untimed."""
    gate = Producer(
        {"bootstrap.servers": broker, "log_level": 2, "transactional.id": topics.app, "transaction.timeout.ms": 900_000}
    )
    gate.init_transactions()
    gate.begin_transaction()
    for partition in range(DEFAULT_SHARDS):
        gate.produce(topics.points, b"", b"gate", partition)
    gate.flush()
    yield
    gate.abort_transaction()


@contextlib.contextmanager
def label_reader(broker, topic, start=OFFSET_BEGINNING, partitions=DEFAULT_SHARDS):
    reading = {"group.id": "benchmark", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    with contextlib.closing(Consumer({"bootstrap.servers": broker, **reading})) as consumer:
        consumer.assign([TopicPartition(topic, partition, start) for partition in range(partitions)])
        yield consumer


def last_labels(broker, topic, count):
    labels = {}
    with label_reader(broker, topic) as consumer:
        while (records := consumer.consume(50_000, 1)) or len(labels) < count:
            labels.update((record.key().decode(), record.value()) for record in records)
    return {name: json.loads(value)["cluster"] for name, value in labels.items()}


class Bench(Workers):
    """An app whose workers have the default settings. One that embeds has no `dimensions`."""

    def __init__(self, broker, dimensions, *options, shards=DEFAULT_SHARDS, forked=False):
        self.broker, self.topics, self.shards = broker, new_app(broker, shards), shards
        self._offsets = Offsets(Connection(broker), self.topics)
        options = *(("--dimensions", dimensions) if dimensions else ()), "--shards", shards, *options
        super().__init__(broker, self.topics.app, *options, quick=False, forked=forked)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        self._offsets.close()
        admin = AdminClient({"bootstrap.servers": self.broker})
        for deleted in admin.delete_topics([self.topics.points, *self.topics.specs(1)]).values():
            deleted.result()

    def cpu_seconds(self):
        return sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in self._live())

    def total(self, metric):
        return sum(sum(worker.series(metric)) for worker in self._live())

    def start_team(self, count):
        started = [self.start() for _ in range(count)]
        share = self.shards // count
        wait_for(
            lambda: all(len(each.wait_ready().series("shard_points")) == share for each in started), timeout=PATIENCE
        )

    def consume(self, data, form="json", workers=1, live=False):
        """CPU seconds and seconds from the first point until a merge has seen them all, and its labels are committed.

        The points wait as a backlog, or are sent as fast as one producer can while the workers are `live`.
        """
        with contextlib.nullcontext() if live else held_back(self.broker, self.topics):
            if not live:
                load(self.broker, self.topics, data, form)
            self.start_team(workers)
            cpu = self.cpu_seconds()
        began = time.perf_counter()
        if live:
            load(self.broker, self.topics, data, form)
        self.catch_up()
        self.await_labels(len(data.truth))
        return self.cpu_seconds() - cpu, time.perf_counter() - began

    def catch_up(self):
        wait_for(lambda: time.sleep(0.15) or self._offsets.lag() == (0, 0), "no lag", PATIENCE)

    def await_labels(self, points):
        """Wait until the labels from the first model of so many points are committed."""
        model = self.merges_until(points)[-1]["model"]
        wait_for(
            lambda: (
                all(min(each.series("shard_model")) >= model for each in self._live())
                and self.total("shard_label_backlog") == 0
            ),
            timeout=PATIENCE,
        )

    def merges_until(self, points):
        """The records of the metrics topic, up to the first with so many points."""
        merges = []
        with label_reader(self.broker, self.topics.metrics, partitions=1) as consumer:
            while not merges or merges[-1]["points"] < points:
                merges.append(json.loads(consumer.poll(PATIENCE).value()))
        return merges

    def _live(self):
        return [worker for worker in self.started if worker.poll() is None]
