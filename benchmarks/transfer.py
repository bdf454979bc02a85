"""A large model going out and in, with time and peak memory, on Linux: python -m benchmarks.transfer [GIB]

It needs free disk space of four times the model's size. Each step runs in a process of its own.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness import peak_bytes
from streamproc import StreamClusterer
from streamproc.pipeline.admin.export import export_model
from streamproc.pipeline.admin.stored_settings import existing_settings
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.warmup import warm_up
from streamproc.pipeline.worker.memory import FIXED_BYTES, PEAK_FACTOR
from tests.pipeline.workers import Workers, wait_for

DIMENSIONS, CLUSTERS, BATCH = 1024, 5, 2000
APP = "transfer"
PATIENCE = 1800  # seconds


class Step(NamedTuple):
    title: str
    seconds: float
    cpu_seconds: float
    peak: int  # bytes, as is the next
    held: int  # the state that the step may hold, as --max-memory counts it

    @property
    def bound(self):
        return FIXED_BYTES + PEAK_FACTOR * self.held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gib", nargs="?", type=float, default=4.1, help="the size of the points")
    parser.add_argument("--shards", type=int, default=4, help="of the app; the model from Python has one")
    parser.add_argument("--python-only", action="store_true")
    args = parser.parse_args()
    print("| Step | Seconds | CPU seconds | Peak, MB | Bound, MB |\n|---" + "|---:" * 4 + "|")
    over = []
    with tempfile.TemporaryDirectory() as folder:
        for step in steps(Path(folder), int(args.gib * 2**30) // (8 * DIMENSIONS), args.shards, args.python_only):
            figures = f"{step.seconds:.1f} | {step.cpu_seconds:.1f} | {step.peak / 1e6:,.0f} | {step.bound / 1e6:,.0f}"
            print(f"| {step.title} | {figures} |", flush=True)
            over += [step.title] * (step.peak > step.bound)
    if over:
        sys.exit(f"over the bound: {'; '.join(over)}")


def steps(folder, points, shards, python_only):
    path = folder / "model"
    saving, checksum = apart(build_and_save, path, points)
    yield saving
    yield apart(copy, path)
    yield apart(load, "`load`", path, checksum)
    if python_only:
        return
    options = "--from-model", path, "--shards", shards, "--max-memory", f"{1.1 * saving.held / 1e6:.0f}MB"
    with LocalBroker(folder / "kafka") as broker, Workers(broker.address, APP, *options, quick=False) as workers:
        yield serve(f"`--from-model`, from 1 shard to {shards}", workers, points, saving.held)
        path.unlink()
        yield serve("A worker's restart", workers, points, saving.held)
        yield apart(export, broker.address, path, saving.held // shards)
    yield apart(load, "`load` of the export", path, checksum)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn"), warm_up) as pool:
        return pool.submit(function, *arguments).result()


def build_and_save(path, points):
    rng, model = np.random.default_rng(0), StreamClusterer(max_leaves=64)
    centres = rng.normal(size=(CLUSTERS, DIMENSIONS))
    for start in range(0, points, BATCH):
        ids = np.arange(start, min(start + BATCH, points))
        model.upsert(ids, centres[ids % CLUSTERS] + rng.random((len(ids), DIMENSIONS)))
    model.refresh()
    with measured() as figures:
        model.save(path)
    title = f"`save` of {points:,} points, {path.stat().st_size / 2**30:.2f} GiB"
    return Step(title, *figures, state_bytes(model)), checksum_of(model)


def copy(path):
    with measured() as figures, path.open("rb") as source, tempfile.TemporaryFile(dir=path.parent) as target:
        shutil.copyfileobj(source, target, 8 << 20)
        os.fsync(target.fileno())
    return Step("A plain copy of the file", *figures, 0)


def load(title, path, checksum):
    with measured() as figures:
        model = StreamClusterer.load(path)
    assert checksum_of(model) == checksum, "the points or their labels differ"
    return Step(title, *figures, state_bytes(model))


def serve(title, workers, points, held):
    """A worker, until it is ready. Its peak is taken once it has published every label."""
    began, worker = time.monotonic(), workers.start()
    wait_for(lambda: worker.poll() is not None or worker.get("/readyz")[0] == 200, "readiness", PATIENCE)
    assert worker.poll() is None, worker.log()
    seconds, cpu_seconds = time.monotonic() - began, sum(psutil.Process(worker.pid).cpu_times()[:2])
    wait_for(lambda: sum(worker.series("shard_points")) == points, "the points")
    wait_for(lambda: not sum(worker.series("shard_label_backlog")), "the labels", PATIENCE)
    peak = peak_bytes(worker.pid)
    worker.stop()
    return Step(title, seconds, cpu_seconds, peak, held)


def export(broker, path, held):
    connection = Connection(broker)
    with measured() as figures:
        export_model(connection, APP, existing_settings(connection, APP), path)
    return Step("`export`, bound by one shard", *figures, held)


@contextmanager
def measured():
    """Gives a list that then holds the seconds, the CPU seconds and the peak."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    figures, began, cpu_began = [], time.monotonic(), time.process_time()
    yield figures
    figures += time.monotonic() - began, time.process_time() - cpu_began, peak_bytes(os.getpid())


def state_bytes(model):
    return sum(shard.nbytes for shard in model._shards)


def checksum_of(model):
    """Of every point's vector and label."""
    checksum = 0
    for start in range(0, model.n_points, BATCH):
        ids = range(start, min(start + BATCH, model.n_points))
        checksum = zlib.crc32(model.vectors(ids), zlib.crc32(model.labels(ids), checksum))
    return checksum


if __name__ == "__main__":
    main()
