"""A shard's checkpoint, step by step. docs/guarantees.md says what a crash at each step does."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

from streamproc.engine.messages import Intake, LabelChanges
from streamproc.pipeline.kafka import transactions
from streamproc.pipeline.kafka.transactions import BY_KEY, Producer, Write
from streamproc.pipeline.tasks.refusals import ReadBack, as_rejects
from streamproc.pipeline.tasks.shard import ShardProgress, ShardTask, Uncommitted
from streamproc.pipeline.wire.outputs import label_values

_QUEUED_BYTES = 4 << 20  # of the records that were read back


@dataclass
class Checkpoint:
    """Owns the commit order. A task has one at a time: once it is prepared, commit it or drop the task."""

    task: ShardTask
    progress: ShardProgress
    labels: LabelChanges
    input: Uncommitted
    intake: Intake  # since the checkpoint before
    writes: list[Write]
    state_bytes: int

    @classmethod
    def prepare(cls, task: ShardTask, now: float) -> Self | None:
        """All that happened since the last one, or None if nothing did. Never blocks, so no input comes in between."""
        topics, shard = task.config.topics, task.shard

        # 1. Do what needs no new input, and see whether there is anything to store.
        task.tidy()
        if not (task.is_summary_due(now) or shard.backlog or shard.dirty or task.progress != task.committed):
            return None

        # 2. Labels. Taking them marks them as published, so it comes before the summary and the state.
        labels = task.take_labels()
        partition = task.config.label_partition(task.index)
        writes = [Write(topics.labels, partition, labels.ids.to_bytes(), label_values(labels))] if len(labels) else []

        # 3. Rejects leave in the transaction that moves the input positions past them, and so leave once.
        taken, task.uncommitted = task.uncommitted, Uncommitted(shard.intake)
        if taken.rejects:
            keys, values, headers, _ = zip(*taken.rejects, strict=True)
            writes.append(Write(topics.rejects, BY_KEY, keys, values, headers))

        # 4. A summary for the merge.
        if task.is_summary_due(now):
            writes.append(task.next_summary(now))

        # 5. The state that changed, and last the manifest, which names its parts and every offset read.
        writes += task.changelog.discard_outdated()
        part = shard.checkpoint() if shard.dirty else None
        if part:
            writes.append(task.changelog.add(*part))
        progress = task.progress.copy()
        writes.append(task.changelog.write_manifest(progress))
        intake = shard.intake - taken.intake_before
        return cls(task, progress, labels, taken, intake, writes, len(part.data) if part else 0)

    def commit(self, writer: Producer, read_back: ReadBack) -> None:
        """Blocks, while the task may take more input. Raises OwnershipLost, or KafkaException if refused."""
        # 6. One transaction: readers and the next owner see all of it, or none.
        #    The records of the points that the shard refused leave in it too, as it moves past their blocks.
        transactions.commit(writer, chain(self._refused(writer, read_back), self.writes))

        # 7. Only now may the group's offsets move and blocks be trimmed. Housekeeping does both, by `committed`.
        self.task.committed = self.progress

    def _refused(self, writer: Producer, read_back: ReadBack) -> Iterator[Write]:
        config, queued = self.task.config, 0
        for key, value, headers, _ in as_rejects(config.topics.points, self.input.refused, read_back):
            yield Write(config.topics.rejects, BY_KEY, [key], [value], [headers])
            if (queued := queued + len(value or b"")) > _QUEUED_BYTES:  # a record may be far larger than its point
                writer.flush(config.session_timeout)
                queued = 0
