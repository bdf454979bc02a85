"""Finding each point its cell: a leaf absorbs it, or it waits in the buffer until a typical set forms."""

import numpy as np

from streamproc.engine.shard.cells import (
    BUFFER_SIZE,
    LEAF,
    PLANTED,
    WAITING,
    Cells,
    add_member,
    cells_of,
    copy_label,
    listed_leaf,
    move_members,
    open_cell,
    reach,
    republish,
)
from streamproc.engine.shard.landmarks import label_newcomer
from streamproc.engine.shard.leaf_classes import classify_leaf
from streamproc.engine.shard.leaf_index import LeafIndex
from streamproc.engine.shard.points import LIVE, NONE, UNPUBLISHED, Points, enqueue
from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.tree import attach, exact_nearest_leaf
from streamproc.kernels.typical_sets import LEFT_OVER, typical_sets

TYPICAL_SAMPLE = 2


@step
def place_points(points: Points, cells: Cells, leaf_index: LeafIndex, slots: Ints, labelled: bool) -> int:
    """Place the live points that have no cell, until the buffer is full. Returns how many slots were dealt with."""
    for place in range(len(slots)):
        slot = slots[place]
        if slot == NONE or points.records[slot]["cell"] != NONE or points.records[slot]["state"] != LIVE:
            continue
        if cells.counters[WAITING] >= BUFFER_SIZE:
            return place
        leaf, gap = listed_leaf(cells, leaf_index, points.vectors, slot)
        if leaf == NONE or gap > reach(cells, leaf):
            leaf, gap = exact_nearest_leaf(cells.tree, points.vectors, slot, as_int(NONE))
        absorbed = leaf != NONE and gap <= reach(cells, leaf)
        cell = leaf if absorbed else open_cell(cells, WAITING)
        add_member(points, cells, slot, cell)
        if labelled and not absorbed:
            label_newcomer(cells, cell, leaf, gap)
            enqueue(points, UNPUBLISHED, slot)
    return len(slots)


def form_typical_sets(points: Points, cells: Cells, leaf_index: LeafIndex) -> tuple[Ints, Ints]:
    """The waiting cells that should leave the buffer, ordered by typical set, and where each set starts and ends."""
    absorb_overgrown(points, cells, leaf_index)
    waiting = cells_of(cells, WAITING)
    vectors = cells.tree.nodes.mean[waiting]
    if len(waiting) <= BUFFER_SIZE // 2:
        return waiting[:0], np.zeros(1, np.int64)
    radii = np.ascontiguousarray(nearest_neighbours(vectors, vectors, TYPICAL_SAMPLE)[1][:, -1])
    # A seed whose neighbours are taken still makes a set, so the buffer always empties by half.
    sets = typical_sets(vectors, np.argsort(radii, kind="stable"), radii, 1, BUFFER_SIZE // 2)
    order = np.argsort(sets, kind="stable")[np.count_nonzero(sets == LEFT_OVER) :]
    return waiting[order], np.searchsorted(sets[order], np.arange(sets.max() + 2))


@step
def absorb_overgrown(points: Points, cells: Cells, leaf_index: LeafIndex) -> None:
    """Give the waiting points to the leaves that have grown over them."""
    for index in range(len(cells.records)):
        if cells.records[index]["kind"] == WAITING:
            leaf, gap = listed_leaf(cells, leaf_index, cells.tree.nodes.mean, index)
            if leaf != NONE and gap <= reach(cells, leaf):
                cells.records[leaf]["changes"] += 1
                move_members(points, cells, index, leaf)


@step
def make_leaves(points: Points, cells: Cells, members: Ints, bounds: Ints) -> None:
    """Turn each typical set of waiting cells into a leaf, labelled by its fuzzy class or else like its first member."""
    tree = cells.tree
    for number in range(len(bounds) - 1):
        leaf = members[bounds[number]]
        cell = cells.records[leaf]
        for place in range(bounds[number] + 1, bounds[number + 1]):
            move_members(points, cells, members[place], leaf)
        cell["kind"], cell["changes"] = LEAF, bounds[number + 1] - bounds[number]
        cells.counters[WAITING] -= 1
        cells.counters[LEAF] += 1
        cells.counters[PLANTED] += 1
        attach(tree, leaf, exact_nearest_leaf(tree, tree.nodes.mean, leaf, leaf)[0], np.inf)
        kin = classify_leaf(cells, leaf)
        if kin != NONE and cells.records[kin]["label"] != cell["label"]:
            copy_label(cells, leaf, cells.records, kin)
            republish(points, cells, leaf)
