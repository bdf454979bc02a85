"""A shard as a task: it takes blocks and models, and cuts checkpoints."""

import math
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.messages import Batch, Intake, LabelChanges, Model
from streamproc.engine.shard.shard import Restorer
from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import BY_KEY, Write
from streamproc.pipeline.tasks.forgetting import Forgetting
from streamproc.pipeline.tasks.ledger import Entries, Ledger, Manifest
from streamproc.pipeline.tasks.positions import Position
from streamproc.pipeline.tasks.route import Rejected, Routed
from streamproc.pipeline.wire.blocks import Mark, is_outdated, unseen_rows
from streamproc.pipeline.wire.chunks import Assembler
from streamproc.pipeline.wire.outputs import label_values
from streamproc.pipeline.wire.summaries import RESEND, SummarySender

MAX_LABELS = 100_000  # in one checkpoint
MAX_LABELS_WITH_FIELDS = 10_000
FULL_SIZE_SHARDS = 4  # a worker that owns more shares out the labels of this many among them
# A worker's checkpoints take several times the memory of the blocks that are in them.
MIN_UNCOMMITTED_BYTES = 12 << 20
UNCOMMITTED_SHARE = 0.02  # of the memory budget, on top


class Progress(msgspec.Struct):
    next_block: int = 0
    next_model: int = 0
    rows: int = 0  # ever applied; an audit compares it with the input
    marks: dict[int, Mark] = {}  # by input partition
    positions: dict[int, Position] = {}  # of the input partitions that this shard's owner routes
    labelled: int = 0  # every point of the blocks below this offset has its label
    epoch: int = 0


@dataclass
class Checkpoint:
    """One transaction's records, and what to report once it is committed."""

    progress: Progress
    oldest_stamp: int | None
    rejects: list[Rejected]
    labels: LabelChanges
    intake: Intake  # since the checkpoint before
    writes: list[Write] = field(default_factory=list)
    state_bytes: int = 0


