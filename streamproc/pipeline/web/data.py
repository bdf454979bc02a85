"""The routes that show point data. Any worker answers them alike, whatever it owns."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aiohttp import web

from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.pipeline.kafka.topics import Topics
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.errors import Refusal, json_response
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.label_index import LabelIndex
from streamproc.pipeline.web.on_demand import OnDemand
from streamproc.pipeline.web.outputs import Outputs
from streamproc.pipeline.web.prediction import BodyReader, answer
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.questions import Answerer, Predict, Predicted
from streamproc.pipeline.web.view import LiveView

_PREDICT_SECONDS = 5.0


class Service(NamedTuple):
    app: str
    client_config: Mapping[str, Any]
    settings: Settings
    dimensions: int
    features: Sequence[str]


class PointData:
    """Make, use and close it on the server's loop."""

    def __init__(self, service: Service, worker: Worker, metrics: Metrics) -> None:
        app, topics = service.app, Topics(service.app)
        config = {**service.client_config, "group.id": f"{app}-http"}  # required, but never joined
        self._space = Space(service.settings, service.dimensions)
        self._bodies = BodyReader(service.settings, service.dimensions, service.features)
        self._answerer = Answerer(worker, metrics, self._space)
        self._exchange = Exchange(config, topics.named("queries"), self._answerer.answers)
        # A reader each, so that a long search for a label does not hold up the rest.
        self._outputs = OnDemand(config, lambda reader: Outputs(reader, topics))
        self._labels = OnDemand(config, lambda reader: LabelIndex(reader, topics.labels))
        self._has_model = False
        self._view = LiveView(app, service.settings, self._space, service.features, self._outputs, self._exchange)

    async def clusters(self, _: web.Request) -> web.Response:
        return json_response(await self._outputs.call(Outputs.clusters))

    async def point(self, request: web.Request) -> web.Response:
        key = request.match_info["id"].encode(errors="surrogateescape")
        label = await self._labels.call(lambda index: index.find(key))
        if label is None:
            raise Refusal(404, "no live point with this id has a label")
        return web.Response(body=label, content_type="application/json")

    async def predict(self, request: web.Request) -> web.Response:
        body = await request.read()
        vectors = await asyncio.to_thread(self._bodies.vectors, body)
        return json_response(answer(body, await self._predict(Predict(vectors))))

    async def view(self, _: web.Request) -> web.Response:
        return json_response(await self._view.frame())

    async def close(self) -> None:
        await self._exchange.close()
        self._outputs.release()
        self._labels.release()

    async def _predict(self, question: Predict) -> Predicted:
        self._has_model = self._has_model or await self._outputs.call(Outputs.totals) is not None
        if not self._has_model:
            raise Refusal(503, "there is no model yet: send points first")
        answers = await asyncio.to_thread(list, self._answerer.answers(question))
        for found in answers or await self._exchange.ask(question, 1, _PREDICT_SECONDS):
            if isinstance(found, Predicted):
                return found
        raise Refusal(503, "no worker answered for the merge, which may be moving")
