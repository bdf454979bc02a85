"""The routes that show point data. Any worker answers them alike, whatever it owns."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from aiohttp import web

from streamproc.engine.messages import NO_LABEL
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats
from streamproc.pipeline.kafka.outputs import Outputs
from streamproc.pipeline.kafka.topics import Topics
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import BY_OFFSET, Layout
from streamproc.pipeline.web.errors import Refusal, json_response
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.questions import MAX_NUMBERS, Labelled, LookUp, Predict, answers
from streamproc.pipeline.web.view import LiveView

MAX_BODY_BYTES = 2 << 20
MAX_POINTS = 10_000
ANSWER_SECONDS = 5.0


class PointData:
    """Make, use and close it on the server's loop."""

    def __init__(
        self,
        worker: Worker,
        metrics: Metrics,
        app: str,
        client_config: Mapping[str, Any],
        settings: Settings,
        dimensions: int,
        features: Sequence[str],
    ) -> None:
        topics, space = Topics(app), Space(settings, dimensions)
        config = {**client_config, "group.id": topics.named("http")}
        self._shards = settings.shards
        # A predicted point is not stored, so it needs neither an id nor a time.
        timeless = replace(settings, window=None, max_points=None)
        self._decoder = Decoder(Layout(dimensions, tuple(features), BY_OFFSET), timeless)
        self._most_points = min(MAX_POINTS, MAX_NUMBERS // dimensions)
        self._answers = partial(answers, worker, metrics, space)
        self._exchange = Exchange(config, topics.queries, self._answers)
        self._outputs = OutputCache(config, topics)
        self._has_model = False
        self._view = LiveView(app, settings, space, features, self._outputs, self._exchange)

    async def clusters(self, _: web.Request) -> web.Response:
        return json_response(await self._outputs.call(Outputs.clusters))

    async def point(self, request: web.Request) -> web.Response:
        name = request.match_info["id"].encode(errors="surrogateescape")
        shard = int(Texts.from_bytes([name]).partitions(self._shards)[0])
        [label] = await self._ask(LookUp(shard, name), f"shard {shard}")
        if label["cluster"] == NO_LABEL:
            raise Refusal(404, "no live point with this id has a label")
        return json_response(label)

    async def predict(self, request: web.Request) -> web.Response:
        body = await request.read()
        vectors = await asyncio.to_thread(self._vectors, body)
        self._has_model = self._has_model or await self._outputs.call(Outputs.totals) is not None
        if not self._has_model:
            raise Refusal(503, "there is no model yet: send points first")
        labels = await self._ask(Predict(vectors), "the merge")
        return json_response(labels[0] if body.lstrip().startswith(b"{") else labels)

    async def view(self, _: web.Request) -> web.Response:
        return json_response(await self._view.frame())

    async def close(self) -> None:
        await self._exchange.close()
        self._outputs.release()

    def _vectors(self, body: bytes) -> Floats:
        """The body is any record that the input topic takes. Raises Refusal unless it has points, and all are good."""
        zero = np.zeros(1, np.int64)
        decoded = self._decoder.decode(Fetch(0, 0, [None], [body], zero, zero))
        if not body or not (decoded.rejects or len(decoded.batch)):
            raise Refusal(400, 'send a point such as {"vector": [1.5, 2.0]}, or an array of points')
        if decoded.rejects:
            raise Refusal(400, decoded.rejects[0].reason)
        if len(decoded.batch) > self._most_points:
            raise Refusal(413, f"send at most {self._most_points} points at once, not {len(decoded.batch)}")
        return decoded.batch.vectors.astype(np.float64)

    async def _ask(self, question: Predict | LookUp, task: str) -> list[dict[str, object]]:
        """The labels from the task's owner, which may be this worker."""
        with suppress(TimeoutError):
            own = await asyncio.to_thread(list, self._answers(question))
            for answer in own or await self._exchange.ask(question, 1, ANSWER_SECONDS):
                if isinstance(answer, Labelled):
                    return answer.records()
        raise Refusal(503, f"no worker answered for {task}, which may be moving")
