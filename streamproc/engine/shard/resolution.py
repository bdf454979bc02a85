"""Judging single leaves, splitting them, and merging pairs."""

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.clumps import Shapes, judge_samples
from streamproc.engine.shard.leaves import (
    LEAF,
    Cells,
    are_within,
    copy_label,
    link,
    measure,
    move_members,
    open_cell,
    unlink,
)
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.tour import list_members
from streamproc.engine.shard.vectors import differ, load
from streamproc.kernels.arrays import Bools, Floats, Ints
from streamproc.kernels.bisection import QUICK_ROUNDS, place_along, project
from streamproc.kernels.jit import as_int, kernel, step
from streamproc.kernels.neighbours import squared_distance


def due_for_review(cells: Cells, heaviest: float) -> Ints:
    weights = cells.moments.weight
    has_changed = cells.records["changes"] >= constants.REVIEW_CHANGE * weights
    can_show = (weights >= constants.LIGHTEST_REVIEW) & (cells.moments.spread > 0)
    return np.flatnonzero(can_show & (has_changed | (weights > heaviest)))


def review(points: Points, cells: Cells, leaves: Ints) -> Shapes:
    """Judge these leaves by their newest members, and note their dimensions and copies."""
    shapes, weights = _shapes(points, cells, leaves, np.full(len(leaves), NONE)), cells.moments.weight[leaves]
    cells.records["changes"][leaves] = 0
    cells.records["dimension"][leaves] = shapes.dimensions * (weights >= constants.LIGHTEST_SHAPE)
    cells.records["copies"][leaves] = shapes.equal_pairs * (weights - 1)
    return shapes


def merge_light(
    points: Points, cells: Cells, leaves: Ints, heaviest: float, widest: float, dimension: float, target: int
) -> None:
    """Merge pairs of siblings among these leaves, the cheapest first, until the shard has `target` or none is fit.

    A pair is fit if it touches, shows no clumps, and stays within the weight and squared width. Leaves come by parent.
    """
    leaves, partners = _cheapest_pairs(cells, leaves, heaviest, widest, dimension, forced=False)
    smooth = _shapes(points, cells, leaves, partners).clumpiness < constants.SMOOTH
    _merge_pairs(points, cells, leaves[smooth][: max(0, cells.counters[LEAF] - target)], partners[smooth])


def merge_any(points: Points, cells: Cells, leaves: Ints, target: int) -> None:
    """As `merge_light`, where any pair is fit."""
    leaves, partners = _cheapest_pairs(cells, leaves, np.inf, np.inf, 1.0, forced=True)
    _merge_pairs(points, cells, leaves[: max(0, cells.counters[LEAF] - target)], partners)


def _cheapest_pairs(
    cells: Cells, leaves: Ints, heaviest: float, widest: float, dimension: float, forced: bool
) -> tuple[Ints, Ints]:
    partners, costs = np.full(len(leaves), NONE), np.full(len(leaves), np.inf)
    _find_partners(cells, leaves, heaviest, widest, dimension, forced, partners, costs)
    order = np.argsort(costs, kind="stable")[: np.count_nonzero(partners != NONE)]
    taken = order[_disjoint(leaves[order], partners[order], np.zeros(len(cells.records), np.bool_))]
    return leaves[taken], partners[taken]


def _shapes(points: Points, cells: Cells, leaves: Ints, partners: Ints) -> Shapes:
    """A leaf that has a partner fills half of its sample."""
    size, weights, paired = constants.LEAF_SAMPLE, cells.moments.weight.astype(np.int64), partners != NONE
    samples, starts = np.full((len(leaves), size), NONE), size * np.arange(len(leaves))
    counts = np.minimum(weights[leaves], np.where(paired, size // 2, size))
    list_members(points, cells.records["head"][leaves], starts, counts, samples.ravel())
    partners, starts, counts = partners[paired], (starts + counts)[paired], (size - counts)[paired]
    list_members(
        points, cells.records["head"][partners], starts, np.minimum(weights[partners], counts), samples.ravel()
    )
    return judge_samples(points, samples)


@step
def _cut(points: Points, slots: Ints, loaded: Floats, rows: Ints, centres: Floats, along: Floats) -> None:
    for row in rows:
        load(points.vectors, slots[row * len(slots) // len(rows)], loaded, row)
    middle = project(loaded, rows, centres, along, as_int(QUICK_ROUNDS))
    for place in range(len(slots) if len(slots) > len(rows) else 0):
        load(points.vectors, slots[place], loaded, as_int(0))
        along[place] = place_along(loaded, as_int(0), centres, middle)


@kernel
def split_leaves(points: Points, cells: Cells, leaves: Ints, apart: Ints, summarised: int, members: Ints) -> None:
    """Part a leaf's `apart` point and its copies from the rest, or else cut it by 2-means. The lighter side moves.

    There must be an unused cell for each. `members` has the leaves' slots, one leaf after another.
    """
    dimensions, along, start = cells.moments.mean.shape[1], np.empty(len(members)), 0
    centres, rows = np.empty((3, dimensions)), np.arange(constants.CUT_SAMPLE)
    loaded = np.empty((len(rows), dimensions))
    for row in range(len(leaves)):
        leaf, cell = leaves[row], cells.records[leaves[row]]
        slots = members[start : start + int(cells.moments.weight[leaf])]
        start += len(slots)
        if apart[row] == NONE:
            _cut(points, slots, loaded, rows[: len(slots)], centres, along)
        above = 0
        for place in range(len(slots)):
            if apart[row] != NONE:
                along[place] = differ(points.vectors, slots[place], points.vectors, apart[row])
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
    cells: Cells,
    leaves: Ints,
    heaviest: float,
    widest: float,
    dimension: float,
    forced: bool,
    partners: Ints,
    costs: Floats,
) -> None:
    """Each light leaf's nearest sibling, if they touch and fit in one leaf. The cost is Ward's."""
    weight, spread, start = cells.moments.weight, cells.moments.spread, 0
    for row in range(len(leaves)):
        leaf, nearest, least = leaves[row], NONE, np.inf
        start = row if cells.records[leaf]["parent"] != cells.records[leaves[start]]["parent"] else start
        if not forced and (weight[leaf] >= heaviest or spread[leaf] <= 0):
            continue
        for other in leaves[start:]:
            if cells.records[other]["parent"] != cells.records[leaf]["parent"]:
                break
            distance = squared_distance(cells.moments.mean, leaf, cells.moments.mean, other)
            if other != leaf and distance < least and (forced or spread[other] > 0):
                nearest, least = other, distance
        if nearest == NONE:
            continue
        alike = cells.records[leaf]["label"] == cells.records[nearest]["label"]
        fits = least <= widest and weight[leaf] + weight[nearest] <= heaviest
        if forced or (alike and fits and are_within(cells, leaf, nearest, constants.TOUCHING, dimension)):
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
