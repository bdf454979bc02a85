import numpy as np

from streamproc.engine.messages import upserts
from streamproc.engine.settings import Settings
from streamproc.engine.texts import Texts
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.checkpoint import Checkpoint
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.wire.blocks import Block, to_shards


def config_with(dimensions=2, **settings):
    return WorkerConfig("app", Layout(dimensions), Settings(**settings))


def blobs(numbers, dimensions=2):
    """Points named by their numbers, in three blobs."""
    numbers = np.asarray(numbers)
    vectors = np.random.default_rng(numbers[0]).normal(size=(len(numbers), dimensions)) + 30 * (numbers % 3)[:, None]
    return upserts(Texts.from_strings(list(map(str, numbers.tolist()))), vectors)


class Wired:
    """Shards and a merge whose every write is committed and delivered at once."""

    def __init__(self, config, tables=None):
        self.config, self.now, self._offset = config, 0.0, 10**9 if tables else 0
        self.tables = tables or {config.topics.state: {}, config.topics.merge_state: {}}
        state = self.tables[config.topics.state]
        self.shards = [ShardTask(config, index, dict(state)) for index in range(config.settings.shards)]
        self.merge = MergeTask(config, dict(self.tables[config.topics.merge_state]))
        self.largest_record = 0

    def feed(self, batch):
        block = Block.of_records(batch, 0, self._offset + np.arange(len(batch)))
        self._offset += len(batch)
        self.deliver(to_shards([block], self.config.topics.blocks, len(self.shards)))

    def checkpoint(self, task):
        if checkpoint := Checkpoint.prepare(task, self.now):
            self.deliver(checkpoint.writes)
            task.committed = checkpoint.progress
        return checkpoint

    def turn(self, merge=True):
        """A checkpoint of each shard, and a round if one is due. Returns the checkpoints."""
        self.now += 100
        checkpoints = list(filter(None, map(self.checkpoint, self.shards)))
        if merge and self.merge.due(self.now + 100):
            self.deliver(self.merge.writes(self.merge.merge(self.now), self.now, 0))
        return checkpoints

    def settle(self):
        checkpoints = []
        while latest := self.turn():
            checkpoints += latest
        return checkpoints

    def deliver(self, writes):
        topics = self.config.topics
        for write in (write for write in writes if write.topic != topics.labels):
            for key, value in zip(write.keys, write.values, strict=True):
                self.largest_record = max(self.largest_record, len(value or b""))
                task = self.shards[write.partition]
                if write.topic == topics.blocks:
                    task.take_block(task.progress.next_block, value)
                elif write.topic == topics.models:
                    task.take_model(task.next_model, key, value)
                elif write.topic == topics.summaries:
                    self.merge.take_summary(key, value, self.now)
                elif write.topic in self.tables:
                    self.tables[write.topic].pop(key, None)
                    self.tables[write.topic] |= {key: value} if value else {}
