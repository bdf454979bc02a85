"""A shard's stored state: numbered parts, each holding the slots and cells that changed since the one before.

Once old parts hold much that is out of date, each new part also carries a run of unchanged slots. When that sweep has
passed every slot, the parts before it are not needed. So no checkpoint is much larger than its changes.
Moments, the tree and the id index are not stored: they follow from the points.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine.codec import narrowed
from streamproc.engine.messages import NO_LABEL, UNSTAMPED
from streamproc.engine.shard.groups import UNSTORED, CellStore, GroupRows, Groups, cells_in
from streamproc.engine.shard.id_index import RowTexts, captions_of, index_all, texts_of, with_text_room, write_text
from streamproc.engine.shard.leaves import CELL, UNUSED, VACATED, add_member, free_cells
from streamproc.engine.shard.pages import reserve
from streamproc.engine.shard.points import (
    DEAD,
    FREE,
    LIVE,
    LIVE_COUNT,
    NAMED,
    NONE,
    REWRITTEN,
    TEXT_LIVE,
    TOMBSTONES,
    UNPUBLISHED,
    UNSAVED,
    USED,
    Points,
    enqueue,
    queued,
    with_precision,
    with_slots,
)
from streamproc.engine.shard.vectors import stored
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Bytes, Int32s, Ints, Records
from streamproc.kernels.jit import as_int, inlined, step

POINT_COLUMNS = ("time", "stamp", "group", "arrival", "cell", "label", "source", "state")
CELL_COLUMNS = (
    "uid",
    "origin",
    "membership",
    "halo",
    "score",
    "label",
    "nearest",
    "kind",
    "dimension",
    "copies",
    "steepness",
)
ROW_BYTES = 55  # stored for a slot, apart from its vector and text
PART_OVERHEAD = 16384  # bytes that a part counts for at least, so that many tiny parts are swept too
MOST_SWEPT_FOR_SMALL_ROWS = 4 << 20  # bytes
EXPIRED = -2  # as a touched slot's cell. All points can expire at once, and their whole rows would not fit in memory


class Part(NamedTuple):
    number: int
    data: bytes
    first_needed: int


class PartSeries(msgspec.Struct):
    """Where the series of parts stands."""

    number: int = 0  # of the next part
    first_needed: int = 0
    needed_bytes: int = 0
    sweep_start: int = NONE  # the part that began the running sweep
    sweep_slot: int = 0
    sweep_bytes: int = 0


class PartRows(msgspec.Struct, eq=False):
    slots: Int32s  # stored whole
    columns: dict[str, Records]
    ids: Texts
    kept: Texts
    vectors: Records  # of the live slots; float32 where that loses nothing
    touched: Int32s  # (3, n): slot, cell and label, where nothing else changed
    cells: Ints  # each among its group's
    cell_columns: dict[str, Records]
    vacated_means: Records | None = None  # of those cells that have no points to tell them; None before format 3
    captions: Texts | None = None  # None if all are empty
    cell_groups: Ints | None = None  # None, as is the next, if the part is older than groups
    groups: GroupRows | None = None

    @property
    def text_bytes(self) -> int:
        return sum(len(texts.data) for texts in (self.ids, self.kept, self.captions) if texts)


class Journal:
    """Chooses what goes into each part."""

    def __init__(self, progress: PartSeries) -> None:
        self.progress = progress

    def next_rows(self, points: Points, groups: Groups, state_bytes: int) -> PartRows:
        """The changes, which now count as saved. `record` must follow."""
        progress, changed = self.progress, queued(points, UNSAVED)
        rewritten = np.empty(len(changed), np.bool_)
        _mark_saved(points, groups.records, changed, rewritten)
        whole, touched = changed[rewritten], changed[~rewritten]
        begins = progress.sweep_start == NONE and progress.needed_bytes > 2 * state_bytes + 32 * PART_OVERHEAD
        if begins:
            progress.sweep_start, progress.sweep_slot, progress.sweep_bytes = progress.number, 0, 0
        unstored = np.arange(len(groups.names)) if begins else groups.flagged(UNSTORED)
        places = _changed_cells(groups, unstored, begins)
        groups.records["saved_arrivals"][unstored] = groups.records["arrivals"][unstored]
        groups.records["flags"][unstored] &= ~UNSTORED
        if progress.sweep_start != NONE:
            # By bytes, as a deleted point's row is far smaller than those that the sweep passes.
            row_bytes = state_bytes // max(1, int(points.counters[NAMED])) + 1
            live = int(np.count_nonzero(points.records["state"][whole] == LIVE))
            others = (
                ROW_BYTES * (len(whole) - live) + min(16 * len(touched), MOST_SWEPT_FOR_SMALL_ROWS) + 4 * PART_OVERHEAD
            )
            length = 2 * (live + others // max(ROW_BYTES, row_bytes)) + 1
            start, progress.sweep_slot = (
                progress.sweep_slot,
                min(progress.sweep_slot + length, int(points.counters[USED])),
            )
            whole = np.union1d(whole, np.arange(start, progress.sweep_slot))
        return gather_rows(points, groups, whole, touched, places, unstored)

    def record(self, points: Points, rows: PartRows, other_bytes: int) -> int:
        """Count a part in, with what it holds besides its rows. Returns its number."""
        progress = self.progress
        size = PART_OVERHEAD + rows.vectors.nbytes + rows.touched.nbytes + rows.text_bytes
        size += ROW_BYTES * len(rows.slots) + CELL.itemsize * len(rows.cells) + other_bytes
        size += sum(each.nbytes for each in (rows.vacated_means, rows.groups) if each is not None)
        progress.needed_bytes += size
        progress.sweep_bytes += size
        if progress.sweep_start != NONE and progress.sweep_slot == points.counters[USED]:
            progress.first_needed, progress.needed_bytes = progress.sweep_start, progress.sweep_bytes
            progress.sweep_start = NONE
        progress.number += 1
        return progress.number - 1


def _changed_cells(groups: Groups, chosen: Ints, all_count: bool) -> Ints:
    """The places of these groups' cells that differ from those saved, and now count as saved."""
    places = groups.places(chosen)
    now, saved, is_touched = groups.store.records, groups.saved_cells, np.empty(len(places), np.bool_)
    _compare_rows(now[:, None].view(np.uint8), saved[:, None].view(np.uint8), places, is_touched)
    touched = places[is_touched]
    differs = np.any([now[name][touched] != saved[name][touched] for name in CELL_COLUMNS], axis=0)
    saved[touched] = now[touched]
    return places if all_count else touched[differs]


