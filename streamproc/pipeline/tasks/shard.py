"""A shard as a task: it takes blocks and models, and keeps what its next checkpoint must hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.messages import Answer, Batch, Intake, LabelChanges, Model
from streamproc.engine.shard.shard import Restorer
from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import Write
from streamproc.pipeline.tasks.changelog import Changelog, Entries, Manifest
from streamproc.pipeline.tasks.pacing import Pace
from streamproc.pipeline.tasks.positions import Position
from streamproc.pipeline.tasks.refusals import Refused, refused_records
from streamproc.pipeline.tasks.reporter import Reporter
from streamproc.pipeline.tasks.route import Rejected
from streamproc.pipeline.tasks.tombstones import TombstoneSweep
from streamproc.pipeline.wire.blocks import Mark, is_outdated, unseen_rows
from streamproc.pipeline.wire.chunks import Assembler
from streamproc.pipeline.wire.summaries import RESEND

MAX_LABELS = 100_000  # in one checkpoint
MAX_LABELS_WITH_FIELDS = 10_000
FULL_SIZE_SHARDS = 4  # a worker that owns more shares out the labels of this many among them
# A worker's checkpoints take several times the memory of the blocks that are in them.
MIN_UNCOMMITTED_BYTES = 12 << 20
UNCOMMITTED_SHARE = 0.02  # of the memory budget, on top
_REJECT_BYTES = 500  # of memory, beside its key and value


class ShardProgress(msgspec.Struct):
    next_block: int = 0
    next_model: int = 0
    rows: int = 0  # ever applied; an audit compares it with the input
    marks: dict[int, Mark] = {}  # by input partition
    positions: dict[int, Position] = {}  # of the input partitions that this shard's owner routes
    labelled: int = 0  # every point of the blocks below this offset has its label
    epoch: int = 0

    def copy(self) -> "ShardProgress":
        return msgspec.structs.replace(self, marks=dict(self.marks), positions=dict(self.positions))


@dataclass
class Uncommitted:
    """The input that a task has taken since it last prepared a checkpoint."""

    intake_before: Intake
    rejects: list[Rejected] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)
    oldest_stamp: int | None = None
    nbytes: int = 0


class ShardTask:
    """Restores itself from the state table's entries. Raises FormatError. Not thread-safe."""

    def __init__(self, config: WorkerConfig, index: int, entries: Entries, begun: Restorer | None = None) -> None:
        self.index, self.config = index, config
        self.changelog = Changelog(config.topics.state, index)
        manifest = self.changelog.manifest(entries, Manifest[ShardProgress]) or Manifest(
            0, 0, ShardProgress(epoch=config.epoch)
        )
        if is_outdated(manifest.progress.epoch, config.epoch):
            # The settings were corrected before any point was stored, so the input is read from its start.
            self.changelog.outdate(entries)
            old = manifest.progress
            manifest = Manifest(0, 0, ShardProgress(old.next_block, old.next_model, epoch=config.epoch))
        parts = self.changelog.parts(entries, manifest)
        restorer = begun if begun and manifest.stop else Restorer(config.settings, config.layout.dimensions, index)
        self.shard = restorer.finish(parts)
        self.progress, self.committed = manifest.progress, manifest.progress.copy()
        self.uncommitted, self.sweep = Uncommitted(self.shard.intake), TombstoneSweep()
        self._models = Assembler()
        self.next_model = self.progress.next_model  # ahead of the stored offset while a model is half read
        self._last_sent: tuple[int, ...]  # `_version` in its last summary
        self._start_summaries()
        self.share_worker(shards=1, budget=0)
        self._offsets: dict[int, int] = {}  # of the latest blocks, by the shard's revision before each
        self._recent_rows = 0  # taken beyond the share of the checkpoints so far
        self.backlog_end = 0.0  # the blocks below this offset hold input that had piled up; the router sets it
        self.upserts = self.overwrites = 0  # since the restore

    @property
    def needs_checkpoint(self) -> bool:
        """Input should wait for the next checkpoint, so that neither it nor the labels left over grow without bound.

        While many labels wait, input gets a quarter of each checkpoint, as each new point may also expire an old one.
        """
        labels_wait = self.shard.backlog >= self._most_labels // 2 and self._recent_rows >= self._most_labels // 4
        return labels_wait or self.uncommitted.nbytes > self._most_bytes

    @property
    def _most_labels(self) -> int:
        most = MAX_LABELS_WITH_FIELDS if self.config.layout.keep else MAX_LABELS
        return most * FULL_SIZE_SHARDS // max(FULL_SIZE_SHARDS, self._shards_owned)

    @property
    def _version(self) -> tuple[int, ...]:
        return *self.shard.version, self.progress.next_block

    def share_worker(self, shards: int, budget: int) -> None:
        """Size the checkpoints for a worker that owns this many shards, and has this memory budget."""
        self._shards_owned = shards
        self._most_bytes = (MIN_UNCOMMITTED_BYTES + UNCOMMITTED_SHARE * budget) / shards

    def reconfigure(self, config: WorkerConfig) -> None:
        """Take up the app's changed options."""
        if config is not self.config:
            self.config = config
            self.shard.set_limits(config.settings)

    def take_block(self, offset: int, value: bytes) -> Batch:
        """Apply the next block. Returns its rows that were no repeats."""
        if offset != self.progress.next_block:
            raise UserError(
                f"{self.config.topics.blocks} partition {self.index} lost offsets {self.progress.next_block} to "
                f"{offset - 1}, whose points are in no checkpoint: start over with `streamproc reset`"
            )
        block = unseen_rows(value, self.progress.marks, self.config.epoch)
        batch = block.batch
        self.progress.next_block = offset + 1
        self.progress.rows += len(batch)
        self._recent_rows += len(batch)
        self.uncommitted.nbytes += len(value)
        if len(batch):
            self.sweep.note(batch)
            self._offsets[self.shard.version[0]] = offset
            overwrites, refusals = self.shard.apply(batch)
            if refusals:
                self.uncommitted.refused += refused_records(self.config, block, refusals)
                self.uncommitted.nbytes += _REJECT_BYTES * len(refusals)
            self.overwrites += overwrites
            self.upserts += len(batch) - int(np.count_nonzero(batch.deleted))
            oldest = self.uncommitted.oldest_stamp or batch.stamps[0]
            self.uncommitted.oldest_stamp = int(batch.stamps.min(initial=oldest))
        return batch

    def take_model(self, offset: int, key: bytes, value: bytes) -> None:
        """Take the next record of the models topic."""
        self.next_model = offset + 1
        if key == RESEND:
            self._start_summaries()
        elif (message := self._models.add(value)) is not None:
            self.shard.follow(_answer(message))
        else:
            return
        self.progress.next_model = offset + 1

    def take_routed(self, positions: Mapping[int, Position], rejects: Mapping[int, Sequence[Rejected]]) -> None:
        """Every point below these positions is on the blocks topic. Takes its own input partitions' share."""
        for partition in self.progress.positions.keys() & positions.keys():
            self.progress.positions[partition] = positions[partition]
            for reject in rejects.get(partition, ()):
                self.uncommitted.rejects.append(reject)
                self.uncommitted.nbytes += len(reject.value or b"") + len(reject.key or b"") + _REJECT_BYTES

    def tidy(self) -> None:
        if (stamp := self.sweep.due(self.progress.next_block)) is not None:
            self.shard.forget_deletes(stamp)
        self._note_if_labelled()

    def take_labels(self) -> LabelChanges:
        """As many as one checkpoint may hold."""
        labels = self.shard.drain(self._most_labels)
        self._recent_rows = max(0, self._recent_rows - self._most_labels // 4) if self.shard.backlog else 0
        self._note_if_labelled()
        return labels

    def is_summary_due(self, now: float) -> bool:
        shard, progress, interval = self.shard, self.progress, self.config.merge_interval
        if (self._version == self._last_sent and not self._reporter.has_more) or not self._pace.is_due(now, interval):
            return False
        # Only a merge gives a new group its labels, and moves a window.
        needs_merge = shard.awaits_model_since is not None or self.config.settings.window is not None
        is_behind = progress.next_block < self.backlog_end
        return needs_merge or not (is_behind and self._pace.can_wait(now, interval, shard.points, progress.rows))

    def next_summary(self, now: float) -> Write:
        pieces = self._reporter.next(self.shard, self.progress.next_block, now)
        self._pace = Pace(now, len(pieces), self.shard.points, self.progress.rows, self._reporter.cells)
        self._last_sent = self._version
        return Write(self.config.topics.summaries, 0, [b"%d" % self.index] * len(pieces), pieces)

    def _note_if_labelled(self) -> None:
        """A new group's labels wait for its first model, and must not keep the blocks before it from counting."""
        since, progress = self.shard.awaits_model_since, self.progress
        self._offsets = {} if since is None else {at: offset for at, offset in self._offsets.items() if at >= since}
        if not self.shard.backlog:
            progress.labelled = progress.next_block if since is None else self._offsets.get(since, progress.labelled)

    def _start_summaries(self) -> None:
        self._reporter = Reporter(self.config.epoch)
        self._pace = Pace()
        self._last_sent = ()


def _answer(message: bytes) -> Answer:
    """Raises FormatError."""
    try:
        return codec.decode(message, Answer)
    except codec.FormatError:  # a release without groups may have left its last model on the topic
        return Answer.of(codec.decode(message, Model))
