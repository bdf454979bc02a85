"""Finding each point its cell: a leaf absorbs it, or it waits in the priority buffer until a typical set forms."""

import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.shard import constants
from streamproc.engine.shard.labels import give_first_labels, lies_in_halo
from streamproc.engine.shard.leaf_index import (
    LeafIndex,
    LeafTree,
    Search,
    absorbs,
    handicapped,
    take_or_find_leaf,
)
from streamproc.engine.shard.leaves import (
    LEAF,
    NEXT_UID,
    WAITING,
    Cells,
    add_member,
    cells_of,
    copy_label,
    move_members,
    open_cell,
    reach,
    remove_member,
    set_kind,
    usual_distance,
)
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.engine.shard.sketch import is_wide
from streamproc.engine.shard.strategies import Run
from streamproc.engine.shard.vectors import load, take
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.neighbours import nearest_neighbours, squared_distance


def place_points(
    points: Points, cells: Cells, tree: LeafTree, search: Search, run: Run, capacity: int, labelled: bool
) -> int:
    """Place the live points that have no cell, until the buffer is full. Returns how many slots were dealt with."""
    index = tree.index(cells, search, descends=not (search.thorough and is_wide(cells)))
    first_uid = cells.counters[NEXT_UID]
    done = _place_points(points, cells, index, *run, capacity, labelled)
    if labelled and cells.counters[NEXT_UID] > first_uid:
        new = np.flatnonzero((cells.records["uid"] >= first_uid) & (cells.records["label"] == OUTLIER))
        give_first_labels(points, cells, new, tree.sketch)
    return done


@step
def _place_points(
    points: Points,
    cells: Cells,
    index: LeafIndex,
    slots: Ints,
    suggested: Ints,
    to_buffer: Floats,
    capacity: int,
    labelled: bool,
) -> int:
    """A point waits if no leaf reaches it, or if `to_buffer` says that a waiting point is nearer.

    It then has the leaf's label if it lies in its halo, which spares a search.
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
            if labelled and leaf != NONE and lies_in_halo(cells, leaf, distance):
                copy_label(cells, cell, leaf)
        add_member(points, cells, slot, cell)
    return len(slots)


def place_again(points: Points, cells: Cells, tree: LeafTree, search: Search, slots: Ints) -> None:
    """Move each of these points to the leaf that it would join now. One whose leaf was cut badly finds its kind."""
    index, suggested = tree.index(cells, search, descends=not is_wide(cells)), np.full(len(slots), NONE)
    for start in range(0, len(slots) if is_wide(cells) else 0, constants.BUFFER_SIZE):
        run = slice(start, start + constants.BUFFER_SIZE)
        [(suggested[run], _)] = tree.sketch.nearest(cells, take(points.vectors, slots[run]), cells_of(cells, LEAF))
    _move_points(points, cells, index, slots, suggested)


@step
def _move_points(points: Points, cells: Cells, index: LeafIndex, slots: Ints, suggested: Ints) -> None:
    for place, slot in enumerate(slots):
        own = points.records[slot]["cell"]
        load(points.vectors, slot, index.point, as_int(0))
        leaf, distance = take_or_find_leaf(index, cells, index.point, as_int(0), suggested[place])
        if leaf != own and absorbs(index, cells, leaf, distance):
            remove_member(points, cells, slot)
            add_member(points, cells, slot, leaf)


def empty_buffer(points: Points, cells: Cells, tree: LeafTree, search: Search, staying: int, may_grow: bool) -> None:
    """Give waiting points to the leaves that have grown over them. The densest of the rest then form typical sets with
    their nearest neighbours, until only `staying` are left; or, if the buffer `may_grow`, until no close pair is.
    """
    waiting = cells_of(cells, WAITING)
    if not len(waiting):
        return
    means = cells.moments.mean[waiting]
    if is_wide(cells):
        choices = cells_of(cells, LEAF), waiting
        (suggested, _), (partners, distances) = tree.sketch.nearest(cells, means, *choices, own=waiting)
    else:
        rows, spacings = nearest_neighbours(means, means, 2)
        partners = waiting[np.where(rows[:, 0] == np.arange(len(waiting)), rows[:, -1], rows[:, 0])]
        distances = spacings[:, -1].copy() if len(waiting) > 1 else np.full(1, np.inf)
        suggested = np.full(len(waiting), NONE)
    index = tree.index(cells, search, descends=not is_wide(cells))
    _prefer_leaves(cells, index, waiting, suggested, partners, distances)
    order, homes = np.argsort(distances, kind="stable"), np.arange(len(cells.records))
    if may_grow:
        order = order[: _before_gap(distances[order])]
        order = order[distances[order] <= search.widest]
    usual_dimension = search.dimension if may_grow else 0.0
    _form_typical_sets(
        points, cells, waiting[order], partners[order], distances[order], homes, staying, usual_dimension
    )


def _before_gap(distances: Floats) -> int:
    """How many of these ascending distances come before a leap. The points past one are each the first of a kind."""
    start, stride = np.searchsorted(distances, 0, "right"), len(distances) // constants.LEAP_STEPS + 1
    marks = distances[start + 2 * stride :: stride]
    leaps = np.flatnonzero(marks[1:] > constants.LEAP * marks[:-1])
    if not len(leaps):
        return len(distances)
    return int(np.searchsorted(distances, np.sqrt(constants.LEAP) * marks[leaps[0]], "right"))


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
    points: Points,
    cells: Cells,
    waiting: Ints,
    partners: Ints,
    distances: Floats,
    homes: Ints,
    staying: int,
    dimension: float,
) -> None:
    """Each point in turn joins its partner, wherever that is by then. Those at distance 0 always do.

    Given the leaves' usual `dimension`, none leaves its cluster, or joins a leaf that it lies far beyond the reach of.
    """
    for row in range(len(waiting)):
        cell, home = waiting[row], homes[partners[row]]
        if cells.counters[WAITING] <= staying and distances[row] > 0:
            return
        if cells.records[cell]["kind"] == WAITING and home != cell:
            labels = cells.records[cell]["label"], cells.records[home]["label"]
            if dimension and min(labels) >= 0 and labels[0] != labels[1]:
                continue
            if dimension and cells.moments.weight[home] >= constants.LIGHTEST_REVIEW:
                distance = squared_distance(cells.moments.mean, cell, cells.moments.mean, home)
                if distance * usual_distance(cells, home) > reach(cells, home, dimension) ** 2:
                    continue
            set_kind(cells, home, LEAF)
            move_members(points, cells, cell, home)
            homes[cell] = home
