"""Faults of a cluster of three brokers."""

import time
from itertools import cycle, islice

from tests.pipeline.chaos.cluster import NODES
from tests.pipeline.chaos.faults import kill_merge_owner, scale_up
from tests.pipeline.chaos.stage import PARTITIONS, SHARDS

_OUTAGE_SECONDS = 10  # long enough for the controller to notice
_LONG_OUTAGE_SECONDS = 70  # longer than a transaction may last


def broker_faults(count):
    """Eight rounds have each kind once."""
    kinds = [
        kill_transaction_coordinator,
        kill_both_coordinators,
        kill_input_leader,
        kill_group_coordinator,
        kill_state_leader,
        kill_two_leaders,
        kill_broker_and_worker,
        kill_two_for_long,
    ]
    return [scale_up, *islice(cycle(kinds), count), kill_merge_owner]


def kill_input_leader(stage, cluster, chance):
    """kill -9 of an input partition's leader"""
    _lose_one(stage, cluster, cluster.leader(stage.output.topics.points, chance.randrange(PARTITIONS)))


def kill_state_leader(stage, cluster, chance):
    """kill -9 of a state partition's leader"""
    _lose_one(stage, cluster, cluster.leader(stage.output.topics.state, chance.randrange(SHARDS)))


def kill_group_coordinator(stage, cluster, chance):
    """kill -9 of the group's coordinator"""
    _lose_one(stage, cluster, _group_coordinator(stage, cluster))


def kill_transaction_coordinator(stage, cluster, chance):
    """kill -9 of a task's transaction coordinator"""
    _lose_one(stage, cluster, _transaction_coordinator(stage, cluster, chance))


def kill_broker_and_worker(stage, cluster, chance):
    """kill -9 of a worker and of the group's coordinator at once, so that state is restored from two brokers"""
    victim = _group_coordinator(stage, cluster)
    stage.kill(chance.choice(stage.live))
    _lose_one(stage, cluster, victim)
    stage.start()


def kill_both_coordinators(stage, cluster, chance):
    """kill -9 of two brokers, with the group's coordinator and a transaction coordinator"""
    victims = {_group_coordinator(stage, cluster), _transaction_coordinator(stage, cluster, chance)}
    _lose_two(stage, cluster, chance, victims, _OUTAGE_SECONDS)


def kill_two_leaders(stage, cluster, chance):
    """kill -9 of two brokers, with the leaders of a shard's blocks and labels"""
    topics, shard = stage.output.topics, chance.randrange(SHARDS)
    victims = {cluster.leader(topics.blocks, shard), cluster.leader(topics.labels, shard)}
    _lose_two(stage, cluster, chance, victims, _OUTAGE_SECONDS)


def kill_two_for_long(stage, cluster, chance):
    """kill -9 of two brokers, which stay away until open transactions have timed out"""
    _lose_two(stage, cluster, chance, set(), _LONG_OUTAGE_SECONDS)


def _group_coordinator(stage, cluster):
    return cluster.coordinator("__consumer_offsets", stage.output.topics.workers)


def _transaction_coordinator(stage, cluster, chance):
    task = chance.choice(["merge", *(f"shard-{index}" for index in range(SHARDS))])
    return cluster.coordinator("__transaction_state", stage.output.topics.named(task))


def _lose_one(stage, cluster, victim):
    """Labels must flow again while it is still away."""
    stage.time_gap("broker's death", cluster.kill, [victim])
    stage.wait_until_steady()
    cluster.heal([victim])


def _lose_two(stage, cluster, chance, victims, seconds):
    """Kafka now takes no write, and the workers must wait for it."""
    victims |= set(chance.sample(sorted(set(NODES) - victims), 2 - len(victims)))
    cluster.kill(victims)
    until = time.monotonic() + seconds
    stage.wait_for(lambda: time.monotonic() > until, "the outage to end")
    stage.time_gap("return of two brokers", cluster.start, victims)
    cluster.heal([])
