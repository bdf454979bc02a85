"""A restored task together with the producer that holds its transactional id, and the loop that commits it."""

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from confluent_kafka import KafkaException, Producer
from faust.types import TP

from streamproc.engine.corrections import Correction, Request, Unknown
from streamproc.engine.merge.coordinator import Outcome
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.names import Nameable
from streamproc.engine.shard.shard import Shard
from streamproc.pipeline.kafka.offsets import partitions_of
from streamproc.pipeline.kafka.transactions import OwnershipLost, Write, commit
from streamproc.pipeline.metrics import ShardGauges
from streamproc.pipeline.tasks.catch_up import Progress
from streamproc.pipeline.tasks.checkpoint import Checkpoint
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.loss_log import RejectLog

_ADVICE_SECONDS = 60.0
_PREDICTOR_SECONDS = 3.0  # that a question waits for the first merge of its group after a restore

Result = TypeVar("Result")

log = logging.getLogger(__name__)


async def sleep_unless(stop: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await stop.wait()


class _Committer:
    def __init__(self, name: str, clients: Clients, writer: Producer) -> None:
        self.name, self._clients, self._writer = name, clients, writer
        self.lost = False

    async def commit(self, writes: Sequence[Write]) -> bool:
        return await self._transact(lambda writer: commit(writer, writes))

    async def _transact(self, transaction: Callable[[Producer], None]) -> bool:
        """Returns False, and always will, once another worker may own the task."""
        try:
            if not self.lost:
                await asyncio.to_thread(transaction, self._writer)
        except OwnershipLost as error:
            log.warning("Dropped %s, which will be restored from its last checkpoint: %s", self.name, error)
            self.lost = True
        return not self.lost


class ShardRunner(_Committer):
    def __init__(self, clients: Clients, writer: Producer, task: ShardTask) -> None:
        super().__init__(f"shard {task.index}", clients, writer)
        self.task, self._committing = task, asyncio.Lock()
        self._refusal_log = RejectLog(clients.config.topics.rejects)

    def cursors(self) -> dict[TP, int]:
        """The next offset wanted from each partition that feeds the task."""
        topics, task = self._clients.config.topics, self.task
        return {TP(topics.blocks, task.index): task.progress.next_block, TP(topics.models, task.index): task.next_model}

    async def run(self, stop: asyncio.Event) -> None:
        """Commit from time to time, until `stop` is set or the task is lost."""
        self._report_size()
        while not (stop.is_set() or self.lost):
            due = time.monotonic() + self._clients.config.checkpoint_interval
            if not await self.checkpoint():
                await sleep_unless(stop, due - time.monotonic())

    async def checkpoint(self) -> bool:
        """Returns whether labels were left over, because one transaction holds only so many."""
        async with self._committing:
            started = time.monotonic()
            self.task.reconfigure(self._clients.config)
            checkpoint = Checkpoint.prepare(self.task, started)
            if checkpoint is None:
                return False
            left_over = len(checkpoint.labels) > 0 and self.task.shard.backlog > 0
            if await self._transact(lambda writer: checkpoint.commit(writer, self._clients.read_back)):
                self._report(checkpoint, time.monotonic() - started)
            return left_over

    async def read_committed(self, read: Callable[[Shard], Result]) -> Result | None:
        """Between commits, when the shard's published labels are those on the topic."""
        async with self._committing:
            return None if self.lost else read(self.task.shard)

    def _report(self, checkpoint: Checkpoint, seconds: float) -> None:
        metrics = self._clients.metrics
        metrics.checkpointed(seconds, checkpoint.state_bytes, checkpoint.input.oldest_stamp)
        metrics.took_in(checkpoint.intake)
        metrics.published(checkpoint.labels)
        taken = checkpoint.input
        self._refusal_log.note(checkpoint.intake.upserts, taken.refused, time.monotonic())
        for code, count in Counter(
            [each.code for each in taken.rejects] + [each.code for each in taken.refused]
        ).items():
            metrics.rejected(code, count)
        self._report_size()

    def _report_size(self) -> None:
        shard = self.task.shard
        gauges = ShardGauges(shard.points, shard.leaves, shard.nbytes, shard.backlog, model=shard.version[1])
        self._clients.metrics.set_shard(self.task.index, gauges)


class MergeRunner(_Committer):
    def __init__(self, clients: Clients, writer: Producer, task: MergeTask, next_summary: int) -> None:
        super().__init__("the merge", clients, writer)
        self.task, self.next_summary = task, next_summary
        self.overview = task.coordinator.overview  # as last committed
        self._committed = threading.Condition()
        self._advice: list[str] = []
        self._advised_at = -math.inf
        self._turn = asyncio.Lock()  # rounds and names share one producer and one state
        self._stop: asyncio.Event | None = None  # None while it does not run

    def cursors(self) -> dict[TP, int]:
        return {TP(self._clients.config.topics.summaries, 0): self.next_summary}

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        while not (stop.is_set() or self.lost):
            await self._check_progress()
            async with self._turn:
                self.task.reconfigure(self._clients.config)
                if requests := self.task.requests(time.monotonic()):
                    await self.commit(requests)
                await self._merge_if_due()
            await sleep_unless(stop, self._clients.config.checkpoint_interval)
        async with self._turn:  # a name may still be on its way, and the next to use the producer must not meet it
            self._stop = None

    async def commit(self, writes: Sequence[Write]) -> bool:
        if is_committed := await super().commit(writes):
            with self._committed:
                self.overview = self.task.coordinator.overview
                self._committed.notify_all()
        return is_committed

    def predictor_of(self, group: str) -> Predictor | None:
        """Blocks for a moment if the group awaits its predictor, so not for the event loop."""
        with self._committed:
            if self.overview.awaits_predictor(group):
                self.task.hurry(group)
                self._committed.wait_for(lambda: not self.overview.awaits_predictor(group), _PREDICTOR_SECONDS)
            return self.overview.predictor_of(group)

    async def rename(self, number: int, name: str | None, kind: Nameable) -> bool | None:
        """Whether the cluster or theme is live, once its name is committed; None if the merge is moving."""
        async with self._turn:
            if not self._takes_changes:
                return None
            try:
                writes = self.task.rename(number, name, kind)
            except KeyError:
                return False
            return await self.commit(writes) or None

    async def correct(self, wanted: Request | int, token: str) -> Correction | Unknown | ValueError | None:
        """The correction that was made or undone, once committed, or the refusal; None if the merge is moving."""
        async with self._turn:
            if not self._takes_changes:
                return None
            try:
                record, writes = self.task.correct(wanted, time.time(), token)
            except (Unknown, ValueError) as refusal:
                return refusal
            return record if await self.commit(writes) else None

    @property
    def _takes_changes(self) -> bool:
        return not (self._stop is None or self._stop.is_set() or self.lost)

    async def _check_progress(self) -> None:
        if self.task.coordinator.warming_up:
            with contextlib.suppress(KafkaException):  # others report an outage
                self.task.catch_up.note(await asyncio.to_thread(self._progress), time.monotonic())

    def _progress(self) -> Progress:
        offsets, config = self._clients.offsets, self._clients.config
        topic, blocks = config.topics.points, partitions_of(config.topics.blocks, config.settings.shards)
        inputs = partitions_of(topic, len(self._clients.admin.list_topics(topic, 3).topics[topic].partitions))
        done, first, end = offsets.committed(inputs), offsets.first(inputs), offsets.end(inputs)
        return Progress(
            {at[1]: range(first[at], end[at]) for at in inputs},
            {at[1]: commit.offset for at, commit in done.items()},
            {at[1]: commit.offset for at, commit in offsets.committed(blocks).items()},
        )

    async def _merge_if_due(self) -> None:
        if not self.task.due(time.monotonic()):
            return
        now = time.time()

        def merge() -> tuple[Outcome, list[Write], float, float]:
            started, busy = time.monotonic(), time.thread_time()
            result, seconds = self.task.merge(now), time.monotonic() - started
            return result, self.task.writes(result, now, seconds), seconds, time.thread_time() - busy

        result, writes, seconds, busy = await asyncio.to_thread(merge)
        self.task.rest(time.monotonic(), busy)
        if await self.commit(writes):
            self._clients.metrics.merged(result.as_round, lambda: self.overview.clusters, seconds)
            self._advise(result.statistics.advice)

    def _advise(self, advice: list[str]) -> None:
        if advice and advice != self._advice and time.monotonic() > self._advised_at + _ADVICE_SECONDS:
            self._advice, self._advised_at = advice, time.monotonic()
            for sentence in advice:
                log.warning("%s", sentence)


Runner = ShardRunner | MergeRunner
