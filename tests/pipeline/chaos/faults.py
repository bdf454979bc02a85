"""Every fault in turn on real Kafka, while inserts, moves and deletes flow. Then the audit."""

import random
import signal
import time

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from streamproc.engine.settings import Settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.topics import create_points_topic
from streamproc.pipeline.records.layout import Layout
from tests.pipeline import audit
from tests.pipeline.chaos.stage import PARTITIONS, SHARDS, Feeder, Stage, TimedOutput, read_partition
from tests.pipeline.workers import Workers

_EAGER = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "100"}


def run(broker, app, faults, seed, quick):
    """Raises AssertionError if the promise was broken. Returns the gaps in the labels, by cause."""
    config, chance = WorkerConfig(app, Layout(2), Settings(shards=SHARDS)), random.Random(seed)
    create_points_topic(AdminClient({"bootstrap.servers": broker.address}), config.topics, PARTITIONS)
    feeder = Feeder(broker.address, config.topics.points, seed)
    options = "--dimensions", "2", "--checkpoint-interval", "300ms"
    with Workers(broker.address, app, *options, quick=quick, forked=quick) as workers:
        first = workers.start()
        with TimedOutput(broker.address, app) as output:
            stage = Stage(workers, output)
            stage.live.append(first)
            feeder.start()
            try:
                stage.wait_until_steady()
                for fault in faults:
                    print(fault.__doc__, flush=True)
                    fault(stage, broker, chance)
                    stage.wait_until_steady()
            finally:
                feeder.finish()
            output.settle(quiet=1 if quick else 5)
            while stage.live:
                stage.stop(stage.live[-1])
            output.poll(0.5)
    _audit(broker.address, config, stage)
    return stage.gaps


def worker_faults(kills):
    owners = [kill_merge_owner, kill_shard_owner] * kills
    return [scale_up, *owners[:kills], pause, restart_broker, rebalance_twice, scale_down, kill_recovering, compact]


def scale_up(stage, broker, chance):
    """Scaling from 1 worker to 3"""
    stage.start()
    stage.start()


def kill_merge_owner(stage, broker, chance, merge=1):
    """kill -9 of the merge's owner"""
    time.sleep(chance.random())
    victims = [worker for worker in stage.live if worker.series("merge_owner") == [merge]]
    stage.time_gap("kill", stage.kill, chance.choice(victims))
    stage.start()


def kill_shard_owner(stage, broker, chance):
    """kill -9 of a shard's owner"""
    kill_merge_owner(stage, broker, chance, merge=0)


def pause(stage, broker, chance):
    """Pausing the merge's owner past its session"""
    [sleeper] = [worker for worker in stage.live if worker.series("merge_owner") == [1]]
    assignments = sleeper.log().count("Running")
    sleeper.send_signal(signal.SIGSTOP)
    stage.wait_for_labels()
    sleeper.send_signal(signal.SIGCONT)
    stage.wait_for(lambda: sleeper.log().count("Running") > assignments, "the sleeper to join again")


def restart_broker(stage, broker, chance):
    """kill -9 and restart of the broker"""
    broker.kill()
    broker.start()


def rebalance_twice(stage, broker, chance):
    """A worker leaving while another is still restoring"""
    stage.catch_recovering(stage.start())
    stage.stop(stage.live[0])


def scale_down(stage, broker, chance):
    """Scaling from 3 workers to 1"""
    while len(stage.live) > 1:
        stage.wait_until_steady()
        stage.time_gap("clean stop", stage.stop, stage.live[0])


def kill_recovering(stage, broker, chance):
    """kill -9 during a recovery"""
    while not stage.catch_recovering(stage.start()):
        stage.stop(stage.live[-1])
    stage.live.pop().kill()


def compact(stage, broker, chance):
    """kill -9 of the only worker, and a restore from compacted state"""
    topics = stage.output.topics
    eager = [ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in _EAGER.items()]
    resources = [
        ConfigResource("topic", name, incremental_configs=eager) for name in (topics.state, topics.merge_state)
    ]
    admin = AdminClient({"bootstrap.servers": broker.address})
    for altered in admin.incremental_alter_configs(resources).values():
        altered.result()
    # Each partition began with a barrier, which later ones have replaced.
    partitions = [(topics.merge_state, 0), *((topics.state, index) for index in range(SHARDS))]
    stage.wait_for(lambda: all(next(read_partition(broker.address, *at)).offset() for at in partitions), "compaction")
    stage.kill(*stage.live)
    stage.start()


def _audit(address, config, stage):
    topics = config.topics
    expected = audit.expected_from(
        record for partition in range(PARTITIONS) for record in read_partition(address, topics.points, partition)
    )
    state = [audit.table_of(read_partition(address, topics.state, index)) for index in range(SHARDS)]
    audit.check(expected, stage.output, config, state)
    redone = stage.applied - expected.revisions
    assert redone > 0, "no kill met uncommitted work, so the run proves nothing"
    print(
        f"All {expected.revisions:,} upserts and deletes counted once, though faults undid at least {redone:,}. "
        f"{stage.output.label_records:,} label records lead to the {len(expected.points):,} live points, "
        f"{len(expected.rejects):,} rejects came once each, and {len(stage.output.events):,} events reuse no id."
    )
