"""Fuzzy classes over a shard's leaves, and the labels that cells get between merges."""

import math

import numpy as np

from streamproc.engine.cells import LEAF, UNUSED, Cells, copy_label, reach
from streamproc.engine.messages import OUTLIER
from streamproc.engine.points import NONE
from streamproc.methods.arrays import Ints, inlined, step
from streamproc.methods.fuzzy_classes import NO_CLASS, join
from streamproc.methods.neighbours import squared_distance

# Similarity is exp(-gap^2 / (4 * the lesser variance)), so a wide, sparse leaf does not link the dense ones around it.
THRESHOLD = math.exp(-1.5)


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
def _covers(cells: Cells, index: int, gap: float) -> bool:
    return bool(gap <= max(cells.records[index]["halo"], reach(cells, index)))


@step
def label_like_neighbour(cells: Cells, index: int, neighbour: int, gap: float) -> None:
    """Give a cell that no model has seen the label of the nearest cell that covers it, or call it an outlier."""
    if neighbour == NONE or not _covers(cells, neighbour, gap) or cells.records[neighbour]["label"] == OUTLIER:
        # Small streams lie mostly in the buffer, which the tree does not search.
        for other in range(len(cells.records)):
            if cells.records[other]["kind"] != UNUSED and cells.records[other]["halo"] > 0 and other != index:
                other_gap = squared_distance(cells.tree.nodes.mean, index, cells.tree.nodes.mean, other)
                if other_gap < gap:
                    neighbour, gap = other, other_gap
    if neighbour != NONE:
        copy_label(cells, index, neighbour)
        if not _covers(cells, neighbour, gap):
            cells.records[index]["label"], cells.records[index]["membership"] = OUTLIER, 0.0


@step
def label_unseen(cells: Cells, unseen: Ints) -> None:
    """Label the outlier cells that were made after the summary left, from those that the model knows."""
    for index in unseen:
        label_like_neighbour(cells, index, np.int64(NONE), np.inf)
