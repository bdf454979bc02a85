"""Cells: the tree's leaves and the buffer's waiting points. Each live point is in one, and takes its label."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.shard.leaf_index import LeafIndex, near_leaf
from streamproc.engine.shard.points import NONE, UNPUBLISHED, UNSAVED, Points, enqueue
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, Records
from streamproc.kernels.fuzzy_classes import NO_CLASS
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.moments import add_point, clear, combine
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.tree import NEXT_INNER, Tree, detach, new_tree

BUFFER_SIZE = 256
FULL_COVARIANCE_UP_TO = 3  # dimensions; above it leaves keep the diagonal alone

CELL = np.dtype(
    [
        ("uid", "i8"),
        ("origin", "i8"),  # the uid of the last summarised leaf that this one was split from
        ("membership", "f8"),
        ("halo", "f8"),  # squared distance within which a new point shares this cell's label
        ("label", "i4"),
        ("nearest", "i4"),
        ("kind", "i4"),
        ("head", "i4"),  # the newest member
        ("changes", "i4"),  # members gained or lost since a split was last considered
        ("removals", "i4"),  # since the moments were last computed afresh
        ("peak", "f8"),  # the largest spread since then
    ]
)
UNUSED, WAITING, LEAF = range(3)

# Places in `tally`, after the count of each kind.
NEXT_UID, BUDGET, PLANTED, LANDMARKS = range(3, 7)


class Cells(NamedTuple):
    """Cell `i` has its moments in node `i` of the tree, but only leaves are attached."""

    records: Records
    tree: Tree
    classes: Int32s  # each leaf's fuzzy class
    unused: Ints  # a stack, `tally[UNUSED]` high
    landmarks: Records  # the last model's items, as cells; the first `tally[LANDMARKS]` are in use
    landmark_means: Floats
    similar: Bools  # scratch
    counters: Ints


def leaf_budget(shards: int, dimensions: int) -> int:
    """Few shards get more leaves each, so that the merge sees about as much detail whatever their number."""
    in_all, most = 2048 if dimensions <= 512 else 1024, 1024 if dimensions <= 64 else 512
    return max(256, min(in_all // shards, most))


def leaf_limit(budget: int) -> int:
    """Leaves are merged in bulk, so their number may pass the budget by this much."""
    return budget + budget // 8


def new_cells(budget: int, dimensions: int) -> Cells:
    size = leaf_limit(budget) + BUFFER_SIZE + 2
    tree = new_tree(size, dimensions, dimensions <= FULL_COVARIANCE_UP_TO)
    counters = np.array([size, 0, 0, 0, budget, 0, 0], np.int64)
    classes, unused = np.full(size, NO_CLASS, np.int32), np.arange(size)[::-1].copy()
    landmarks = np.zeros(size, CELL), np.zeros((size, dimensions))
    return Cells(np.zeros(size, CELL), tree, classes, unused, *landmarks, np.zeros(size, np.bool_), counters)


def cells_of(cells: Cells, kind: int) -> Ints:
    return np.flatnonzero(cells.records["kind"] == kind)


@inlined
def is_crowded(cells: Cells) -> bool:
    """Whether the tree should be grown afresh, while it still has inner nodes for a whole buffer of new leaves."""
    return bool(cells.tree.state[NEXT_INNER] > len(cells.tree.parent) - 2 * BUFFER_SIZE)


@inlined
def reach(cells: Cells, leaf: int) -> float:
    """The squared distance within which a leaf absorbs a point: about two deviations above a member's."""
    nodes = cells.tree.nodes
    weight = nodes.weight[leaf]
    # A heavy leaf is cut off by its neighbours, so its corners lie farther out than a Gaussian's would.
    margin = (1 + 2 * math.sqrt(2 / min(nodes.mean.shape[1], 30))) * (1 + 0.5 * weight / (weight + 32))
    return float(max(nodes.spread[leaf], 0.0) / weight * (weight + 1) / max(weight - 1, 1.0) * margin)


@inlined
def listed_leaf(cells: Cells, leaf_index: LeafIndex, vectors: Floats, row: int) -> tuple[int, float]:
    """The directory's candidate and its squared distance; NONE if that leaf has closed since."""
    leaf = near_leaf(leaf_index, vectors, row)
    if leaf == NONE or cells.records[leaf]["kind"] != LEAF:
        return NONE, math.inf
    return leaf, squared_distance(vectors, row, cells.tree.nodes.mean, leaf)


