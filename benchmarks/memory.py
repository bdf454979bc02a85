"""A real worker's peak resident memory beside its bound, on Linux: python -m benchmarks.memory [NAME ...]"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer

from benchmarks.harness import peak_bytes
from benchmarks.pipeline.harness import PATIENCE, Bench, Data
from streamproc.pipeline.kafka.topics import DEFAULT_SHARDS
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.records.binary import encode_binary
from tests.pipeline.workers import wait_for

RECORD_BYTES = 256_000
PAUSE_SECONDS = 4


class Case(NamedTuple):
    title: str
    budget: int  # MB
    points: int  # more than fit
    dimensions: int
    kept_bytes: int = 0

    @property
    def bound(self):
        return 400 + 1.5 * self.budget


CASES = {
    "kept": Case("A kept field of 900 bytes", 1000, 1_100_000, 2, 900),
    "384": Case("384 dimensions", 300, 110_000, 384),
    "4096": Case("4,096 dimensions", 200, 6000, 4096),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--shards", type=int, default=DEFAULT_SHARDS)
    args = parser.parse_args()
    if unknown := set(args.names) - CASES.keys():
        parser.error(f"{min(unknown)!r} is none of {', '.join(CASES)}")
    print("| Input | `--max-memory` | Points held | Filling and paused | Revising | Restoring | Bound |")
    print("|---" + "|---:" * 6 + "|")
    over = []
    for case in (CASES[name] for name in args.names or CASES):
        with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
            held, peaks = measure(broker.address, case, args.shards)
        figures = (f"{figure:,.0f}" for figure in (case.budget, held, *peaks, case.bound))
        print("| " + " | ".join([case.title, *figures]) + " |", flush=True)
        over += [case.title] * (max(peaks) > case.bound)
    if over:
        sys.exit(f"over the bound: {'; '.join(over)}")


def measure(broker, case, shards):
    """The points that fit, and the peak in MB of each of three workers in turn."""
    options = "--shards", shards, "--max-memory", f"{case.budget}MB", *(("--keep", "note") if case.kept_bytes else ())
    with Bench(broker, case.dimensions, *options) as bench:
        send(bench, case, np.arange(case.points), seed=0)
        worker = bench.start().wait_ready()
        wait_for(lambda: bench.total("paused") or bench.total("shard_points") == case.points, "a pause", PATIENCE)
        filling, held = peak_at_rest(bench, worker)

        # Just below its budget, a worker goes on. Revising every point leaves the state topic at its largest.
        nearly_full = "--max-points", int(0.9 * held)
        send(bench, case, np.random.default_rng(0).integers(held, size=int(1.3 * held)), seed=1)
        worker = bench.start(*nearly_full).wait_ready()
        bench.catch_up()
        revising, kept = peak_at_rest(bench, worker)
        restoring, restored = peak_at_rest(bench, bench.start(*nearly_full).wait_ready())
    assert restored == kept, f"{restored} of {kept} points were restored"
    return held, (filling, revising, restoring)


def send(bench, case, numbers, seed):
    """Many points to a record, so that a worker is fed as fast as it can read."""
    producer = Producer({"bootstrap.servers": bench.broker})
    vectors = Data.gaussians(len(numbers), case.dimensions, seed).vectors
    length = RECORD_BYTES // (8 * case.dimensions + case.kept_bytes + 50)
    for turn, start in enumerate(range(0, len(numbers), length)):
        ids = [b"%d" % number for number in numbers[start : start + length].tolist()]
        rows = vectors[start : start + len(ids)]
        value = packed(ids, rows, b"%d" % seed * case.kept_bytes) if case.kept_bytes else encode_binary(rows, None, ids)
        producer.produce(bench.topics.points, value, partition=turn % DEFAULT_SHARDS)
        if turn % 200 == 0:
            producer.flush()
    producer.flush()


def packed(ids, vectors, note):
    points = zip(ids, vectors.tolist(), strict=True)
    return b"[%b]" % b",".join(b'{"id":"%b","vector":%a,"note":"%b"}' % (*point, note) for point in points)


def peak_at_rest(bench, worker):
    """The kernel's high-water mark once all labels are out, and the points held. Stops the worker."""
    wait_for(lambda: min(worker.series("shard_model"), default=0), "a model", PATIENCE)
    time.sleep(PAUSE_SECONDS)
    wait_for(lambda: bench.total("shard_label_backlog") == 0, "the labels", PATIENCE)
    peak, points = peak_bytes(worker.pid), int(bench.total("shard_points"))
    worker.stop()
    return peak / 1e6, points


if __name__ == "__main__":
    main()
