"""Applying revisions to the stored points. Finding each new vector its cell comes after, in `learner`."""

from typing import NamedTuple

from streamproc.engine.messages import DIRECT, NO_LABEL, OUTLIER
from streamproc.engine.shard.groups import CellStore, cells_in, note_revision
from streamproc.engine.shard.id_index import LOOKAHEAD, RowTexts, claim_slot, find, hash_ahead, same_bytes, write_text
from streamproc.engine.shard.leaves import remove_member
from streamproc.engine.shard.points import (
    DEAD,
    LIVE,
    LIVE_COUNT,
    NONE,
    OVERWRITES,
    TOMBSTONES,
    UNPUBLISHED,
    Points,
    enqueue,
    mark_rewritten,
)
from streamproc.engine.shard.vectors import Vectors, differ
from streamproc.engine.shard.vectors import store as store_vector
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints
from streamproc.kernels.jit import as_int, inlined, step

RESTATED = 1 << 4  # a point's flag: its label must be published again, though its cluster may be the same


REFUSED = -2  # in place of a slot


class Revisions(NamedTuple):
    """The columns of a `Batch`, with each upsert's group by number, or NONE if there is no room for it."""

    deleted: Bools
    times: Floats
    stamps: Ints
    sources: Int32s
    groups: Int32s


@inlined
def _leave_group(points: Points, store: CellStore, slot: int) -> None:
    group = as_int(points.records[slot]["group"])
    if points.records[slot]["cell"] != NONE:
        remove_member(points, cells_in(store, group), slot)
    points.counters[LIVE_COUNT] -= 1
    store.groups[group]["live"] -= 1
    note_revision(store, group)


@inlined
def delete_point(points: Points, store: CellStore, slot: int) -> None:
    point = points.records[slot]
    if point["state"] == LIVE:
        _leave_group(points, store, slot)
    point["state"] = DEAD
    mark_rewritten(points, slot)
    enqueue(points, UNPUBLISHED, slot)
    enqueue(points, TOMBSTONES, slot)


@inlined
def restate_point(points: Points, slot: int) -> int:
    """Returns 1 if there was a label to publish again."""
    if points.records[slot]["label"] == NO_LABEL:
        return 0
    points.records[slot]["flags"] |= RESTATED
    enqueue(points, UNPUBLISHED, slot)
    return 1


@inlined
def _is_overtaken(points: Points, slot: int, stamp: int, deleted: bool, source: int) -> bool:
    """Log order wins within a source. Across them the later stamp wins, then a delete, then the higher source."""
    point = points.records[slot]
    if source == point["source"] or source == DIRECT:
        return False
    if stamp != point["stamp"]:
        return bool(stamp < point["stamp"])
    if deleted != (point["state"] == DEAD):
        return not deleted
    return bool(source < point["source"])


@inlined
def _write_texts(points: Points, slot: int, texts: RowTexts, row: int) -> int:
    """Returns 1 if that made a published label out of date."""
    point, start = points.records[slot], texts.kept_bounds[row]
    length, held = texts.kept_bounds[row + 1] - start, point["text"] + as_int(point["id_length"])
    same_length = point["id_length"] > 0 and point["kept_length"] == length
    same_kept = same_length and same_bytes(points.text, held, texts.kept, start, length)
    if not same_kept or point["caption_length"] or texts.caption_bounds[row + 1] > texts.caption_bounds[row]:
        write_text(points, slot, texts, row)
    return 0 if same_kept else restate_point(points, slot)


@inlined
def _store_point(points: Points, store: CellStore, slot: int, group: int, vectors: Vectors, row: int) -> int:
    """Returns how often that made a published label out of date."""
    point, restated = points.records[slot], 0
    points.counters[OVERWRITES] += point["state"] == LIVE
    if point["group"] != group:
        restated += restate_point(points, slot)
        if point["state"] == LIVE:
            _leave_group(points, store, slot)
            point["state"] = DEAD
    elif point["cell"] != NONE and differ(points.vectors, slot, vectors, row):
        remove_member(points, cells_in(store, group), slot)
    if point["cell"] == NONE and point["label"] == OUTLIER:  # it has moved, and so has its score
        restated += restate_point(points, slot)
    store_vector(points.vectors, slot, vectors, row)
    record = store.groups[group]
    points.counters[LIVE_COUNT] += point["state"] != LIVE
    record["live"] += point["state"] != LIVE
    record["arrivals"] += 1
    point["state"], point["group"], point["arrival"] = LIVE, group, record["arrivals"]
    mark_rewritten(points, slot)
    return restated


@step
def apply_revisions(
    points: Points,
    store: CellStore,
    texts: RowTexts,
    vectors: Vectors,
    rows: Revisions,
    may_regroup: bool,
    now: float,
    slots: Ints,
) -> tuple[int, int, int]:
    """Leaves in `slots` where each upsert went, or REFUSED, and NONE for other rows.

    Returns how many rows were overtaken, deleted an unknown id, and made a published label out of date.
    """
    overtaken = unknown = restated = 0
    for row in range(len(slots)):
        if row % LOOKAHEAD == 0:
            hash_ahead(points, texts.ids, texts.id_bounds[row:], slots[row : row + LOOKAHEAD])
        hashed, slots[row], deleted, stamp = slots[row], NONE, rows.deleted[row], rows.stamps[row]
        slot = find(points, hashed, texts.ids, texts.id_bounds[row], texts.id_bounds[row + 1])
        holder = as_int(
            points.records[slot]["group"] if slot != NONE and points.records[slot]["state"] == LIVE else NONE
        )
        group = holder if deleted else as_int(rows.groups[row])
        # Before the stamps are compared, or the older of two tenants' points with one id would be lost in silence.
        if not deleted and (group == NONE or not (holder in (NONE, group) or may_regroup)):
            slots[row] = REFUSED
            continue
        is_overtaken = slot != NONE and _is_overtaken(points, slot, stamp, deleted, rows.sources[row])
        if group != NONE:
            record = store.groups[group]
            record["upserts"] += not deleted
            record["tombstones"] += deleted
            record["overtaken"] += is_overtaken
            note_revision(store, group)
        if is_overtaken:
            overtaken += 1
            continue
        if slot == NONE:
            slot = claim_slot(points, hashed)
            unknown += int(deleted)
        restated += _write_texts(points, slot, texts, row)
        point = points.records[slot]
        point["stamp"], point["source"] = stamp, rows.sources[row]
        if deleted:
            delete_point(points, store, slot)
            continue
        restated += _store_point(points, store, slot, group, vectors, row)
        point["time"], slots[row] = rows.times[row], slot
        credible = min(rows.times[row], stamp / 1000, now) if stamp > 0 else rows.times[row]
        store.groups[group]["newest"] = max(store.groups[group]["newest"], credible)
    return overtaken, unknown, restated
