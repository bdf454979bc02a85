"""The tasks that a worker owns, and how it takes one over: fence, write a barrier, read up to it, restore."""

import asyncio
import logging
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaException, Producer
from faust.types import TP

from streamproc.engine.codec import FormatError
from streamproc.engine.shard.shard import Restorer
from streamproc.errors import UserError
from streamproc.pipeline.kafka.transactions import OwnershipLost, take_over
from streamproc.pipeline.tasks.changelog import Changelog, Replay
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.seed import is_unseeded
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.worker.app_settings import AppSettings
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.faust_internals.driver import App
from streamproc.pipeline.worker.faust_internals.table import Recovery, StateTable
from streamproc.pipeline.worker.runners import MergeRunner, Runner, ShardRunner
from streamproc.pipeline.worker.seeding import Seeding

log = logging.getLogger(__name__)


class _Claim(NamedTuple):
    writer: Producer
    barrier: int


class Ownership:
    """Tasks are named by their changelog partition."""

    def __init__(self, app: App, clients: Clients, settings: AppSettings, seeding: Seeding) -> None:
        self._seeding = seeding
        self._clients, self._settings, self._topics = clients, settings, clients.config.topics
        self._tables = {topic: StateTable(app, topic) for topic in (self._topics.state, self._topics.merge_state)}
        for table in self._tables.values():
            app.tables.add(table)
        self.runners: dict[TP, Runner] = {}  # never changed in place, as the HTTP threads read it
        self.is_reading = False
        self._claims: dict[TP, _Claim] = {}
        self._claimed_at, self._claimed_with = 0.0, clients.config

    @property
    def shards(self) -> dict[int, ShardRunner]:
        return {tp.partition: runner for tp, runner in self.runners.items() if isinstance(runner, ShardRunner)}

    @property
    def shard_tasks(self) -> list[ShardTask]:
        return [runner.task for runner in self.shards.values()]

    @property
    def merge(self) -> MergeRunner | None:
        runner = self.runners.get(TP(self._topics.merge_state, 0))
        return runner if isinstance(runner, MergeRunner) and not runner.lost else None

    @property
    def state_bytes(self) -> int:
        """What counts toward --max-memory."""
        tasks, merge = self.shard_tasks, self.merge
        return sum(task.shard.nbytes for task in tasks) + (merge.task.foreign_bytes(len(tasks)) if merge else 0)

    def cursors(self) -> dict[TP, int]:
        return {tp: offset for runner in self.runners.values() for tp, offset in runner.cursors().items()}

    def is_stalled(self, since: float) -> bool:
        return self.is_reading and all(table.moved_at <= since for table in self._tables.values())

    async def claim(self, assigned: set[TP]) -> Mapping[TP, int]:
        """Returns the barrier's offset in each partition that must be read."""
        self._claims, self._claimed_at, self._claimed_with = {}, time.monotonic(), self._clients.config
        self._own({tp: runner for tp, runner in self.runners.items() if tp in assigned})
        for table in self._tables.values():
            table.abandon()
        await asyncio.gather(*map(self._keep_or_take, assigned))
        self.is_reading = True
        return {tp: claim.barrier for tp, claim in self._claims.items()}

    async def _keep_or_take(self, tp: TP) -> None:
        barrier = Changelog(*tp).barrier()
        # Every owner fences before it writes, so a commit that works proves that memory is still current.
        if tp in self.runners and await self.runners[tp].commit([barrier]):
            return
        self._own({other: runner for other, runner in self.runners.items() if other != tp})
        writer = self._clients.writer(f"shard-{tp.partition}" if tp.topic == self._topics.state else "merge")
        self._claims[tp] = _Claim(writer, await asyncio.to_thread(take_over, writer, self._clients.plain, barrier))
        self._tables[tp.topic].expect(tp.partition, self._replay(tp))

    def _replay(self, tp: TP) -> Replay | None:
        config = self._claimed_with
        new_restorer = partial(Restorer, config.settings, config.layout.dimensions, tp.partition)
        return Replay(tp.partition, new_restorer) if tp.topic == self._topics.state else None

    async def restore(self) -> bool:
        """Whether every claimed task can run now."""
        claims, self._claims, self.is_reading = self._claims, {}, False
        taken = {tp: self._tables[tp.topic].take(tp.partition, claim.barrier) for tp, claim in claims.items()}
        whole = {tp: recovered for tp, recovered in taken.items() if recovered is not None}
        restored_bytes = sum(recovered.bytes_read for recovered in whole.values())
        try:
            if await self._options_changed() and claims:
                return False
            # Side by side, as most of the work is in kernels, which release the GIL.
            restores = (asyncio.to_thread(self._restore, tp, claims[tp].writer, whole[tp]) for tp in whole)
            runners = await asyncio.gather(*restores)
            if await self._options_changed() and claims:
                return False
        except (KafkaException, OwnershipLost) as error:
            log.warning("Could not take over the tasks: %s", error)
            return False
        self._seeding.release()
        self._own(self.runners | dict(zip(whole, runners, strict=True)))
        self._clients.metrics.recovered(time.monotonic() - self._claimed_at, restored_bytes)
        return len(whole) == len(claims)

    async def _options_changed(self) -> bool:
        """If so, a restore must begin again: it could expire points under a window that is no longer the app's."""
        await asyncio.to_thread(self._settings.refresh)
        return self._clients.config is not self._claimed_with

    def _restore(self, tp: TP, writer: Producer, recovered: Recovery) -> Runner:
        config, seed, entries, replay = self._clients.config, self._settings.seed, recovered.entries, recovered.replay
        try:
            if replay is not None:  # which only a shard has
                if seed and is_unseeded(config, tp.partition, entries):
                    self._seeding.seed_shard(self._clients, writer, seed, tp.partition, entries, replay)
                task = ShardTask(config, tp.partition, entries, replay.restorer(entries))
                log.info("Restored shard %d with %d points", task.index, task.shard.points)
                return ShardRunner(self._clients, writer, task)
            [summaries_end] = self._clients.offsets.end([(self._topics.summaries, 0)]).values()
            merge = MergeTask(config, entries)
            if seed and merge.is_new:
                self._seeding.seed_merge(writer, seed, merge)
            return MergeRunner(self._clients, writer, merge, summaries_end)
        except FormatError as error:
            raise UserError(
                f"cannot restore {tp.topic} partition {tp.partition}, and left it as it is: {error}"
            ) from error

    def _own(self, runners: dict[TP, Runner]) -> None:
        self.runners = runners
        self._clients.metrics.own(self.shards, self.merge is not None)
