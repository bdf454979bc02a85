"""The routes that show point data. Any worker answers them alike, whatever it owns."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
from aiohttp import web

from streamproc.engine.messages import NO_LABEL, OUTLIER, Members, Place
from streamproc.engine.names import Nameable, checked_name
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.outputs import Outputs, Record, theme_records
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import BY_OFFSET, TEXT, Layout
from streamproc.pipeline.web import corrections, trends
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.correction_questions import CorrectionQuestion, correction_answers
from streamproc.pipeline.web.errors import Refusal, json_response
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.group_questions import GroupsListed, ListGroups, group_record
from streamproc.pipeline.web.history import History
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.paging import gather_page
from streamproc.pipeline.web.parameters import MAX_ID, is_set, not_live, page_limit, path_id, wanted_group, whole_number
from streamproc.pipeline.web.protocol import RENAME_SECONDS, Worker
from streamproc.pipeline.web.questions import (
    MAX_NUMBERS,
    Answer,
    EndedListed,
    Labelled,
    Listed,
    ListEnded,
    ListMembers,
    LookUp,
    Predict,
    Question,
    Rename,
    Renamed,
    answers,
)
from streamproc.pipeline.web.trend_questions import TrendQuestion, trend_answers
from streamproc.pipeline.web.view.questions import ViewQuestion
from streamproc.pipeline.web.view.routes import LiveView
from streamproc.pipeline.wire.outputs import ended_record

MAX_BODY_BYTES = 2 << 20
MAX_POINTS, MAX_TEXTS = 10_000, 256


class _Naming(msgspec.Struct):
    name: str | None


class PointData:
    """Make, use and close it on the server's loop."""

    def __init__(self, worker: Worker, metrics: Metrics, connection: Connection, app: WorkerConfig) -> None:
        topics, settings, dimensions, features = app.topics, app.settings, app.layout.dimensions, app.layout.features
        config = connection.confluent({"group.id": topics.named("http")})
        self._worker, self._space = worker, Space(settings, dimensions)
        self._shards, self._kept = settings.shards, app.layout.keep
        # A predicted point is not stored, so it needs neither an id nor a time.
        timeless = replace(settings, window=None, max_points=None)
        layout = Layout(dimensions, tuple(features), BY_OFFSET, text=app.layout.text)
        self._decoder, self._is_grouped = Decoder(layout, timeless), bool(app.layout.group_by)
        # A request has no key, so under --group-by key a point names its group in a field.
        self._grouping_decoder = Decoder(replace(layout, group_by=app.layout.group_fields or ("group",)), timeless)
        self._most_points = min(MAX_POINTS, MAX_NUMBERS // dimensions)
        if settings.embedder:
            self._most_points = min(self._most_points, MAX_TEXTS)
        self._example = _example(app)
        self._exchange = Exchange(config, topics.queries, self._answers)
        self._asker = Asker(self._exchange, self._answers, settings.shards)
        self._outputs, self._history = OutputCache(config, topics, Outputs), OutputCache(config, topics, History)
        self._has_model = False
        self._view = LiveView(
            worker, metrics, connection, app, self._outputs, self._history, self._exchange, self._asker, self._label
        )

    async def groups(self, request: web.Request) -> web.Response:
        if not self._is_grouped:
            return json_response({"groups": [], "next": None})
        search, after = request.query.get("search", ""), request.query.get("after", "")
        question = ListGroups(page_limit(request), self._group(request), search, after=after)
        page = await self._asker.owner(question, GroupsListed, "the merge")
        last = page.groups[-1].name if page.found > len(page.groups) else None
        return json_response({"groups": list(map(group_record, page.groups)), "next": last})

    async def clusters(self, request: web.Request) -> web.Response:
        group = self._group(request)
        if is_set(request, "ended"):
            if request.query.get("theme"):
                raise Refusal(400, "an ended cluster has no theme: leave out theme or ended")
            return json_response(await self._ended(None, group))
        theme = whole_number(request, "theme", 0, MAX_ID)
        records = await self._outputs.call(lambda outputs: outputs.clusters(group))
        return json_response([record for record in records if theme is None or record.get("theme") == theme])

    async def cluster(self, request: web.Request) -> web.Response:
        number, group = path_id(request), self._group(request)
        if not is_set(request, "ended"):
            return json_response(await self._record(number, "cluster", group))
        if not (records := await self._ended(number, group)):
            raise Refusal(404, f"no ended cluster with the id {number} is remembered")
        return json_response(records[0])

    async def _ended(self, cluster: int | None, group: str | None) -> list[Record]:
        answer = await self._asker.owner(ListEnded(cluster, group), EndedListed, "the merge")
        return list(map(ended_record, answer.records))

    async def rename(self, request: web.Request) -> web.Response:
        return await self._rename(request, "cluster")

    async def themes(self, request: web.Request) -> web.Response:
        group = self._group(request)
        return json_response(await self._outputs.call(lambda outputs: outputs.themes(group)))

    async def theme(self, request: web.Request) -> web.Response:
        return json_response(await self._record(path_id(request, "theme"), "theme", self._group(request)))

    async def rename_theme(self, request: web.Request) -> web.Response:
        return await self._rename(request, "theme")

    async def _rename(self, request: web.Request, kind: Nameable) -> web.Response:
        number, body = path_id(request, kind), await request.read()
        try:
            name = checked_name(msgspec.json.decode(body, type=_Naming).name)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(400, f'send {{"name": "text"}}, or null for no name: {error}') from error
        except ValueError as error:
            raise Refusal(400, str(error)) from error
        if group := self._group(request):
            await self._record(number, kind, group)
        if not (await self._asker.owner(Rename(number, name, kind), Renamed, "the merge", RENAME_SECONDS)).is_live:
            raise not_live(number, kind)
        # Readers see a transaction a moment after its commit returns, and a GET that follows should show the name.
        for _ in range(40):
            if (record := await self._record(number, kind, group)).get("name") == name:
                break
            await asyncio.sleep(0.025)
        return json_response(record)

    async def list_corrections(self, request: web.Request) -> web.Response:
        return json_response(await corrections.listing(self._asker, self._group(request)))

    async def correct(self, request: web.Request) -> web.Response:
        wanted, group = corrections.read_request(await request.read()), self._group(request)
        for cluster in wanted.clusters if group else ():
            await self._record(cluster, "cluster", group)
        return json_response(await corrections.make(self._asker, wanted, group=group))

    async def undo(self, request: web.Request) -> web.Response:
        number = corrections.read_number(request.match_info["id"])
        return json_response(await corrections.undo(self._asker, number, self._group(request)))

    async def members(self, request: web.Request) -> web.Response:
        return await self._page(request, await self._label_in_path(request))

    async def breakdown(self, request: web.Request) -> web.Response:
        cluster = await self._label_in_path(request)
        return await trends.breakdown(self._asker, request, cluster, self._group(request), self._kept)

    async def counts(self, request: web.Request) -> web.Response:
        return await trends.counts(self._asker, request, self._group(request))

    async def rises(self, request: web.Request) -> web.Response:
        return await trends.trends(self._asker, request, self._group(request))

    async def outliers(self, request: web.Request) -> web.Response:
        return await self._page(request, OUTLIER)

    async def events(self, request: web.Request) -> web.Response:
        cluster, limit, group = whole_number(request, "cluster", 0, MAX_ID), page_limit(request), self._group(request)
        return json_response(await self._history.call(lambda history: history.events(cluster, limit, group)))

    async def point(self, request: web.Request) -> web.Response:
        if (label := await self._label(request.match_info["id"], self._group(request))) is None:
            raise Refusal(404, "no live point with this id has a label")
        return json_response(label)

    async def _label(self, point: str, group: str | None) -> Record | None:
        name = point.encode(errors="surrogateescape")
        shard = int(Texts.from_bytes([name]).partitions(self._shards)[0])
        [label] = await self._labels(LookUp(shard, name), f"shard {shard}")
        return label if label["cluster"] != NO_LABEL and group in (None, label.get("group")) else None

    async def predict(self, request: web.Request) -> web.Response:
        body = await request.read()
        question = await asyncio.to_thread(self._points, body, self._group(request))
        self._has_model = self._has_model or await self._outputs.call(Outputs.totals) is not None
        if not self._has_model:
            raise Refusal(503, "there is no model yet: send points first")
        labels = await self._labels(question, "the merge")
        return json_response(labels[0] if self._is_single(body) else labels)

    async def view(self, request: web.Request) -> web.Response:
        return await self._view.handle(request)

    async def close(self) -> None:
        await self._exchange.close()
        self._outputs.release()
        self._history.release()
        self._view.close()

    def _answers(self, question: Question) -> Iterator[Answer]:
        if isinstance(question, ViewQuestion):
            yield from self._view.answers(question)
        elif isinstance(question, CorrectionQuestion):
            yield from correction_answers(self._worker, question)
        elif isinstance(question, TrendQuestion):
            yield from trend_answers(self._worker, question)
        else:
            yield from answers(self._worker, self._space, question)

    def _group(self, request: web.Request) -> str | None:
        return wanted_group(request, self._is_grouped)

    def _is_single(self, body: bytes) -> bool:
        return self._decoder.is_plain_text(body) or body.lstrip().startswith(b"{")

    def _points(self, body: bytes, group: str | None) -> Predict:
        """The body is any record that the input topic takes. Raises Refusal unless it has points, and all are good.

        `group` is that of them all. Without it, in an app that has groups, each names its own.
        """
        zero, decoder = (
            np.zeros(1, np.int64),
            self._grouping_decoder if self._is_grouped and not group else self._decoder,
        )
        decoded = decoder.decode(Fetch(0, 0, [None], [body], zero, zero))
        if not body or not (decoded.rejects or len(decoded.batch)):
            raise Refusal(400, f"send a point such as {self._example}, or an array of points")
        if decoded.rejects:
            hint = ". Give each point its group, or all of them ?group=NAME" * (decoded.rejects[0].code == "bad_group")
            raise Refusal(400, decoded.rejects[0].reason + hint)
        if len(decoded.batch) > self._most_points:
            raise Refusal(413, f"send at most {self._most_points} points at once, not {len(decoded.batch)}")
        batch = decoder.embed(decoded).batch
        groups = [group] * len(batch) if group else None if batch.groups is None else batch.groups.to_strings()
        return Predict(batch.vectors.astype(np.float64), groups)

    async def _label_in_path(self, request: web.Request) -> int:
        """A live cluster, or the outliers."""
        if (cluster := path_id(request)) != OUTLIER:
            await self._record(cluster, "cluster", self._group(request))
        return cluster

    async def _record(self, number: int, kind: Nameable, group: str | None) -> Record:
        def find(outputs: Outputs) -> Record | None:
            if kind == "cluster":
                return outputs.find([number]).get(number)
            own = theme_records([one for one in outputs.clusters(group) if one.get("theme") == number])
            return own[0] if own else None

        if (record := await self._outputs.call(find)) is None or group not in (None, record.get("group")):
            raise not_live(number, kind, group)
        return record

    async def _page(self, request: web.Request, cluster: int) -> web.Response:
        if (order := request.query.get("order")) and order != "newest":
            raise Refusal(400, "order must be newest, or left out")
        question = partial(ListMembers, cluster=cluster, newest_first=order == "newest", group=self._group(request))

        async def fetch(after: Place | None, count: int) -> list[Members]:
            answers = await self._asker.every_shard(partial(question, after=after, count=count), Listed)
            return [answer.members for answer in answers]

        cursor, is_only = request.query.get("after", ""), request.query.get("next") == "no"
        return json_response(await gather_page(fetch, self._shards, cursor, page_limit(request), is_only))

    async def _labels(self, question: Predict | LookUp, task: str) -> list[dict[str, object]]:
        return (await self._asker.owner(question, Labelled, task)).records()


def _example(app: WorkerConfig) -> str:
    if not app.settings.embedder:
        return '{"vector": [1.5, 2.0]}'
    return f'{{"{(*app.layout.text, TEXT)[0]}": "some words"}}'
