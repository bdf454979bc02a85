"""Read-only samples of a shard's labelled points, for pictures."""

from collections.abc import Iterator

import numpy as np

from streamproc.engine.messages import NO_LABEL
from streamproc.engine.shard.groups import Groups
from streamproc.engine.shard.id_index import find_slots, texts_of
from streamproc.engine.shard.points import LIVE, LIVE_COUNT, NONE, USED, Points
from streamproc.engine.shard.vectors import take
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s, Ints

_GOLDEN_SECTION = 0.6180339887
_FIRST_BATCH, _LARGEST_BATCH = 2048, 32_768


class Sampler:
    """Names points by their slots. It has one group's, or for None all, and holds until the shard changes."""

    def __init__(self, points: Points, groups: Groups, group: str | None) -> None:
        self._points, self._groups = points, groups
        self._group = None if group is None else groups.numbers.get(group, len(groups.records))

    def shuffled(self, effort: int | None = None) -> Iterator[Ints]:
        """Batches of points, in an order that changes only when the shard doubles. It looks at about `effort` slots."""
        used = int(self._points.counters[USED])
        if self._group is not None and effort is not None and self._groups.are_named:
            own = int(self._groups.records["live"][self._group : self._group + 1].sum())
            effort = effort * int(self._points.counters[LIVE_COUNT]) // max(1, own)  # as others' slots do not count
        size = 1 << used.bit_length()
        stride = int(size * _GOLDEN_SECTION) | 1  # odd, so it reaches every slot once
        start, stop = 0, size if effort is None or effort >= used else effort * size // used
        while start < stop:
            end = min(stop, start + min(max(start, _FIRST_BATCH), _LARGEST_BATCH))
            slots = np.arange(start, end) * stride & (size - 1)
            yield self.labelled(slots[slots < used])
            start = end

    def find(self, ids: Texts) -> Ints:
        slots = find_slots(self._points, ids)
        return self.labelled(slots[slots != NONE])

    def members(self, cluster: int) -> Ints:
        return self.labelled(np.flatnonzero(self._points.records["label"][: self._points.counters[USED]] == cluster))

    def newest(self, count: int, cluster: int | None) -> tuple[Ints, int]:
        """The latest by event time first, of all points or of one label's, and how many there are in all."""
        slots = self.labelled(np.arange(self._points.counters[USED])) if cluster is None else self.members(cluster)
        ages = -self.times(slots)
        rows = np.argpartition(ages, count)[:count] if len(slots) > count else np.arange(len(slots))
        return slots[rows[np.argsort(ages[rows])]], len(slots)

    def ids(self, slots: Ints) -> Texts:
        return texts_of(self._points, slots, with_kept=False)[0]

    def kept(self, slots: Ints) -> Texts:
        return texts_of(self._points, slots)[1]

    def vectors(self, slots: Ints) -> Floats:
        """In the inner space."""
        return take(self._points.vectors, slots)

    def labels(self, slots: Ints) -> Int32s:
        """As last published."""
        return np.asarray(self._points.records["label"][slots])

    def nearest(self, slots: Ints) -> Int32s:
        """For outliers, the nearest cluster."""
        return np.asarray(self._groups.store.records["nearest"][self._groups.store.places(self._points, slots)])

    def groups(self, slots: Ints) -> Texts | None:
        """None in an app without groups."""
        return self._groups.names_of(self._points.records["group"][slots])

    def times(self, slots: Ints) -> Floats:
        return np.asarray(self._points.records["time"][slots])

    def labelled(self, slots: Ints) -> Ints:
        """Those that hold a live point with a label."""
        if self._group is not None:
            slots = slots[self._points.records["group"][slots] == self._group]
        return np.asarray(slots[(self._points.records["state"][slots] == LIVE) & (self.labels(slots) != NO_LABEL)])
