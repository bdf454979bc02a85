"""Everything that a worker is told."""

from dataclasses import dataclass
from functools import cached_property

from streamproc.engine.settings import Settings
from streamproc.pipeline.kafka.topics import Topics
from streamproc.pipeline.kafka.transactions import BY_KEY
from streamproc.pipeline.records.layout import Layout


@dataclass(frozen=True)
class WorkerConfig:
    app: str
    layout: Layout
    settings: Settings
    checkpoint_interval: float = 0.3  # seconds, as are the next two
    merge_interval: float = 1.0
    session_timeout: float = 8.0
    skip_lost_input: bool = False
    epoch: int = 0  # how often the app's settings were corrected before it stored a point
    label_partitions: int | None = None  # None for one a shard

    @cached_property
    def topics(self) -> Topics:
        return Topics(self.app, self.layout.input_topic)

    def label_partition(self, shard: int) -> int:
        """Ids are dealt to shards by the hash that partitions keys, so with one a shard nothing is hashed twice."""
        return shard if self.label_partitions is None else BY_KEY
