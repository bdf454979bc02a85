"""Finding each point its cell: a leaf absorbs it, or it waits in the priority buffer until a typical set forms."""

import numpy as np

from streamproc.engine.shard.labels import give_first_label
from streamproc.engine.shard.leaf_index import (
    LeafIndex,
    absorbs,
    find_leaf,
    handicapped,
    suggest_leaves,
    take_or_find_leaf,
)
from streamproc.engine.shard.leaves import (
    LEAF,
    WAITING,
    Cells,
    add_member,
    cells_of,
    move_members,
    open_cell,
    remove_member,
    set_kind,
)
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.engine.shard.vectors import load, take
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.neighbours import nearest_neighbours

LEAP = 2.5  # in squared distance, within a twentieth of the buffer; evenly spread points show 1.5 at most


def distances_to_buffer(points: Points, cells: Cells, slots: Ints) -> Floats:
    """From each slot's vector to the nearest waiting point, squared."""
    waiting = cells_of(cells, WAITING)
    if not len(waiting):
        return np.full(len(slots), np.inf)
    return nearest_neighbours(take(points.vectors, slots), cells.moments.mean[waiting], 1)[1][:, 0].copy()


@step
def place_points(
    points: Points,
    cells: Cells,
    index: LeafIndex,
    slots: Ints,
    suggested: Ints,
    to_buffer: Floats,
    capacity: int,
    labelled: bool,
) -> int:
    """Place the live points that have no cell, until the buffer is full. Returns how many slots were dealt with.

    A point waits if no leaf reaches it, or if `to_buffer` says that a waiting point is nearer.
    """
    for place in range(len(slots)):
        slot = slots[place]
        if slot == NONE or points.records[slot]["cell"] != NONE or points.records[slot]["state"] != LIVE:
            continue
        load(points.vectors, slot, index.point, as_int(0))
        cell, distance = take_or_find_leaf(index, cells, index.point, as_int(0), suggested[place])
        if not absorbs(index, cells, cell, distance) or to_buffer[place] < handicapped(cells, cell, distance):
            if cells.counters[WAITING] >= capacity:
                return place
            leaf, cell = cell, open_cell(cells, WAITING)
            if labelled:
                give_first_label(cells, cell, index.point, as_int(0), leaf)
        add_member(points, cells, slot, cell)
    return len(slots)


@step
def place_again(points: Points, cells: Cells, index: LeafIndex, slots: Ints) -> None:
    """Move each of these points to the leaf that it would join now. One whose leaf was cut badly finds its kind."""
    for slot in slots:
        own = points.records[slot]["cell"]
        load(points.vectors, slot, index.point, as_int(0))
        leaf, distance = find_leaf(index, cells, index.point, as_int(0))
        if leaf != own and absorbs(index, cells, leaf, distance):
            remove_member(points, cells, slot)
            add_member(points, cells, slot, leaf)


def empty_buffer(points: Points, cells: Cells, index: LeafIndex, staying: int, may_grow: bool) -> None:
    """Give waiting points to the leaves that have grown over them. The densest of the rest then form typical sets with
    their nearest neighbours, until only `staying` are left; or, if the buffer `may_grow`, until no close pair is.
    """
    waiting = cells_of(cells, WAITING)
    if not len(waiting):
        return
    means = cells.moments.mean[waiting]
    rows, spacings = nearest_neighbours(means, means, 2)
    partners = waiting[np.where(rows[:, 0] == np.arange(len(waiting)), rows[:, -1], rows[:, 0])]
    distances = spacings[:, -1].copy() if len(waiting) > 1 else np.full(1, np.inf)
    suggested = suggest_leaves(index, cells, cells.moments.mean, waiting)
    _prefer_leaves(cells, index, waiting, suggested, partners, distances)
    order, homes = np.argsort(distances, kind="stable"), np.arange(len(cells.records))
    order = order[: _before_gap(distances[order])] if may_grow else order
    _form_typical_sets(points, cells, waiting[order], partners[order], distances[order], homes, staying)


def _before_gap(distances: Floats) -> int:
    """How many of these ascending distances come before a leap. The points past one are each the first of a kind."""
    start, stride = np.searchsorted(distances, 0, "right"), len(distances) // 20 + 1
    marks = distances[start + 2 * stride :: stride]
    leaps = np.flatnonzero(marks[1:] > LEAP * marks[:-1])
    return int(np.searchsorted(distances, np.sqrt(LEAP) * marks[leaps[0]], "right")) if len(leaps) else len(distances)


@step
def _prefer_leaves(
    cells: Cells, index: LeafIndex, waiting: Ints, suggested: Ints, partners: Ints, distances: Floats
) -> None:
    """Where a leaf is nearer than the partner, it takes its place; at distance 0 if it reaches the point."""
    for row in range(len(waiting)):
        leaf, distance = take_or_find_leaf(index, cells, cells.moments.mean, waiting[row], suggested[row])
        cells.records[waiting[row]]["parent"] = 0 if leaf == NONE else cells.records[leaf]["parent"]
        if distance <= distances[row] and absorbs(index, cells, leaf, distance):
            partners[row], distances[row] = leaf, 0.0
        elif handicapped(cells, leaf, distance) < distances[row] and cells.moments.spread[leaf] > 0:  # not of copies
            partners[row], distances[row] = leaf, handicapped(cells, leaf, distance)


@step
def _form_typical_sets(
    points: Points, cells: Cells, waiting: Ints, partners: Ints, distances: Floats, homes: Ints, staying: int
) -> None:
    """Each point in turn joins its partner, wherever that is by then. Those at distance 0 always do."""
    for row in range(len(waiting)):
        cell, home = waiting[row], homes[partners[row]]
        if cells.counters[WAITING] <= staying and distances[row] > 0:
            return
        if cells.records[cell]["kind"] == WAITING and home != cell:
            set_kind(cells, home, LEAF)
            move_members(points, cells, cell, home)
            homes[cell] = home
