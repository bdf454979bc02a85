"""Cells: the tree's leaves and the buffer's waiting points. Each live point is in one, and takes its label."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.messages import AXES_UP_TO, OUTLIER
from streamproc.engine.shard import constants
from streamproc.engine.shard.points import NONE, UNPUBLISHED, UNSAVED, Points, enqueue
from streamproc.engine.shard.vectors import add_to
from streamproc.kernels.arrays import Floats, Ints, Records
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.moments import Gaussians, clear, combine
from streamproc.kernels.neighbours import squared_distance

CELL = np.dtype(
    [
        ("uid", "i8"),
        ("origin", "i8"),  # the uid of the last summarised leaf that this one was split from
        ("membership", "f8"),
        ("halo", "f8"),  # squared distance within which a new point shares this cell's label; 0 until a model says
        ("peak", "f8"),  # the largest spread since the moments were last computed afresh
        ("dimension", "f4"),  # that the members vary in, as of the last review; 0 if they were too few to tell
        ("copies", "f4"),  # how many other members equal a member, on average, as of the last review
        ("score", "f8"),  # of a point at the mean; see `scores`
        ("steepness", "f4"),  # of the scores beyond the halo; 0 where a model has not said
        ("label", "i4"),
        ("nearest", "i4"),
        ("kind", "i4"),
        ("parent", "i4"),  # in the tree
        ("head", "i4"),  # the newest member
        ("changes", "i4"),  # members gained or lost since the last review
        ("removals", "i4"),  # since the moments were last computed afresh
    ]
)
# A vacated cell has lost its last point. It keeps its place and label until the next model, for points that move back.
UNUSED, WAITING, LEAF, VACATED, PINNED, ENCLOSURE = range(6)  # see `pins` for the last two
NEXT_UID, RESHAPED = 6, 7  # in `counters`, after the count of each kind. RESHAPED rises when a leaf is made or merged


class Cells(NamedTuple):
    """One group's, in one shard."""

    records: Records
    moments: Gaussians
    unused: Ints  # a stack, `counters[UNUSED]` high
    counters: Ints


def new_cells(dimensions: int) -> Cells:
    axes = dimensions if dimensions <= AXES_UP_TO else 0
    moments = Gaussians(np.zeros(0), np.zeros((0, dimensions)), np.zeros((0, axes)), np.zeros(0))
    return Cells(np.zeros(0, CELL), moments, np.zeros(0, np.int64), np.zeros(RESHAPED + 1, np.int64))


def cells_of(cells: Cells, kind: int) -> Ints:
    return np.flatnonzero(cells.records["kind"] == kind)


def leaves_by_parent(cells: Cells) -> Ints:
    leaves = cells_of(cells, LEAF)
    return leaves[np.argsort(cells.records["parent"][leaves], kind="stable")]


def variances_of(cells: Cells) -> Floats:
    """Each cell's mean squared distance from its mean."""
    return np.asarray(np.maximum(cells.moments.spread, 0) / np.maximum(cells.moments.weight, 1))


def free_cells(cells: Cells, empty: Ints) -> None:
    """Also brings the counters and the stack in line with the records."""
    cells.records["kind"][empty] = UNUSED
    cells.counters[:NEXT_UID] = np.bincount(cells.records["kind"], minlength=NEXT_UID)
    cells.unused[: cells.counters[UNUSED]] = cells_of(cells, UNUSED)[::-1]


def return_lone_points(cells: Cells) -> None:
    """Put the leaves of one point back in the buffer, unless it has many copies.

    Having no width, they would turn away all that they attract.
    """
    is_few = cells.moments.weight < constants.MANY_COPIES
    lone = np.flatnonzero((cells.records["kind"] == LEAF) & is_few & (cells.moments.spread <= 0))
    cells.records["kind"][lone] = WAITING
    cells.counters[LEAF] -= len(lone)
    cells.counters[WAITING] += len(lone)


@inlined
def usual_distance(cells: Cells, leaf: int) -> float:
    """The mean squared distance from a leaf's mean to a further point like its members."""
    weight = cells.moments.weight[leaf]
    return float(max(cells.moments.spread[leaf], 0.0) / weight * (weight + 1) / max(weight - 1, 1.0))


@inlined
def dimension_of(cells: Cells, leaf: int, usual_dimension: float) -> float:
    known = cells.records[leaf]["dimension"]
    return float(known) if known > 0 else usual_dimension


@inlined
def reach(cells: Cells, leaf: int, usual_dimension: float) -> float:
    """The squared distance within which a leaf absorbs a point. The more dimensions, the less that distance varies."""
    deviation = math.sqrt(2 / dimension_of(cells, leaf, usual_dimension))
    return usual_distance(cells, leaf) * math.exp(constants.REACH_DEVIATIONS * deviation)


