"""Pauses, lag and dropped input, on real workers."""

import json
import subprocess
import sys
import time

import psutil

from streamproc.pipeline.kafka.topics import partition_counts
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import wait_for


def status(service, *options):
    command = [sys.executable, "-m", "streamproc", "status", "--broker", service.broker, "--app", service.app]
    return subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout


def dated(name, count, seconds):
    return {point: {"vector": vector, "time": seconds} for point, vector in blob(name, [0, 0], count).items()}


def test_a_paused_worker_frees_expired_points_and_tells_of_all_that_it_drops(service):
    options, began = ("--window", "5s", "--time", "time", "--shards", "2", "--keep", "time"), int(time.time()) - 100
    roomy, small = service.start(*options).wait_ready(), service.start(*options, "--max-memory", "2MB").wait_ready()
    wait_for(lambda: len(roomy.series("shard_points")) == len(small.series("shard_points")) == 1, "a shard each")
    service.send(dated("burst", 50_000, began))
    small.wait_log("Input is paused")
    assert "shorten --window" in small.log() and "with --window" not in small.log()
    wait_for(lambda: "paused    Input is paused" in status(service), "status to tell of the pause")

    small.kill()
    small = service.start(*options, "--max-memory", "2MB")
    small.wait_log("Input is paused")
    # Too few ids to move the clock in one shard alone. They keep reporting, as the clock goes by the ids read last,
    # and one partition's backlog may be read after another's end.
    trickle = dated("trickle", 20, began + 50)
    producer = service.producer()
    service.output.wait_for(lambda: service.send(trickle, producer) or "trickle-0" in service.output.labels)
    output = service.output.settle(len(trickle))
    assert output.labels.keys() == trickle.keys()

    expired = output.metrics[-1]["intake"]["expired"]
    service.send(dated("late", 500, began) | dict.fromkeys(dated("never", 100, began)))
    service.send({"trickle-0": trickle["trickle-0"] | {"time": began + 51}})
    output.wait_for(lambda: output.metrics[-1]["intake"]["expired"] == expired + 500)
    output.settle(len(trickle))
    assert json.loads(roomy.get("/points/trickle-0")[1])["fields"] == {"time": began + 51}
    text = status(service)
    assert f"{expired + 500:,} older than --window" in text and "100 of 100 were for unknown ids" in text
    assert "paused" not in text
    assert sum(roomy.series("dropped_total")) >= 100 and sum(roomy.series("unknown_tombstones_total")) >= 20
    roomy.wait_log("older than --window")
    roomy.wait_log("Most tombstones are for unknown ids")


def test_lag_counts_what_a_stalled_or_paused_worker_has_not_labelled_and_waiting_deletes_make_room(service):
    options = "--dimensions", "64", "--shards", "2", "--max-memory", "6MB", "--session-timeout", "30s"
    running, stalled = workers = [service.start(*options).wait_ready() for _ in range(2)]
    wait_for(lambda: [len(worker.series("shard_points")) for worker in workers] == [1, 1], "a shard each")
    output, points = service.output, blob("a", [0] * 64, 40_000)

    psutil.Process(stalled.pid).suspend()
    service.send(points)
    wait_for(lambda: running.series("input_records_total")[0] > 0)
    time.sleep(2)  # long enough to route its half of the input, if nothing held it back
    assert running.series("input_records_total")[0] < len(points) / 4
    assert output.offsets.lag().input == len(points)
    psutil.Process(stalled.pid).resume()

    wait_for(lambda: running.series("paused") == [1] or stalled.series("paused") == [1], "a pause")
    output.wait_for(lambda: output.labels and output.agrees())
    lag, measured = output.offsets.lag().input, sum(sum(worker.series("lag_records")) for worker in workers)
    output.poll(0.5)
    assert min(lag, measured) >= len(points) - len(output.labels) > 0

    names = list(points)
    service.send(dict.fromkeys(names[:-1000]))
    assert output.settle(1000).labels.keys() == set(names[-1000:])
    assert output.metrics[-1]["intake"]["unknown_tombstones"] == 0


def test_a_paused_worker_finds_the_deletes_in_an_input_topic_that_was_made_again(service):
    worker = service.start("--dimensions", "64", "--shards", "1", "--max-memory", "3MB", "--skip-lost-input")
    points, topic = blob("a", [0] * 64, 8000), service.topics.points
    service.send(points, partition=0)
    worker.wait_log("Input is paused")
    service.output.wait_for(lambda: service.output.labels and service.output.agrees())

    service.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in partition_counts(service.admin))
    stays = sorted(service.output.labels)[:10]
    # The deletes that make room come first, at offsets that the shard has passed in the old topic.
    service.send({name: None for name in points if name not in stays}, partition=0)
    assert service.output.settle(10).labels.keys() == set(stays)
    assert "was deleted and made again" in worker.log()
