"""What the side panel shows: lists, names, charts, matches, and where a page lies among others."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import msgspec

from streamproc.engine.trends.counts import Periods
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.outputs import Outputs, Record, theme_records
from streamproc.pipeline.web import trends
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.group_questions import GroupOrder, GroupsListed, ListGroups, group_record
from streamproc.pipeline.web.history import History
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.paging import cursor_of, place_of
from streamproc.pipeline.web.questions import EndedListed, ListEnded
from streamproc.pipeline.web.view.catalogue import PAGE, ListRequest, listing, row
from streamproc.pipeline.web.view.questions import LookBack, LookedBack
from streamproc.pipeline.web.view.search import Found, ask_search
from streamproc.pipeline.web.view.slow import SlowAnswers
from streamproc.pipeline.web.view.words import words_of
from streamproc.pipeline.wire.outputs import ended_record

SHOWN_VALUES = 10  # of a breakdown

_Label = Annotated[int, msgspec.Meta(ge=-1, lt=2**31)]
_Limit = Annotated[int, msgspec.Meta(ge=1, le=100)]


class _OfGroup(msgspec.Struct, kw_only=True):
    group: str | None = None


class GroupsRequest(msgspec.Struct):
    search: str = ""
    sort: GroupOrder = "size"
    start: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0


class NamesRequest(_OfGroup):
    clusters: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,10}(,[0-9]{1,10})*$")]


class ArrivalsRequest(_OfGroup):
    id: _Label
    of: Literal["cluster", "theme"] = "cluster"
    every: Literal[60, 3600, 86_400, 604_800] | None = None
    zone: str | None = None


class BreakdownRequest(_OfGroup):
    cluster: _Label
    by: str


class MatchesRequest(_OfGroup):
    cluster: _Label
    search: str


class PositionRequest(_OfGroup):
    cluster: _Label
    after: str
    limit: _Limit


class EventsRequest(_OfGroup):
    limit: _Limit
    cluster: _Label | None = None
    first: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,19}(\.[0-9]{1,19}){2}$")] | None = None


class Panels:
    """Use it on the server's loop. What passes over all points is null until it is ready."""

    def __init__(
        self, config: WorkerConfig, asker: Asker, outputs: OutputCache[Outputs], history: OutputCache[History]
    ) -> None:
        self._asker, self._outputs, self._history = asker, outputs, history
        self._shards, self._kept = config.settings.shards, config.layout.keep
        self._charts, self._searches = SlowAnswers[trends.Rises](), SlowAnswers[Found]()
        self._breakdowns, self._ended = SlowAnswers[Record](), SlowAnswers[list[Record]]()

    async def groups(self, request: GroupsRequest) -> Record:
        question = ListGroups(PAGE, search=request.search, order=request.sort, start=request.start)
        page = await self._asker.owner(question, GroupsListed, "the merge")
        return {"found": page.found, "start": page.start, "page": PAGE, "rows": list(map(group_record, page.groups))}

    async def listing(self, request: ListRequest) -> Record:
        if request.of == "ended":
            return await asyncio.to_thread(listing, await self._ask_ended(request.group), request)
        records = await self._outputs.call(lambda outputs: outputs.clusters(request.group))
        if request.of == "themes":  # one with no title goes by a typical member of its largest cluster
            kept = {one["cluster"]: one.get("fields", {}) for one in records}
            records = [theme | {"fields": kept[theme["clusters"][0]]} for theme in theme_records(records)]
        if not records and not request.search:  # before the first model, the merge would not answer
            return listing(records, request)
        rises, found = await asyncio.gather(
            self._rises(request.kind, None, request.zone, request.group),
            self._found(request.search if request.of == "clusters" else "", None, request.group),
        )
        return await asyncio.to_thread(listing, records, request, rises, found)

    async def names(self, request: NamesRequest) -> Record:
        """The rows of those of the clusters that are live or remembered, by id."""
        wanted = set(map(int, request.clusters.split(",")))
        live = await self._outputs.call(lambda outputs: outputs.find(wanted))
        known = {cluster: one for cluster, one in live.items() if request.group in (None, one.get("group"))}
        if len(known) < len(wanted):
            ended = await self._ended.latest(request.group, partial(self._ask_ended, request.group)) or []
            known = {one["cluster"]: one for one in ended if one["cluster"] in wanted} | known
        return {str(cluster): row(record) for cluster, record in known.items()}

    async def arrivals(self, request: ArrivalsRequest) -> Record | None:
        rises = await self._rises(request.of, request.every, request.zone, request.group)
        if rises is None or request.id not in rises.rows:
            return None
        return {"every": rises.every, "starts": rises.starts} | rises.rows[request.id]

    async def breakdown(self, request: BreakdownRequest) -> Record | None:
        trends.check_kept(request.by, self._kept)
        work = partial(trends.ask_breakdown, self._asker, request.cluster, request.by, SHOWN_VALUES, request.group)
        return await self._breakdowns.latest((request.cluster, request.by, request.group), work)

    async def matches(self, request: MatchesRequest) -> Record | None:
        if (found := await self._found(request.search, request.cluster, request.group)) is None:
            return None
        members, hits = found.members.get(request.cluster, 0), found.hits.get(request.cluster, [])
        return {"points": found.points, "searched": found.searched, "members": members, "hits": hits}

    async def position(self, request: PositionRequest) -> Record:
        """How many of the newest members come before a page, and the `after` of the page before; null for the first."""
        place, count = place_of(request.after), request.limit + 1
        question = partial(LookBack, cluster=request.cluster, place=place, count=count, group=request.group)
        parts = await self._asker.every_shard(question, LookedBack)
        places = sorted(place for part in parts for place in part.places)
        return {
            "start": sum(part.before for part in parts),
            "total": sum(part.members for part in parts),
            "newer": cursor_of(places[-request.limit - 1]) if len(places) > request.limit else None,
        }

    async def events(self, request: EventsRequest) -> Record:
        return await self._history.call(
            lambda history: history.page(request.cluster, request.first, request.limit, request.group)
        )

    async def _rises(self, by: str, every: int | None, zone: str | None, group: str | None) -> trends.Rises | None:
        def periods(usual: int) -> Periods:
            with suppress(ValueError):  # a browser may know a zone that this machine does not
                return Periods.of(every or usual, zone)
            return Periods.of(every or usual)

        work = partial(trends.ask_rises, self._asker, periods, by, group)
        return await self._charts.latest((by, every, zone, group), work)

    async def _found(self, search: str, cluster: int | None, group: str | None) -> Found | None:
        if not (words := sorted(words_of(search))) or not self._kept:
            return Found(0, 0, {}, {})
        work = partial(ask_search, self._asker, self._shards, words, cluster, group)
        return await self._searches.latest((cluster, group, *words), work)

    async def _ask_ended(self, group: str | None) -> list[Record]:
        answer = await self._asker.owner(ListEnded(None, group), EndedListed, "the merge")
        return list(map(ended_record, answer.records))
