"""Handing each new point to its group's learner.

A group that has no leaves, and no review due, needs none: its points can only wait in the buffer. One kernel puts
them there for all such groups, so that a tiny group costs no call of its own.
"""

from collections.abc import Iterator

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.groups import UNSTORED, CellStore, Groups, cells_in
from streamproc.engine.shard.labels import give_first_label
from streamproc.engine.shard.learner import Learner
from streamproc.engine.shard.leaves import ENCLOSURE, LEAF, WAITING, add_member, open_cell
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.engine.shard.vectors import load
from streamproc.kernels.arrays import Bools, Floats, Ints
from streamproc.kernels.jit import as_int, step


class Learners:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._learners: dict[int, Learner] = {}
        self._limit, self._widest = 0, np.inf

    def set_limits(self, limit: int, widest: float) -> None:
        """Those of a `Learner`. They hold for each group, as they would for it alone."""
        self._limit, self._widest = limit, widest
        for learner in self._learners.values():
            learner.limit, learner.widest = limit, widest

    def of(self, group: int) -> Learner:
        if group not in self._learners:
            self._learners[group] = Learner(self._groups, group, self._limit, self._widest)
        return self._learners[group]

    def is_limited(self, group: int) -> bool:
        return group in self._learners and self._learners[group].limited

    def forget(self, group: int) -> None:
        self._learners.pop(group, None)

    def learn(self, points: Points, slots: Ints, owners: Ints) -> None:
        """Find cells for the points in these slots, whose groups are `owners`."""
        records, counts = self._groups.records, np.bincount(owners)
        groups = counts.nonzero()[0]
        if not self._groups.store.counters[groups, LEAF].all():
            groups = self._buffer_small(points, slots, groups, counts[groups])
        for group, own in by_group(slots, owners, groups):
            learner, record = self.of(group), records[group]
            learner.note_placed(int(record["unseen"]))
            record["unseen"] = 0
            learner.learn(points, own, bool(record["model"]))

    def review(self, points: Points, groups: Ints) -> bool:
        """Review these groups' leaves. Says whether any changed."""
        has_leaves = self._groups.store.counters[groups][:, [LEAF, ENCLOSURE]].any(axis=1)
        changed = [group for group in groups[has_leaves].tolist() if self.of(group).review(points)]
        self._groups.records["flags"][groups[has_leaves]] |= UNSTORED  # for what the review has measured
        self._groups.touch(np.array(changed, np.int64), revised=True)
        return bool(changed)

    def _buffer_small(self, points: Points, slots: Ints, groups: Ints, counts: Ints) -> Ints:
        """Place the points of those groups that need no learner for them. Returns the other groups."""
        records, counters = self._groups.records, self._groups.store.counters[groups]
        fits = counters[:, WAITING] + counts <= min(constants.BUFFER_SIZE, self._limit // 2)
        fits &= records["unseen"][groups] + counts < int(constants.REVIEW_GROWTH * constants.BUFFER_SIZE)
        fits &= counters[:, LEAF] == 0
        is_small = np.zeros(len(records), np.bool_)
        is_small[groups] = fits
        records["unseen"][groups[fits]] += counts[fits]
        self._groups.reserve(groups[fits], counts[fits])
        store = self._groups.store
        _buffer(points, store, slots, is_small, np.empty((1, store.moments.mean.shape[1])))
        return groups[~fits]


def by_group(slots: Ints, owners: Ints, groups: Ints) -> Iterator[tuple[int, Ints]]:
    """Each of these groups with its slots, in their order."""
    if len(groups) == 1:
        yield int(groups[0]), slots[owners == groups[0]]
    elif len(groups):
        order = np.argsort(owners, kind="stable")
        bounds = np.searchsorted(owners[order], [groups, groups + 1]).T.tolist()
        for group, (start, stop) in zip(groups.tolist(), bounds, strict=True):
            yield group, slots[order[start:stop]]


@step
def _buffer(points: Points, store: CellStore, slots: Ints, is_small: Bools, place: Floats) -> None:
    for slot in slots:
        point = points.records[slot]
        if point["state"] == LIVE and point["cell"] == NONE and is_small[point["group"]]:
            cells = cells_in(store, as_int(point["group"]))
            cell = open_cell(cells, WAITING)
            if store.groups[point["group"]]["model"] > 0:
                load(points.vectors, slot, place, as_int(0))
                give_first_label(cells, cell, place, as_int(0), slots[:0])
            add_member(points, cells, slot, cell)
