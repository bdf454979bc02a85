"""The order of a shard's stages: place points, empty a full buffer into the tree, split and merge leaves."""

import math

import numpy as np

from streamproc.engine.shard import placement, resolution
from streamproc.engine.shard.leaf_index import LeafIndex, index_leaves, suggest_leaves
from streamproc.engine.shard.leaves import LEAF, WAITING, Cells, return_lone_points, with_unused
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.vectors import stored
from streamproc.kernels.arrays import Ints

BUFFER_SIZE = 2048  # at first; it grows while it is full of the first points of clusters
STAYING_SHARE = 0.6  # of a full buffer, the sparsest
EVEN_LEAVES = 1024  # about so many cover data that has no finer structure
ROUND_DIMENSION = 20.0  # a cut through a leaf narrows it by 2 / (pi * dimension), so past this fewer leaves do
FIRST_DIMENSION = 20.0  # assumed until a leaf shows its own; more dimensions mean a shorter reach
REVIEW_ROUNDS = 12
CHANCE_CLUMPS = 0.03  # of the reviews of even leaves, divided by their dimension
UNRESOLVED = 4.0  # standard errors above that
REVIEWS_REMEMBERED = 1000


class Learner:
    """Owns the cells, which it replaces as they grow."""

    def __init__(self, cells: Cells, limit: int) -> None:
        self.cells = cells
        self.limit = limit  # of occupied cells
        self.summarised = 0  # cells from this uid on have been in no summary
        self.limited = False  # the limit has kept clumps together
        self._index: LeafIndex | None = None
        self._regroup, self._buffer_size = True, BUFFER_SIZE
        self._dimension = FIRST_DIMENSION
        self._clumpy = self._reviews = 0.0  # of late
        self._unreviewed = self._untidied = self._tidy_leaves = 0

    @property
    def _capacity(self) -> int:
        return min(self._buffer_size, self.limit // 2)

    @property
    def _staying(self) -> int:
        return int(STAYING_SHARE * min(BUFFER_SIZE, self._capacity))

    @property
    def _even_leaves(self) -> int:
        if self._unresolved or self._dimension <= ROUND_DIMENSION:
            return min(EVEN_LEAVES, self.limit // 4)
        return min(int(EVEN_LEAVES * ROUND_DIMENSION / self._dimension) + 1, self.limit // 4)

    @property
    def _unresolved(self) -> bool:
        """While reviews keep finding clumps, as among texts, it pays to put every point in its very nearest leaf."""
        by_chance = CHANCE_CLUMPS * self._reviews / min(max(2.0, self._dimension), ROUND_DIMENSION)
        return self._clumpy > by_chance + UNRESOLVED * math.sqrt(by_chance)

    def learn(self, points: Points, slots: Ints, labelled: bool) -> None:
        """Find cells for the points in these slots. `labelled` says whether a model has been applied."""
        while len(slots):
            counters, placed = self.cells.counters, self.cells.moments.weight.sum()
            # A young tree changes quickly, so it is reviewed each time that it has grown by a fraction.
            interval = int(max(256, min(placed // 6, 8 * max(counters[LEAF], EVEN_LEAVES))))
            run = slots[: max(1, interval - self._unreviewed)]
            index = self._leaf_index()
            if self._unresolved:
                run = run[: self._capacity // 2]
                to_buffer = placement.distances_to_buffer(points, self.cells, run)
                suggested = suggest_leaves(index, self.cells, stored(points.vectors), run)
            else:
                to_buffer, suggested = np.full(len(run), np.inf), np.full(len(run), NONE)
            self.cells = with_unused(self.cells, min(len(run), self._capacity - int(counters[WAITING])))
            done = placement.place_points(
                points, self.cells, index, run, suggested, to_buffer, self._capacity, labelled
            )
            slots, self._unreviewed, self._untidied = slots[done:], self._unreviewed + done, self._untidied + done
            if done < len(run) and counters[WAITING] >= self._capacity:
                placement.empty_buffer(
                    points, self.cells, self._leaf_index(), self._staying, self._capacity < self.limit // 2
                )
                self._index, self._buffer_size = None, max(BUFFER_SIZE, int(counters[WAITING] / STAYING_SHARE))
                self._keep_to_limit(points)
            if self._unreviewed >= interval:
                self.review(points)
                return_lone_points(self.cells)
                self._index, self._unreviewed = None, 0
                if 2 * self._untidied >= placed or counters[LEAF] > 1.25 * max(self._tidy_leaves, self._even_leaves):
                    self._tidy(points)

    def review(self, points: Points) -> bool:
        """Split the leaves that need it. Says whether any did."""
        heaviest, moved = self._heaviest(), []
        for _ in range(REVIEW_ROUNDS):
            due = resolution.due_for_review(self.cells, heaviest)
            shapes = resolution.review(points, self.cells, due)
            clumpy, weights = shapes.clumpiness > resolution.CLUMPY, self.cells.moments.weight[due]
            fading = math.exp(-len(due) / REVIEWS_REMEMBERED)
            self._clumpy, self._reviews = fading * self._clumpy + clumpy.sum(), fading * self._reviews + len(due)
            wanted = np.flatnonzero(clumpy | (weights > heaviest) | (shapes.copied != NONE))
            room = max(0, self.limit - self._capacity - int(self.cells.counters[LEAF]))
            if len(wanted) > room:
                wanted = wanted[np.argsort(-weights[wanted] * (1 + shapes.clumpiness[wanted]), kind="stable")]
                wanted, self.limited = wanted[:room], self.limited or bool(clumpy[wanted[room:]].any())
            if not len(wanted):
                break
            self.cells, sizes = with_unused(self.cells, len(wanted)), weights[wanted].astype(np.int64)
            members = np.empty(sizes.sum(), np.int64)
            resolution.split_leaves(points, self.cells, due[wanted], shapes.copied[wanted], self.summarised, members)
            moved.append(members[np.repeat(clumpy[wanted], sizes)])
        known = self.cells.records["dimension"][self.cells.records["kind"] == LEAF]
        self._dimension = float(np.median(known[known > 0])) if known.any() else FIRST_DIMENSION
        if moved:
            self._index = None
            placement.place_again(points, self.cells, self._leaf_index(), np.unique(np.concatenate(moved)))
        return bool(moved)

    def _tidy(self, points: Points) -> None:
        """What pays only once much has changed: merge light leaves, clear the buffer, and group the leaves anew."""
        counters = self.cells.counters
        self._index, self._regroup = None, True
        self._leaf_index()
        for _ in range(2 if counters[LEAF] > self._even_leaves and not self._unresolved else 0):
            resolution.merge_light(points, self.cells, self._heaviest(), self._dimension, self._even_leaves, False)
        placement.empty_buffer(points, self.cells, self._leaf_index(), self._capacity, True)
        self._index = None
        self._untidied, self._tidy_leaves = 0, int(counters[LEAF])
        self.limited &= bool(counters[LEAF] > 0.75 * (self.limit - self._capacity))

    def _keep_to_limit(self, points: Points) -> None:
        most = self.limit - self._capacity
        while self.cells.counters[LEAF] > most:
            self._index, self._regroup = None, True
            self._leaf_index()
            resolution.merge_light(points, self.cells, np.inf, self._dimension, most - most // 8, True)
            self._index = None

    def _heaviest(self) -> float:
        return max(4.0, 1.4 * float(self.cells.moments.weight.sum()) / self._even_leaves)

    def _leaf_index(self) -> LeafIndex:
        if self._index is None:
            self._index = index_leaves(self.cells, self._regroup, self._unresolved, self._dimension)
            self._regroup = False
        return self._index
