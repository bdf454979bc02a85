"""The HTTP server. It has its own thread and loop, so that it answers while the worker compiles, restores or stalls."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from pathlib import Path

from aiohttp import web

from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.access import add_safety_headers, check_access, check_origin, is_loopback
from streamproc.pipeline.web.connection import MAX_TOKEN_BYTES, ClientConnection
from streamproc.pipeline.web.data import MAX_BODY_BYTES, PointData
from streamproc.pipeline.web.errors import Refusal, explain_failures
from streamproc.pipeline.web.monitoring import Monitoring, why_not_ready
from streamproc.pipeline.web.protocol import WebOptions, Worker

MAX_REQUESTS = 64  # at once on one route, so that slow ones cannot use up memory
_CLUSTER = "/clusters/{id:-?[0-9]{1,20}}"
_THEME = "/themes/{id:-?[0-9]{1,20}}"
_STATIC = Path(__file__).parent / "static"


class WebServer:
    def __init__(self, options: WebOptions, worker: Worker, metrics: Metrics) -> None:
        self._options, self._worker, self._metrics = options, worker, metrics
        self._token = (options.token or "").strip()  # one read from a file ends in a line break
        if len(self._token.encode(errors="surrogateescape")) > MAX_TOKEN_BYTES:
            raise UserError(f"--http-token may have {MAX_TOKEN_BYTES:,} bytes, and this one has more")
        self._listener: asyncio.Server | None = None
        self._data: PointData | None = None
        self._loopback_only = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="http", daemon=True)
        self._runner = web.AppRunner(self._application(), shutdown_timeout=0.5)
        self.port = options.port

    @property
    def url(self) -> str:
        host = self._options.host
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def start(self) -> None:
        """Serve metrics and health. Raises OSError if the port is taken."""
        self._thread.start()
        try:
            self._run(self._listen())
        except OSError:
            self.stop()
            raise

    def connect(self, connection: Connection, config: WorkerConfig) -> None:
        """Serve point data too. Call it once the topics exist."""

        async def on_loop() -> None:
            self._data = PointData(self._worker, self._metrics, connection, config)

        self._run(on_loop())

    def stop(self) -> None:
        if self._thread.is_alive():
            self._run(self._close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _application(self) -> web.Application:
        application = web.Application(middlewares=[explain_failures], client_max_size=MAX_BODY_BYTES)
        application.on_response_prepare.append(add_safety_headers)
        application.add_routes(Monitoring(self._worker, self._metrics, self._may_read_points).routes())
        application.add_routes(
            [
                web.get("/", self._page),
                web.static("/static", _STATIC),
                web.get("/view/{part}", self._guarded(PointData.view)),
                web.get("/groups", self._guarded(PointData.groups)),
                web.get("/clusters", self._guarded(PointData.clusters)),
                web.get(_CLUSTER, self._guarded(PointData.cluster)),
                web.put(_CLUSTER, self._guarded(PointData.rename, writes=True)),
                web.get(f"{_CLUSTER}/members", self._guarded(PointData.members)),
                web.get(f"{_CLUSTER}/breakdown", self._guarded(PointData.breakdown)),
                web.get("/counts", self._guarded(PointData.counts)),
                web.get("/trends", self._guarded(PointData.rises)),
                web.get("/themes", self._guarded(PointData.themes)),
                web.get(_THEME, self._guarded(PointData.theme)),
                web.put(_THEME, self._guarded(PointData.rename_theme, writes=True)),
                web.get("/corrections", self._guarded(PointData.list_corrections)),
                web.post("/corrections", self._guarded(PointData.correct, writes=True)),
                web.delete("/corrections/{id}", self._guarded(PointData.undo, writes=True)),
                web.get("/outliers", self._guarded(PointData.outliers)),
                web.get("/events", self._guarded(PointData.events)),
                web.get("/points/{id:(?s:.+)}", self._guarded(PointData.point)),
                web.post("/predict", self._guarded(PointData.predict)),
            ]
        )
        return application

    def _guarded(
        self, handler: Callable[[PointData, web.Request], Awaitable[web.Response]], writes: bool = False
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        places = asyncio.Semaphore(MAX_REQUESTS)

        async def handle(request: web.Request) -> web.Response:
            check_access(request, self._token, self._loopback_only)
            if writes:
                check_origin(request)
            if self._data is None:
                raise Refusal(503, f"the worker is {why_not_ready(self._worker.health()) or 'starting'}")
            if places.locked():
                raise Refusal(503, "too many requests are waiting")
            async with places:
                return await handler(self._data, request)

        return handle

    def _may_read_points(self, request: web.Request) -> bool:
        try:
            check_access(request, self._token, self._loopback_only)
        except Refusal:
            return False
        return True

    async def _page(self, request: web.Request) -> web.FileResponse:
        # The page holds no data, and a browser cannot send a token until the page has asked for it.
        if not self._token:
            check_access(request, "", self._loopback_only)
        return web.FileResponse(_STATIC / "index.html")

    def _run(self, coroutine: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self) -> None:
        await self._runner.setup()
        assert self._runner.server is not None
        connect = partial(ClientConnection, self._runner.server)
        self._listener = await self._loop.create_server(connect, self._options.host, self._options.port)
        addresses = [socket.getsockname() for socket in self._listener.sockets]
        self.port = addresses[0][1]
        self._loopback_only = all(is_loopback(address[0]) for address in addresses)

    async def _close(self) -> None:
        if self._listener:
            self._listener.close()
        await self._runner.cleanup()
        if self._data:
            await self._data.close()
