"""Fuzzy classes over a shard's leaves, which give a new leaf its label between merges."""

import math

import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.shard.cells import LEAF, Cells
from streamproc.engine.shard.points import NONE
from streamproc.kernels.fuzzy_classes import NO_CLASS, join
from streamproc.kernels.jit import step
from streamproc.kernels.neighbours import squared_distance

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
