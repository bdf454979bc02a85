"""The worker as a process: start-up in order, signals, and what the HTTP server may ask."""

import asyncio
import gc
import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from streamproc.engine.merge.predictor import Predictor
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.records.fetch import REJECT_CODES
from streamproc.pipeline.records.registry import Registry, open_registry
from streamproc.pipeline.warmup import warm_up
from streamproc.pipeline.web.protocol import Health, ShardSample
from streamproc.pipeline.web.server import WebServer
from streamproc.pipeline.worker.app_settings import AppDecoder, AppSettings
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.memory import MemoryBudget, limit_allocator
from streamproc.pipeline.worker.service import Service

_ALIVE_SECONDS = 60.0
_BROKER_START_SECONDS = 20.0

log = logging.getLogger(__name__)


class Process:
    def __init__(self, connection: Connection, config: WorkerConfig, max_memory: int | None) -> None:
        limit_allocator()
        self._connection, self._config = connection, config
        self._memory = MemoryBudget(max_memory)
        self.metrics = Metrics(config.app, config.settings.shards)
        self.metrics.expect_rejects(REJECT_CODES)
        self._starting = "Kafka"
        self._service: Service | None = None

    def run(self, server: WebServer) -> None:
        """Work until SIGTERM or SIGINT. Threads may be left waiting for Kafka, so end the process afterwards."""
        connection, registry = self._connection, open_registry(self._connection, self._config.topics.points)
        connection.check(await_start=_BROKER_START_SECONDS)
        config = prepare_topics(connection, self._config)
        server.connect(
            config.app, connection.confluent(), config.settings, config.layout.dimensions, config.layout.features
        )
        log.info("Live view, metrics and health at %s", server.url)
        self._starting = "kernels to compile"
        warm_up(config.settings.merge)
        # Each record makes a few short-lived objects, and by default each 700 set off a collection.
        gc.freeze()
        gc.set_threshold(200_000, 10, 10)
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(config.settings.shards + 8, "streamproc"))
        asyncio.set_event_loop(loop)
        loop.run_until_complete(self._serve(config, registry))

    async def _serve(self, config: WorkerConfig, registry: Registry | None) -> None:
        clients = Clients(self._connection, config, self.metrics)
        settings = AppSettings(clients)
        service = Service(clients, AppDecoder(clients, settings, registry), self._memory)
        service.ownership.refresh_config = settings.refresh
        following = asyncio.create_task(settings.follow())
        following.add_done_callback(lambda task: service.end(task.exception()))
        for number in (signal.SIGTERM, signal.SIGINT):
            service.loop.add_signal_handler(number, service.end)
        self._service = service
        await service.run()
        log.info("Stopped, after applying %d upserts and deletes", self.metrics.applied_by_shard.total())

    def health(self) -> Health:
        memory, service = self._memory, self._service
        if service is None:
            return Health(True, self._starting, self._starting != "Kafka", False, False, 0, memory.limit)
        alive = time.monotonic() - service.ticked_at < _ALIVE_SECONDS
        recovering = service.ownership.waiting_for is not None
        return Health(
            alive, service.waiting_for, service.upkeep.broker_up, recovering, memory.full, memory.used, memory.limit
        )

    def sample(self, count: int) -> dict[int, ShardSample]:
        if (service := self._service) is None:
            return {}

        async def on_loop() -> dict[int, ShardSample]:
            shards = service.ownership.shards
            return {index: ShardSample(*runner.task.shard.sample(count)) for index, runner in shards.items()}

        return asyncio.run_coroutine_threadsafe(on_loop(), service.loop).result(3)

    def predictor(self) -> Predictor | None:
        merge = self._service and self._service.ownership.merge
        return merge.predictor if merge and not merge.lost else None
