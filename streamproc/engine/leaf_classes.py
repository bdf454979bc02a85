"""Fuzzy classes over a shard's leaves, and the labels that cells get between merges."""

import math

import numpy as np

from streamproc.engine.cells import LEAF, UNUSED, Cells, copy_label
from streamproc.engine.messages import OUTLIER
from streamproc.engine.points import NONE
from streamproc.methods.arrays import Ints, as_int, inlined, step
from streamproc.methods.fuzzy_classes import NO_CLASS, join
from streamproc.methods.neighbours import squared_distance

# Similarity is exp(-gap^2 / (4 * the lesser variance)), so a wide, sparse leaf does not link the dense ones around it.
THRESHOLD = math.exp(-1.5)
SETTLED_WEIGHT = 8  # where leaves are this heavy, the nearest one speaks for a point beside it


@step
def classify_leaf(cells: Cells, leaf: int) -> int:
    """Join a leaf to its fuzzy class. Returns the most similar leaf that has a cluster, or NONE."""
    nodes = cells.tree.nodes
    variance = nodes.spread[leaf] / nodes.weight[leaf]
    closest, closest_gap = NONE, np.inf
    for other in range(len(cells.classes)):
        cells.similar[other] = False
        if cells.classes[other] != NO_CLASS:
            gap = squared_distance(nodes.mean, leaf, nodes.mean, other)
            if gap <= -4 * math.log(THRESHOLD) * min(variance, nodes.spread[other] / nodes.weight[other]):
                cells.similar[other] = True
                if gap < closest_gap and cells.records[other]["label"] != OUTLIER:
                    closest, closest_gap = other, gap
    # A class may still bear the name of a closed leaf whose place this one took.
    renamed = NONE
    for other in range(len(cells.classes)):
        if cells.classes[other] == leaf:
            renamed = other if renamed == NONE else renamed
            cells.classes[other] = renamed
    join(cells.classes, leaf, cells.similar)
    return closest


@step
def classify_afresh(cells: Cells) -> None:
    """Leaves move and close, which can split a class."""
    for index in range(len(cells.classes)):
        cells.classes[index] = NO_CLASS
    for index in range(len(cells.classes)):
        if cells.records[index]["kind"] == LEAF:
            classify_leaf(cells, index)


@inlined
def _room(cells: Cells, index: int, gap: float) -> float:
    """How far inside a cell's halo a point at this squared distance lies; negative outside, or if there is none."""
    cell = cells.records[index]
    return math.sqrt(cell["halo"]) - math.sqrt(gap) if cell["label"] != OUTLIER else -np.inf


@step
def label_like_neighbour(cells: Cells, index: int, neighbour: int, gap: float) -> None:
    """Give a cell that no model has seen the label of the nearest cell whose halo holds it, or call it an outlier."""
    room = -np.inf if neighbour == NONE else _room(cells, neighbour, gap)
    # The tree does not search the buffer, where most of a small stream lies.
    if room < 0 or cells.tree.nodes.weight[neighbour] < SETTLED_WEIGHT:
        for other in range(len(cells.records)):
            if cells.records[other]["kind"] != UNUSED and other != index:
                other_gap = squared_distance(cells.tree.nodes.mean, index, cells.tree.nodes.mean, other)
                if other_gap < gap or room < 0:
                    other_room = _room(cells, other, other_gap)
                    if other_room >= 0 or (room < 0 and other_gap < gap):
                        neighbour, gap, room = other, other_gap, other_room
    if neighbour != NONE:
        copy_label(cells, index, neighbour)
        # What is left of the halo, so that labels outlive a turnover of points but cannot creep outward.
        cells.records[index]["halo"] = max(room, 0.0) ** 2
        if room < 0:
            cells.records[index]["label"], cells.records[index]["membership"] = OUTLIER, 0.0


@step
def label_unseen(cells: Cells, unseen: Ints) -> None:
    """Label the outlier cells that were made after the summary left, from those that the model knows."""
    for index in unseen:
        label_like_neighbour(cells, index, as_int(NONE), np.inf)
