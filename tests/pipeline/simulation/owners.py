"""Owners of the real tasks, with the steps that a worker would take spelled out so that a seed can order them."""

from itertools import count, islice

import numpy as np

from streamproc.pipeline.kafka import transactions as writes
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.tasks import route
from streamproc.pipeline.tasks.changelog import Changelog
from streamproc.pipeline.tasks.checkpoint import Checkpoint
from streamproc.pipeline.tasks.lookahead import LookAhead
from streamproc.pipeline.tasks.merge import ROUND_SECONDS, MergeTask
from streamproc.pipeline.tasks.positions import InputLog, reconcile
from streamproc.pipeline.tasks.shard import ShardTask
from tests.pipeline.audit import table_of
from tests.pipeline.simulation.kafka import PlainProducer, TransactionalProducer


class Owner:
    def __init__(self, world, name, topic, partition):
        self.world, self.kafka, self.topics = world, world.kafka, world.config.topics
        self.writer = TransactionalProducer(self.kafka, world.faults, name)
        self.plain = PlainProducer(self.kafka, world.faults, world.random)
        barrier = writes.take_over(self.writer, self.plain, Changelog(topic, partition).barrier())
        self.entries = table_of(self.kafka.read(topic, partition, 0, barrier + 1))

    def some(self, topic, partition, start, most):
        return list(islice(self.kafka.read(topic, partition, start), self.world.random.randint(1, most)))


class ShardOwner(Owner):
    def __init__(self, world, index):
        super().__init__(world, f"shard-{index}", world.config.topics.state, index)
        self.task = ShardTask(world.config, index, self.entries)
        self._prepared = self._input_ends = None
        self._is_looking = False
        self._look_ahead = LookAhead([self.task], world.config.settings.shards)
        own = range(index, world.partitions, world.config.settings.shards)
        log = InputLog("points", "id", {number: range(self.kafka.end(self.topics.points, number)) for number in own})
        self.task.progress.positions, _ = reconcile(self.task.progress.positions, log)
        self.steps = [self.route, self.take_blocks, self.take_models, self.checkpoint, self.checkpoint, self.sweep]

    @property
    def is_full(self):
        return self.task.shard.points >= self.world.room[self.task.index]

    def route(self):
        if self.is_full or (self.world.config.settings.window and self.world.is_any_paused()):
            return self.look_ahead()
        self._is_looking = False
        fetches, positions = self.fetch(self.task.progress.positions)
        rejects, _ = route.route(self.world.config, self.world.decoder, self.plain, fetches)
        self.task.take_routed(positions, rejects)

    def look_ahead(self):
        if not self._is_looking or self._look_ahead.must_go_back:
            extents = {at: range(self.kafka.end(self.topics.points, at)) for at in range(self.world.partitions)}
            self._look_ahead.begin(InputLog("points", "id", extents), {})
            self._is_looking = True
        fetches, self._look_ahead.reached = self.fetch(self._look_ahead.reached)
        for fetch in fetches:
            self._look_ahead.show(fetch.partition, self.world.decoder.decode(fetch))

    def fetch(self, starts):
        """Some records of each partition, and the positions past them."""
        fetches = []
        for number, start in starts.items():
            if records := self.some(self.topics.points, number, start.offset, 40):
                fetches.append(_fetch_of(number, records))
        return fetches, starts | {
            fetch.partition: starts[fetch.partition].past(fetch, self.world.now_ms) for fetch in fetches
        }

    def read_back(self, partition, offsets):
        return [_fetch_of(partition, [self.kafka.logs[self.topics.points, partition][offset]]) for offset in offsets]

    def take_blocks(self):
        for record in self.some(self.topics.blocks, self.task.index, self.task.progress.next_block, 8):
            if not self.is_full:
                self.task.take_block(record.offset(), record.value())

    def take_models(self):
        for record in self.some(self.topics.models, self.task.index, self.task.next_model, 8):
            self.task.take_model(record.offset(), record.key(), record.value())

    def checkpoint(self):
        """Two steps, since a worker goes on with its input while a commit is under way."""
        if self._prepared is None:
            self._prepared = Checkpoint.prepare(self.task, self.world.now)
        else:
            self._prepared.commit(self.writer, self.read_back)
            self.world.positions |= self.task.committed.positions
            self._prepared = None

    def sweep(self):
        if self._input_ends is None:
            if self.task.sweep.open():
                self._input_ends = [self.kafka.end(self.topics.points, at) for at in range(self.world.partitions)]
            return
        reached = [self.world.positions.get(number) for number in range(self.world.partitions)]
        behind = [
            at.stamp if at else 0
            for at, end in zip(reached, self._input_ends, strict=True)
            if not at or at.offset < end
        ]
        self.task.sweep.schedule(behind, self.kafka.end(self.topics.blocks, self.task.index))
        self._input_ends = None


def _fetch_of(partition, records):
    columns = [(record.key(), record.value(), record.offset(), record.timestamp()[1]) for record in records]
    keys, values, offsets, stamps = zip(*columns, strict=True)
    return Fetch(partition, 0, keys, values, np.array(offsets), np.array(stamps))


class MergeOwner(Owner):
    def __init__(self, world):
        super().__init__(world, "merge", world.config.topics.merge_state, 0)
        self.task = MergeTask(world.config, self.entries, timer=count(step=ROUND_SECONDS / 2).__next__)  # two groups
        self._next = self.kafka.end(self.topics.summaries, 0)
        self.steps = [self.take_summaries, self.merge]

    def take_summaries(self):
        for record in self.some(self.topics.summaries, 0, self._next, 40):
            self.task.take_summary(record.key(), record.value(), self.world.now)
            self._next = record.offset() + 1

    def merge(self):
        self.rename()
        if self.world.user and self.world.faults.rate:
            self.world.user.correct(self.task, self.writer, self.world.now)
        if requests := self.task.requests(self.world.now):
            writes.commit(self.writer, requests)
        if self.task.due(self.world.now):
            writes.commit(self.writer, self.task.writes(self.task.merge(self.world.now), self.world.now, 0))

    def rename(self):
        if self.world.faults.rate and self.task.coordinator.overview.clusters and self.world.random.random() < 0.2:
            cluster, name = (
                self.world.random.choice(list(self.task.coordinator.overview.clusters)),
                f"name {self.world.random.random()}",
            )
            writes.commit(self.writer, self.task.rename(cluster, name))
            if (theme := self.task.coordinator.overview.clusters[cluster].theme) is not None:
                writes.commit(self.writer, self.task.rename(theme, name, "theme"))
