"""What merging costs a real worker that holds thousands of clusters, under a steady stream.

python -m benchmarks.merging [--clusters 5000] [--dimensions 2] [--rate 2000] [--seconds 40] [--percent 100]

The stream goes to `--percent` of the clusters.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import peak_bytes, print_table
from benchmarks.pipeline.harness import Bench
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.producer import PointProducer
from tests.engine.crowds import scattered

POINTS_A_CLUSTER = 30  # before the stream begins


def measure(broker, clusters, dimensions, rate, seconds, percent):
    rng, sent = np.random.default_rng(0), 0
    centres = scattered(rng, clusters, dimensions)

    def send(producer, count, among=clusters):
        nonlocal sent
        vectors = centres[rng.integers(among, size=count)] + rng.normal(size=(count, dimensions))
        producer.upsert(list(map(str, range(sent, sent := sent + count))), vectors)

    with Bench(broker, dimensions) as bench, PointProducer(broker, bench.topics.app, form="binary") as producer:
        for _ in range(POINTS_A_CLUSTER):
            send(producer, clusters)
        bench.start().wait_ready()
        bench.catch_up()
        bench.await_labels(sent)
        send(producer, 1), producer.flush()
        bench.await_labels(sent)  # the backlog's merges have had their rest
        cpu, began = bench.cpu_seconds(), time.time()
        for tick in range(1, 10 * seconds + 1):
            send(producer, rate // 10, clusters * percent // 100)
            time.sleep(max(0, began + tick / 10 - time.time()))
        cpu = bench.cpu_seconds() - cpu
        merges, peak = bench.merges_until(sent), peak_bytes(bench.started[0].pid)
        counted = bench.total("memory_bytes")
    models = {record["model"]: record for record in reversed(merges)}.values()
    rounds = sorted((each for each in models if began < each["time"] < began + seconds), key=lambda each: each["time"])
    times, durations = (np.array([each[name] for each in rounds]) for name in ("time", "duration"))
    yield "Clusters", rounds[-1]["clusters"]
    yield "Leaves", rounds[-1]["leaves"]
    yield "Seconds a merge, median", np.median(durations)
    yield "Merging's share of the time", durations[:-1].sum() / (times[-1] - times[0])
    yield "The whole worker's share of a core", cpu / seconds
    yield "Seconds between models, median", np.median(np.diff(times))
    yield "The same, longest", np.diff(times).max()
    yield "MB counted toward --max-memory", counted / 1e6
    yield "Peak MB", peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clusters": 5000, "dimensions": 2, "rate": 2000, "seconds": 40, "percent": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        broker = LocalBroker(Path(folder))
        broker.start()
        try:
            figures = [[name, f"{value:,.5g}"] for name, value in measure(broker.address, **vars(args))]
        finally:
            broker.kill()
    print_table(["Figure", "Measured"], figures)


if __name__ == "__main__":
    main()
