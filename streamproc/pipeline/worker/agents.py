"""The Faust app and its three agents, which are thin adapters to the tasks."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from faust.types import TP, ChannelT, Message, StreamT

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.faust_internals.driver import App, Chaining, is_next
from streamproc.pipeline.worker.memory import MemoryBudget
from streamproc.pipeline.worker.ownership import Ownership
from streamproc.pipeline.worker.pause_log import PauseLog
from streamproc.pipeline.worker.routing import Router
from streamproc.pipeline.worker.runners import ShardRunner


def new_app(connection: Connection, config: WorkerConfig) -> App:
    return App(
        config.topics.workers,
        **connection.faust(),
        ConsumerScheduler=Chaining,
        broker_client_id="streamproc",
        broker_check_crcs=False,  # every message has a checksum of its own
        broker_heartbeat_interval=min(1.0, config.session_timeout / 8),
        broker_max_poll_interval=7 * 86400,  # a spare worker fetches nothing, and must stay in the group
        broker_max_poll_records=1000,
        broker_request_timeout=max(90, config.session_timeout),
        broker_session_timeout=config.session_timeout,
        consumer_max_fetch_size=max(1 << 20, (8 << 20) // config.settings.shards),
        key_serializer="raw",
        recovery_consistency_check=False,
        stream_buffer_maxsize=16,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        value_serializer="raw",
        web_enabled=False,
    )


class Agents:
    def __init__(self, app: App, clients: Clients, ownership: Ownership, router: Router, memory: MemoryBudget) -> None:
        self._app, self._ownership, self._router, self._memory = app, ownership, router, memory
        self._clients, self._topics, self._metrics = clients, clients.config.topics, clients.metrics
        self._stuck: dict[TP, int] = {}
        self._refused: set[TP] = set()
        self._pause_log = PauseLog(memory)

    def register(self, fail: Callable[[BaseException], None]) -> None:
        """Faust would restart an agent that raises, past its event. Here the worker stops instead."""

        def add(name: str, channel: ChannelT[Any], body: Callable[[StreamT[Any]], Awaitable[None]]) -> None:
            async def agent(stream: StreamT[Any]) -> None:
                try:
                    await body(stream)
                except Exception as error:
                    fail(error)

            self._app.agent(channel, name=name)(agent)

        add("route", self._ownership.terms, self._route)
        add("shard", self._feed(self._topics.blocks, self._topics.models), self._shard)
        add("merge", self._feed(self._topics.summaries), self._merge)

    def measure_memory(self) -> None:
        self._memory.measure(sum(runner.task.shard.nbytes for runner in self._ownership.shards.values()))
        self._pause_log.note(self._clients.config.settings, len(self._ownership.shards), time.monotonic())

    async def rewind_if_stuck(self) -> None:
        """Seek back to records fetched a turn ago and never taken: Faust dropped them, or a shard had no room."""
        reader = self._app.reader
        cursors = self._ownership.cursors() if self._ownership.waiting_for is None else {}
        behind = {tp: at for tp, at in cursors.items() if reader.last_fetched(tp) >= at and self._has_room(tp)}
        stuck = {tp: at for tp, at in behind.items() if tp in self._refused or self._stuck.get(tp) == at}
        self._refused -= stuck.keys()
        self._stuck = {} if stuck else behind
        if stuck:
            await reader.read_from(stuck)

    async def _route(self, terms: StreamT[Any]) -> None:
        async for term in terms:
            await self._router.run(term)

    async def _shard(self, stream: StreamT[Any]) -> None:
        async for message in self._in_order(stream):
            # In a method of its own, so that no local keeps a dropped shard in memory until the next message.
            await self._take(self._ownership.shards[message.partition], message)

    async def _take(self, runner: ShardRunner, message: Message) -> None:
        task = runner.task
        if message.topic == self._topics.models:
            task.take_model(message.offset, message.key or b"", message.value or b"")
        elif self._has_room(message.tp):
            self._metrics.applied(task.index, task.take_block(message.offset, message.value or b""))
            self.measure_memory()
            await self._commit_while_crowded(runner)
        else:
            self._refused.add(message.tp)
            self._app.reader.pause_partitions([message.tp])

    async def _commit_while_crowded(self, runner: ShardRunner) -> None:
        """Blocks queue up meanwhile, but only as many as the routers have credit for."""
        while runner.task.crowded and not runner.lost and self._ownership.waiting_for is None:
            await runner.checkpoint()

    async def _merge(self, stream: StreamT[Any]) -> None:
        async for message in self._in_order(stream):
            if merge := self._ownership.merge:
                merge.task.take_summary(message.key or b"", message.value or b"", time.monotonic())
                merge.next_summary = message.offset + 1

    async def _in_order(self, stream: StreamT[Any]) -> AsyncIterator[Message]:
        async for event in stream.events():
            wanted = self._ownership.cursors().get(event.message.tp)
            if self._ownership.waiting_for is None and wanted is not None and is_next(event.message, wanted):
                yield event.message

    def _has_room(self, tp: TP) -> bool:
        return tp.topic != self._topics.blocks or not self._memory.full

    def _feed(self, *topics: str) -> ChannelT[Any]:
        return self._app.topic(*topics, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
