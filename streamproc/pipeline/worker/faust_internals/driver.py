"""Faust's consumer, changed to read committed records from where a task says, and to commit no offsets."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, cast

import faust
from aiokafka.client import AIOKafkaClient
from aiokafka.cluster import ClusterMetadata
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.errors import IllegalStateError, InvalidSessionTimeoutError, KafkaError
from aiokafka.structs import BrokerMetadata
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP, Message

from streamproc.errors import UserError

# A seek has to wait for the fetch under way, and a recovery seeks twice.
_FETCH_WAIT_MS, _RECOVERY_FETCH_WAIT_MS = 500, 25


class Listener(Protocol):
    async def claim(self, changelogs: Iterable[TP]) -> Mapping[TP, int]:
        """Recovery begins. Returns the barrier's offset in each partition that it must read."""

    def state_read(self) -> None:
        """Recovery is over, and Faust will clear no more queues."""


class Chaining(DefaultSchedulingStrategy):
    """Faust may drop fetched records. Each one therefore carries the offset of the one fetched before it."""

    def __init__(self) -> None:
        self.fetched: dict[TP, int] = {}

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
        # All are chained at once, as Faust may stop iterating.
        return super().iterate({tp: [self._chained(tp, record) for record in run] for tp, run in records.items()})

    def _chained(self, tp: TP, record: Any) -> Any:
        before, self.fetched[tp] = self.fetched.get(tp, -1), record.offset
        # Kafka no longer uses the checksum field. An offset that falls follows a seek.
        return dataclasses.replace(record, checksum=before if before < record.offset else -1)


def is_next(message: Message, wanted: int) -> bool:
    """Whether this is the first committed record at or after offset `wanted`."""
    return cast(int, message.checksum) < wanted <= message.offset


def bootstrap_again_when_lost(client: AIOKafkaClient) -> None:
    """aiokafka asks only the brokers that were last alive. If those died, it would never hear of the others' return."""
    update = client._metadata_update

    async def update_or_add_servers(cluster: ClusterMetadata, topics: Any) -> bool:
        if await update(cluster, topics):
            return True
        servers = (BrokerMetadata(f"{host}:{port}", host, port, None) for host, port, _ in client.hosts)
        cluster._brokers = cluster._brokers | {server.nodeId: server for server in servers}  # until one answers
        return bool(await update(cluster, topics))

    client._metadata_update = update_or_add_servers


class _Thread(driver.AIOKafkaConsumerThread):
    _fetch: asyncio.Task[Any] | None = None

    async def on_start(self) -> None:
        await super().on_start()
        # Setting an attribute that was renamed raises nothing, so ask the part that reads.
        if getattr(self._ensure_consumer()._fetcher, "_isolation_level", None) != READ_COMMITTED:
            raise UserError("this aiokafka would restore aborted state: install the version that streamproc pins")

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await super().on_partitions_revoked(revoked)
        # A fetch left waiting would take what follows recovery's seek. Faust would drop that, and wait for it for ever.
        if self._fetch is not None:
            self._fetch.cancel()

    async def _fetch_records(self, *args: Any, **kwargs: Any) -> Any:
        self._fetch = fetch = asyncio.create_task(super()._fetch_records(*args, **kwargs))
        await asyncio.wait([fetch])
        return {} if fetch.cancelled() else fetch.result()

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        bootstrap_again_when_lost(consumer._client)
        return consumer


class Consumer(driver.Consumer):
    """Reads only what it is told to, from where it is told to. Checkpoints hold the offsets, and the group none."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._restoring: set[TP] = set()
        self._resumed = asyncio.Event()

    async def read_from(self, offsets: Mapping[TP, int]) -> None:
        self._resume(set(offsets))
        with contextlib.suppress(IllegalStateError):  # a rebalance took them away, and a new seek will follow it
            await self.seek_wait(offsets)
        self._set_fetch_wait(_FETCH_WAIT_MS)

    def last_fetched(self, tp: TP) -> int:
        return cast(Chaining, self.scheduler).fetched.get(tp, -1)

    def rejoin(self) -> None:
        coordinator = self._thread._ensure_consumer()._coordinator
        self._thread.thread_loop.call_soon_threadsafe(coordinator.request_rejoin)

    async def check_group(self) -> None:
        """Raise UserError if the group refused this worker. Faust never asks, and would wait for ever."""
        if (consumer := self._thread._consumer) is None or consumer._coordinator is None:
            return
        try:
            await self._thread.call_thread(consumer._coordinator.check_errors)
        except InvalidSessionTimeoutError as error:
            raise UserError("--session-timeout is outside what the broker allows, by default 6s to 30min") from error
        except KafkaError as error:
            raise UserError(f"cannot join the group {self.app.conf.id}: {error!r}") from error

    async def leave(self) -> None:
        """Leave the group, so that the others need not wait for the session to run out. Nothing is read after it."""
        self.stop_flow()
        if (consumer := self._thread._consumer) is not None:
            await self._thread.call_thread(consumer._coordinator.close)

    async def highwaters(self, *partitions: TP) -> Mapping[TP, int]:
        """Recovery reads up to the barrier. It would wait for ever for a log's real end, if that is a marker."""
        self._restoring = set()
        # Not in the rebalance listener, where aiokafka sends no heartbeats. A new rebalance cancels only the wait.
        barriers = await asyncio.shield(cast(App, self.app).listener.claim(partitions))
        self._restoring = set(barriers)
        return {tp: barriers.get(tp, -1) + 1 for tp in partitions}

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._set_fetch_wait(_RECOVERY_FETCH_WAIT_MS)
        await super().on_partitions_revoked(revoked)

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        self._resume(self._restoring.intersection(tps))

    async def perform_seek(self) -> None:
        pass

    def on_buffer_full(self, tp: TP) -> None:
        """Faust would pause the partition for up to a second. Agents never wait, so their queues stay short."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report every partition as stuck, since no event is acknowledged."""

    def _set_fetch_wait(self, milliseconds: int) -> None:
        self._thread._ensure_consumer()._fetcher._fetch_max_wait_ms = milliseconds

    def _resume(self, tps: set[TP]) -> None:
        super().resume_partitions(tps)
        self._resumed.set()

    async def _wait_next_records(self, timeout: float) -> Any:
        while not self._get_active_partitions():  # Faust would sleep for a second
            self._resumed.clear()
            await self._resumed.wait()
        return await super()._wait_next_records(timeout)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = Consumer


class App(faust.App):
    """A Faust app that reads through `Consumer`, and writes nothing."""

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False

    listener: Listener

    @property
    def reader(self) -> Consumer:
        return cast(Consumer, self.consumer)

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        self.listener.state_read()

    def _create_directories(self) -> None:
        """Faust would make folders in the working directory, though its tables are in memory."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)