@inlined
def are_within(cells: Cells, first: int, second: int, deviations: float, usual_dimension: float) -> bool:
    """Whether two leaves' means are within so many squared deviations along one axis, allowing for their errors."""
    allowed = 0.0
    for leaf in (first, second):
        weight = cells.moments.weight[leaf]
        share = 1 / weight + deviations / dimension_of(cells, leaf, usual_dimension)
        allowed += share * cells.moments.spread[leaf] / max(weight - 1, 1.0)
    return squared_distance(cells.moments.mean, first, cells.moments.mean, second) <= allowed


@inlined
def set_kind(cells: Cells, index: int, kind: int) -> None:
    cell = cells.records[index]
    cells.counters[cell["kind"]] -= 1
    cells.counters[kind] += 1
    cells.counters[RESHAPED] += kind == LEAF
    cell["kind"] = kind


@inlined
def open_cell(cells: Cells, kind: int) -> int:
    """An empty cell, labelled as an outlier. One must be unused."""
    index: int = cells.unused[cells.counters[UNUSED] - 1]
    set_kind(cells, index, kind)
    clear(cells.moments, index)
    cell = cells.records[index]
    cell["uid"] = cell["origin"] = cells.counters[NEXT_UID]
    cells.counters[NEXT_UID] += 1
    cell["head"], cell["changes"], cell["removals"], cell["peak"], cell["dimension"] = NONE, 0, 0, 0.0, 0.0
    cell["label"], cell["nearest"], cell["membership"], cell["halo"] = OUTLIER, OUTLIER, 0.0, 0.0
    cell["score"], cell["steepness"], cell["copies"] = 0.0, 0.0, 0.0
    return index


@inlined
def close_cell(cells: Cells, index: int, kind: int) -> None:
    """`kind` is UNUSED or VACATED."""
    cells.moments.weight[index] = cells.moments.spread[index] = 0.0
    if kind == UNUSED:
        cells.unused[cells.counters[UNUSED]] = index
    set_kind(cells, index, kind)


@inlined
def copy_label(cells: Cells, index: int, source: int) -> None:
    cell, other = cells.records[index], cells.records[source]
    cell["label"], cell["nearest"], cell["membership"] = other["label"], other["nearest"], other["membership"]
    cell["score"], cell["steepness"] = other["score"], other["steepness"]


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
    add_to(points.vectors, slot, cells.moments, index, 1.0)
    cells.records[index]["changes"] += 1


@step
def measure(points: Points, cells: Cells, index: int) -> None:
    """Compute a cell's moments afresh from its members."""
    clear(cells.moments, index)
    cell = cells.records[index]
    slot = as_int(cell["head"])
    while slot != NONE:
        add_to(points.vectors, slot, cells.moments, index, 1.0)
        slot = points.records[slot]["next"]
    cell["removals"], cell["peak"] = 0, 0.0


@inlined
def remove_member(points: Points, cells: Cells, slot: int) -> None:
    index, moments = as_int(points.records[slot]["cell"]), cells.moments
    cell = cells.records[index]
    unlink(points, cells, slot)
    if cell["head"] == NONE:
        close_cell(cells, index, VACATED if cell["halo"] > 0 else UNUSED)
        return
    cell["peak"] = max(cell["peak"], moments.spread[index])
    add_to(points.vectors, slot, cells.moments, index, -1.0)
    cell["changes"] += 1
    cell["removals"] += 1
    # Subtraction leaves rounding error behind: much at once when a far point goes, else a little each time.
    if moments.spread[index] < 1e-6 * cell["peak"] or cell["removals"] > 16 * moments.weight[index]:
        measure(points, cells, index)


@step
def move_members(points: Points, cells: Cells, source: int, target: int) -> None:
    """Move all of one cell's members to another, and close it."""
    slot = as_int(cells.records[source]["head"])
    while slot != NONE:
        following = points.records[slot]["next"]
        link(points, cells, slot, target)
        slot = following
    cells.records[target]["changes"] += cells.moments.weight[source]
    combine(cells.moments, target, source)
    cells.counters[RESHAPED] += 1
    close_cell(cells, source, UNUSED)


@step
def republish(points: Points, cells: Cells, index: int) -> None:
    """Queue a cell's members after its label changed."""
    slot = as_int(cells.records[index]["head"])
    while slot != NONE:
        enqueue(points, UNPUBLISHED, slot)
        slot = points.records[slot]["next"]
