"""From a point's id to its slot: an open-addressed table, over ids that lie end to end in one byte array.

An entry is 0, or 31 bits of hash above `slot + 1`. The hash's top bits choose the place, so growing is sequential.
"""

from typing import NamedTuple

import numpy as np

from streamproc.engine.messages import NO_LABEL, UNSTAMPED
from streamproc.engine.shard.pages import moved, release, reserve
from streamproc.engine.shard.points import (
    DEAD,
    FIRST_FREE,
    FREE,
    NAMED,
    NONE,
    SINK,
    TEXT_LIVE,
    TEXT_USED,
    TOMBSTONES,
    USED,
    Points,
    mark_rewritten,
    slot_bytes,
    with_slots,
)
from streamproc.engine.texts import Texts, copy_bytes, hash_id
from streamproc.kernels.arrays import Bools, Bytes, Ints
from streamproc.kernels.jit import as_int, inlined, step

LOOKAHEAD = 256  # ids
STALE_SHARE = 1 / 6  # of a shard's bytes, which text that was replaced or deleted may add
_SLOT_BITS = 0xFFFFFFFF


class RowTexts(NamedTuple):
    """What some rows' points keep as text, as kernels take it."""

    ids: Bytes
    id_bounds: Ints
    kept: Bytes
    kept_bounds: Ints
    captions: Bytes
    caption_bounds: Ints

    @classmethod
    def of(cls, ids: Texts, kept: Texts, captions: Texts | None, start: int, stop: int) -> "RowTexts":
        rows, captions = slice(start, stop + 1), captions or Texts.blank(stop)
        return cls(ids.data, ids.bounds[rows], kept.data, kept.bounds[rows], captions.data, captions.bounds[rows])

    @property
    def nbytes(self) -> int:
        return sum(int(bounds[-1] - bounds[0]) for bounds in (self.id_bounds, self.kept_bounds, self.caption_bounds))


def with_room(points: Points, count: int, text_bytes: int) -> Points:
    """The same points, able to take `count` new ids with this much text. Those given must not be used again."""
    points = with_text_room(with_slots(points, int(points.counters[NAMED]) + count), text_bytes)
    size = len(points.table)
    while 0.7 * size < points.counters[NAMED] + count:
        size *= 2
    if size == len(points.table):
        return points
    grown = points._replace(table=reserve((size,), np.int64, 8 * size))
    _copy_entries(points.table, grown.table)
    return grown


def with_text_room(points: Points, text_bytes: int) -> Points:
    counters = points.counters
    # In proportion to the slots too, which keeps sorting them rare, even when few of them are in use.
    allowed = int(STALE_SHARE * (counters[TEXT_LIVE] + counters[NAMED] * slot_bytes(points)) + counters[USED])
    if counters[TEXT_USED] - counters[TEXT_LIVE] > allowed:
        _compact_text(points, np.argsort(points.records["text"][: counters[USED]]))
        release(points.text, int(counters[TEXT_USED]) + allowed + text_bytes, len(points.text))
    needed = int(counters[TEXT_USED]) + text_bytes
    if needed <= len(points.text):
        return points
    return points._replace(text=moved(points.text, 2 * needed, counters[TEXT_USED]))


def find_slots(points: Points, ids: Texts) -> Ints:
    slots = np.empty(len(ids), np.int64)
    _find_all(points, ids.data, ids.bounds, slots)
    return slots


def texts_of(points: Points, slots: Ints, with_kept: Bools | bool = True) -> tuple[Texts, Texts]:
    """The slots' ids, and the kept bytes of those that `with_kept` marks."""
    starts, id_lengths, kept_lengths = np.empty((3, len(slots)), np.int64)
    _locate_texts(points, slots, starts, id_lengths, kept_lengths)
    kept_lengths *= with_kept
    return Texts.gather(points.text, starts, id_lengths), Texts.gather(points.text, starts + id_lengths, kept_lengths)


