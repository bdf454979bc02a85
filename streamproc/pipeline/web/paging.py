"""One page of a cluster's members or of the outliers, put together from every shard's part of it."""

import math
import secrets
import struct
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from streamproc.engine.messages import Members, Place
from streamproc.pipeline.web.errors import Refusal

_CURSOR = struct.Struct(">dIHQ")

Fetch = Callable[[Place | None, int], Awaitable[Sequence[Members]]]  # each shard's first so many after a place


class Member(msgspec.Struct):
    id: str
    score: float
    time: float
    fields: msgspec.Raw
    group: str | msgspec.UnsetType = msgspec.UNSET


class Page(msgspec.Struct):
    members: list[Member]
    next: str | None


async def gather_page(fetch: Fetch, shards: int, cursor: str, limit: int, is_only: bool = False) -> Page:
    """`is_only` says that no later page is wanted, so that the shards need not remember this listing."""
    after = place_of(cursor) if cursor else Place(-math.inf, -1, 0, 0 if is_only else 1 + secrets.randbits(62))
    members: list[Member] = []
    while True:
        wanted = limit - len(members)
        parts = await fetch(after, min(wanted, 2 * wanted // shards + 16))  # twice a shard's share nearly always does
        if any(part.forgotten for part in parts):
            raise Refusal(410, "this listing has lapsed, as a shard moved or many newer ones began: start it again")
        by_shard = list(map(_rows, parts))
        rows = sorted((row for own in by_shard for row in own), key=lambda row: row[0])
        # Past the last row of a shard that has more, some of that shard's may be missing.
        ends = [own[-1][0] for own, part in zip(by_shard, parts, strict=True) if part.more]
        end = min(ends, default=None)
        taken = [row for row in rows if end is None or row[0] <= end][:wanted]
        members += [member for _, member in taken]
        if not ends and len(taken) == len(rows):
            return Page(members, None)
        after = taken[-1][0]._replace(listing=after.listing)
        if len(members) == limit:
            return Page(members, None if is_only else cursor_of(after))


def cursor_of(place: Place) -> str:
    return _CURSOR.pack(*place).hex()


def place_of(cursor: str) -> Place:
    try:
        return Place(*_CURSOR.unpack(bytes.fromhex(cursor)))
    except (ValueError, struct.error):
        raise Refusal(400, "after must be the `next` of the page before") from None


def _rows(part: Members) -> list[tuple[Place, Member]]:
    columns = part.ranks.tolist(), part.slots.tolist(), part.ids.to_strings(), part.scores.round(3).tolist()
    groups = [""] * len(part.slots) if part.groups is None else part.groups.to_strings()
    rows = zip(*columns, part.times.tolist(), part.kept.to_bytes(), groups, strict=True)
    return [
        (Place(rank, slot, part.shard), Member(name, score, time, msgspec.Raw(kept or b"{}"), group or msgspec.UNSET))
        for rank, slot, name, score, time, kept, group in rows
    ]
