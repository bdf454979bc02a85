"""One worker with a large state: its top rate, idling, small checkpoints, a restore, a relabelling, and latency."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from confluent_kafka import OFFSET_END

from benchmarks.pipeline.harness import PATIENCE, Bench, Data, label_reader, load, publish_at
from tests.pipeline.workers import wait_for

IDLE_SECONDS = 15
LATENCY_SECONDS = 10


def measure(broker, points):
    data = Data.gaussians(points, 8)
    with Bench(broker, 8) as bench:
        _, seconds = bench.consume(data)
        figures = {"consume_seconds": seconds, "top_points_a_second": points / seconds}
        figures |= _idle(bench) | _small_change(bench) | _restore(bench) | _relabel(bench, points)
        bench.started[-1].stop()
        bench.start().wait_ready()
        _wait_for_rest(bench)
        delays = _delays(bench, "half", points / seconds / 2, LATENCY_SECONDS)
    figures["restore_rate_over_consume_rate"] = seconds / figures["restore_seconds"]
    return figures | {f"half_rate_p{rank}_ms": 1000 * np.percentile(delays, rank) for rank in (50, 99)}


def failover(broker, _points):
    """How long the labels of the shards stop when one of two workers ends."""
    figures = {}
    with Bench(broker, 8, forked=True) as bench:
        for cause, end in ("clean_stop", "stop"), ("kill", "kill"):
            bench.start_team(2)
            load(broker, bench.topics, Data.gaussians(10_000, 8))
            bench.catch_up()
            with ThreadPoolExecutor() as pool:
                delays = pool.submit(_delays, bench, cause, 500, 3)
                time.sleep(2)
                getattr(bench.started[-1], end)()
            figures[f"longest_label_delay_after_a_{cause}_seconds"] = max(delays.result())
            bench.started[-2].stop()
    return figures


def _idle(bench):
    _wait_for_rest(bench)
    cpu = bench.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return {"idle_percent_of_a_core": 100 * (bench.cpu_seconds() - cpu) / IDLE_SECONDS}


def _small_change(bench):
    before = bench.total("checkpoint_bytes_total")
    load(bench.broker, bench.topics, Data.gaussians(100, 8, seed=1))
    bench.catch_up()
    _wait_for_rest(bench)
    written = bench.total("checkpoint_bytes_total") - before
    return {"state_kb": bench.total("shard_state_bytes") / 1000, "kb_written_for_100_moves": written / 1000}


def _restore(bench):
    bench.started[-1].stop()
    bench.start().wait_ready()
    return {"restore_seconds": bench.total("recovery_seconds_sum")}


def _relabel(bench, points):
    """One cluster in place of twenty relabels nearly every point, while a trickle of new ones goes on."""
    bench.started[-1].stop()
    worker = bench.start("--clusters", "1").wait_ready()
    delays = []
    while bench.total("labels_total") < 0.9 * points or bench.total("shard_label_backlog") > 1000:
        delays += _delays(bench, f"trickle{len(delays)}", 500, 3)
    return {
        "relabelled": max(worker.series("labels_total")),
        "worst_label_delay_while_relabelling_ms": 1000 * max(delays),
    }


def _delays(bench, prefix, rate, seconds):
    """From publishing a new point to reading its committed label, for a sample of the points."""
    count, every = int(rate * seconds), max(1, int(rate / 1000))
    keys = [f"{prefix}-{number}".encode() for number in range(count)]
    waiting, delays = {key: number for number, key in enumerate(keys) if number % every == 0}, []
    values, sent_at = Data.gaussians(count, 8, seed=2).json_values(), np.zeros(count)
    with label_reader(bench.broker, bench.topics.labels, OFFSET_END) as reader, ThreadPoolExecutor() as pool:
        reader.consume(1, 0.5)  # finds the end
        publishing = pool.submit(publish_at, bench, keys, values, rate, sent_at)
        while waiting:
            labelled = waiting.keys() & {record.key() for record in reader.consume(20_000, 0.01)}
            now = time.perf_counter()
            delays += [now - sent_at[waiting.pop(key)] for key in labelled]
        publishing.result()
    return delays


def _wait_for_rest(bench):
    def at_rest():
        before = bench.total("checkpoint_seconds_count"), bench.total("model")
        time.sleep(4)
        return before == (bench.total("checkpoint_seconds_count"), bench.total("model")) and before[1]

    wait_for(at_rest, "the worker to come to rest", PATIENCE)
