"""The Faust app and its two agents, thin adapters that feed the shards and the merge."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from faust.types import TP, Message, StreamT

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.faust_internals.driver import App, Chaining, is_next
from streamproc.pipeline.worker.memory import MemoryBudget, PauseLog
from streamproc.pipeline.worker.ownership import Ownership


def new_app(connection: Connection, config: WorkerConfig) -> App:
    return App(
        config.topics.workers,
        **connection.faust(),
        ConsumerScheduler=Chaining,
        broker_client_id=connection.client_id,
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
    def __init__(
        self, app: App, clients: Clients, ownership: Ownership, memory: MemoryBudget, is_running: Callable[[], bool]
    ) -> None:
        self._app, self._ownership, self._memory, self._is_running = app, ownership, memory, is_running
        self._clients, self._topics, self._metrics = clients, clients.config.topics, clients.metrics
        self._stuck: dict[TP, int] = {}
        self._refused: set[TP] = set()
        self._pause_log = PauseLog(memory)

    def register(self, fail: Callable[[BaseException], None]) -> None:
        """Faust would restart an agent that raises, past its event. Here the worker stops instead."""

        def add(name: str, take: Callable[[Message], Awaitable[None]], *topics: str) -> None:
            async def agent(stream: StreamT[Any]) -> None:
                try:
                    async for event in stream.events():
                        if self._is_wanted(event.message):
                            await take(event.message)
                except Exception as error:
                    fail(error)

            feed = self._app.topic(*topics, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
            self._app.agent(feed, name=name)(agent)

        add("shard", self._feed_shard, self._topics.blocks, self._topics.models)
        add("merge", self._feed_merge, self._topics.summaries)

    def measure_memory(self) -> None:
        self._memory.used = self._ownership.state_bytes
        self._pause_log.note(self._clients.config.settings, len(self._ownership.shards), time.monotonic())

    async def rewind_if_stuck(self) -> None:
        """Seek back to records fetched a turn ago and never taken: Faust dropped them, or a shard had no room."""
        reader = self._app.reader
        cursors = self._ownership.cursors() if self._is_running() else {}
        behind = {tp: at for tp, at in cursors.items() if reader.last_fetched(tp) >= at and self._has_room(tp)}
        stuck = {tp: at for tp, at in behind.items() if tp in self._refused or self._stuck.get(tp) == at}
        self._refused -= stuck.keys()
        self._stuck = {} if stuck else behind
        if stuck:
            await reader.read_from(stuck)

    async def _feed_shard(self, message: Message) -> None:
        runner = self._ownership.shards[message.partition]
        task = runner.task
        if message.topic == self._topics.models:
            task.take_model(message.offset, message.key or b"", message.value or b"")
        elif self._has_room(message.tp):
            self._metrics.applied(task.index, task.take_block(message.offset, message.value or b""))
            self.measure_memory()
            # Blocks queue up meanwhile, but only as many as the routers have credit for.
            while task.needs_checkpoint and not runner.lost and self._is_running():
                await runner.checkpoint()
        else:
            self._refused.add(message.tp)
            self._app.reader.pause_partitions([message.tp])

    async def _feed_merge(self, message: Message) -> None:
        if merge := self._ownership.merge:
            merge.task.take_summary(message.key or b"", message.value or b"", time.monotonic())
            merge.next_summary = message.offset + 1

    def _is_wanted(self, message: Message) -> bool:
        wanted = self._ownership.cursors().get(message.tp)
        return self._is_running() and wanted is not None and is_next(message, wanted)

    def _has_room(self, tp: TP) -> bool:
        return tp.topic != self._topics.blocks or not self._memory.full
