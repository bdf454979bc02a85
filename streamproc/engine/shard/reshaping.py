"""Keeping the leaves few and fine: split where that gains the most likelihood, merge where that loses the least.

Likelihood has no scale, so far noise merges with itself and cannot use up the leaves.
"""

import math

import numpy as np

from streamproc.engine.shard.cells import (
    BUDGET,
    LEAF,
    PLANTED,
    Cells,
    cells_of,
    copy_label,
    is_crowded,
    link,
    measure,
    move_members,
    open_cell,
    unlink,
)
from streamproc.engine.shard.points import LIVE_COUNT, NONE, Points
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, inlined, kernel, step
from streamproc.kernels.moments import Gaussians, add_point, clear, new_gaussians
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.tree import attach, exact_nearest_leaf

SAMPLE = 32  # newest members from which a split is judged
LIGHTEST_SPLIT = 3
CHANCE_GAIN = 3.0  # a sample splits this well by chance; only what is beyond carries over to the other members
OVERWEIGHT = 4  # times the mean weight
PRIOR = (
    0.25  # points' worth of the joint variance that each part is given, so that a lone point is not infinitely dense
)
ACROSS_LABELS = 8.0  # how much dearer a merge is when it would relabel points


class Reshaper:
    def __init__(self, dimensions: int) -> None:
        # What a typical merge loses, for each live point. A split must gain more, once the budget is spent.
        self.price = 0.0
        self._halves = new_gaussians(4, dimensions, full=False)
        self._sample = np.zeros(SAMPLE, np.int64)

    def split(self, points: Points, cells: Cells, live: int, limit: int, summarised: int) -> bool:
        """Consider each leaf that has changed enough. Says whether lack of room cut that short."""
        return _split_changed(points, cells, self._halves, self._sample, self.price * live, limit, summarised)

    def merge(self, points: Points, cells: Cells, live: int) -> None:
        """Merge leaves down to the budget."""
        while cells.counters[LEAF] > cells.counters[BUDGET]:
            leaves = cells_of(cells, LEAF)
            partners, costs = _cheapest_partners(cells, leaves)
            order = np.argsort(costs, kind="stable")
            self.price = float(costs[order[len(order) // 2]]) / live
            cheap = order[: len(order) // 3]
            _merge_pairs(points, cells, leaves[cheap], partners[cheap])


@inlined
def likelihood_loss(gaussians: Gaussians, first: int, second: int, gap: float) -> float:
    """The log likelihood, for each dimension, that two round Gaussians lose by becoming one."""
    one, two = gaussians.weight[first], gaussians.weight[second]
    spread_one, spread_two = max(gaussians.spread[first], 0.0), max(gaussians.spread[second], 0.0)
    joint = (spread_one + spread_two + gap * one * two / (one + two)) / (one + two - 1)
    if joint <= 0:
        return 0.0
    ratio_one = (spread_one / joint + PRIOR) / (one - 1 + PRIOR)
    ratio_two = (spread_two / joint + PRIOR) / (two - 1 + PRIOR)
    # The added term favours light leaves where the data cannot tell, which keeps the weights even.
    return float(-one * math.log(ratio_one) - two * math.log(ratio_two) + gap / joint * min(one, two) / (one + two))


@inlined
def _merge_cost(cells: Cells, leaf: int, other: int, gap: float) -> float:
    same = cells.records[leaf]["label"] == cells.records[other]["label"]
    return max(likelihood_loss(cells.tree.nodes, leaf, other, gap), 0.0) * (1.0 if same else ACROSS_LABELS)


@kernel
def _cheapest_partners(cells: Cells, leaves: Ints) -> tuple[Ints, Floats]:
    """Candidates are a leaf's nearest leaf, and its siblings that are not much farther."""
    tree, mean = cells.tree, cells.tree.nodes.mean
    partners, costs = np.empty(len(leaves), np.int64), np.empty(len(leaves))
    for row, leaf in enumerate(leaves):
        partners[row], nearest_gap = exact_nearest_leaf(tree, mean, leaf, leaf)
        costs[row] = _merge_cost(cells, leaf, partners[row], nearest_gap)
        leaf_parent = tree.parent[leaf]
        for place in range(tree.degree[leaf_parent]):
            sibling = as_int(tree.children[leaf_parent, place])
            gap = squared_distance(mean, leaf, mean, sibling)
            if sibling != leaf and gap <= 2 * nearest_gap:
                cost = _merge_cost(cells, leaf, sibling, gap)
                if cost < costs[row]:
                    partners[row], costs[row] = sibling, cost
    return partners, costs


@step
def _merge_pairs(points: Points, cells: Cells, leaves: Ints, partners: Ints) -> None:
    merged, weight = cells.similar, cells.tree.nodes.weight
    for index in range(len(merged)):
        merged[index] = False
    for row in range(len(leaves)):
        light, heavy = leaves[row], partners[row]
        if weight[light] > weight[heavy]:
            light, heavy = heavy, light
        if cells.counters[LEAF] > cells.counters[BUDGET] and not merged[light] and not merged[heavy]:
            merged[light] = True
            merged[heavy] = weight[light] > 0.1 * weight[heavy]  # else its other costs still hold
            move_members(points, cells, light, heavy)


@inlined
def _side(halves: Gaussians, vectors: Floats, slot: int) -> int:
    first, second = as_int(0), as_int(1)
    return int(
        squared_distance(vectors, slot, halves.mean, second) < squared_distance(vectors, slot, halves.mean, first)
    )


@step
def _bisect(points: Points, cells: Cells, leaf: int, halves: Gaussians, sample: Ints) -> float:
    """Two-means on a leaf's newest members. Leaves the centres in halves 0 and 1, and returns the gain for the leaf."""
    nodes, vectors = cells.tree.nodes, points.vectors
    count, slot, farthest, farthest_gap = 0, as_int(cells.records[leaf]["head"]), NONE, -1.0
    while slot != NONE and count < len(sample):
        gap = squared_distance(vectors, slot, nodes.mean, leaf)
        if gap > farthest_gap:
            farthest, farthest_gap = slot, gap
        sample[count], count, slot = slot, count + 1, points.records[slot]["next"]
    for axis in range(vectors.shape[1]):
        halves.mean[0, axis] = vectors[farthest, axis]
        halves.mean[1, axis] = 2 * nodes.mean[leaf, axis] - vectors[farthest, axis]
    first, second = as_int(2), as_int(3)
    for _ in range(2):
        clear(halves, first)
        clear(halves, second)
        for place in range(count):
            add_point(halves, first + _side(halves, vectors, sample[place]), vectors, sample[place], 1.0)
        if halves.weight[first] == 0 or halves.weight[second] == 0:
            return -np.inf
        for axis in range(vectors.shape[1]):
            halves.mean[0, axis], halves.mean[1, axis] = halves.mean[first, axis], halves.mean[second, axis]
    gain = likelihood_loss(halves, first, second, squared_distance(halves.mean, first, halves.mean, second))
    if gain < CHANCE_GAIN:
        # Such centres fit their sample alone. Mirrored about the leaf's mean, they at least halve it.
        for axis in range(vectors.shape[1]):
            reach = (halves.mean[0, axis] - halves.mean[1, axis]) / 2
            halves.mean[0, axis], halves.mean[1, axis] = nodes.mean[leaf, axis] + reach, nodes.mean[leaf, axis] - reach
    return float(gain + max(0.0, gain - CHANCE_GAIN) * (nodes.weight[leaf] / count - 1))


@step
def _split(points: Points, cells: Cells, leaf: int, halves: Gaussians, summarised: int) -> None:
    """Move the members nearer the lighter centre to a new leaf."""
    part, cell = open_cell(cells, LEAF), cells.records[leaf]
    copy_label(cells, part, cells.records, leaf)
    cells.records[part]["halo"], cells.classes[part] = cell["halo"], cells.classes[leaf]
    cells.records[part]["origin"] = cell["uid"] if cell["uid"] < summarised else cell["origin"]
    leaving = int(halves.weight[3] < halves.weight[2])
    slot = as_int(cell["head"])
    while slot != NONE:
        following = points.records[slot]["next"]
        if _side(halves, points.vectors, slot) == leaving:
            unlink(points, cells, slot)
            link(points, cells, slot, part)
        slot = following
    if cell["head"] == NONE or cells.records[part]["head"] == NONE:  # the centres differ by rounding alone
        slot = as_int(max(cell["head"], cells.records[part]["head"]))
        target = leaf if cell["head"] == NONE else part
        unlink(points, cells, slot)
        link(points, cells, slot, target)
    measure(points, cells, leaf)
    measure(points, cells, part)
    cell["changes"] = cells.records[part]["changes"] = cells.tree.nodes.weight[leaf] + cells.tree.nodes.weight[part]
    cells.counters[PLANTED] += 1
    attach(cells.tree, part, leaf, np.inf)


@step
def _split_changed(
    points: Points, cells: Cells, halves: Gaussians, sample: Ints, price: float, limit: int, summarised: int
) -> bool:
    nodes = cells.tree.nodes
    spare = cells.counters[LEAF] < cells.counters[BUDGET]
    while True:
        # While leaves are to spare, the heaviest are split, changed or not.
        heavy = 0.0
        if spare:
            for leaf in range(len(cells.records)):
                heavy = max(heavy, nodes.weight[leaf] / 2 if nodes.spread[leaf] > 0 else 0.0)
        before = cells.counters[LEAF]
        for leaf in range(len(cells.records)):
            cell, weight = cells.records[leaf], nodes.weight[leaf]
            if cell["kind"] != LEAF or weight < LIGHTEST_SPLIT or nodes.spread[leaf] <= 0:
                continue
            wanted = spare and weight >= heavy and cells.counters[LEAF] < cells.counters[BUDGET]
            if wanted or (not spare and 2 * cell["changes"] >= weight):
                if cells.counters[LEAF] >= limit or is_crowded(cells):
                    return True
                cell["changes"] = 0
                # With many dimensions no split gains much, and the heaviest leaf would draw in every point.
                forced = wanted or weight > OVERWEIGHT * points.counters[LIVE_COUNT] / cells.counters[BUDGET]
                if _bisect(points, cells, leaf, halves, sample) > (-np.inf if forced else price):
                    _split(points, cells, leaf, halves, summarised)
        spare = cells.counters[LEAF] < cells.counters[BUDGET]
        if cells.counters[LEAF] == before:
            return False