@step
def _compare_rows(first: Bytes, second: Bytes, rows: Ints, differ: Bools) -> None:
    for place, row in enumerate(rows):
        bits = np.uint8(0)
        for column in range(first.shape[1]):
            bits |= first[row, column] ^ second[row, column]
        differ[place] = bits != 0


def gather_rows(points: Points, groups: Groups, whole: Ints, touched: Ints, places: Ints, chosen: Ints) -> PartRows:
    """These slots, the cells in these places, and these groups."""
    records, store, owners = points.records, groups.store, groups.owners(places)
    columns = {name: records[name][whole] for name in POINT_COLUMNS}
    live = columns["state"] == LIVE
    vectors = stored(points.vectors).take(whole[live], axis=0)
    captions = captions_of(points, whole, live)
    touches = np.empty((3, len(touched)), np.int32)
    _read_touches(points, touched, touches)
    return PartRows(
        whole.astype(np.int32),
        columns,
        *texts_of(points, whole, with_kept=live),
        narrowed(vectors),
        touches,
        places - store.starts[owners],
        {name: store.records[name][places] for name in CELL_COLUMNS},
        narrowed(store.moments.mean[places[store.records["kind"][places] == VACATED]]),
        captions if len(captions.data) else None,
        owners,
        groups.rows(chosen),
    )


def scatter_rows(points: Points, groups: Groups, rows: PartRows) -> Points:
    """Write stored rows back. After the last of them, `rebuild` makes the shard usable."""
    slots, touched = rows.slots.astype(np.int64), rows.touched[0]
    used = int(max(points.counters[USED], slots.max(initial=NONE) + 1, touched.max(initial=NONE) + 1))
    points = with_text_room(with_slots(points, used), rows.text_bytes)
    points.counters[USED] = used
    _write_touches(points, rows.touched)
    for name, column in rows.columns.items():
        points.records[name][slots] = column
    if len(rows.vectors):  # an app that never stored a point may have had other dimensions
        points, vectors = with_precision(points, rows.vectors)
        stored(points.vectors)[slots[rows.columns["state"] == LIVE]] = vectors
    _write_texts(points, slots, RowTexts.of(rows.ids, rows.kept, rows.captions, 0, len(slots)))
    _scatter_cells(groups, rows)
    return points


