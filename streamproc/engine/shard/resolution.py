"""How fine the leaves are. A leaf is split while it is overweight or its members lie in clumps, and light leaves that
show no clumps together are merged. So leaves are many only where there is structure to resolve.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard.leaves import (
    LEAF,
    Cells,
    cells_of,
    copy_label,
    dimension_of,
    link,
    measure,
    move_members,
    open_cell,
    unlink,
)
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.vectors import differ, load
from streamproc.kernels.arrays import Bools, Floats, Ints, Singles
from streamproc.kernels.bisection import place_along, project
from streamproc.kernels.jit import as_int, inlined, kernel, step
from streamproc.kernels.neighbours import squared_distance

SAMPLE = 24  # newest members from which a leaf is judged
CUT_SAMPLE = 256  # members from which a leaf's cut is found
LIGHTEST_REVIEW = 4
LIGHTEST_WITH_DIMENSION = 6
CLUMPY = 3.0  # standard errors; an even leaf passes this about once in a hundred reviews
SMOOTH = 2.3  # lower, so that a merged leaf is not split again at once
TOUCHING = 25.0  # squared deviations between the means of two leaves that may merge
COPIES_SHARE = 0.25  # of a sample; so many copies of one point get a leaf of their own
PAIRS_AT_ONCE = 1 << 18


class Shapes(NamedTuple):
    """Of samples of points."""

    clumpiness: Floats
    dimensions: Floats
    copied: Ints  # the slot of a point that much of the sample are copies of, or NONE


def due_for_review(cells: Cells, heaviest: float) -> Ints:
    weights, records = cells.moments.weight, cells.records
    changed = records["changes"] >= np.where(weights < 2 * SAMPLE, weights / 3, weights / 2)
    return np.flatnonzero((weights >= LIGHTEST_REVIEW) & (cells.moments.spread > 0) & (changed | (weights > heaviest)))


def review(points: Points, cells: Cells, leaves: Ints) -> Shapes:
    """Judge these leaves, and note their dimensions."""
    shapes = _shapes(points, cells, leaves, np.full(len(leaves), NONE))
    heavy = cells.moments.weight[leaves] >= LIGHTEST_WITH_DIMENSION
    cells.records["changes"][leaves], cells.records["dimension"][leaves] = 0, shapes.dimensions * heavy
    return shapes


def merge_light(points: Points, cells: Cells, heaviest: float, dimension: float, target: int, forced: bool) -> None:
    """Merge pairs of sibling leaves, the cheapest first, until `target` are left or no pair is fit.

    If `forced`, any pair is.
    """
    leaves = cells_of(cells, LEAF)
    leaves = leaves[np.argsort(cells.records["parent"][leaves], kind="stable")]
    partners, costs = np.full(len(leaves), NONE), np.full(len(leaves), np.inf)
    _find_partners(cells, leaves, heaviest, dimension, forced, partners, costs)
    order = np.argsort(costs, kind="stable")[: np.count_nonzero(partners != NONE)]
    taken = _disjoint(leaves[order], partners[order], np.zeros(len(cells.records), np.bool_))
    leaves, partners = leaves[order[taken]], partners[order[taken]]
    if not forced:
        smooth = _shapes(points, cells, leaves, partners).clumpiness < SMOOTH
        leaves, partners = leaves[smooth], partners[smooth]
    _merge_pairs(points, cells, leaves[: max(0, cells.counters[LEAF] - target)], partners)


def _shapes(points: Points, cells: Cells, leaves: Ints, partners: Ints) -> Shapes:
    shapes = Shapes(np.zeros(len(leaves)), np.zeros(len(leaves)), np.full(len(leaves), NONE))
    pairs, sample = SAMPLE * (SAMPLE - 1) // 2, np.empty(SAMPLE, np.int64)
    loaded = np.empty((SAMPLE, cells.moments.mean.shape[1]))
    for start in range(0, len(leaves), PAIRS_AT_ONCE // pairs):
        run = slice(start, start + PAIRS_AT_ONCE // pairs)
        distances = np.full((len(leaves[run]), pairs), np.inf, np.float32)
        _measure_pairs(points, cells, leaves[run], partners[run], sample, loaded, distances, shapes.copied[run])
        distances.sort()  # numpy sorts and takes logs with SIMD, and numba does not
        _judge(distances, np.log(distances), shapes.clumpiness[run], shapes.dimensions[run])
    return shapes


@inlined
def _add_newest(points: Points, cells: Cells, leaf: int, sample: Ints, count: int, limit: int) -> int:
    slot = as_int(cells.records[leaf]["head"])
    while slot != NONE and count < limit:
        sample[count], count, slot = slot, count + 1, points.records[slot]["next"]
    return count


@step
def _measure_pairs(
    points: Points,
    cells: Cells,
    leaves: Ints,
    partners: Ints,
    sample: Ints,
    loaded: Floats,
    distances: Singles,
    copied: Ints,
) -> None:
    """The squared distances between distinct points of a leaf, or of a leaf and its partner, in no unit."""
    for row in range(len(leaves)):
        leaf, partner = leaves[row], partners[row]
        count = _add_newest(points, cells, leaf, sample, as_int(0), SAMPLE if partner == NONE else SAMPLE // 2)
        if partner != NONE:
            count = _add_newest(points, cells, partner, sample, count, as_int(SAMPLE))
        per_unit, filled = cells.moments.weight[leaf] / cells.moments.spread[leaf], 0
        for first in range(count):
            start, copies = filled, 0
            load(points.vectors, sample[first], loaded, first)
            for second in range(first):
                distance = squared_distance(loaded, first, loaded, second)
                distances[row, filled] = min(max(distance * per_unit, 1e-30), 1e15)
                filled += distance > 0
                copies += distance == 0
            if copies > 0:
                for place in range(start, min(filled + 1, distances.shape[1])):
                    distances[row, place] = np.inf
                filled = start
                if copies + 1 >= max(3, COPIES_SHARE * count):
                    copied[row] = sample[first]


@kernel
def _judge(distances: Singles, logs: Singles, clumpiness: Floats, dimensions: Floats) -> None:
    """From each row of ascending squared distances.

    Among evenly spread points the number of pairs grows as a power of their distance, so the steps between the logs,
    times their rank, are exponential with one mean, or a rising one. Clumps show as long steps followed by short ones.
    Clumpiness is the root of twice the log likelihood ratio for two such means, at the rank where that is largest.
    """
    sums = np.zeros(distances.shape[1])
    for row in range(len(distances)):
        count, total, squares = 0, 0.0, 0.0
        while count < distances.shape[1] and distances[row, count] < np.inf:
            total, squares = total + distances[row, count], squares + float(distances[row, count]) ** 2
            if count:
                sums[count] = sums[count - 1] + count * (logs[row, count] - logs[row, count - 1]) + 1e-9
            count += 1
        if count < 6:
            continue
        # As for a chi-squared variable.
        dimensions[row] = 2 / max(squares * count / total**2 - 1, 1e-3)
        best, rank = 0.0, int(0.6 * count)
        while rank >= 1:
            stop = min(int(0.85 * count), 4 * rank + 4)
            for start in (0, rank // 2):
                early, late, both = rank - start, stop - rank, stop - start
                before, after = (sums[rank] - sums[start]) / early, (sums[stop] - sums[rank]) / late
                if before > after:
                    joint = (sums[stop] - sums[start]) / both
                    best = max(best, early * math.log(joint / before) + late * math.log(joint / after))
            rank = int(rank / 1.5)
        clumpiness[row] = math.sqrt(2 * best)


@step
def _cut(points: Points, slots: Ints, loaded: Floats, rows: Ints, centres: Floats, along: Floats) -> None:
    for row in rows:
        load(points.vectors, slots[row * len(slots) // len(rows)], loaded, row)
    middle = project(loaded, rows, centres, along)
    for place in range(len(slots) if len(slots) > len(rows) else 0):
        load(points.vectors, slots[place], loaded, as_int(0))
        along[place] = place_along(loaded, as_int(0), centres, middle)


@kernel
def split_leaves(points: Points, cells: Cells, leaves: Ints, copied: Ints, summarised: int, members: Ints) -> None:
    """Move the copies of a leaf's `copied` point to a new leaf, or else the lighter side of a cut by 2-means.

    There must be an unused cell for each. `members` gets the leaves' slots, one leaf after another.
    """
    dimensions, along, start = cells.moments.mean.shape[1], np.empty(len(members)), 0
    centres, loaded, rows = np.empty((3, dimensions)), np.empty((CUT_SAMPLE, dimensions)), np.arange(CUT_SAMPLE)
    for row in range(len(leaves)):
        leaf, cell = leaves[row], cells.records[leaves[row]]
        slots = members[start : _add_newest(points, cells, leaf, members, start, len(members))]
        start += len(slots)
        if copied[row] == NONE:
            _cut(points, slots, loaded, rows[: len(slots)], centres, along)
        above = 0
        for place in range(len(slots)):
            if copied[row] != NONE:
                along[place] = differ(points.vectors, slots[place], points.vectors, copied[row])
            above += along[place] > 0
        if 0 < above < len(slots):
            part = open_cell(cells, LEAF)
            new = cells.records[part]
            copy_label(cells, part, leaf)
            new["halo"], new["parent"] = cell["halo"], cell["parent"]
            new["origin"] = cell["uid"] if cell["uid"] < summarised else cell["origin"]
            for place in range(len(slots) - 1, -1, -1):
                if (along[place] > 0) == (2 * above < len(slots)):
                    unlink(points, cells, slots[place])
                    link(points, cells, slots[place], part)
            measure(points, cells, part)
            new["changes"] = cell["changes"] = len(slots)
            cell["dimension"] = 0
        measure(points, cells, leaf)


@step
def _find_partners(
    cells: Cells, leaves: Ints, heaviest: float, dimension: float, forced: bool, partners: Ints, costs: Floats
) -> None:
    """Each light leaf's nearest sibling, if they touch and fit in one leaf. The cost is Ward's."""
    weight, spread, start = cells.moments.weight, cells.moments.spread, 0
    for row in range(len(leaves)):
        leaf, nearest, least = leaves[row], NONE, np.inf
        start = row if cells.records[leaf]["parent"] != cells.records[leaves[start]]["parent"] else start
        if not forced and (2 * weight[leaf] > heaviest or spread[leaf] <= 0):
            continue
        for other in leaves[start:]:
            if cells.records[other]["parent"] != cells.records[leaf]["parent"]:
                break
            distance = squared_distance(cells.moments.mean, leaf, cells.moments.mean, other)
            if other != leaf and distance < least and (forced or spread[other] > 0):
                nearest, least = other, distance
        if nearest == NONE:
            continue
        allowed = 0.0
        for each in (leaf, nearest):
            share = 1 / weight[each] + TOUCHING / dimension_of(cells, each, dimension)
            allowed += share * spread[each] / max(weight[each] - 1, 1.0)
        alike = cells.records[leaf]["label"] == cells.records[nearest]["label"]
        if forced or (alike and least <= allowed and weight[leaf] + weight[nearest] <= 0.7 * heaviest):
            partners[row], costs[row] = nearest, least / (1 / weight[leaf] + 1 / weight[nearest])


@kernel
def _disjoint(leaves: Ints, partners: Ints, used: Bools) -> Bools:
    taken = np.zeros(len(leaves), np.bool_)
    for row in range(len(leaves)):
        if not used[leaves[row]] and not used[partners[row]]:
            taken[row] = used[leaves[row]] = used[partners[row]] = True
    return taken


@step
def _merge_pairs(points: Points, cells: Cells, leaves: Ints, partners: Ints) -> None:
    for row in range(len(leaves)):
        if cells.moments.weight[leaves[row]] <= cells.moments.weight[partners[row]]:
            move_members(points, cells, leaves[row], partners[row])
        else:
            move_members(points, cells, partners[row], leaves[row])