@inlined
def open_cell(cells: Cells, kind: int) -> int:
    """An empty cell, labelled as an outlier."""
    cells.counters[UNUSED] -= 1
    cells.counters[kind] += 1
    index: int = cells.unused[cells.counters[UNUSED]]
    cell = cells.records[index]
    cell["uid"] = cell["origin"] = cells.counters[NEXT_UID]
    cells.counters[NEXT_UID] += 1
    cell["kind"], cell["head"], cell["changes"], cell["removals"], cell["peak"] = kind, NONE, 0, 0, 0.0
    cell["label"], cell["nearest"], cell["membership"], cell["halo"] = OUTLIER, OUTLIER, 0.0, 0.0
    return index


@step
def close_cell(cells: Cells, index: int) -> None:
    cell = cells.records[index]
    if cell["kind"] == LEAF:
        detach(cells.tree, index)
    cells.counters[cell["kind"]] -= 1
    cells.unused[cells.counters[UNUSED]] = index
    cells.counters[UNUSED] += 1
    cell["kind"], cells.classes[index] = UNUSED, NO_CLASS
    clear(cells.tree.nodes, index)


@inlined
def copy_label(cells: Cells, index: int, sources: Records, source: int) -> None:
    cell, other = cells.records[index], sources[source]
    cell["label"], cell["nearest"], cell["membership"] = other["label"], other["nearest"], other["membership"]


@inlined
def link(points: Points, cells: Cells, slot: int, index: int) -> None:
    """Put a point at the head of a cell's list, leaving the moments to the caller."""
    point, cell = points.records[slot], cells.records[index]
    point["cell"], point["next"], point["previous"] = index, cell["head"], NONE
    if cell["head"] != NONE:
        points.records[cell["head"]]["previous"] = slot
    cell["head"] = slot
    enqueue(points, UNSAVED, slot)
    if point["label"] != cell["label"]:
        enqueue(points, UNPUBLISHED, slot)


@inlined
def unlink(points: Points, cells: Cells, slot: int) -> None:
    point = points.records[slot]
    if point["previous"] == NONE:
        cells.records[point["cell"]]["head"] = point["next"]
    else:
        points.records[point["previous"]]["next"] = point["next"]
    if point["next"] != NONE:
        points.records[point["next"]]["previous"] = point["previous"]
    point["cell"] = NONE


@inlined
def add_member(points: Points, cells: Cells, slot: int, index: int) -> None:
    link(points, cells, slot, index)
    add_point(cells.tree.nodes, index, points.vectors, slot, 1.0)
    cells.records[index]["changes"] += 1


@step
def measure(points: Points, cells: Cells, index: int) -> None:
    """Compute a cell's moments afresh from its members."""
    clear(cells.tree.nodes, index)
    cell = cells.records[index]
    slot = as_int(cell["head"])
    while slot != NONE:
        add_point(cells.tree.nodes, index, points.vectors, slot, 1.0)
        slot = points.records[slot]["next"]
    cell["removals"], cell["peak"] = 0, 0.0


@inlined
def remove_member(points: Points, cells: Cells, slot: int) -> None:
    index, nodes = as_int(points.records[slot]["cell"]), cells.tree.nodes
    cell = cells.records[index]
    unlink(points, cells, slot)
    if cell["head"] == NONE:
        close_cell(cells, index)
        return
    cell["peak"] = max(cell["peak"], nodes.spread[index])
    add_point(nodes, index, points.vectors, slot, -1.0)
    cell["changes"] += 1
    cell["removals"] += 1
    # Subtraction leaves rounding error behind: much at once when a far point goes, else a little each time.
    if nodes.spread[index] < 1e-6 * cell["peak"] or cell["removals"] > 16 * nodes.weight[index]:
        measure(points, cells, index)


@step
def move_members(points: Points, cells: Cells, source: int, target: int) -> None:
    """Move all of one cell's members to another, and close it."""
    slot = as_int(cells.records[source]["head"])
    while slot != NONE:
        following = points.records[slot]["next"]
        link(points, cells, slot, target)
        slot = following
    combine(cells.tree.nodes, target, source)
    close_cell(cells, source)


@step
def republish(points: Points, cells: Cells, index: int) -> None:
    """Queue a cell's members after its label changed."""
    slot = as_int(cells.records[index]["head"])
    while slot != NONE:
        enqueue(points, UNPUBLISHED, slot)
        slot = points.records[slot]["next"]
