"""CPU time a point: the worker, its peers, other record forms, and two workers."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from confluent_kafka.admin import AdminClient

from benchmarks.pipeline.harness import Bench, Data, last_labels, load, new_app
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


def peer(broker, name, data):
    topics, count = new_app(broker), len(data.truth)
    load(broker, topics, data)
    create_missing(AdminClient({"bootstrap.servers": broker}), {topics.labels: TopicSpec(DEFAULT_SHARDS, {})})
    python = QUIX if name == "quix" else [sys.executable]
    command = [*python, Path(__file__).with_name("peers.py"), name, broker, topics.points, topics.labels, str(count)]
    seconds = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])
    return row(count, seconds, None if name == "bare" else data.ari(last_labels(broker, topics.labels, count)))


def worker(broker, data, *options, form="json", workers=1):
    count, dimensions = data.vectors.shape
    with Bench(broker, dimensions, *options) as bench:
        cpu_seconds, _ = bench.consume(data, form, workers)
        return row(count, cpu_seconds, data.ari(last_labels(broker, bench.topics.labels, count)))


def embeddings(broker, count, form):
    data = Data.gaussians(count, 384)
    return worker(broker, Data(data.vectors.astype(np.float32), data.truth), "--metric", "cosine", form=form)


def contenders(broker, points):
    """By name. The slow ones get fewer points."""
    data = Data.gaussians(points, 8)
    return {
        "worker": lambda: worker(broker, data),
        "bare": lambda: peer(broker, "bare", data),
        "faust": lambda: peer(broker, "faust", data.first(points // 50)),
        "quix": lambda: peer(broker, "quix", data.first(points // 10)),
        "two-workers": lambda: worker(broker, data, workers=2),
        "packed": lambda: worker(broker, data, form="packed"),
        "binary": lambda: worker(broker, data, form="binary"),
        "json-384": lambda: embeddings(broker, points // 5, "json"),
        "binary-384": lambda: embeddings(broker, points // 5, "binary"),
    }
