"""A worker's life, in the order of its numbered steps. Steps 3 to 6 come again in every rebalance."""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Callable, Container, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from faust.types import TP

from streamproc.encoders.tables.schema import Choice
from streamproc.engine.corrections import Correction, Request, Unknown
from streamproc.engine.merge.overview import Overview
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.names import Nameable
from streamproc.engine.shard.shard import Shard
from streamproc.errors import UserError
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.admin.standardize import standardized
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.records.registry import Registry, open_registry
from streamproc.pipeline.warmup import warm_up
from streamproc.pipeline.web.protocol import RENAME_SECONDS, Health
from streamproc.pipeline.web.server import WebServer
from streamproc.pipeline.worker.agents import Agents, new_app
from streamproc.pipeline.worker.app_settings import AppDecoder, AppSettings
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.housekeeping import Housekeeping
from streamproc.pipeline.worker.memory import MemoryBudget, limit_allocator
from streamproc.pipeline.worker.ownership import Ownership
from streamproc.pipeline.worker.routing import Router
from streamproc.pipeline.worker.runners import MergeRunner, Runner
from streamproc.pipeline.worker.seeding import Seeding
from streamproc.pipeline.worker.topic_watch import TopicWatch

BROKER_START_SECONDS = 20.0
_TICK_SECONDS = 1.0
_ALIVE_SECONDS = 60.0
_STALL_SECONDS = 20.0
_HAND_OVER_SECONDS = 15.0

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        connection: Connection,
        config: WorkerConfig,
        max_memory: int | None,
        seeding: Seeding | None = None,
        standardize: dict[str, Choice] | None = None,
    ) -> None:
        """`standardize` has the user's choices of columns, and is None without that option."""
        limit_allocator()
        self._connection, self._memory = connection, MemoryBudget(max_memory)
        self._config = replace(config, settings=self._memory.bounding(config.settings, config.layout.dimensions))
        self._seeding, self._standardize = seeding or Seeding(), standardize
        self.metrics = Metrics(config.app, config.settings.shards)
        self._waiting_for: str | None = "Kafka"  # None while an assignment runs
        self._ticked_at: float | None = None  # None until `_join` has made the parts
        self._loop = asyncio.new_event_loop()
        self._ended: asyncio.Future[BaseException | None] = self._loop.create_future()
        self._spawned: set[asyncio.Task[Any]] = set()
        self._rebalancing = asyncio.Lock()
        self._assignment: list[asyncio.Task[None]] = []  # the router's loop, and one for each task
        self._revoked = asyncio.Event()  # ends those loops

    def run(self, server: WebServer) -> None:
        """Work until SIGTERM or SIGINT. Threads may be left waiting for Kafka, so end the process afterwards."""
        registry = open_registry(self._connection, self._config.topics.points)
        config = self._prepare(server, registry)
        asyncio.set_event_loop(self._loop)
        self._loop.run_until_complete(self._join(config, registry))
        error = self._loop.run_until_complete(self._leave_once_ended())
        if error is not None:
            raise error
        log.info("Stopped, after applying %d upserts and deletes", self.metrics.applied_by_shard.total())

    def _prepare(self, server: WebServer, registry: Registry | None) -> WorkerConfig:
        """1. Reach Kafka, make or check the topics and the stored settings, and compile."""
        self._connection.check(await_start=BROKER_START_SECONDS)
        config = self._config
        if self._standardize is not None:
            self._waiting_for = "points to standardize by"
            config = standardized(self._connection, config, registry, self._standardize)
        config = self._seeding.claim_app(self._connection, prepare_topics(self._connection, config))
        server.connect(self._connection, config)
        log.info("Live view, metrics and health at %s", server.url)
        self._waiting_for = "kernels to compile"
        warm_up(config.settings.merge)
        # Each record makes a few short-lived objects, and by default each 700 set off a collection.
        gc.freeze()
        gc.set_threshold(200_000, 10, 10)
        return config

    async def _join(self, config: WorkerConfig, registry: Registry | None) -> None:
        """2. Start Faust, which joins the group and calls the next steps, and all that outlasts an assignment."""
        self._loop.set_default_executor(ThreadPoolExecutor(config.settings.shards + 8, "streamproc"))
        clients = Clients(self._connection, config, self.metrics)
        settings = AppSettings(clients)
        self._app = new_app(self._connection, config)
        self._app.listener = self
        self._app.on_partitions_revoked.connect(self.hand_over)
        self._ownership = Ownership(self._app, clients, settings, self._seeding)
        decoder = AppDecoder(clients, settings, registry)
        self._router = Router(clients, decoder, self._memory, lambda: self._ownership.state_bytes)
        self._agents = Agents(self._app, clients, self._ownership, self._memory, lambda: self._waiting_for is None)
        self._agents.register(self._end)
        self._housekeeping = Housekeeping(clients, self._ownership, self._router, self._memory)
        self._topic_watch = TopicWatch(clients)
        self._ticked_at, self._waiting_for = time.monotonic(), "the group"
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._end)
        watches = self._watch_faust, self._topic_watch.run, settings.follow
        for work in (self._app.start, self._tick, self._housekeeping.run, *watches):
            self._spawn(work())

    async def claim(self, changelogs: Iterable[TP]) -> Mapping[TP, int]:
        """3. Lock out the last owners of the assigned tasks. Faust then reads their state, up to these offsets."""
        async with self._rebalancing:
            self._waiting_for = "stored state"
            return await self._ownership.claim(set(changelogs))

    def state_read(self) -> None:
        self._spawn(self._begin_assignment(self._app.rebalancing_count))

    async def _begin_assignment(self, rebalance: int) -> None:
        async with self._rebalancing:
            # 4. Restore the tasks from what was read, unless another rebalance has begun.
            if rebalance != self._app.rebalancing_count:
                return
            if not await self._ownership.restore():
                log.warning("Recovery ended before all state was read, and starts again")
                return self._app.reader.rejoin()
            if rebalance != self._app.rebalancing_count:
                return
            # 5. Work: the router reads the input, the agents feed the tasks, and each runner commits its own.
            runners, self._revoked = self._ownership.runners.values(), asyncio.Event()
            routing = self._router.run(list(self._ownership.shards.values()), self._revoked)
            self._assignment = [*(self._spawn(self._run(runner)) for runner in runners), self._spawn(routing)]
            self._waiting_for = None
            log.info("Running %s", ", ".join(sorted(runner.name for runner in runners)) or "as a spare")
        await self._app.reader.read_from(self._ownership.cursors())

    async def _run(self, runner: Runner) -> None:
        await runner.run(self._revoked)
        if not self._revoked.is_set():  # the task was lost, and a rebalance restores it
            self._waiting_for = "a rebalance"
            self._app.reader.rejoin()

    async def hand_over(self, *_: object, **__: object) -> None:
        """6. End the assignment, and commit all work. The tasks stay in memory, as most come back."""
        async with self._rebalancing:
            self._waiting_for, self._ownership.is_reading = "a rebalance", False
            self._revoked.set()
            loops, self._assignment = self._assignment, []
            if loops:
                await asyncio.wait(loops)
                await asyncio.gather(*(runner.checkpoint() for runner in self._ownership.shards.values()))

    async def _leave_once_ended(self) -> BaseException | None:
        """7. After a signal, hand over and leave the group. After an error, only leave."""
        error = await self._ended
        if error is not None:
            try:
                await asyncio.to_thread(self._topic_watch.look, 0)
            except UserError as cause:  # whatever failed first only followed from this
                error = cause
        # A consumer that crashed cancels the request to leave. What broke may fail again, and must not hide why.
        with contextlib.suppress(asyncio.CancelledError, Exception if error else TimeoutError):
            async with asyncio.timeout(_HAND_OVER_SECONDS if self._housekeeping.broker_up else 0):
                if error is None:
                    await self.hand_over()
                    await self._housekeeping.turn()
                await self._app.reader.leave()
        return error

    def _end(self, error: BaseException | None = None) -> None:
        if error is not None:
            error = self._app.crash_reason or error  # once Faust has crashed, whatever calls it fails too
            for runner in self._ownership.runners.values():
                runner.lost = True  # memory may hold half a batch, and must not be committed
        if not self._ended.done():
            self._ended.set_result(error)

    def _spawn(self, work: Coroutine[None, None, Result]) -> asyncio.Task[Result]:
        """An error in it ends the worker."""
        task = self._loop.create_task(work)
        self._spawned.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._spawned.discard(task)
        if not task.cancelled() and task.exception():
            self._end(task.exception())

    async def _tick(self) -> None:
        """Waits for nothing else, as liveness rests on it."""
        while not self._app.crashed:
            self._ticked_at = time.monotonic()
            self._agents.measure_memory()
            await asyncio.sleep(_TICK_SECONDS)
        raise self._app.crash_reason or RuntimeError("Faust stopped")

    async def _watch_faust(self) -> None:
        stalled = 0
        while True:
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            await self._app.reader.check_group()
            await self._agents.rewind_if_stuck()
            stalled = stalled + 1 if self._ownership.is_stalled(before) and self._housekeeping.broker_up else 0
            if stalled * _TICK_SECONDS > _STALL_SECONDS:
                log.warning("No stored state arrived for %.0f s, so recovery starts again", _STALL_SECONDS)
                stalled = 0
                self._app.reader.rejoin()

    # The HTTP server's threads call the rest; see web/protocol.py.

    def health(self) -> Health:
        memory, stage = self._memory, self._waiting_for
        if self._ticked_at is None:
            return Health(True, stage, stage != "Kafka", False, False, 0, memory.limit)
        alive, broker_up = time.monotonic() - self._ticked_at < _ALIVE_SECONDS, self._housekeeping.broker_up
        waiting_for = (stage or self._router.waiting_for) if broker_up else "Kafka"
        waiting_for = "the worker to stop" if self._ended.done() else waiting_for
        return Health(alive, waiting_for, broker_up, stage is not None, memory.full, memory.used, memory.limit)

    def read_shards(self, read: Callable[[Shard], Result], wanted: Container[int] | None = None) -> dict[int, Result]:
        async def on_loop() -> dict[int, Result]:
            runners = {at: runner for at, runner in self._ownership.shards.items() if wanted is None or at in wanted}
            results = await asyncio.gather(*(runner.read_committed(read) for runner in runners.values()))
            return {at: result for at, result in zip(runners, results, strict=True) if result is not None}

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(3) if self._ticked_at else {}

    def rename(self, number: int, name: str | None, kind: Nameable) -> bool | None:
        async def on_loop(merge: MergeRunner) -> bool | None:
            return await self._spawn(merge.rename(number, name, kind))  # so that a refused write ends the worker

        merge = self._ownership.merge if self._ticked_at else None
        return asyncio.run_coroutine_threadsafe(on_loop(merge), self._loop).result(RENAME_SECONDS) if merge else None

    def correct(self, wanted: Request | int, token: str) -> Correction | Unknown | ValueError | None:
        async def on_loop(merge: MergeRunner) -> Correction | Unknown | ValueError | None:
            return await self._spawn(merge.correct(wanted, token))

        merge = self._ownership.merge if self._ticked_at else None
        return asyncio.run_coroutine_threadsafe(on_loop(merge), self._loop).result(RENAME_SECONDS) if merge else None

    def overview(self) -> Overview | None:
        merge = self._ownership.merge if self._ticked_at else None
        return merge.overview if merge and not merge.lost else None

    def predictor(self, group: str) -> Predictor | None:
        merge = self._ownership.merge if self._ticked_at else None
        return merge.predictor_of(group) if merge else None
