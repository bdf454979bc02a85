"""Rejects for the points that a shard refuses. A block holds no records, so those are read again from the input."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine.messages import Refusal
from streamproc.engine.spelling import ids_within_groups
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.fetch import Fetch, Reject, RejectCode
from streamproc.pipeline.records.layout import BY_KEY
from streamproc.pipeline.tasks.route import Rejected, written_back
from streamproc.pipeline.wire.blocks import Block

_MAX_IDS_BYTES = 64_000

# Of the records at these rising offsets of an input partition, each that can still be read.
ReadBack = Callable[[int, Sequence[int]], Iterable[Fetch]]


class Refused(NamedTuple):
    """A record of which one shard refused some points, all for one cause."""

    partition: int
    offset: int
    stamp: int
    code: RejectCode
    reason: str
    ids: list[str]


def refused_records(config: WorkerConfig, block: Block, refusals: Mapping[int, Refusal]) -> list[Refused]:
    rows, batch = np.array(sorted(refusals)), block.batch
    places = zip(*(column[rows].tolist() for column in (batch.sources, block.offsets, batch.stamps)), strict=True)
    ids: dict[tuple[int, int, int, RejectCode], list[str]] = {}
    for row, (partition, offset, stamp), name in zip(
        rows.tolist(), places, batch.ids.take(rows).to_strings(), strict=True
    ):
        ids.setdefault((partition, offset, stamp, refusals[row]), []).append(name)
    reasons = _reasons(config)
    return [Refused(*record, reasons[record[-1]], names) for record, names in ids.items()]


def _reasons(config: WorkerConfig) -> dict[RejectCode, str]:
    layout = config.layout
    fields = ("tenant",) if layout.group_by == BY_KEY else layout.group_by
    return {
        "regrouped": "its id is that of a point in another group. If each group has its own ids, start a new app "
        f"with --id {ids_within_groups(fields, layout.id_fields)}; if points may change groups, use --allow-regrouping",
        "too_many_groups": f"its group is new, and the app has the {config.settings.max_groups:,} groups "
        "that --max-groups allows",
    }


def as_rejects(topic: str, refused: Sequence[Refused], read_back: ReadBack) -> Iterator[Rejected]:
    """One reject for each. Blocks. A record that is gone from `topic` gets an empty value, which deletes nothing."""
    for partition, group in groupby(sorted(refused), attrgetter("partition")):
        waiting: dict[tuple[int, int], list[Refused]] = {}
        for each in group:
            waiting.setdefault((each.offset, each.stamp), []).append(each)
        for fetch in read_back(partition, [offset for offset, _ in waiting]):
            # With another timestamp, it is a record of a topic that was made again.
            found = waiting.pop((fetch.offsets.item(), fetch.stamps.item()), ())
            yield from (_reject(topic, fetch, each) for each in found)
        for (offset, stamp), lost in waiting.items():
            stand_in = Fetch(partition, 0, [None], [b""], np.array([offset]), np.array([stamp]))
            yield from (_reject(topic, stand_in, each, ("streamproc.truncated", b"true")) for each in lost)


def _reject(topic: str, fetch: Fetch, refused: Refused, *headers: tuple[str, bytes]) -> Rejected:
    """It lists the ids, as the other points of a packed record may have been stored."""
    ids = refused.ids
    while len(listed := msgspec.json.encode(ids)) > _MAX_IDS_BYTES:
        ids = ids[: len(ids) // 2]
    facts = [("streamproc.points", b"%d" % len(refused.ids)), ("streamproc.ids", listed)]
    return written_back(topic, fetch, Reject(0, refused.offset, refused.code, refused.reason), [*facts, *headers])