def captions_of(points: Points, slots: Ints, wanted: Bools | bool = True) -> Texts:
    """What the slots' points say, as far as it is stored; empty where `wanted` is false."""
    starts, lengths = np.empty((2, len(slots)), np.int64)
    _locate_captions(points, slots, starts, lengths)
    return Texts.gather(points.text, starts, lengths * wanted)


@inlined
def home(index: Ints, hashed: int) -> int:
    return hashed * len(index) >> 31


@inlined
def same_bytes(first: Bytes, start: int, second: Bytes, other_start: int, length: int) -> bool:
    differing = 0
    for at in range(length):
        differing |= first[start + at] ^ second[other_start + at]
    return differing == 0


@inlined
def find(points: Points, hashed: int, data: Bytes, start: int, stop: int) -> int:
    index = points.table
    place = home(index, hashed)
    while index[place] != 0:
        if index[place] >> 32 == hashed:
            slot: int = (index[place] & _SLOT_BITS) - 1
            point, length = points.records[slot], stop - start
            if point["id_length"] == length and same_bytes(points.text, point["text"], data, start, length):
                return slot
        place = (place + 1) & (len(index) - 1)
    return NONE


@inlined
def _insert(index: Ints, entry: int) -> None:
    place = home(index, entry >> 32)
    while index[place] != 0:
        place = (place + 1) & (len(index) - 1)
    index[place] = entry


@inlined
def claim_slot(points: Points, hashed: int) -> int:
    """A dead, unpublished slot for a new id, whose text the caller must write."""
    counters = points.counters
    slot: int = counters[FIRST_FREE]
    if slot == NONE:
        slot = counters[USED]
        counters[USED] += 1
    else:
        counters[FIRST_FREE] = points.records[slot]["next"]
    point = points.records[slot]
    point["state"], point["cell"], point["label"] = DEAD, NONE, NO_LABEL
    point["hash"], point["group"] = hashed, NONE
    _insert(points.table, hashed << 32 | slot + 1)
    counters[NAMED] += 1
    return slot


@inlined
def write_text(points: Points, slot: int, texts: RowTexts, row: int) -> None:
    ids, id_bounds, kept, kept_bounds, captions, caption_bounds = texts
    point = points.records[slot]
    id_length, kept_length = id_bounds[row + 1] - id_bounds[row], kept_bounds[row + 1] - kept_bounds[row]
    caption_length = caption_bounds[row + 1] - caption_bounds[row]
    start, length = point["text"], id_length + kept_length + caption_length
    if length > _text_length(points, slot):
        start = points.counters[TEXT_USED]
        points.counters[TEXT_USED] += length
    copy_bytes(ids, id_bounds[row], points.text, start, id_length)
    copy_bytes(kept, kept_bounds[row], points.text, start + id_length, kept_length)
    copy_bytes(captions, caption_bounds[row], points.text, start + id_length + kept_length, caption_length)
    points.counters[TEXT_LIVE] += length - _text_length(points, slot)
    point["text"], point["id_length"], point["kept_length"] = start, id_length, kept_length
    point["caption_length"] = caption_length


@inlined
def _text_length(points: Points, slot: int) -> int:
    point = points.records[slot]
    return as_int(point["id_length"]) + as_int(point["kept_length"]) + as_int(point["caption_length"])


@inlined
def _entry_of(points: Points, slot: int) -> int:
    return as_int(points.records[slot]["hash"]) << 32 | slot + 1


@inlined
def _release_slot(points: Points, slot: int) -> None:
    index, mask, entry = points.table, len(points.table) - 1, _entry_of(points, slot)
    hole = home(index, entry >> 32)
    while index[hole] != entry:
        hole = (hole + 1) & mask
    # Pull later entries back over the hole, so that the table never fills with markers.
    place = (hole + 1) & mask
    while index[place] != 0:
        if (place - home(index, index[place] >> 32)) & mask >= (place - hole) & mask:
            index[hole], hole = index[place], place
        place = (place + 1) & mask
    index[hole] = 0
    point = points.records[slot]
    points.counters[TEXT_LIVE] -= _text_length(points, slot)
    points.counters[NAMED] -= 1
    point["state"], point["id_length"], point["kept_length"], point["next"] = FREE, 0, 0, points.counters[FIRST_FREE]
    points.counters[FIRST_FREE], point["caption_length"] = slot, 0
    mark_rewritten(points, slot)


