"""Starting, sharing, stopping and starting over."""

import dataclasses
import os
import subprocess
import sys
from contextlib import closing

import pytest
from confluent_kafka.admin import NewPartitions

from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.admin.stored_settings import IN_USE, SettingsLog, stored_settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.offsets import partitions_of
from streamproc.pipeline.kafka.topics import TopicSpec, create_missing, partition_counts
from streamproc.pipeline.records.layout import Layout
from tests.pipeline.worker.running import Running, blob
from tests.pipeline.workers import wait_for


def test_workers_share_the_shards_and_keep_those_that_stay(service):
    first = service.start()
    service.send(blob("a", [0, 0]) | blob("b", [30, 0]))
    output = service.output.settle(400)
    ended = output.labels["a-0"]["cluster"]
    service.send(dict.fromkeys(blob("a", [0, 0])))
    output.settle(200)

    second = service.start().wait_ready()
    wait_for(lambda: len(first.series("shard_points")) == len(second.series("shard_points")) == 2)
    service.send(blob("c", [60, 0]))
    output.settle(400)
    assert first.log().count("Restored shard") == 4

    first.stop()
    service.send(blob("d", [90, 0]))
    output.settle(600)
    assert second.log().count("Restored shard") == 4
    assert service.groups() == ["b", "c", "d"] and ended not in output.clusters

    # What may stay is one transaction marker from each shard, after the last summary.
    left = dict.fromkeys(partitions_of(service.topics.blocks, 4), 0) | {(service.topics.summaries, 0): 4}
    ends = output.offsets.end(left)
    wait_for(lambda: all(ends[at] - start <= left[at] for at, start in output.offsets.first(left).items()), "trims")


LOSSY_FAUST = """
from collections import Counter
from faust.transport.utils import DefaultSchedulingStrategy as Strategy

def lossy(self, index, seen=Counter(), whole=Strategy.records_iterator):
    for tp, record in whole(self, index):
        seen[tp] += 1
        if seen[tp] == 2:
            print("dropped one from", tp.topic, flush=True)
        else:
            yield tp, record

Strategy.records_iterator = lossy
"""


def test_records_that_faust_drops_are_read_again(broker, app, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOSSY_FAUST)
    with Running(broker, app, env={**os.environ, "PYTHONPATH": str(tmp_path)}) as service:
        worker = service.start("--shards", "1")
        for name, centre in (("a", 0), ("b", 30)):
            service.send(blob(name, [centre, 0]))
            service.output.wait_for(lambda name=name: f"{name}-0" in service.output.labels)
        service.output.settle(400)
        assert all(f"dropped one from {app}-{topic}" in worker.log() for topic in ("blocks", "models", "summaries"))


def test_health_through_a_start_an_empty_topic_and_an_outage(own_broker, app):
    broker = own_broker()
    with Running(broker.address, app) as service:
        worker = service.start()
        wait_for(lambda: worker.get("/healthz")[0] == 200)
        assert worker.get("/readyz")[0] == 503
        worker.wait_ready()
        broker.kill()
        wait_for(lambda: worker.get("/readyz") == (503, "waiting for Kafka\n"), "the outage to show")
        assert worker.series("broker_up") == [0] and worker.get("/healthz")[0] == 200
        broker.start()
        service.send(blob("a", [0, 0]))
        service.output.settle(200)
        worker.wait_ready()


def test_a_group_that_refuses_the_worker_gives_one_line(service):
    worker = service.start("--session-timeout", "500ms")
    assert worker.wait(120) == 1
    assert worker.log().splitlines()[-1].startswith("Error: --session-timeout is outside")


STORED = WorkerConfig("", Layout(2, ("x", "y")), Settings(shards=2))


@pytest.mark.parametrize(
    ("layout", "settings", "complaint"),
    [
        ({"dimensions": 3}, {}, "--dimensions 2, but this worker has --dimensions 3"),
        ({"features": ("y", "x")}, {}, "--features x,y, but this worker has --features y,x"),
        ({"id": ("offset",)}, {}, "--id key, but this worker has --id offset"),
        ({"input_topic": "other"}, {}, "no --input-topic, but this worker has --input-topic other"),
        ({}, {"metric": "cosine"}, "--metric euclidean, but this worker has --metric cosine"),
        ({}, {"scale": (1.0, 2.0)}, "no --scale, but this worker has --scale 1.0,2.0"),
        ({}, {"shards": 3}, "--shards 2, but this worker has --shards 3"),
    ],
)
def test_settings_that_disagree_with_the_state_are_refused(connection, layout, settings, complaint):
    stored = dataclasses.replace(STORED, app="settled")
    prepare_topics(connection, stored)
    with closing(SettingsLog(connection, stored.topics)) as settings_log:
        settings_log.append(IN_USE, 0)
    before = stored_settings(connection, stored.topics)
    other = WorkerConfig(
        "settled", dataclasses.replace(stored.layout, **layout), dataclasses.replace(stored.settings, **settings)
    )
    with pytest.raises(UserError, match="streamproc reset") as refusal:
        prepare_topics(connection, other)
    assert complaint in str(refusal.value)
    assert stored_settings(connection, stored.topics) == before


def test_topics_that_would_lose_data_are_refused(connection, service):
    config, topics = dataclasses.replace(STORED, app=service.app), service.topics
    with pytest.raises(UserError, match="input topic missing does not exist"):
        prepare_topics(connection, dataclasses.replace(config, layout=Layout(2, input_topic="missing")))
    create_missing(service.admin, {topics.state: TopicSpec(2, {"cleanup.policy": "delete"})})
    with pytest.raises(UserError, match=r"cleanup\.policy=delete, which can lose data"):
        prepare_topics(connection, config)
    service.admin.create_partitions([NewPartitions(topics.labels, 3)])[topics.labels].result()
    wait_for(lambda: partition_counts(service.admin)[topics.labels] == 3)
    with pytest.raises(UserError, match="has 3 partitions and needs 2"):
        prepare_topics(connection, config)


def test_reset_asks_first_and_lets_other_settings_start(service):
    def reset(answer):
        command = [sys.executable, "-m", "streamproc", "reset", "--broker", service.broker, "--app", service.app]
        return subprocess.run(command, input=answer, capture_output=True, text=True)

    worker = service.start()
    service.send(blob("a", [0, 0]))
    service.output.settle(200)
    assert "stop them first" in reset("y\n").stderr
    worker.stop()

    service.admin.delete_topics([service.topics.labels])[service.topics.labels].result()
    refused = service.start()
    assert refused.wait(60) == 1 and f"its topic {service.topics.labels} is gone" in refused.log()

    assert reset("").returncode == 1 and service.topics.state in partition_counts(service.admin)
    assert reset("y\n").returncode == 0
    assert [name for name in partition_counts(service.admin) if name.startswith(service.app)] == [service.topics.points]
    with Running(service.broker, service.app) as again:
        again.start("--shards", "2")
        again.output.settle(200)
