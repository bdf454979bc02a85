"""Chores that Kafka refuses, how long deletes are remembered, and what the log says of dropped input."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from msgspec.structs import replace

from streamproc.engine.messages import Intake, deletes
from streamproc.pipeline.kafka.offsets import partitions_of
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.worker.housekeeping import Housekeeping
from streamproc.pipeline.worker.loss_log import DropLog
from streamproc.pipeline.worker.memory import MemoryBudget
from streamproc.pipeline.worker.routing import GroupView
from tests.pipeline.tasks.support import blobs, config_with
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import wait_for


def set_cleanup_policy(admin, topic, policy):
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    [altered] = admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]).values()
    altered.result()


def test_workers_go_on_while_their_group_takes_no_commits_and_a_trim_is_refused(service):
    service.producer()
    member = Consumer({"bootstrap.servers": service.broker, "group.id": service.app, "enable.auto.commit": False})
    member.subscribe([service.topics.points])  # a group that has a member refuses commits from outside
    wait_for(lambda: member.poll(0.1) or member.assignment(), "the member to join")
    workers = [service.start("--dimensions", "64", "--shards", "2").wait_ready() for _ in range(2)]
    wait_for(lambda: [len(worker.series("shard_points")) for worker in workers] == [1, 1], "a shard each")

    summaries = service.topics.summaries, 0
    set_cleanup_policy(service.admin, summaries[0], "compact")  # Kafka trims no compacted topic
    output, blocks = service.output, partitions_of(service.topics.blocks, 2)
    service.send(blob("a", [0] * 64, 20_000))  # more than a router may send without hearing from the other shard
    output.wait_for(lambda: len(output.labels) == 20_000)
    wait_for(lambda: output.offsets.first(blocks) == output.offsets.end(blocks), "the blocks to be trimmed")
    wait_for(lambda: not any(any(worker.series("lag_records")) for worker in workers), "no lag in the metrics")
    assert [worker.log().count("Cannot publish the offsets") for worker in workers] == [1, 1]
    member.close()

    wait_for(lambda: any(f"Cannot trim {summaries[0]}" in worker.log() for worker in workers), "the refusal")
    held_at = output.offsets.first([summaries])[summaries]
    set_cleanup_policy(service.admin, summaries[0], "delete")
    wait_for(lambda: output.offsets.first([summaries])[summaries] > held_at, "the trim to be tried again")
    assert sum(worker.log().count("Cannot trim") for worker in workers) == 1


def test_an_outage_shows_while_a_turn_is_held_up():
    def list_topics(*_):
        raise KafkaException(KafkaError(KafkaError._TRANSPORT))

    admin = SimpleNamespace(list_topics=list_topics)
    clients = SimpleNamespace(admin=admin, metrics=None, offsets=None, config=config_with())
    chores = Housekeeping(clients, SimpleNamespace(shard_tasks=[]), None, None)
    chores.turn = asyncio.Event().wait

    async def until_it_shows():
        running = asyncio.create_task(chores.run())
        async with asyncio.timeout(60):
            while chores.broker_up and not running.done():
                await asyncio.sleep(0.1)

    asyncio.run(until_it_shows())
    assert not chores.broker_up


def test_drops_are_logged_by_cause_once_a_minute_and_at_once_when_they_are_most(caplog):
    drops, total = DropLog(), Intake(upserts=1_000_000)
    drops.note(total, 0)
    for second in range(100, 130):
        drops.note(total := total + Intake(upserts=100, overtaken=1), second)
    assert caplog.messages == ["Dropped updates: 1 of 100. Of those, 1 overtaken by a later record of the same id"]
    drops.note(total + Intake(upserts=5000, expired=5000), 130)
    assert "Most updates are being dropped (5,029 of 7,900). Of those, 5,000 older than --window" in caplog.messages[1]


def test_tombstones_for_unknown_ids_are_logged_only_when_they_are_most(caplog):
    drops = DropLog()
    drops.note(Intake(upserts=10_000, tombstones=100, unknown_tombstones=40), 0)
    assert not caplog.messages
    drops.note(Intake(upserts=20_000, tombstones=200, unknown_tombstones=140), 1)
    assert len(caplog.messages) == 1 and "Most tombstones are for unknown ids (100 of 100)" in caplog.text


@pytest.mark.parametrize(("budget", "held"), [(10**9, range(301, 400)), (10_000, range(10, 30))])
def test_deletes_outlast_a_producers_retries_unless_memory_has_no_room(monkeypatch, caplog, budget, held):
    config, ids, seconds = config_with(), blobs(range(1000)).ids, [0]
    task = ShardTask(config, 0, {})
    task.shard.apply(replace(deletes(ids, 2), stamps=np.full(len(ids), 5000)))

    async def sleep(duration):
        task.tidy()
        if not task.shard.deleted_bytes or seconds[0] > 1000:
            raise TimeoutError
        seconds[0] += duration

    monkeypatch.setattr("streamproc.pipeline.worker.housekeeping.asyncio.sleep", sleep)
    offsets = SimpleNamespace(end=lambda partitions: dict.fromkeys(partitions, 0))
    clients = SimpleNamespace(admin=None, metrics=None, config=config, offsets=offsets)
    router = SimpleNamespace(reader=SimpleNamespace(partitions=2), group=GroupView())
    chores = Housekeeping(clients, SimpleNamespace(shard_tasks=[task]), router, MemoryBudget(budget))
    with pytest.raises(TimeoutError):
        asyncio.run(chores._sweep_tombstones())
    assert seconds[0] in held
    assert ("--max-memory" in caplog.text) == (held.start < 300)
