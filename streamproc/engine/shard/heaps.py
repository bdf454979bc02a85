"""A heap for each group, which gives up its oldest points first."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.messages import OUTLIER, UNSTAMPED
from streamproc.engine.shard.groups import CellStore, place_of
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.engine.shard.revisions import delete_point
from streamproc.engine.shard.runs import Runs
from streamproc.kernels.arrays import Floats, Int32s, Ints, Records
from streamproc.kernels.jit import as_int, inlined, step

_ENTRY = np.dtype([("time", "f8"), ("arrival", "i4"), ("slot", "i4")])


class Expired(NamedTuple):
    times: Floats
    published: Int32s  # the label
    standing: Int32s
    slots: Int32s


class _Arrays(NamedTuple):
    entries: Records
    starts: Ints  # by group, as is the next
    lengths: Ints


class Heaps:
    """Entries of moved or deleted points stay behind, and are known by their `arrival`."""

    def __init__(self) -> None:
        self._runs, self._lengths = Runs(np.zeros(0, _ENTRY)), np.zeros(0, np.int64)

    @property
    def nbytes(self) -> int:
        return int(self._lengths.sum()) * _ENTRY.itemsize

    @property
    def _arrays(self) -> _Arrays:
        return _Arrays(self._runs.columns[0], self._runs.starts, self._lengths)

    def push(self, points: Points, slots: Ints, owners: Ints) -> None:
        """Take the points in these slots, whose groups are `owners`."""
        counts = np.bincount(owners, minlength=len(self._lengths))
        if len(counts) > len(self._lengths):
            self._runs.cover(len(counts))
            self._lengths = np.pad(self._lengths, (0, len(counts) - len(self._lengths)))
        if len(full := np.flatnonzero(self._lengths + counts > self._runs.sizes)):
            _drop_stale(self._arrays, points, full)
            sizes = 3 * self._lengths[full] // 2 + 2 * counts[full]
            grows = sizes > self._runs.sizes[full]
            self._runs.grow(full[grows], sizes[grows])
        _push_all(self._arrays, points, slots)

    def forget(self, groups: Ints) -> None:
        groups = groups[groups < len(self._lengths)]
        self._lengths[groups] = 0
        self._runs.free(groups)

    def oldest(self, groups: Ints) -> Floats:
        """The earliest time in each of these groups, just after `pop`."""
        return np.asarray(self._runs.columns[0]["time"][self._runs.starts[groups]])

    def pop(self, points: Points, store: CellStore, cutoff: float, quotas: Ints, most: int) -> Expired:
        """Delete up to `most` of the points that are older than the cutoff, or beyond their group's quota."""
        expired = Expired(np.empty(most), *np.empty((3, most), np.int32))
        count = _expire(self._arrays, points, store, cutoff, quotas, expired)
        return Expired(expired.times[:count], *(column[:count] for column in expired[1:]))


@inlined
def _is_older(time: float, arrival: int, other_time: float, other_arrival: int) -> bool:
    return time < other_time or (time == other_time and bool((arrival - other_arrival) & 0x80000000))


@inlined
def _is_current(points: Points, group: int, slot: int, arrival: int) -> bool:
    point = points.records[slot]
    return bool(point["state"] == LIVE and point["arrival"] == arrival and point["group"] == group)


@inlined
def _rise(heap: Records, place: int, time: float, arrival: int, slot: int) -> None:
    while place > 0 and _is_older(time, arrival, heap[(place - 1) // 2]["time"], heap[(place - 1) // 2]["arrival"]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    entry = heap[place]
    entry["time"], entry["arrival"], entry["slot"] = time, arrival, slot


@inlined
def _drop_first(heap: Records, size: int) -> None:
    """`size` is what is left."""
    hole = 0
    while 2 * hole + 2 < size:
        left, right = heap[2 * hole + 1], heap[2 * hole + 2]
        child = 2 * hole + 1 + _is_older(right["time"], right["arrival"], left["time"], left["arrival"])
        heap[hole], hole = heap[child], child
    if 2 * hole + 1 < size:
        heap[hole], hole = heap[2 * hole + 1], 2 * hole + 1
    _rise(heap, hole, heap[size]["time"], heap[size]["arrival"], as_int(heap[size]["slot"]))


@step
def _push_all(heaps: _Arrays, points: Points, slots: Ints) -> None:
    for slot in slots:
        point = points.records[slot]
        group = point["group"]
        _rise(heaps.entries[heaps.starts[group] :], heaps.lengths[group], point["time"], point["arrival"], slot)
        heaps.lengths[group] += 1


@step
def _drop_stale(heaps: _Arrays, points: Points, groups: Ints) -> None:
    for group in groups:
        heap, kept = heaps.entries[heaps.starts[group] :], 0
        for place in range(heaps.lengths[group]):
            time, arrival, slot = heap[place]["time"], heap[place]["arrival"], as_int(heap[place]["slot"])
            if _is_current(points, group, slot, arrival):
                _rise(heap, kept, time, arrival, slot)
                kept += 1
        heaps.lengths[group] = kept


@step
def _expire(heaps: _Arrays, points: Points, store: CellStore, cutoff: float, quotas: Ints, expired: Expired) -> int:
    gone = 0
    for group in range(len(heaps.lengths)):
        heap = heaps.entries[heaps.starts[group] :]
        while heaps.lengths[group] > 0 and gone < len(expired.times):
            slot = as_int(heap[0]["slot"])
            if _is_current(points, group, slot, heap[0]["arrival"]):
                if heap[0]["time"] >= cutoff and store.groups[group]["live"] <= quotas[group]:
                    break
                point = points.records[slot]
                standing = OUTLIER if point["cell"] == NONE else store.records[place_of(points, store, slot)]["label"]
                expired.times[gone], expired.published[gone] = point["time"], point["label"]
                expired.standing[gone], expired.slots[gone] = standing, slot
                gone += 1
                delete_point(points, store, slot)
                point["stamp"] = UNSTAMPED  # unlike a delete, an expiry overtakes nothing
            heaps.lengths[group] -= 1
            _drop_first(heap, heaps.lengths[group])
    return gone
