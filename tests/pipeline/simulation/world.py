"""One seeded run: input flows while owners crash, are replaced and linger on; then all settles and is audited."""

import random

from streamproc.engine.settings import Settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.writes import OwnershipLost
from tests.pipeline import audit
from tests.pipeline.simulation.kafka import Crash, Kafka
from tests.pipeline.simulation.owners import MergeOwner, ShardOwner
from tests.pipeline.traffic import Traffic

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
        self.config = WorkerConfig("sim", Layout(2), Settings(shards=shards), merge_interval=2)
        self.decoder = Decoder(self.config.layout, self.config.settings)
        self.faults, self.positions = Faults(self), {}
        self._traffic = Traffic(seed, self.partitions, ids=100, first_stamp=1, step=1000)
        self._tasks, self._owners, self._zombies = [*range(shards), MERGE], {}, []

    def run(self, steps=250):
        for _ in range(steps):
            self._disturb()
            self._step(self.random.choice(self._tasks), lambda owner: [self.random.choice(owner.steps)])
        self._settle()
        self._audit()
        return self

    def step_zombie(self):
        if self._zombies:
            zombie = self._zombies.pop(self.random.randrange(len(self._zombies)))
            if _survives([self.random.choice(zombie.steps)]):
                self._zombies.append(zombie)

    def _disturb(self):
        chance, topics = self.random.random(), self.config.topics
        if chance < 0.1:
            for sent in self._traffic.burst(self.random.randint(1, 20)):
                self.kafka.append(topics.points, sent.partition, sent.key, sent.value, stamp=sent.stamp)
        elif chance < 0.13 and self._owners:
            self._zombies.append(self._owners.pop(self.random.choice(list(self._owners))))
        elif chance < 0.15:
            for topic, partition in list(self.kafka.logs):
                if topic in (topics.state, topics.merge_state, topics.models):
                    self.kafka.compact(topic, partition)
        elif chance < 0.3:
            self.step_zombie()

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
            quiet = quiet + 1 if written == sum(map(len, self.kafka.logs.values())) else 0
            if quiet == QUIET_ROUNDS:
                return
        raise AssertionError("the output never came to rest")

    def _audit(self):
        topics, published = self.config.topics, audit.Published()
        for topic in (topics.labels, topics.clusters, topics.events, topics.metrics, topics.rejects):
            for record in self.kafka.read_all(topic):
                published.take(record)
        state = [audit.table_of(self.kafka.read(topics.state, index)) for index in range(self.config.settings.shards)]
        audit.check(audit.expected_from(self.kafka.read_all(topics.points)), published, self.config, state)


def _survives(steps):
    try:
        for step in steps:
            step()
    except (Crash, OwnershipLost):
        return False
    return True
