"""The routes that count points: over time, and by a kept field."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from aiohttp import web

from streamproc.engine.messages import OUTLIER
from streamproc.engine.trends.counts import DAY, Counted, Lineage, Periods, Selection
from streamproc.engine.trends.rises import CHART_PERIODS, chart_period, rises
from streamproc.errors import UserError
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.errors import Refusal, json_response
from streamproc.pipeline.web.parameters import MAX_ID, page_limit, whole_number
from streamproc.pipeline.web.trend_questions import (
    MAX_ROWS,
    AskLineage,
    BreakDown,
    BrokenDown,
    CountPoints,
    PointsCounted,
    ToldLineage,
)
from streamproc.units import parse_duration

PASS_SECONDS = 20.0  # for an answer that looks at every point


class Rises(NamedTuple):
    every: int
    starts: list[int]
    rows: dict[int, dict[str, Any]]  # `rise` and `counts`, by cluster or theme


async def ask_lineage(asker: Asker, group: str | None) -> Lineage:
    return (await asker.owner(AskLineage(group), ToldLineage, "the merge")).lineage


async def ask_counts(asker: Asker, periods: Periods, selection: Selection) -> Counted:
    """Of all shards. Raises Refusal."""
    question = partial(CountPoints, periods=periods, selection=selection)
    answers = await asker.every_shard(question, PointsCounted, PASS_SECONDS)
    parts = [answer.counted for answer in answers if answer.counted is not None]
    if len(parts) < len(answers) or len((counted := Counted.total(parts)).tally) > MAX_ROWS:
        raise Refusal(
            413, f"that is over {MAX_ROWS:,} rows: narrow it with every, since, until, group, cluster or theme"
        )
    return counted


async def counts(asker: Asker, request: web.Request, group: str | None) -> web.Response:
    periods, by = _periods(request, DAY), request.query.get("by") or "cluster"
    wanted = whole_number(request, "cluster", OUTLIER, MAX_ID), whole_number(request, "theme", 0, MAX_ID)
    try:
        selection = Selection.of(await ask_lineage(asker, group), *wanted, by, group)
    except ValueError as error:
        raise Refusal(400, str(error)) from error
    counted = await ask_counts(asker, periods, selection)

    def respond() -> web.Response:
        return json_response([row._asdict() for row in counted.rows(periods, by)])

    response = await asyncio.to_thread(respond)
    if counted.exact_from > -math.inf:
        response.headers["Streamproc-Exact-From"] = str(int(counted.exact_from))
    return response


async def trends(asker: Asker, request: web.Request, group: str | None) -> web.Response:
    every, starts, rows = await ask_rises(asker, partial(_periods, request), "cluster", group)
    ranked = sorted(({"cluster": cluster} | row for cluster, row in rows.items()), key=lambda row: -row["rise"])
    return json_response({"every": every, "starts": starts, "clusters": ranked})


async def ask_rises(asker: Asker, periods_of: Callable[[int], Periods], by: str, group: str | None) -> Rises:
    """`periods_of` is given the period that suits the stream's age. Raises Refusal."""
    lineage = await ask_lineage(asker, group)
    periods = periods_of(chart_period(lineage.newest - lineage.earliest))
    last = int(periods.numbers(np.array([math.floor(lineage.newest)]))[0]) if math.isinf(periods.last) else periods.last
    periods = msgspec.structs.replace(periods, first=last - CHART_PERIODS + 1, last=last)
    numbers = np.arange(periods.first, last + 1, dtype=np.int64)
    ids = sorted(lineage.themes if by == "cluster" else {one for one in lineage.themes.values() if one is not None})
    counted = await ask_counts(asker, periods, Selection.of(lineage, by=by, group=group))
    table, factors = rises(counted, int(numbers[0]), ids)
    groups = (dict.fromkeys(ids, group) if group else lineage.groups) if by == "cluster" else {}
    rows = {
        number: {"rise": rise, "counts": row} | ({"group": groups[number]} if groups.get(number) else {})
        for number, rise, row in zip(ids, factors.round(2).tolist(), table.tolist(), strict=True)
    }
    return Rises(periods.every, periods.starts(numbers).tolist(), rows)


async def breakdown(
    asker: Asker, request: web.Request, cluster: int, group: str | None, kept: Sequence[str]
) -> web.Response:
    field, limit = request.query.get("by", ""), page_limit(request)
    check_kept(field, kept)
    return json_response(await ask_breakdown(asker, cluster, field, limit, group))


def check_kept(field: str, kept: Sequence[str]) -> None:
    if field not in kept:
        raise Refusal(400, f"by must be a field that --keep names: {', '.join(kept) or 'this app keeps none'}")


async def ask_breakdown(asker: Asker, cluster: int, field: str, limit: int, group: str | None) -> dict[str, Any]:
    question = partial(BreakDown, cluster=cluster, field=field, group=group)
    parts = await asker.every_shard(question, BrokenDown, PASS_SECONDS)
    members, values = sum(part.members for part in parts), Counter[bytes]()
    for part in parts:
        values.update(part.values)
    shown = sorted(values.items(), key=lambda item: (-item[1], item[0]))[:limit]
    return {
        "by": field,
        "members": members,
        "values": [{"value": msgspec.Raw(value), "count": count} for value, count in shown],
        "other": members - sum(count for _, count in shown),
        "exact": values.total() == members,
    }


def _periods(request: web.Request, usual: int) -> Periods:
    every, zone, since, until = (request.query.get(name) or None for name in ("every", "time_zone", "since", "until"))
    try:
        return Periods.of(parse_duration(every, "every") if every else usual, zone, since, until)
    except (ValueError, UserError) as error:
        raise Refusal(400, str(error)) from error
