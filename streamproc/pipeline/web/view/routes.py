"""The live view's handlers, and this worker's answers to the live views of all workers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, partial
from typing import TypeVar

import msgspec
from aiohttp import web

from streamproc.engine.space import Space
from streamproc.pictures.islands import Islands
from streamproc.pictures.land import CREDIT, LAYERS, lines
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.outputs import Outputs, Record
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.errors import Refusal, json_response
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.history import History
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.parameters import wanted_group
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.view import panels, sampling
from streamproc.pipeline.web.view.catalogue import ListRequest
from streamproc.pipeline.web.view.overview import Overview
from streamproc.pipeline.web.view.plot import Plot, PlotRequest
from streamproc.pipeline.web.view.questions import (
    MERGE,
    Locate,
    Located,
    LookBack,
    Ping,
    Pong,
    Sample,
    Search,
    ViewAnswer,
    ViewQuestion,
)
from streamproc.pipeline.web.view.search import search

PATIENCE = 2.0
_SHARED_SECONDS = 0.4  # viewers share an answer that was begun so lately, so that many cost little more than one

Request = TypeVar("Request", bound=msgspec.Struct)


class LiveView:
    """Make, use and close it on the server's loop."""

    def __init__(
        self,
        worker: Worker,
        metrics: Metrics,
        connection: Connection,
        config: WorkerConfig,
        outputs: OutputCache[Outputs],
        history: OutputCache[History],
        exchange: Exchange,
        asker: Asker,
        label: Callable[[str, str | None], Awaitable[Record | None]],
    ) -> None:
        self._worker, self._metrics, self._outputs, self._exchange = worker, metrics, outputs, exchange
        self._shards, self._label = config.settings.shards, label
        self._is_grouped = bool(config.layout.group_by)
        self._overview = Overview(worker, connection, config, outputs, self._ask, asker)
        self._plot = Plot(Space(config.settings, config.layout.dimensions), self._shards, self._ask)
        self._panels = panels.Panels(config, asker, outputs, history)
        self._shared: dict[str, tuple[float, asyncio.Task[Record | None]]] = {}

    async def handle(self, request: web.Request) -> web.Response:
        group = wanted_group(request, self._is_grouped)
        parts: dict[str, Callable[[], Coroutine[None, None, Record | None]]] = {
            "overview": lambda: self._overview.read(group),
            "groups": lambda: self._panels.groups(_parse(request, panels.GroupsRequest)),
            "plot": lambda: self._frame(_parse(request, PlotRequest)),
            "list": lambda: self._panels.listing(_parse(request, ListRequest)),
            "names": lambda: self._panels.names(_parse(request, panels.NamesRequest)),
            "arrivals": lambda: self._panels.arrivals(_parse(request, panels.ArrivalsRequest)),
            "breakdown": lambda: self._panels.breakdown(_parse(request, panels.BreakdownRequest)),
            "matches": lambda: self._panels.matches(_parse(request, panels.MatchesRequest)),
            "position": lambda: self._panels.position(_parse(request, panels.PositionRequest)),
            "events": lambda: self._panels.events(_parse(request, panels.EventsRequest)),
            "point": lambda: self._point(request.query.get("id", ""), group),
            "land": lambda: asyncio.to_thread(_land),
        }
        if (part := parts.get(request.match_info["part"])) is None:
            raise web.HTTPNotFound
        if not self._worker.health().broker_up:
            raise Refusal(503, "Kafka does not answer")
        now = time.monotonic()
        self._shared = {key: entry for key, entry in self._shared.items() if now - entry[0] < _SHARED_SECONDS}
        if request.path_qs not in self._shared:
            self._shared[request.path_qs] = now, asyncio.create_task(part())
        return json_response(await asyncio.shield(self._shared[request.path_qs][1]))

    def answers(self, question: ViewQuestion) -> list[ViewAnswer]:
        """For the shards that this worker owns. Blocks, so call it from another thread."""
        match question:
            case Ping(merge):
                # Through the main loop, so that a stalled one goes unanswered.
                owned, applied = self._worker.read_shards(lambda shard: shard.index), self._metrics.applied_by_shard
                tasks = [*owned, MERGE] if merge and self._worker.overview() is not None else owned
                return [Pong(task, applied[task], self._worker.health()) for task in tasks]
            case Sample(layout):
                if isinstance(layout, Islands):
                    self._plot.note_layout(question.group, layout)
                return list(self._worker.read_shards(partial(sampling.sample, question)).values())
            case Locate(point):
                return list(self._worker.read_shards(partial(sampling.locate, point)).values())
            case LookBack(shards):
                return list(self._worker.read_shards(partial(sampling.look_back, question), shards).values())
            case Search(shards):
                return [found for index in shards if (found := search(self._worker, index, question))]

    def close(self) -> None:
        self._overview.close()

    async def _ask(self, question: ViewQuestion) -> list[ViewAnswer]:
        expected = self._shards + (isinstance(question, Ping) and question.merge)
        answers = await self._exchange.ask(question, expected, PATIENCE)
        # While a shard moves, two workers may answer for it.
        return list({answer.shard: answer for answer in answers if isinstance(answer, ViewAnswer)}.values())

    async def _frame(self, request: PlotRequest) -> Record:
        if self._is_grouped and request.group is None:
            raise Refusal(400, "a picture is of one group, as each has its own scale: name it with group")
        return await self._plot.frame(
            await self._outputs.call(lambda outputs: outputs.clusters(request.group)), request
        )

    async def _point(self, name: str, group: str | None) -> Record | None:
        """With its coordinates. The id is in the query, because a browser would drop the id `..` from a path."""
        if (label := await self._label(name, group)) is None:
            return None
        answers = await self._ask(Locate(name))
        vectors = [row for answer in answers if isinstance(answer, Located) for row in answer.vectors.tolist()]
        return label | {"vector": next(iter(vectors), None)}


def _parse(request: web.Request, kind: type[Request]) -> Request:
    values = {}
    for field in msgspec.structs.fields(kind):
        if field.name in request.query or field.required:
            text = request.query.get(field.name, "")
            try:
                values[field.name] = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                raise Refusal(400, f"{field.name} cannot be {text[:40]!r}") from None
    return kind(**values)


@cache
def _land() -> Record:
    layers = {layer: [line.round(3).tolist() for line in lines(layer)] for layer in LAYERS}
    return {"credit": CREDIT, "layers": msgspec.Raw(msgspec.json.encode(layers))}