class ShardTask:
    """Restores itself from the state table's entries. Raises FormatError. Not thread-safe."""

    def __init__(self, config: WorkerConfig, index: int, entries: Entries, begun: Restorer | None = None) -> None:
        self.index, self._config = index, config
        self._ledger = Ledger(config.topics.state, index)
        manifest = self._ledger.manifest(entries, Manifest[Progress]) or Manifest(0, 0, Progress(epoch=config.epoch))
        self._discarded: list[bytes] = []
        if is_outdated(manifest.progress.epoch, config.epoch):
            # The settings were corrected before any point was stored, so the input is read from its start.
            self._discarded, old = [key for key in entries if b"/part/" in key], manifest.progress
            manifest = Manifest(0, 0, Progress(old.next_block, old.next_model, epoch=config.epoch))
        parts = self._ledger.parts(entries, manifest)
        restorer = begun if begun and manifest.stop else Restorer(config.settings, config.layout.dimensions, index)
        self.shard = restorer.finish(parts)
        self.progress = manifest.progress
        self.forgetting = Forgetting()
        self.sealed, self._sealed_intake = _copy(self.progress), self.shard.intake
        self._models = Assembler()
        self.next_model = self.progress.next_model  # ahead of the stored offset while a model is half read
        self._start_summaries()
        self._rejects: list[Rejected] = []
        self._oldest_stamp: int | None = None
        self._uncommitted_bytes = 0
        self.share_worker(shards=1, budget=0)
        self._recent_rows = 0  # taken beyond the share of the checkpoints so far
        self.upserts = self.overwrites = 0  # since the restore

    @property
    def crowded(self) -> bool:
        """Input should wait for the next checkpoint, so that neither it nor the labels left over grow without bound.

        While many labels wait, input gets a quarter of each checkpoint, as each new point may also expire an old one.
        """
        labels_wait = self.shard.backlog >= self._most_labels // 2 and self._recent_rows >= self._most_labels // 4
        return labels_wait or self._uncommitted_bytes > self._most_bytes

    @property
    def _most_labels(self) -> int:
        most = MAX_LABELS_WITH_FIELDS if self._config.layout.keep else MAX_LABELS
        return most * FULL_SIZE_SHARDS // max(FULL_SIZE_SHARDS, self._shards_owned)

    def share_worker(self, shards: int, budget: int) -> None:
        """Size the checkpoints for a worker that owns this many shards, and has this memory budget."""
        self._shards_owned = shards
        self._most_bytes = (MIN_UNCOMMITTED_BYTES + UNCOMMITTED_SHARE * budget) / shards

    def reconfigure(self, config: WorkerConfig) -> None:
        """Take up the app's changed options."""
        if config is not self._config:
            self._config = config
            self.shard.set_limits(config.settings)

    def take_block(self, offset: int, value: bytes) -> Batch:
        """Apply the next block. Returns its rows that were no repeats."""
        if offset != self.progress.next_block:
            raise UserError(
                f"{self._config.topics.blocks} partition {self.index} lost offsets {self.progress.next_block} to "
                f"{offset - 1}, whose points are in no checkpoint: start over with `streamproc reset`"
            )
        batch = unseen_rows(value, self.progress.marks, self._config.epoch)
        self.progress.next_block = offset + 1
        self.progress.rows += len(batch)
        self._recent_rows += len(batch)
        self._uncommitted_bytes += len(value)
        if len(batch):
            self.forgetting.note(batch)
            self.overwrites += self.shard.apply(batch)
            self.upserts += len(batch) - int(np.count_nonzero(batch.deleted))
            self._oldest_stamp = int(batch.stamps.min(initial=self._oldest_stamp or batch.stamps[0]))
        return batch

    def take_model(self, offset: int, key: bytes, value: bytes) -> None:
        """Take the next record of the models topic."""
        self.next_model = offset + 1
        if key == RESEND:
            self._start_summaries()
        elif (message := self._models.add(value)) is not None:
            self.shard.adopt(codec.decode(message, Model))
        else:
            return
        self.progress.next_model = offset + 1

    def take_routed(self, routed: Routed) -> None:
        """Rejects leave in the transaction that moves the position past them, and so leave once."""
        old = self.progress.positions[routed.partition]
        stamp = old.stamp if routed.stamp is None else routed.stamp
        self.progress.positions[routed.partition] = msgspec.structs.replace(
            old, offset=max(old.offset, routed.offset), stamp=stamp, trail=routed.trail or old.trail
        )
        self._rejects += routed.rejects
        self._uncommitted_bytes += sum(
            len(reject.value or b"") + len(reject.key or b"") + 500 for reject in routed.rejects
        )

    def cut(self, now: float) -> Checkpoint | None:
        """All that happened since the last cut, or None if nothing did. Commit it, or drop this task."""
        if (stamp := self.forgetting.due(self.progress.next_block)) is not None:
            self.shard.forget_deletes(stamp)
        summary_due = self.shard.version != self._told and now >= self._summary_due
        self._note_if_labelled()
        if not (summary_due or self.shard.backlog or self.shard.dirty or self.progress != self.sealed):
            return None
        labels = self.shard.drain(self._most_labels)
        self._recent_rows = max(0, self._recent_rows - self._most_labels // 4) if self.shard.backlog else 0
        self._note_if_labelled()
        intake, self._sealed_intake = self.shard.intake - self._sealed_intake, self.shard.intake
        checkpoint = Checkpoint(_copy(self.progress), self._oldest_stamp, self._rejects, labels, intake)
        self.sealed, self._oldest_stamp, self._rejects, self._uncommitted_bytes = checkpoint.progress, None, [], 0
        self._add_output(checkpoint)
        if self.shard.version != self._told and now >= self._summary_due:
            self._add_summary(checkpoint, now)
        self._add_state(checkpoint)
        return checkpoint

    def _note_if_labelled(self) -> None:
        has_model = self.shard.version[1] > 0
        if not (self.shard.backlog if has_model else self.shard.points):
            self.progress.labelled = self.progress.next_block

    def _start_summaries(self) -> None:
        self._summaries = SummarySender()
        self._summary_due = -math.inf
        self._told: tuple[int, ...] = ()

    def _add_output(self, checkpoint: Checkpoint) -> None:
        topics, labels = self._config.topics, checkpoint.labels
        if len(labels):
            checkpoint.writes.append(Write(topics.labels, self.index, labels.ids.to_bytes(), label_values(labels)))
        if checkpoint.rejects:
            keys, values, headers, _ = zip(*checkpoint.rejects, strict=True)
            checkpoint.writes.append(Write(topics.rejects, BY_KEY, keys, values, headers))

    def _add_summary(self, checkpoint: Checkpoint, now: float) -> None:
        pieces = self._summaries.encode(self.shard.summary())
        checkpoint.writes.append(Write(self._config.topics.summaries, 0, [b"%d" % self.index] * len(pieces), pieces))
        self._told = self.shard.version
        if self.shard.points:
            # Large summaries come less often. An empty one holds nothing up, as labels wait for the first model.
            self._summary_due = now + self._config.merge_interval * max(1, len(pieces) / 8)

    def _add_state(self, checkpoint: Checkpoint) -> None:
        if discarded := self._discarded:
            checkpoint.writes.append(Write(self._config.topics.state, self.index, discarded, [None] * len(discarded)))
            self._discarded = []
        if self.shard.dirty:
            part = self.shard.checkpoint()
            checkpoint.writes.append(self._ledger.add(*part))
            checkpoint.state_bytes = len(part.data)
        checkpoint.writes.append(self._ledger.seal(checkpoint.progress))


def _copy(progress: Progress) -> Progress:
    return msgspec.structs.replace(progress, marks=dict(progress.marks), positions=dict(progress.positions))
