"""One seeded run: input flows while owners crash, are replaced and linger on; then all settles and is audited."""

import json
import math
import random

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.engine.texts import Texts
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import OwnershipLost
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from tests.pipeline import audit, counts_audit
from tests.pipeline.simulation import tenants
from tests.pipeline.simulation.corrections import User
from tests.pipeline.simulation.dated import DatedTraffic
from tests.pipeline.simulation.fleet import FleetTraffic
from tests.pipeline.simulation.kafka import Crash, Kafka
from tests.pipeline.simulation.owners import MergeOwner, ShardOwner

MERGE = "merge"
QUIET_ROUNDS = 12


class Faults:
    """Called at each step of each write. It crashes there, or lets an owner that was replaced get a step in."""

    def __init__(self, world):
        self._world, self.rate, self.crashed_at = world, 0.015, set()

    def __call__(self, step):
        chance = self._world.random.random()
        if chance < self.rate:
            self.crashed_at.add(step)
            raise Crash
        if self.rate and chance > 0.7:
            self._world.step_zombie()

    def rarely(self):
        return self._world.random.random() < 0.05


class World:
    def __init__(self, seed):
        self.random, self.kafka, self.now = random.Random(seed), Kafka(), 0.0
        shards, self.partitions = self.random.randint(1, 3), self.random.randint(1, 4)
        # Every mix of a window, a memory limit and kept fields comes up once in eight seeds.
        window, self._is_limited, keep = 60 if seed & 1 else None, seed & 2, ("tag",) if seed & 4 else ()
        # From 64 to 127 there are groups, and in the upper half points may change theirs.
        may_regroup = seed & 96 == 96
        self._tenants = tenants.Tenants(seed, self.partitions, may_regroup) if seed & 64 else None
        layout = Layout(2, time="time", keep=keep, group_by=(tenants.FIELD,) if self._tenants else ())
        settings = Settings(shards=shards, window=window, allow_regrouping=may_regroup)
        self.config = WorkerConfig("sim", layout, settings, merge_interval=2)
        self.room = np.full(shards, 30 // shards if self._is_limited else math.inf)  # in points, by shard
        # Under a window, a partition that lags lets any group expire, so no cluster would be sure to last.
        self._fleet = FleetTraffic(seed, self.partitions) if seed & 24 == 8 and not window else None
        if self._fleet:
            self.room += self._counts_by_shard(self._fleet.ids)
        self.user = User(seed, self._labelled_ids) if seed & 24 == 16 else None
        self.decoder = Decoder(self.config.layout, self.config.settings)
        self.faults, self.positions = Faults(self), {}
        self._traffic = DatedTraffic(seed, self.partitions, new_ids=seed & 11 == 9)  # with a window and no limit
        self._tasks, self._owners, self._zombies = [*range(shards), MERGE], {}, []

    def run(self, steps=250):
        for _ in range(steps):
            self._disturb()
            self._step(self.random.choice(self._tasks), lambda owner: [self.random.choice(owner.steps)])
        self._end_input()
        self._settle()
        self._audit()
        return self

    @property
    def now_ms(self):
        """The true time, which a record from a good clock never exceeds."""
        return 1000 * self._traffic.now

    def is_any_paused(self):
        return any(owner.is_full for task, owner in self._owners.items() if task != MERGE)

    def step_zombie(self):
        if self._zombies:
            zombie = self._zombies.pop(self.random.randrange(len(self._zombies)))
            if _survives([self.random.choice(zombie.steps)]):
                self._zombies.append(zombie)

    def _disturb(self):
        chance, topics = self.random.random(), self.config.topics
        if chance < 0.1:
            self._send(self._traffic.burst(self.random.randint(1, 20)))
        elif chance < 0.13 and self._owners:
            self._zombies.append(self._owners.pop(self.random.choice(list(self._owners))))
        elif chance < 0.15:
            for topic, partition in list(self.kafka.logs):
                if topic in (topics.state, topics.merge_state, topics.models):
                    self.kafka.compact(topic, partition)
        elif chance < 0.3:
            self.step_zombie()
        elif chance < 0.45 and self._fleet:
            self._send(self._fleet.reports())
        elif chance > 0.95 and self._tenants:
            self._send(self._tenants.moves(self._traffic.now))

    def _send(self, records):
        for sent in map(self._tenants.grouped, records) if self._tenants else records:
            self.kafka.append(self.config.topics.points, sent.partition, sent.key, sent.value, stamp=sent.stamp)

    def _end_input(self):
        """A limited owner is left just the room for the right result, and must free all else itself."""
        if self.config.settings.window:
            self._send(self._traffic.roll_call())
            self._send(self._tenants.last_moves(self._traffic.now) if self._tenants else ())
        if self._is_limited:
            records = self.kafka.read_all(self.config.topics.points)
            expected, _ = self._expected(records, self._tenants.foreseen_refusals(records) if self._tenants else set())
            self.room = self._counts_by_shard(list(expected.points)) + 1

    def _expected(self, records, refused):
        """The right result, and the records that have a part in it."""
        layout, cutoff = self.config.layout, self._traffic.now - (self.config.settings.window or math.inf)
        stored = [record for record in records if (record.partition(), record.offset()) not in refused]
        expected = audit.expected_from(stored, layout.keep, lambda point: point["time"] >= cutoff, *layout.group_by)
        rejects = sorted([*expected.rejects, *refused])
        return expected._replace(revisions=expected.revisions + len(refused), rejects=rejects), stored

    def _labelled_ids(self):
        """With the group of each."""
        labels = audit.table_of(self.kafka.read_all(self.config.topics.labels))
        return {key.decode(): json.loads(value).get("group") for key, value in labels.items()}

    def _counts_by_shard(self, ids):
        return np.bincount(Texts.from_strings(ids).partitions(len(self.room)), minlength=len(self.room))

    def _step(self, task, choose):
        self.now += 0.25
        try:
            owner = self._owners.pop(task, None) or (MergeOwner(self) if task == MERGE else ShardOwner(self, task))
        except Crash:
            return
        if _survives(choose(owner)):
            self._owners[task] = owner

    def _settle(self):
        self.faults.rate, quiet = 0, 0
        for _ in range(500):
            written = sum(map(len, self.kafka.logs.values()))
            for task in self._tasks:
                self._step(task, lambda owner: owner.steps)
            is_busy = self.is_any_paused() or written != sum(map(len, self.kafka.logs.values()))
            quiet = 0 if is_busy else quiet + 1
            if quiet == QUIET_ROUNDS:
                return
        assert not self.is_any_paused(), "a shard stayed paused"
        raise AssertionError("the output never came to rest")

    def _audit(self):
        topics, published = self.config.topics, audit.Published(self.config.settings.allow_regrouping)
        for topic in (topics.labels, topics.clusters, topics.events, topics.metrics, topics.rejects):
            for record in self.kafka.read_all(topic):
                published.take(record)
        records, refused = self.kafka.read_all(topics.points), set()
        if self._tenants:
            may_leave_early = self.config.settings.window or self._is_limited
            refused = self._tenants.audited_refusals(records, published.rejects, may_leave_early)
        expected, records = self._expected(records, refused)
        state = [audit.table_of(self.kafka.read(topics.state, index)) for index in range(self.config.settings.shards)]
        merge_state = audit.table_of(self.kafka.read(topics.merge_state, 0))
        counts = counts_audit.stored_counts(self.config, state, merge_state)
        audit.check(expected, published, self.config, state)
        if self.user:
            self.user.audit(expected, published, self.config, dict(merge_state))
        audit.check_names(published, self.config, merge_state)
        labels = self.kafka.read_all(topics.labels)
        labelled = counts_audit.check_counts(counts, records, expected.points, labels, published.events)
        assert self.config.settings.window or counts == labelled, "a point that was moved or deleted still counts"
        if not (self.config.settings.window or self.user):
            for group in tenants.STEADY if self._tenants else [None]:
                audit.check_events(records, published, group, *self.config.layout.group_by)


def _survives(steps):
    try:
        for step in steps:
            step()
    except (Crash, OwnershipLost):
        return False
    return True
