"""A shard's live points: one slot each in flat arrays, with queues of the slots that need attention."""

from typing import Any, NamedTuple

import numpy as np

from streamproc.engine.shard.pages import moved, reserve
from streamproc.engine.shard.vectors import Vectors, as_vectors, matched, stored
from streamproc.kernels.arrays import Bytes, Int32s, Ints, Reals, Records
from streamproc.kernels.jit import inlined

NONE = -1
SMALL_STORE, CHEAP_ADDRESS_SPACE = 1 << 22, 1 << 30  # bytes: past the first, a shard reserves the second at once

POINT = np.dtype(
    [
        ("time", "f8"),
        ("stamp", "i8"),
        ("text", "i8"),  # where the id, the kept bytes and the caption start, end to end, in `text`
        ("hash", "i4"),  # of the id
        ("group", "i4"),
        ("arrival", "i4"),  # its number in its group; wraps around; breaks ties in time
        ("cell", "i4"),  # among its group's
        ("next", "i4"),  # in the cell's member list, or among the free slots
        ("previous", "i4"),
        ("label", "i4"),  # as last published
        ("source", "i2"),
        ("id_length", "u2"),
        ("kept_length", "u2"),
        ("caption_length", "u2"),
        ("state", "u1"),
        ("flags", "u1"),
    ]
)
FREE, LIVE, DEAD = range(3)  # a dead point awaits its tombstone, or guards against an overtaken insert

# Queue q holds the slots that have flag 1 << q.
UNPUBLISHED, UNSAVED, TOMBSTONES = range(3)
REWRITTEN = 1 << 3  # more than the cell and the label is unsaved

# Places in `counters`, after the three queue lengths.
USED, LIVE_COUNT, FIRST_FREE, TEXT_USED, TEXT_LIVE, OVERWRITES, NAMED = range(3, 10)
SINK = 10  # takes values that are loaded only to warm the cache


class Points(NamedTuple):
    records: Records
    vectors: Vectors
    queues: Int32s  # (3, slots)
    text: Bytes
    table: Ints  # of ids; see `id_index`
    counters: Ints

    def __reduce__(self) -> tuple[Any, ...]:
        """A caller who copies a model should not get the room that is only reserved."""
        used = self.counters[USED]
        vectors = as_vectors(stored(self.vectors)[:used])
        return Points, (self.records[:used], vectors, self.queues[:, :used].copy(), *self[3:])


def new_points(dimensions: int, precision: type[np.floating] = np.float32) -> Points:
    counters = np.zeros(SINK + 1, np.int64)
    counters[FIRST_FREE] = NONE
    vectors = as_vectors(np.zeros((0, dimensions), precision))
    empty = np.zeros(0, POINT), vectors, np.zeros((3, 0), np.int32), np.zeros(0, np.uint8)
    return Points(*empty, np.zeros(16, np.int64), counters)


def with_slots(points: Points, count: int) -> Points:
    """The same points with room for `count` slots. The points given must not be used again."""
    if count <= len(points.records):
        return points
    size, used = max(count, 2 * len(points.records)), points.counters[USED]
    if size * slot_bytes(points) > SMALL_STORE:  # untouched pages cost nothing, and copying costs as much as learning
        size = max(size, CHEAP_ADDRESS_SPACE // slot_bytes(points))
    records, vectors = moved(points.records, size, used), as_vectors(moved(stored(points.vectors), size, used))
    queues = reserve((3, size), np.int32)
    for queue in (UNPUBLISHED, UNSAVED, TOMBSTONES):
        queues[queue, : points.counters[queue]] = points.queues[queue, : points.counters[queue]]
    return points._replace(records=records, vectors=vectors, queues=queues)


def with_precision(points: Points, rows: Reals) -> tuple[Points, Reals]:
    """The same points, able to hold these rows exactly, and the rows as they hold them. See `with_slots`."""
    vectors, rows = matched(points.vectors, int(points.counters[USED]), rows)
    return points._replace(vectors=vectors), rows


def queued(points: Points, queue: int) -> Ints:
    return points.queues[queue, : points.counters[queue]].astype(np.int64)


def slots_in(points: Points, state: int) -> Ints:
    return np.flatnonzero(points.records["state"][: points.counters[USED]] == state)


def slot_bytes(points: Points) -> int:
    vectors = stored(points.vectors)
    return int(POINT.itemsize + vectors.itemsize * vectors.shape[1] + 8 + 16)  # with two queues and the id table


def bytes_in_use(points: Points) -> int:
    """Freed slots are left out, since new points take them first."""
    return int(points.counters[NAMED] * slot_bytes(points) + points.counters[TEXT_LIVE])


@inlined
def enqueue(points: Points, queue: int, slot: int) -> None:
    point = points.records[slot]
    if not point["flags"] & 1 << queue:
        point["flags"] |= 1 << queue
        points.queues[queue, points.counters[queue]] = slot
        points.counters[queue] += 1


@inlined
def mark_rewritten(points: Points, slot: int) -> None:
    points.records[slot]["flags"] |= REWRITTEN
    enqueue(points, UNSAVED, slot)
