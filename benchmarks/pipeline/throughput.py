"""CPU time a point: the worker, its peers, other record forms, and two workers."""

import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from confluent_kafka.admin import AdminClient

from benchmarks.harness import timed
from benchmarks.pipeline.harness import Bench, Data, last_labels, load, new_app
from benchmarks.streams import learn_and_label
from streamproc.encoders.embedder import open_embedder
from streamproc.engine.warmup import warm_up
from streamproc.pipeline.kafka.topics import DEFAULT_SHARDS, TopicSpec, create_missing

QUIX = [
    "uv",
    "run",
    "-q",
    "--no-project",
    "--with",
    "quixstreams==3.28.1",
    "--with",
    f"river=={version('river')}",
    "python",
]


def row(points, cpu_seconds, ari):
    return {"points": points, "cpu_us_a_point": 1e6 * cpu_seconds / points, "ari": ari}


def peer(broker, name, data, live=False):
    topics, count = new_app(broker), len(data.truth)
    admin = AdminClient({"bootstrap.servers": broker})
    create_missing(admin, {topics.labels: TopicSpec(DEFAULT_SHARDS, {})})
    if not live:
        load(broker, topics, data)
    python = QUIX if name == "quix" else [sys.executable]
    command = [*python, Path(__file__).with_name("peers.py"), name, broker, topics.points, topics.labels, str(count)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        if live:
            process.stdout.readline()  # it has its partitions
            load(broker, topics, data)
        seconds = float(process.stdout.read().split()[-1])
    return row(count, seconds, None if "bare" in name else data.ari(last_labels(broker, topics.labels, count)))


def worker(broker, data, *options, **how):
    count, dimensions = data.vectors.shape
    with Bench(broker, None if "--embedder" in options else dimensions, *options) as bench:
        cpu_seconds, _ = bench.consume(data, **how)
        return row(count, cpu_seconds, data.ari(last_labels(broker, bench.topics.labels, count)))


def engine(data, **settings):
    """Learning, merging and labelling, with no Kafka and no stored state."""
    warm_up()
    ids = list(map(str, range(len(data.truth))))
    labels, seconds = timed(lambda: learn_and_label(ids, data.vectors, **settings))
    return row(len(ids), seconds, data.ari(dict(zip(ids, labels, strict=True))))


def embedding(texts):
    """MiniLM alone, as a worker runs it."""
    embedder = open_embedder("minilm")
    embedder.embed(texts[:1])
    return row(len(texts), timed(embedder.embed, texts)[1], None)


def contenders(broker, points):
    """By name. The slow ones get fewer points."""
    data = Data.gaussians(points, 8)

    @cache
    def embeddings():
        wide = Data.gaussians(points // 5, 384)
        return Data(wide.vectors.astype(np.float32), wide.truth)

    return {
        "worker": lambda: worker(broker, data),
        "bare": lambda: peer(broker, "bare", data),
        "worker-live": lambda: worker(broker, data, live=True),
        "bare-live": lambda: peer(broker, "bare", data, live=True),
        "faust": lambda: peer(broker, "faust", data.first(points // 50)),
        "quix": lambda: peer(broker, "quix", data.first(points // 10)),
        "two-workers": lambda: worker(broker, data, workers=2),
        "packed": lambda: worker(broker, data, form="packed"),
        "binary": lambda: worker(broker, data, form="binary"),
        "json-384": lambda: worker(broker, embeddings(), "--metric", "cosine"),
        "binary-384": lambda: worker(broker, embeddings(), "--metric", "cosine", form="binary"),
        "engine-384": lambda: engine(embeddings(), metric="cosine"),
        "engine-384-4-shards": lambda: engine(embeddings(), metric="cosine", shards=DEFAULT_SHARDS),
    }


def text_contenders(broker, folder):
    """On CLINC150, by name."""
    once = cache(lambda: Data.clinc(folder))
    thrice = cache(lambda: once().repeated())
    return {
        "clinc": lambda: worker(broker, thrice(), "--metric", "cosine", "--keep", "text"),
        "bare-clinc": lambda: peer(broker, "bare-texts", thrice()),
        "engine-clinc": lambda: engine(thrice(), metric="cosine", shards=DEFAULT_SHARDS),
        "minilm": lambda: worker(broker, once(), "--embedder", "minilm", "--keep", "text", form="text"),
        "embedding": lambda: embedding(once().texts),
    }
