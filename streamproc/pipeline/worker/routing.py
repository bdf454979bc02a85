"""The route agent's work: from the input topic to the blocks topic, for as long as a term lasts."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from confluent_kafka import KafkaException

from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.offsets import partitions_of
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import RegistryUnavailable
from streamproc.pipeline.tasks.lookahead import LookAhead
from streamproc.pipeline.tasks.positions import Position, reconcile
from streamproc.pipeline.tasks.route import Routed, route
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.tasks.transit import Credit, Milestones, Sent
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputChanged, InputReader
from streamproc.pipeline.worker.loss_log import RejectLog
from streamproc.pipeline.worker.memory import MemoryBudget
from streamproc.pipeline.worker.ownership import Term
from streamproc.pipeline.worker.pause_log import HIGH_SHARE
from streamproc.pipeline.worker.runners import rest

_HELD_SECONDS = 0.02

log = logging.getLogger(__name__)


class _Interrupted(Exception):
    """Nothing was routed of what was last read, and the cause may pass."""


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _Interrupted(error.args[0].str()) from error


class Router:
    def __init__(self, clients: Clients, decoder: Decoder, memory: MemoryBudget) -> None:
        self._clients, self._decoder, self._memory = clients, decoder, memory
        self.reader, self._reader_ahead = InputReader(clients), InputReader(clients, watchful=False)
        self.trouble: str | None = None
        self.next_blocks: Mapping[int, int] = {}  # how far the shards of other workers are, as last heard
        self.others_paused = False  # the same
        self.labelled_input: Mapping[int, int] = {}  # the group's offsets, as last heard
        self.milestones = Milestones({}, {})
        self._credit = Credit(self._config.settings.shards)
        self._reject_log = RejectLog(self._config.topics.rejects)

    @property
    def _config(self) -> WorkerConfig:
        return self._clients.config

    async def run(self, term: Term) -> None:
        """Raises UserError if input was lost before it was read."""
        for runner in term.shards:
            runner.task.share_worker(len(term.shards), self._memory.limit)
        async with term.routing:
            while term.shards and not term.over.is_set():
                try:
                    await self._open(term)
                    await self._follow(term)
                except InputChanged:
                    pass
                except _Interrupted as error:
                    if self.trouble is None:
                        log.warning("Cannot read %s, and will keep trying: %s", self._config.topics.points, error)
                    self.trouble = "the input topic"
                    await rest(term.over, 0.5)
            self.trouble = None
            await asyncio.to_thread(self.reader.release)

    async def _open(self, term: Term) -> None:
        tasks = [runner.task for runner in term.shards]
        shards = self._config.settings.shards
        with _interruptible():
            logs = await asyncio.to_thread(self.reader.describe, [task.index for task in tasks], shards)
            ends = await asyncio.to_thread(self._clients.offsets.end, partitions_of(self._config.topics.blocks, shards))
        outcomes = [reconcile(task.progress.positions, logs[task.index]) for task in tasks]
        self._report_gaps([gap for _, gaps in outcomes for gap in gaps])
        self.milestones = Milestones({}, {})  # the old ones may be of another generation
        for task, (positions, _) in zip(tasks, outcomes, strict=True):
            task.progress.positions = positions
        # Blocks must carry no generation that a crash could give to another topic.
        await asyncio.gather(*(runner.checkpoint() for runner in term.shards))
        if any(runner.lost for runner in term.shards):
            await term.over.wait()
            return
        self.milestones = Milestones(_positions(tasks), {shard: end for (_, shard), end in ends.items()})
        await asyncio.to_thread(self.reader.open, _positions(tasks))

    def _report_gaps(self, gaps: list[str]) -> None:
        if gaps and not self._config.skip_lost_input:
            raise UserError(
                f"{'; '.join(gaps)}. To go on with what the topic holds now, start once with --skip-lost-input"
            )
        for gap in gaps:
            log.warning("%s; going on, as --skip-lost-input is set", gap)

    async def _follow(self, term: Term) -> None:
        tasks, shards = [runner.task for runner in term.shards], self._config.settings.shards
        by_index, look_ahead = {task.index: task for task in tasks}, LookAhead(tasks, shards)
        while not term.over.is_set():
            next_blocks = {**self.next_blocks, **{task.index: task.progress.next_block for task in tasks}}
            if self._needs_room(tasks):
                await self._make_room(term, tasks, look_ahead)
            elif any(task.crowded for task in tasks) or not self._credit.is_left(next_blocks, time.monotonic()):
                await rest(term.over, _HELD_SECONDS)
            else:
                progress, blocks = await asyncio.to_thread(self._route_some)
                for routed in progress:
                    by_index[routed.partition % shards].take_routed(routed)
                self._credit.spend(blocks)
                self.milestones.add(_positions(tasks), blocks)
            self.trouble = None

    def _needs_room(self, tasks: Sequence[ShardTask]) -> bool:
        """All shards set the window's clock together, so all look ahead while one is paused."""
        self._memory.measure(sum(task.shard.nbytes for task in tasks))
        return self._memory.full or (self.others_paused and self._config.settings.window is not None)

    async def _make_room(self, term: Term, tasks: Sequence[ShardTask], look_ahead: LookAhead) -> None:
        """Show the shards what waits in every input partition, until there is room for more than a block or two."""
        reader, memory = self._reader_ahead, self._memory
        with _interruptible():
            [whole] = (await asyncio.to_thread(reader.describe, [0], 1)).values()
            await asyncio.to_thread(reader.open, look_ahead.begin(whole, self.labelled_input))
        try:
            while not (term.over.is_set() or look_ahead.must_go_back):
                if not self._needs_room(tasks) and (look_ahead.at_end or memory.used < HIGH_SHARE * memory.limit):
                    return
                with _interruptible():
                    reading = await asyncio.to_thread(reader.read)
                for fetch in reading.fetches:
                    look_ahead.show(fetch.partition, await asyncio.to_thread(self._decoder.decode, fetch))
                    look_ahead.reach(fetch.partition, int(fetch.offsets[-1]) + 1)
                for partition, end in reading.ends.items():
                    look_ahead.reach(partition, end)
                self.trouble = None
        except RegistryUnavailable as error:
            raise _Interrupted(error) from error
        finally:
            await asyncio.to_thread(reader.release)

    def _route_some(self) -> tuple[list[Routed], list[Sent]]:
        with _interruptible():
            reading = self.reader.read()
        try:
            progress, blocks = route(self._config, self._decoder, self._clients.plain, reading.fetches)
        except RegistryUnavailable as error:
            raise _Interrupted(error) from error
        records = sum(len(fetch.offsets) for fetch in reading.fetches)
        self._clients.metrics.routed(records)
        self._reject_log.note(records, [reject for routed in progress for reject in routed.rejects], time.monotonic())
        progress += (Routed(partition, end) for partition, end in reading.ends.items())
        progress += (Routed(partition, 0, trail=trail) for partition, trail in self.reader.trails.items())
        return progress, blocks


def _positions(tasks: Sequence[ShardTask]) -> dict[int, Position]:
    return {number: at for task in tasks for number, at in task.progress.positions.items()}