def _scatter_cells(groups: Groups, rows: PartRows) -> None:
    if rows.groups is not None:
        groups.restore(rows.groups)
    owners = np.zeros(len(rows.cells), np.int64) if rows.cell_groups is None else rows.cell_groups
    sizes = np.zeros(len(groups.records), np.int64)
    np.maximum.at(sizes, owners, rows.cells + 1)
    groups.reserve(np.arange(len(sizes)), sizes)  # all count as unused until `rebuild`
    store = groups.store
    places = store.starts[owners] + rows.cells
    for name, column in rows.cell_columns.items():
        store.records[name][places] = column
    vacated = places[rows.cell_columns["kind"] == VACATED]
    if rows.vacated_means is None:
        store.records["kind"][vacated] = UNUSED
    elif len(vacated):
        store.moments.mean[vacated] = rows.vacated_means


def rebuild(points: Points, groups: Groups) -> Points:
    named = int(np.count_nonzero(points.records["state"][: points.counters[USED]] != FREE))
    size = max(16, 1 << int(named / 0.7).bit_length())
    points = points._replace(table=reserve((size,), np.int64, 8 * size))
    index_all(points)
    store = groups.store
    store.records["head"], vacated = NONE, store.records["kind"] == VACATED
    store.moments.mean[~vacated] = 0
    _gather_members(points, store)
    store.records["changes"] *= store.records["dimension"] == 0  # format 1's leaves are all due for review
    store.records["kind"][(store.moments.weight == 0) & ~vacated] = UNUSED
    for group in groups.all().tolist():
        free_cells(groups.cells(group), np.zeros(0, np.int64))
    groups.resume()
    return points


@inlined
def _has_expired(points: Points, slot: int) -> bool:
    return bool(points.records[slot]["state"] == DEAD and points.records[slot]["stamp"] == UNSTAMPED)


@step
def _read_touches(points: Points, slots: Ints, touches: Int32s) -> None:
    for row in range(len(slots)):
        point = points.records[slots[row]]
        touches[0, row], touches[2, row] = slots[row], point["label"]
        touches[1, row] = EXPIRED if _has_expired(points, slots[row]) else point["cell"]


@step
def _write_touches(points: Points, touches: Int32s) -> None:
    for row in range(touches.shape[1]):
        point = points.records[touches[0, row]]
        point["cell"], point["label"] = touches[1, row], touches[2, row]
        if point["cell"] == EXPIRED:
            points.counters[TEXT_LIVE] -= as_int(point["kept_length"]) + as_int(point["caption_length"])
            point["caption_length"] = 0
            point["cell"], point["state"], point["stamp"], point["kept_length"] = NONE, DEAD, UNSTAMPED, 0


@step
def _mark_saved(points: Points, groups: Records, slots: Ints, rewritten: Bools) -> None:
    for row in range(len(slots)):
        point = points.records[slots[row]]
        # A label shows that the slot holds an upsert, and the arrival that an earlier part has it.
        is_stored = point["label"] != NO_LABEL and point["group"] != NONE
        is_stored = is_stored and (groups[point["group"]]["saved_arrivals"] - point["arrival"]) & 0x80000000 == 0
        rewritten[row] = point["flags"] & REWRITTEN != 0 and not (is_stored and _has_expired(points, slots[row]))
        point["flags"] &= ~(REWRITTEN | 1 << UNSAVED)
    points.counters[UNSAVED] = 0


@step
def _write_texts(points: Points, slots: Ints, texts: RowTexts) -> None:
    for row in range(len(slots)):
        write_text(points, slots[row], texts, row)


@step
def _gather_members(points: Points, store: CellStore) -> None:
    for slot in range(points.counters[USED]):
        point = points.records[slot]
        if point["state"] == LIVE:
            add_member(points, cells_in(store, as_int(point["group"])), slot, as_int(point["cell"]))
            store.groups[point["group"]]["live"] += 1
            point["flags"] &= ~(1 << UNSAVED)
            points.counters[UNSAVED] = 0
            points.counters[LIVE_COUNT] += 1
        elif point["state"] == DEAD:
            enqueue(points, TOMBSTONES, slot)
            if point["label"] != NO_LABEL:
                enqueue(points, UNPUBLISHED, slot)