@step
def release_tombstones(points: Points) -> None:
    """Free the dead points whose tombstone is out, and which no record still to come could overtake."""
    remaining = 0
    for place in range(points.counters[TOMBSTONES]):
        slot = as_int(points.queues[TOMBSTONES, place])
        point = points.records[slot]
        if point["state"] == DEAD and (point["label"] != NO_LABEL or point["stamp"] != UNSTAMPED):
            points.queues[TOMBSTONES, remaining] = slot
            remaining += 1
        else:
            point["flags"] &= ~(1 << TOMBSTONES)
            if point["state"] == DEAD:
                _release_slot(points, slot)
    points.counters[TOMBSTONES] = remaining


@step
def index_all(points: Points) -> None:
    """Fill an empty index, and the free list, from the records."""
    for slot in range(points.counters[USED]):
        if points.records[slot]["state"] == FREE:
            points.records[slot]["next"], points.counters[FIRST_FREE] = points.counters[FIRST_FREE], slot
        else:
            point = points.records[slot]
            point["hash"] = hash_id(points.text, point["text"], point["text"] + as_int(point["id_length"]))
            _insert(points.table, _entry_of(points, slot))
            points.counters[NAMED] += 1


@step
def _copy_entries(index: Ints, grown: Ints) -> None:
    for entry in index:
        if entry != 0:
            _insert(grown, entry)


@step
def _compact_text(points: Points, slots: Ints) -> None:
    """Close the gaps in place. The slots come in the order of their text."""
    used = 0
    for slot in slots:
        point, length = points.records[slot], _text_length(points, slot)
        copy_bytes(points.text, point["text"], points.text, used, length)
        point["text"] = used
        used += length
    points.counters[TEXT_USED] = used


@step
def hash_ahead(points: Points, data: Bytes, bounds: Ints, hashes: Ints) -> None:
    """Hash a run of ids and load what finding them will read. Cache misses overlap here, but not in `find`."""
    for row in range(len(hashes)):
        hashes[row] = hash_id(data, bounds[row], bounds[row + 1])
    loaded = 0
    for hashed in hashes:
        loaded += points.table[home(points.table, hashed)]
    for hashed in hashes:
        entry = points.table[home(points.table, hashed)]
        if entry >> 32 == hashed and entry != 0:
            loaded += points.text[max(points.records[(entry & _SLOT_BITS) - 1]["text"] - 1, 0)]
    points.counters[SINK] = loaded


@step
def _find_all(points: Points, data: Bytes, bounds: Ints, slots: Ints) -> None:
    for row in range(len(slots)):
        if row % LOOKAHEAD == 0:
            hash_ahead(points, data, bounds[row:], slots[row : row + LOOKAHEAD])
        slots[row] = find(points, slots[row], data, bounds[row], bounds[row + 1])


@step
def _locate_texts(points: Points, slots: Ints, starts: Ints, id_lengths: Ints, kept_lengths: Ints) -> None:
    for row in range(len(slots)):
        starts[row] = id_lengths[row] = kept_lengths[row] = 0
        if slots[row] != NONE:
            point = points.records[slots[row]]
            starts[row], id_lengths[row], kept_lengths[row] = point["text"], point["id_length"], point["kept_length"]


@step
def _locate_captions(points: Points, slots: Ints, starts: Ints, lengths: Ints) -> None:
    for row in range(len(slots)):
        point = points.records[slots[row]]
        starts[row] = point["text"] + as_int(point["id_length"]) + as_int(point["kept_length"])
        lengths[row] = point["caption_length"]
