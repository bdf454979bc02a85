"""The order of a shard's stages: place points, empty a full buffer into the tree, split and merge leaves."""

import numpy as np

from streamproc.engine.shard import placement
from streamproc.engine.shard.cells import BUDGET, LEAF, PLANTED, Cells, cells_of, is_crowded, leaf_limit
from streamproc.engine.shard.leaf_index import index_leaves
from streamproc.engine.shard.points import LIVE_COUNT, Points
from streamproc.engine.shard.reshaping import Reshaper
from streamproc.kernels.arrays import Ints
from streamproc.kernels.tree import refresh_all, regrow

TIDY_EVERY = 4096  # points placed between updates of the tree's ancestors
RESHAPE_ROUNDS = 4
HEAVY = 8  # points a leaf


class Learner:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.reshaper = Reshaper(cells.tree.nodes.mean.shape[1])
        self.summarised = 0  # leaves from this uid on have been in no summary
        self._leaf_index = index_leaves(cells.tree)
        self._listed = self._shape()
        self._untidy = 0

    def learn(self, points: Points, slots: Ints, labelled: bool) -> None:
        """Find cells for the points in these slots. `labelled` says whether a model has been applied."""
        while len(slots):
            if self._untidy >= TIDY_EVERY or self._shape() != self._listed:
                refresh_all(self.cells.tree)
                self._leaf_index, self._listed, self._untidy = index_leaves(self.cells.tree), self._shape(), 0
            # A young tree changes quickly, so it is reshaped each time that it has grown by half.
            run = slots[: min(TIDY_EVERY - self._untidy, 64 + int(self.cells.tree.nodes.weight.max()) // 2)]
            done = placement.place_points(points, self.cells, self._leaf_index, run, labelled)
            slots, self._untidy = slots[done:], self._untidy + done
            if done < len(run):
                placement.make_leaves(
                    points, self.cells, *placement.form_typical_sets(points, self.cells, self._leaf_index)
                )
            elif self._untidy >= TIDY_EVERY and points.counters[LIVE_COUNT] > HEAVY * self.cells.counters[BUDGET]:
                # Among heavy leaves, points left over from early on would look like a sparse spot.
                placement.absorb_overgrown(points, self.cells, self._leaf_index)
            self.reshape(points)

    def reshape(self, points: Points) -> None:
        cells, live = self.cells, int(points.counters[LIVE_COUNT])
        limit = leaf_limit(int(cells.counters[BUDGET]))
        for _ in range(RESHAPE_ROUNDS):
            if cells.counters[PLANTED] > len(cells.records) // 2 or is_crowded(cells):
                cells.counters[PLANTED] = 0
                regrow(cells.tree, cells_of(cells, LEAF), np.inf)
            if cells.counters[LEAF] >= limit:
                self.reshaper.merge(points, cells, live)
            if not self.reshaper.split(points, cells, live, limit, self.summarised):
                break

    def _shape(self) -> tuple[int, int]:
        return int(self.cells.counters[PLANTED]), int(self.cells.counters[LEAF])
