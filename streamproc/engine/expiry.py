"""Windows: a heap that gives up the oldest points first."""

import numpy as np

from streamproc.engine.cells import Cells
from streamproc.engine.clock import YEAR, Clock
from streamproc.engine.intake import kill
from streamproc.engine.messages import UNSTAMPED
from streamproc.engine.points import ARRIVALS, LIVE, LIVE_COUNT, NONE, Points, slots_in
from streamproc.engine.settings import Settings
from streamproc.methods.arrays import Ints, Records, as_int, inlined, step

_ENTRY = np.dtype([("time", "f8"), ("arrival", "i4"), ("slot", "i4")])


class Expiry:
    """Heap entries of moved or deleted points stay behind, and are known by their `arrival`."""

    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.window: float | None = None
        self.capacity: int | None = None
        self.clock = Clock()
        self._heap, self._size = np.zeros(0, _ENTRY), 0

    @property
    def nbytes(self) -> int:
        return self._size * _ENTRY.itemsize

    @property
    def _is_off(self) -> bool:
        return self.window is None and self.capacity is None

    def admit(self, points: Points, slots: Ints) -> None:
        """Note the upserts that went to these slots."""
        if self._is_off:
            return
        self._watch(points, slots)
        if self._size + len(slots) > len(self._heap):
            self._rebuild(points, len(slots))
        else:
            self._size = _push_all(self._heap, self._size, points, slots)

    def set_limits(self, settings: Settings, points: Points) -> None:
        """A window that is new to the points starts from their own times."""
        total, shards = settings.max_points, settings.shards
        self.capacity = None if total is None else total // shards + (self.shard < total % shards)
        self.window = settings.window
        if not self._is_off:
            self._rebuild(points, 0)
        if self.window is None:
            self.clock = Clock()
        else:
            slots, self.clock = slots_in(points, LIVE), Clock(self.clock.now)
            self._watch(points, slots[np.argsort(_recency(points, slots))])

    def expire(self, points: Points, cells: Cells) -> bool:
        """Delete the points that are too old or too many. Says whether there were any."""
        if self._is_off:
            return False
        before = points.tally[LIVE_COUNT]
        cutoff = -np.inf if self.window is None else self.clock.now - self.window
        self._size = _expire(self._heap, self._size, points, cells, cutoff, self.capacity or int(before))
        return bool(points.tally[LIVE_COUNT] < before)

    def _watch(self, points: Points, slots: Ints) -> None:
        if self.window is not None:
            slots = slots[slots != NONE]
            times, stamps = points.records["time"][slots], points.records["stamp"][slots]
            self.clock.watch(times[(stamps <= 0) | (times < stamps / 1000 + YEAR)], self.window, points)

    def _rebuild(self, points: Points, room: int) -> None:
        slots = slots_in(points, LIVE)
        self._heap = np.zeros(len(slots) + len(slots) // 2 + 4 * room + len(points.records) // 16, _ENTRY)
        self._size = _push_all(self._heap, 0, points, slots)


def _recency(points: Points, slots: Ints) -> Ints:
    ages: Ints = points.records["arrival"][slots] - points.tally[ARRIVALS]
    return ages.astype(np.int32).astype(np.int64)


@inlined
def _is_older(time: float, arrival: int, other_time: float, other_arrival: int) -> bool:
    return time < other_time or (time == other_time and bool((arrival - other_arrival) & 0x80000000))


@inlined
def _rise(heap: Records, place: int, time: float, arrival: int, slot: int) -> None:
    while place > 0 and _is_older(time, arrival, heap[(place - 1) // 2]["time"], heap[(place - 1) // 2]["arrival"]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    entry = heap[place]
    entry["time"], entry["arrival"], entry["slot"] = time, arrival, slot


@step
def _push_all(heap: Records, size: int, points: Points, slots: Ints) -> int:
    for slot in slots:
        if slot != NONE:
            _rise(heap, size, points.records[slot]["time"], points.records[slot]["arrival"], slot)
            size += 1
    return size


@step
def _expire(heap: Records, size: int, points: Points, cells: Cells, cutoff: float, capacity: int) -> int:
    while size > 0 and (heap[0]["time"] < cutoff or points.tally[LIVE_COUNT] > capacity):
        slot = as_int(heap[0]["slot"])
        if points.records[slot]["state"] == LIVE and points.records[slot]["arrival"] == heap[0]["arrival"]:
            kill(points, cells, slot)
            points.records[slot]["stamp"] = UNSTAMPED  # unlike a delete, an expiry overtakes nothing
        size -= 1
        hole = 0
        while 2 * hole + 2 < size:
            left, right = heap[2 * hole + 1], heap[2 * hole + 2]
            child = 2 * hole + 1 + _is_older(right["time"], right["arrival"], left["time"], left["arrival"])
            heap[hole], hole = heap[child], child
        if 2 * hole + 1 < size:
            heap[hole], hole = heap[2 * hole + 1], 2 * hole + 1
        _rise(heap, hole, heap[size]["time"], heap[size]["arrival"], as_int(heap[size]["slot"]))
    return size
