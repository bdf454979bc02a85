"""What merging costs a real worker that holds thousands of clusters, under a steady stream.

python -m benchmarks.merging [--clusters 5000] [--dimensions 2] [--rate 2000] [--seconds 40]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from benchmarks.pipeline.harness import Bench
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.producer import PointProducer
from tests.pipeline.workers import Output

POINTS_A_CLUSTER = 60  # before the stream begins


def measure(broker, clusters, dimensions, rate, seconds):
    rng, sent = np.random.default_rng(0), 0
    centres = rng.uniform(0, 20 * (40 * clusters) ** (1 / dimensions), (clusters, dimensions))

    def send(producer, count):
        nonlocal sent
        vectors = centres[rng.integers(clusters, size=count)] + rng.normal(size=(count, dimensions))
        producer.upsert(list(map(str, range(sent, sent := sent + count))), vectors)

    with Bench(broker, dimensions) as bench, PointProducer(broker, bench.topics.app, form="binary") as producer:
        for _ in range(POINTS_A_CLUSTER):
            send(producer, clusters)
        bench.start().wait_ready()
        bench.catch_up()
        cpu, began = bench.cpu_seconds(), time.time()
        for tick in range(1, 10 * seconds + 1):
            send(producer, rate // 10)
            time.sleep(max(0, began + tick / 10 - time.time()))
        cpu = bench.cpu_seconds() - cpu
        with Output(broker, bench.topics.app) as output:
            output.wait_for(lambda: output.metrics and output.metrics[-1]["points"] == sent)
    models = {record["model"]: record for record in reversed(output.metrics)}.values()
    rounds = sorted((each for each in models if began < each["time"] < began + seconds), key=lambda each: each["time"])
    times, durations = (np.array([each[name] for each in rounds]) for name in ("time", "duration"))
    yield "Clusters", rounds[-1]["clusters"]
    yield "Leaves", rounds[-1]["leaves"]
    yield "Seconds a merge, median", np.median(durations)
    yield "Merging's share of the time", durations[:-1].sum() / (times[-1] - times[0])
    yield "The whole worker's share of a core", cpu / seconds
    yield "Seconds between models, median", np.median(np.diff(times))
    yield "The same, longest", np.diff(times).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clusters": 5000, "dimensions": 2, "rate": 2000, "seconds": 40}.items():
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
