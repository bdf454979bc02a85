"""What a worker does in a rebalance: hand over, claim, restore, and go on."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaException, Producer
from faust.types import TP

from streamproc.engine.codec import FormatError
from streamproc.engine.shard.shard import Restorer
from streamproc.errors import UserError
from streamproc.pipeline.kafka.transactions import take_over
from streamproc.pipeline.tasks.ledger import Ledger, Replay
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.faust_internals.driver import App
from streamproc.pipeline.worker.faust_internals.table import Recovered, StateTable
from streamproc.pipeline.worker.runners import MergeRunner, Runner, ShardRunner

Spawn = Callable[[Coroutine[None, None, None]], "asyncio.Task[None]"]

log = logging.getLogger(__name__)


class Term(NamedTuple):
    """The time from one rebalance to the next, as the route agent sees it."""

    shards: list[ShardRunner]
    over: asyncio.Event
    routing: asyncio.Lock  # held while route may still hand the shards something


class _Claim(NamedTuple):
    writer: Producer
    barrier: int


class Ownership:
    """Tasks are named by their changelog partition. `waiting_for` is None while they run."""

    def __init__(self, app: App, clients: Clients, spawn: Spawn) -> None:
        self._app, self._clients, self._spawn = app, clients, spawn
        self._topics = clients.config.topics
        self.tables = {topic: StateTable(app, topic) for topic in (self._topics.state, self._topics.merge_state)}
        self.terms = app.channel()
        self.runners: dict[TP, Runner] = {}
        self.waiting_for: str | None = "the group"
        self.reading_state = False
        self._claims: dict[TP, _Claim] = {}
        self._term: Term | None = None
        self._loops: list[asyncio.Task[None]] = []
        self._changing = asyncio.Lock()
        self._claimed_at, self._claimed_with = 0.0, clients.config
        # Brings `clients.config` up to date with the app's stored options. Raises KafkaException.
        self.refresh_config: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)

    @property
    def shards(self) -> dict[int, ShardRunner]:
        return {tp.partition: runner for tp, runner in self.runners.items() if isinstance(runner, ShardRunner)}

    @property
    def merge(self) -> MergeRunner | None:
        runner = self.runners.get(TP(self._topics.merge_state, 0))
        return runner if isinstance(runner, MergeRunner) else None

    async def hand_over(self) -> None:
        """Commit all work. The tasks stay in memory, as most come back."""
        async with self._changing:
            self.waiting_for, self.reading_state = "a rebalance", False
            term, self._term = self._term, None
            if term is not None:
                term.over.set()
                async with term.routing:
                    await asyncio.gather(*self._loops)
                    await asyncio.gather(*(runner.checkpoint() for runner in term.shards))
                    term.shards.clear()  # the route agent holds on to the term, and must not keep a shard that leaves

    async def claim(self, changelogs: Iterable[TP]) -> Mapping[TP, int]:
        assigned = set(changelogs)
        async with self._changing:
            self.waiting_for, self._claimed_at = "stored state", time.monotonic()
            self._claims, self._claimed_with = {}, self._clients.config
            self.runners = {tp: runner for tp, runner in self.runners.items() if tp in assigned}
            for table in self.tables.values():
                table.abandon()
            await asyncio.gather(*map(self._keep_or_take, assigned))
            self._report_ownership()
            self.reading_state = True
            return {tp: claim.barrier for tp, claim in self._claims.items()}

    def settle(self) -> None:
        self._spawn(self._begin_term(self._app.rebalancing_count))

    async def _keep_or_take(self, tp: TP) -> None:
        barrier = Ledger(*tp).barrier()
        # Every owner fences before it writes, so a commit that works proves that memory is still current.
        if tp in self.runners and await self.runners[tp].commit([barrier]):
            return
        self.runners = {other: runner for other, runner in self.runners.items() if other != tp}
        writer = self._clients.writer(f"shard-{tp.partition}" if tp.topic == self._topics.state else "merge")
        self._claims[tp] = _Claim(writer, await asyncio.to_thread(take_over, writer, self._clients.plain, barrier))
        self.tables[tp.topic].expect(tp.partition, self._replay(tp))

    def _replay(self, tp: TP) -> Replay | None:
        config = self._claimed_with
        new_restorer = partial(Restorer, config.settings, config.layout.dimensions, tp.partition)
        return Replay(tp.partition, new_restorer) if tp.topic == self._topics.state else None

    async def _begin_term(self, rebalance: int) -> None:
        async with self._changing:
            if rebalance != self._app.rebalancing_count:
                return
            self.reading_state = False
            if not await self._restore_claims():
                log.warning("Recovery ended before all state was read, and starts again")
                return self._app.reader.rejoin()
            if rebalance != self._app.rebalancing_count:
                return
            self._term = term = Term(list(self.shards.values()), asyncio.Event(), asyncio.Lock())
            self._loops = [self._spawn(self._run(runner, term)) for runner in self.runners.values()]
            self._report_ownership()
            self.waiting_for = None
            log.info("Running %s", ", ".join(sorted(runner.name for runner in self.runners.values())) or "as a spare")
        await self.terms.put(term)  # type: ignore[arg-type]
        await self._app.reader.read_from(self.cursors())

    def cursors(self) -> dict[TP, int]:
        return {tp: offset for runner in self.runners.values() for tp, offset in runner.cursors().items()}

    async def _restore_claims(self) -> bool:
        claims, self._claims = self._claims, {}
        taken = {tp: self.tables[tp.topic].take(tp.partition, claim.barrier) for tp, claim in claims.items()}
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
        except KafkaException:
            return False
        # Never changed in place, as the HTTP threads read it.
        self.runners = self.runners | dict(zip(whole, runners, strict=True))
        self._clients.metrics.recovered(time.monotonic() - self._claimed_at, restored_bytes)
        return len(whole) == len(claims)

    async def _options_changed(self) -> bool:
        """If so, a restore must begin again: it could expire points under a window that is no longer the app's."""
        await self.refresh_config()
        return self._clients.config is not self._claimed_with

    def _restore(self, tp: TP, writer: Producer, recovered: Recovered) -> Runner:
        try:
            if tp.topic == self._topics.state:
                runner = ShardRunner(self._clients, writer, tp.partition, recovered.entries, recovered.begun)
                log.info("Restored %s with %d points", runner.name, runner.task.shard.points)
                return runner
            [summaries_end] = self._clients.offsets.end([(self._topics.summaries, 0)]).values()
            return MergeRunner(self._clients, writer, recovered.entries, summaries_end)
        except FormatError as error:
            raise UserError(
                f"cannot restore {tp.topic} partition {tp.partition}, and left it as it is: {error}"
            ) from error

    async def _run(self, runner: Runner, term: Term) -> None:
        await runner.run(term.over)
        if not term.over.is_set():
            self.waiting_for = "a rebalance"
            self._app.reader.rejoin()

    def _report_ownership(self) -> None:
        self._clients.metrics.own(self.shards, self.merge is not None)
