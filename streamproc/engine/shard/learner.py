"""The order of a shard's stages: place points, empty a full buffer into the tree, split and merge leaves."""

from functools import partial

import numpy as np

from streamproc.engine.shard import constants, patches, placement, resolution
from streamproc.engine.shard.groups import Groups
from streamproc.engine.shard.leaf_index import LeafTree, Search
from streamproc.engine.shard.leaves import (
    LEAF,
    WAITING,
    Cells,
    leaves_by_parent,
    return_lone_points,
    variances_of,
)
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.strategies import Descent, Nearest, Strategy
from streamproc.engine.shard.tour import members_of, tour_of
from streamproc.kernels.arrays import Bools, Ints


class Learner:
    """Learns one group's cells, and sees no others."""

    def __init__(self, groups: Groups, group: int, limit: int, widest: float) -> None:
        self._groups, self.group = groups, group
        self.limit = limit  # of occupied cells
        self.widest = widest  # a leaf's mean squared distance from its mean
        self.limited = False  # the limit has kept clumps together
        self._tree = LeafTree()
        self._strategy: Strategy = Nearest()
        self._buffer_size = constants.BUFFER_SIZE
        self._dimension = constants.ROUND_DIMENSION  # until a leaf shows its own; more dimensions mean a shorter reach
        self._unreviewed = self._untidied = self._tidy_leaves = 0

    @property
    def cells(self) -> Cells:
        return self._groups.cells(self.group)

    def reserve(self, count: int) -> None:
        """Have at least so many unused cells. That outdates every earlier view of `cells`."""
        self._groups.reserve_for(self.group, count)

    def note_placed(self, count: int) -> None:
        """So many points were put in the buffer without it."""
        self._unreviewed, self._untidied = self._unreviewed + count, self._untidied + count

    @property
    def _search(self) -> Search:
        strategy = self._strategy
        return Search(thorough=strategy.thorough, close=strategy.close, dimension=self._dimension, widest=self.widest)

    @property
    def _capacity(self) -> int:
        return min(self._buffer_size, self.limit // 2)

    @property
    def _room(self) -> int:
        """For more leaves."""
        return self.limit - self._capacity - int(self.cells.counters[LEAF])

    @property
    def _even_leaves(self) -> int:
        wanted = constants.EVEN_LEAVES * min(1.0, constants.ROUND_DIMENSION / self._dimension)
        return min(int(wanted) + 1, (self.limit - self._capacity) // 2)

    @property
    def _even_weight(self) -> float:
        return float(self.cells.moments.weight.sum()) / self._even_leaves

    def learn(self, points: Points, slots: Ints, labelled: bool) -> None:
        """Find cells for the points in these slots. `labelled` says whether a model has been applied."""
        while len(slots):
            counters, placed = self.cells.counters, self.cells.moments.weight.sum()
            while_young = constants.REVIEW_GROWTH * max(placed, constants.BUFFER_SIZE)
            interval = int(min(while_young, constants.REVIEW_POINTS * max(counters[LEAF], constants.EVEN_LEAVES)))
            done, is_full = self._place(points, slots[: max(1, interval - self._unreviewed)], labelled)
            slots, self._unreviewed, self._untidied = slots[done:], self._unreviewed + done, self._untidied + done
            if is_full:
                self._empty_buffer(points)
            if self._unreviewed >= interval:
                self.review(points)
                return_lone_points(self.cells)
                have_grown = counters[LEAF] > constants.TIDY_GROWTH * max(self._tidy_leaves, self._even_leaves)
                if have_grown or 2 * self._untidied >= placed:
                    self._tidy(points)
                self._tree.regroup(self.cells, afresh=False)
                self._unreviewed = 0

    def review(self, points: Points) -> bool:
        """Split the leaves that are too wide, overweight or clumpy, or hold copies or a stray. Says whether any did."""
        heaviest, moved = max(constants.LIGHTEST_REVIEW, constants.OVERWEIGHT * self._even_weight), []
        were_wide = self._narrow(points)
        for _ in range(constants.SPLIT_ROUNDS):
            due = resolution.due_for_review(self.cells, heaviest)
            shapes, weights = resolution.review(points, self.cells, due), self.cells.moments.weight[due]
            clumpy = shapes.clumpiness > constants.CLUMPY
            wanted = np.flatnonzero(clumpy | (weights > heaviest) | (shapes.apart != NONE))
            if len(wanted) > self._room:
                wanted = wanted[np.argsort(-weights[wanted] * (1 + shapes.clumpiness[wanted]), kind="stable")]
                self.limited |= bool(clumpy[wanted[max(0, self._room) :]].any())
                wanted = wanted[: max(0, self._room)]
            if not len(wanted):
                break
            members = self._split(points, due[wanted], shapes.apart[wanted])
            moved.append(
                members[np.repeat((clumpy | (shapes.apart != NONE))[wanted], weights[wanted].astype(np.int64))]
            )
        known = self.cells.records["dimension"][self.cells.records["kind"] == LEAF]
        self._dimension = float(np.median(known[known > 0])) if known.any() else constants.ROUND_DIMENSION
        if moved:
            self._place_again(points, np.unique(np.concatenate(moved)))
        return were_wide or bool(moved)

    def divide(self, points: Points, cluster: int) -> None:
        """Split a cluster's leaves until it has enough cells for the merge to cut it in two."""
        for _ in range(constants.DIVISIBLE_CELLS.bit_length()):
            own = (self.cells.records["label"] == cluster) & (self.cells.moments.weight > 0)
            wide = np.flatnonzero(own & (self.cells.records["kind"] == LEAF) & (self.cells.moments.spread > 0))
            if own.sum() < constants.DIVISIBLE_CELLS and min(len(wide), self._room) > 0:
                self._split(points, wide[: self._room])

    def _place(self, points: Points, slots: Ints, labelled: bool) -> tuple[int, bool]:
        """How many of the first slots were dealt with, and whether a full buffer stopped it there."""
        capacity = self._capacity
        run = self._strategy.next_run(points, self.cells, self._tree, slots, capacity)
        self.reserve(min(len(run.slots), capacity - int(self.cells.counters[WAITING])))
        done = placement.place_points(points, self.cells, self._tree, self._search, run, capacity, labelled)
        return done, done < len(run.slots)

    def _place_again(self, points: Points, slots: Ints) -> None:
        if len(slots):
            placement.place_again(points, self.cells, self._tree, self._search, slots)

    def _empty_buffer(self, points: Points) -> None:
        staying = int(constants.STAYING_SHARE * min(constants.BUFFER_SIZE, self._capacity))
        placement.empty_buffer(points, self.cells, self._tree, self._search, staying, self._capacity < self.limit // 2)
        self._buffer_size = max(constants.BUFFER_SIZE, int(self.cells.counters[WAITING] / constants.STAYING_SHARE))
        while self._room < 0:
            self._tree.regroup(self.cells, afresh=True)
            target = int((1 - constants.SPARE_SHARE) * (self.limit - self._capacity))
            resolution.merge_any(points, self.cells, leaves_by_parent(self.cells), target)

    def _split(self, points: Points, leaves: Ints, apart: Ints | None = None) -> Ints:
        """Returns the members that they had, one leaf after another."""
        self.reserve(len(leaves))
        members = members_of(points, self.cells, leaves)
        apart = np.full(len(leaves), NONE) if apart is None else apart
        summarised = int(self._groups.records["summarised"][self.group])
        resolution.split_leaves(points, self.cells, leaves, apart, summarised, members)
        return members

    def _narrow(self, points: Points) -> bool:
        """Split the leaves that are wider than `widest`, while their points would not fill the buffer again."""
        narrowed = False
        while len(wide := np.flatnonzero(variances_of(self.cells) > self.widest)):
            spare = int(constants.STAYING_SHARE * (self.limit // 2) - self.cells.counters[WAITING]) // 2
            wide, before = wide[: max(0, min(self._room, spare))], self.cells.counters[LEAF]
            self._split(points, wide)
            if self.cells.counters[LEAF] == before:
                self.limited |= not len(wide)
                break
            return_lone_points(self.cells)
            narrowed = True
        return narrowed

    def _tidy(self, points: Points) -> None:
        """What pays only once much has changed: group the leaves anew, judge their patches, and clear the buffer."""
        counters = self.cells.counters
        self.limited &= bool(counters[LEAF] > self._room)
        self._tree.regroup(self.cells, afresh=True)
        leaves = leaves_by_parent(self.cells)
        if len(leaves):
            clumpy, coarse = self._survey(points, leaves, np.ones(len(leaves), np.bool_))
            self._strategy = Nearest() if 2 * clumpy.sum() > len(leaves) else Descent()
            self._coarsen(points, leaves[~clumpy])
            self._refine(points, leaves, coarse)
        placement.empty_buffer(points, self.cells, self._tree, self._search, self._capacity, True)
        self._untidied, self._tidy_leaves = 0, int(counters[LEAF])

    def _survey(self, points: Points, leaves: Ints, changed: Bools) -> patches.Survey:
        tour = partial(tour_of, points, self._groups, np.array([self.group]))
        return patches.survey(points, tour, self.cells, leaves, changed, self._dimension)

    def _coarsen(self, points: Points, leaves: Ints) -> None:
        """Merge light leaves, in two rounds of pairs."""
        for _ in range(2 if self.cells.counters[LEAF] > self._even_leaves else 0):
            leaves = leaves[self.cells.records["kind"][leaves] == LEAF]
            bounds = self._even_weight, self.widest, self._dimension, self._even_leaves
            resolution.merge_light(points, self.cells, leaves, *bounds)

    def _refine(self, points: Points, leaves: Ints, coarse: Bools) -> None:
        """Split the coarse leaves, and go on in the patches that this changed until none needs it."""
        for _ in range(constants.SPLIT_ROUNDS):
            wanted = leaves[coarse]
            self.limited |= len(wanted) > self._room
            wanted = wanted[np.argsort(-self.cells.moments.weight[wanted], kind="stable")[: max(0, self._room)]]
            if not len(wanted):
                break
            self.reserve(len(wanted))
            before = self.cells.moments.weight.copy()
            self._place_again(points, self._split(points, wanted))
            changed = self.cells.moments.weight != before
            changed[wanted] = True
            leaves, parents = leaves_by_parent(self.cells), self.cells.records["parent"]
            leaves = leaves[np.isin(parents[leaves], parents[wanted])]
            coarse = self._survey(points, leaves, changed[leaves]).coarse
