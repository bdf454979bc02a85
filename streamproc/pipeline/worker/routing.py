"""The router's loop: from the input topic to the blocks topic, for as long as an assignment lasts."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaException

from streamproc.errors import UserError
from streamproc.pipeline.kafka.offsets import ShardNote, partitions_of
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import RegistryUnavailable
from streamproc.pipeline.records.texts import Stopped
from streamproc.pipeline.tasks.flow_control import Credit, SentBlock, Watermarks
from streamproc.pipeline.tasks.lookahead import LookAhead
from streamproc.pipeline.tasks.positions import Position, reconcile
from streamproc.pipeline.tasks.route import Rejected, route
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputChanged, InputReader
from streamproc.pipeline.worker.loss_log import RejectLog
from streamproc.pipeline.worker.memory import MemoryBudget
from streamproc.pipeline.worker.runners import ShardRunner, sleep_unless

_HELD_SECONDS = 0.02
_EMBEDDING_SECONDS = 1.0  # for one read, whose labels wait for all of it and which a crash repeats

log = logging.getLogger(__name__)


class GroupView(NamedTuple):
    """The offsets of the app's consumer group, as last read."""

    inputs: Mapping[int, Position] = {}  # by input partition; every point below has its label
    others: Mapping[int, ShardNote] = {}  # by shard, for those of other workers


class _Interrupted(Exception):
    """Nothing was routed of what was last read, and the cause may pass."""


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _Interrupted(error.args[0].str()) from error


class Router:
    def __init__(
        self, clients: Clients, decoder: Decoder, memory: MemoryBudget, state_bytes: Callable[[], int]
    ) -> None:
        self._clients, self._decoder, self._memory, self._state_bytes = clients, decoder, memory, state_bytes
        self._topics, self._shards = clients.config.topics, clients.config.settings.shards
        self.reader, self._reader_ahead = InputReader(clients), InputReader(clients, watchful=False)
        self.waiting_for: str | None = None
        self.group, self.watermarks = GroupView(), Watermarks({}, {})
        self._credit, self._reject_log = Credit(self._shards), RejectLog(self._topics.rejects)

    async def run(self, runners: Sequence[ShardRunner], stop: asyncio.Event) -> None:
        """Until `stop` is set or a shard is lost. Raises UserError if input was lost before it was read."""
        tasks = [runner.task for runner in runners]
        for task in tasks:
            task.share_worker(len(tasks), self._memory.limit)
        while tasks and not stop.is_set():
            try:
                block_ends = await self._reconcile(tasks)
                # Blocks must carry no generation that a crash could give to another topic.
                await asyncio.gather(*(runner.checkpoint() for runner in runners))
                if any(runner.lost for runner in runners):
                    break
                self.watermarks = Watermarks(_positions(tasks), block_ends)
                await asyncio.to_thread(self.reader.open, _positions(tasks))
                await self._follow(tasks, stop)
            except (InputChanged, Stopped):
                pass
            except (_Interrupted, RegistryUnavailable) as error:
                if self.waiting_for is None:
                    log.warning("Cannot read %s, and will keep trying: %s", self._topics.points, error)
                self.waiting_for = "the input topic"
                await sleep_unless(stop, 0.5)
        self.waiting_for = None
        await asyncio.to_thread(self.reader.release)

    async def _reconcile(self, tasks: Sequence[ShardTask]) -> dict[int, int]:
        """Fit the tasks' positions to what the input holds now. Returns where each shard's blocks end."""
        with _interruptible():
            found = await asyncio.to_thread(self.reader.describe, [task.index for task in tasks], self._shards)
            ends = await asyncio.to_thread(self._clients.offsets.end, partitions_of(self._topics.blocks, self._shards))
        positions, gaps = reconcile(_positions(tasks), found)
        if gaps and not self._clients.config.skip_lost_input:
            advice = "To go on with what the topic holds now, start once with --skip-lost-input"
            raise UserError(f"{'; '.join(gaps)}. {advice}")
        for gap in gaps:
            log.warning("%s; going on, as --skip-lost-input is set", gap)
        self.watermarks = Watermarks({}, {})  # the old ones may be of another generation
        for task in tasks:
            task.progress.positions = {n: at for n, at in positions.items() if n % self._shards == task.index}
        return {shard: end for (_, shard), end in ends.items()}

    async def _follow(self, tasks: Sequence[ShardTask], stop: asyncio.Event) -> None:
        look_ahead = LookAhead(tasks, self._shards)
        while not stop.is_set():
            next_blocks = {shard: note.next_block for shard, note in self.group.others.items()}
            next_blocks |= {task.index: task.progress.next_block for task in tasks}
            if self._needs_room():
                await self._make_room(look_ahead, stop)
            elif any(task.needs_checkpoint for task in tasks) or not self._credit.is_left(
                next_blocks, time.monotonic()
            ):
                await sleep_unless(stop, _HELD_SECONDS)
            else:
                rejects, blocks = await asyncio.to_thread(self._route_some, stop)
                for task in tasks:
                    task.take_routed(self.reader.positions, rejects)
                self._credit.spend(blocks)
                self.watermarks.add(_positions(tasks), blocks)
                for task in tasks:
                    sent = self.watermarks.block_ends[task.index]
                    task.backlog_end = math.inf if self.reader.is_behind else min(task.backlog_end, sent)
            self.waiting_for = None

    def _route_some(self, stop: asyncio.Event) -> tuple[dict[int, list[Rejected]], list[SentBlock]]:
        with _interruptible():
            fetches = self.reader.read()
        config, began = self._clients.config, time.monotonic()
        rejects, blocks = route(config, self._decoder, self._clients.plain, fetches, stop.is_set)
        records = sum(len(fetch.offsets) for fetch in fetches)
        if records and config.settings.embedder:
            self.reader.read_at_most(math.ceil(records * _EMBEDDING_SECONDS / (time.monotonic() - began)))
        self._clients.metrics.routed(records)
        self._reject_log.note(records, [reject for each in rejects.values() for reject in each], time.monotonic())
        return rejects, blocks

    def _needs_room(self) -> bool:
        """All shards set the window's clock together, so all look ahead while one is paused."""
        self._memory.used = self._state_bytes()
        others_paused = any(note.paused for note in self.group.others.values())
        return self._memory.full or (others_paused and self._clients.config.settings.window is not None)

    async def _make_room(self, look_ahead: LookAhead, stop: asyncio.Event) -> None:
        """Show the shards what waits in every input partition, until there is room for more than a block or two."""
        # Taken before the topic is looked at, so that no generation is newer than the log that is read.
        reader, labelled = self._reader_ahead, self.group.inputs
        with _interruptible():
            whole = await asyncio.to_thread(reader.describe)
            if reader.shape != self.reader.shape:
                raise InputChanged
            await asyncio.to_thread(reader.open, look_ahead.begin(whole, labelled))
        try:
            while not (stop.is_set() or look_ahead.must_go_back or look_ahead.is_outdated(self.group.inputs)):
                if not self._needs_room() and (look_ahead.at_end or not self._memory.high):
                    return
                with _interruptible():
                    fetches = await asyncio.to_thread(reader.read)
                for fetch in fetches:
                    look_ahead.show(fetch.partition, await asyncio.to_thread(self._decoder.decode, fetch))
                look_ahead.reached, self.waiting_for = reader.positions, None
        finally:
            await asyncio.to_thread(reader.release)


def _positions(tasks: Sequence[ShardTask]) -> dict[int, Position]:
    return {number: at for task in tasks for number, at in task.progress.positions.items()}
