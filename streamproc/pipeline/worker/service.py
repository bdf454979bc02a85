"""A worker's parts put together, from joining the group to leaving it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine

from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.worker.agents import Agents, new_app
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.memory import MemoryBudget
from streamproc.pipeline.worker.ownership import Ownership
from streamproc.pipeline.worker.routing import Router
from streamproc.pipeline.worker.upkeep import Upkeep

_TICK_SECONDS = 1.0
_STALL_SECONDS = 20.0
_HAND_OVER_SECONDS = 15.0
_OVERWRITE_SHARE, _OVERWRITE_SAMPLE = 0.9, 100

log = logging.getLogger(__name__)


class Service:
    """Make it inside the loop that runs it."""

    def __init__(self, clients: Clients, decoder: Decoder, memory: MemoryBudget) -> None:
        self._config = clients.config
        self._app = new_app(clients.connection, clients.config)
        self._app.listener = self.ownership = Ownership(self._app, clients, self._spawn)
        self._router = Router(clients, decoder, memory)
        self._agents = Agents(self._app, clients, self.ownership, self._router, memory)
        self.upkeep: Upkeep = Upkeep(clients, self.ownership, self._router, memory)
        self.loop = asyncio.get_running_loop()
        self.ticked_at = time.monotonic()
        self._ended: asyncio.Future[BaseException | None] = self.loop.create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._warned_of_overwrites = False

    @property
    def waiting_for(self) -> str | None:
        if self._ended.done():
            return "the worker to stop"
        return (self.ownership.waiting_for or self._router.trouble) if self.upkeep.broker_up else "Kafka"

    async def run(self) -> None:
        """Return after `end`, or raise what went wrong."""
        for table in self.ownership.tables.values():
            self._app.tables.add(table)
        self._agents.register(self.end)
        self._app.on_partitions_revoked.connect(self._on_revoked)
        for chore in (self._app.start, self._tick, self._watch_faust, self.upkeep.keep_up, self.upkeep.forget_deletes):
            self._spawn(chore())
        error = await self._ended
        if error is None:
            return await self._leave(commit=True)
        # Memory may hold half a batch, and must not be committed. What broke may fail again, and must not hide why.
        with contextlib.suppress(Exception):
            await self._leave(commit=False)
        raise error

    def end(self, error: BaseException | None = None) -> None:
        if error is not None:
            error = self._app.crash_reason or error  # once Faust has crashed, whatever calls it fails too
            for runner in self.ownership.runners.values():
                runner.lost = True
        if not self._ended.done():
            self._ended.set_result(error)

    async def _leave(self, commit: bool) -> None:
        # A consumer that crashed cancels the request to leave.
        with contextlib.suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(_HAND_OVER_SECONDS if self.upkeep.broker_up else 0):
                if commit:
                    await self.ownership.hand_over()
                    await self.upkeep.turn()
                await self._app.reader.leave()

    async def _on_revoked(self, *_: object, **__: object) -> None:
        await self.ownership.hand_over()

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self.end(task.exception())

    async def _tick(self) -> None:
        """Waits for nothing else, as liveness rests on it."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.ticked_at = time.monotonic()
            if self._app.crashed:
                raise self._app.crash_reason or RuntimeError("Faust stopped")
            self._agents.measure_memory()
            self._warn_of_overwrites()

    async def _watch_faust(self) -> None:
        stalled = 0
        while True:
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            await self._app.reader.check_group()
            await self._agents.rewind_if_stuck()
            moved = any(table.moved_at > before for table in self.ownership.tables.values())
            stalled = stalled + 1 if self.ownership.reading_state and self.upkeep.broker_up and not moved else 0
            if stalled * _TICK_SECONDS > _STALL_SECONDS:
                log.warning("No stored state arrived for %.0f s, so recovery starts again", _STALL_SECONDS)
                stalled = 0
                self._app.reader.rejoin()

    def _warn_of_overwrites(self) -> None:
        tasks = [runner.task for runner in self.ownership.shards.values()]
        upserts, overwrites = sum(task.upserts for task in tasks), sum(task.overwrites for task in tasks)
        if upserts >= _OVERWRITE_SAMPLE and overwrites > _OVERWRITE_SHARE * upserts and not self._warned_of_overwrites:
            self._warned_of_overwrites = True
            log.warning(
                "%.0f%% of records overwrite an earlier point with the same id (--id %s). "
                "If each record is a point of its own, use --id offset, or fields that tell them apart",
                100 * overwrites / upserts,
                self._config.layout.id_rule,
            )
