"""The questions behind counts and breakdowns, and how their owners answer."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.engine.trends.counts import Counted, Lineage, Periods, Selection
from streamproc.pipeline.web.protocol import Worker

MAX_ROWS = 250_000  # of counts in one answer
MAX_VALUES = 10_000  # of a field, in one shard's answer
MAX_VALUE_BYTES = 1 << 20  # of them all
_MEMBERS_AT_ONCE = 50_000  # whose kept fields are copied while their shard waits


class AskLineage(msgspec.Struct, frozen=True, tag=True):
    group: str | None = None  # None for all


class ToldLineage(msgspec.Struct, frozen=True, tag=True):
    lineage: Lineage


class CountPoints(msgspec.Struct, frozen=True, tag=True):
    shards: list[int]
    periods: Periods
    selection: Selection


class PointsCounted(msgspec.Struct, frozen=True, tag=True):
    shard: int
    counted: Counted | None  # None if it has over MAX_ROWS


class BreakDown(msgspec.Struct, frozen=True, tag=True):
    shards: list[int]
    cluster: int
    field: str
    group: str | None = None


class BrokenDown(msgspec.Struct, frozen=True, tag=True):
    shard: int
    members: int
    values: dict[bytes, int]  # as JSON; only the commonest, if there are too many


TrendQuestion = AskLineage | CountPoints | BreakDown
TrendAnswer = ToldLineage | PointsCounted | BrokenDown


def trend_answers(worker: Worker, question: TrendQuestion) -> Iterator[TrendAnswer]:
    """One answer for each thing asked about that this worker owns. Blocks."""
    match question:
        case AskLineage(group) if (overview := worker.overview()) is not None:
            yield ToldLineage(overview.lineage if group is None else overview.lineage_of(group))
        case CountPoints(shards, periods, selection):
            for index in shards:  # one at a time, so that the worker goes on in between
                for counted in worker.read_shards(lambda shard: shard.counts(periods, selection), [index]).values():
                    yield PointsCounted(index, counted if len(counted.tally) <= MAX_ROWS else None)
        case BreakDown(shards, cluster, field, group):
            yield from filter(None, (_break_down(worker, index, cluster, field, group) for index in shards))


def _break_down(worker: Worker, index: int, cluster: int, field: str, group: str | None) -> BrokenDown | None:
    slots = worker.read_shards(lambda shard: shard.sampler_of(group).members(cluster), [index]).get(index)
    if slots is None:
        return None

    def kept(start: int, shard: Shard) -> Texts:
        sampler = shard.sampler_of(group)
        run = sampler.labelled(slots[start : start + _MEMBERS_AT_ONCE])
        return sampler.kept(run[sampler.labels(run) == cluster])

    one_field = msgspec.defstruct("Field", [("value", msgspec.Raw, msgspec.Raw(b"null"))], rename={"value": field})
    decode, values, members = msgspec.json.Decoder(one_field).decode, Counter[bytes](), 0
    for start in range(0, len(slots), _MEMBERS_AT_ONCE):
        if (texts := worker.read_shards(partial(kept, start), [index]).get(index)) is None:
            return None
        for fields, count in Counter(texts.to_bytes()).items():
            values[bytes(msgspec.structs.astuple(decode(fields or b"{}"))[0])] += count
        members, values = members + len(texts), _commonest(values)
    return BrokenDown(index, members, values)


def _commonest(values: Counter[bytes]) -> Counter[bytes]:
    commonest = values.most_common(MAX_VALUES)
    room = np.searchsorted(np.cumsum([len(value) for value, _ in commonest]), MAX_VALUE_BYTES)
    return Counter(dict(commonest[:room]))
