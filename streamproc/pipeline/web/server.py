"""The HTTP server. It has its own thread and loop, so that it answers while the worker compiles, restores or stalls."""

import asyncio
import threading
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from streamproc.engine.settings import Settings
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.monitoring import Monitoring
from streamproc.pipeline.web.protocol import WebOptions, Worker


class WebServer:
    def __init__(self, options: WebOptions, worker: Worker, metrics: Metrics) -> None:
        self._options = options
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="http", daemon=True)
        application = web.Application()
        application.add_routes(Monitoring(worker, metrics).routes())
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        self.port = options.port

    def start(self) -> None:
        """Serve metrics and health. Raises OSError if the port is taken."""
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def connect(self, app: str, client_config: Mapping[str, Any], settings: Settings, dimensions: int) -> None:
        """Serve point data too. Call it once the topics exist."""

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, self._options.host, self._options.port).start()
        self.port = self._runner.addresses[0][1]
