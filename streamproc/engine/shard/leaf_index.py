"""The GMM tree over the leaves, laid out so that one SIMD instruction measures many children of a node.

An inner node has the mean of the mixture below it. The tree is a float32 copy that ages as the leaves move, so what it
finds is a candidate, which is then measured exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard.leaves import LEAF, Cells, cells_of, reach, usual_distance
from streamproc.engine.shard.points import NONE
from streamproc.kernels.arrays import Floats, Int32s, Ints, Singles
from streamproc.kernels.bisection import split_groups
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.simd import INFINITE, LANES, PLACE_BITS, measure_block

# A wide leaf's mean lies near the centre of everything, so it would draw in what belongs to its neighbours. Adding
# this share of its variance to each distance makes up for that.
VARIANCE_SHARE = 0.5
NEAREST_PARENTS = 4  # are searched in order of distance, which rules out most of the rest


class LeafIndex(NamedTuple):
    """One block an inner node: first the leaves' parents, then theirs, and so on up to the root."""

    blocks: Singles  # (nodes, dimensions + 1, LANES): the children's offsets from `origins`, and their handicaps
    origins: Floats
    children: Int32s  # (nodes, LANES)
    radii: Singles  # (nodes, LANES): from each child that is a node to the farthest of its own children
    parents: int  # how many nodes have leaves as children
    grandparents: int
    close: float  # times its members' usual squared distance: a leaf that near is taken with no further search
    dimension: float  # of the leaves that are too light to know their own
    per_unit: float  # scales distances into float32's range
    point: Floats  # scratch: (1, dimensions), for callers
    offset: Singles  # scratch: the point, less an origin
    distances: Singles  # scratch: squared, to every leaf parent, and then to the children of one node


def index_leaves(cells: Cells, afresh: bool, close: float, dimension: float) -> LeafIndex:
    """Leaves keep their parents unless `afresh`, and a parent with too many is split."""
    members, moments = cells_of(cells, LEAF), cells.moments
    groups = np.zeros(len(members), np.int64) if afresh else cells.records["parent"][members].astype(np.int64)
    means, weights = moments.mean, moments.weight
    handicaps = np.sqrt(VARIANCE_SHARE * np.maximum(moments.spread, 0) / np.maximum(weights, 1))
    levels: list[tuple[Floats, Floats, Floats, Ints, Ints, Floats]] = []
    while len(members):
        order, bounds = split_groups(means, members, groups, LANES)
        if not levels:
            cells.records["parent"][order] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        mixtures = np.zeros((len(bounds) - 1, means.shape[1])), np.zeros(len(bounds) - 1), np.zeros(len(bounds) - 1)
        _mix(means, weights, order, bounds, *mixtures)
        levels.append((means, weights, handicaps, order, bounds, mixtures[2]))
        (means, weights, _), handicaps = mixtures, np.zeros(len(bounds) - 1)
        members = np.arange(len(weights) if len(weights) > 1 or len(levels) == 1 else 0)
        groups = np.zeros(len(members), np.int64)

    counts = [len(radii) for *_, radii in levels] or [0, 0]
    nodes, dimensions, unit = sum(counts), means.shape[1], np.median(levels[0][-1]) if levels else 0.0
    index = LeafIndex(
        np.zeros((nodes, dimensions + 1, LANES), np.float32),
        np.zeros((nodes, dimensions)),
        np.full((nodes, LANES), NONE, np.int32),
        np.zeros((nodes, LANES), np.float32),
        counts[0],
        counts[1],
        close,
        dimension,
        1 / float(unit) if unit > 1e-300 else 1.0,
        np.zeros((1, dimensions)),
        np.zeros(dimensions + 1, np.float32),
        np.zeros((counts[1] + 1) * LANES, np.float32),
    )
    first, first_child, child_radii = 0, 0, np.zeros(len(moments.weight))
    for means, weights, handicaps, order, bounds, radii in levels:
        _fill(index, first, first_child, means, weights, handicaps, child_radii, order, bounds)
        first, first_child, child_radii = first + len(radii), first, radii
    return index


@step
def _mix(
    means: Floats, weights: Floats, order: Ints, bounds: Ints, centres: Floats, totals: Floats, radii: Floats
) -> None:
    for node in range(len(totals)):
        for child in order[bounds[node] : bounds[node + 1]]:
            totals[node] += weights[child]
            share = weights[child] / totals[node]
            for axis in range(means.shape[1]):
                centres[node, axis] += share * (means[child, axis] - centres[node, axis])
        for child in order[bounds[node] : bounds[node + 1]]:
            radii[node] = max(radii[node], math.sqrt(squared_distance(centres, node, means, child)))


@step
def _fill(
    index: LeafIndex,
    first: int,
    first_child: int,
    means: Floats,
    weights: Floats,
    handicaps: Floats,
    radii: Floats,
    order: Ints,
    bounds: Ints,
) -> None:
    blocks, dimensions = index.blocks, means.shape[1]
    for node in range(first, first + len(bounds) - 1):
        children = order[bounds[node - first] : bounds[node - first + 1]]
        # The heaviest child lies among the data, where the node's mean may follow a far outlier.
        origin = children[0]
        for child in children:
            origin = child if weights[child] > weights[origin] else origin
        for axis in range(dimensions):
            index.origins[node, axis] = means[origin, axis]
        for lane in range(len(children), LANES):
            blocks[node, dimensions, lane] = np.inf
        for lane in range(len(children)):
            child = children[lane]
            index.children[node, lane], index.radii[node, lane] = first_child + child, radii[child] * index.per_unit
            blocks[node, dimensions, lane] = handicaps[child] * index.per_unit
            for axis in range(dimensions):
                blocks[node, axis, lane] = (means[child, axis] - means[origin, axis]) * index.per_unit


@inlined
def _measure(index: LeafIndex, node: int, vectors: Floats, row: int, start: int) -> int:
    """Leaves the distances to a node's children in `distances`, from `start` on. Returns the least one's key."""
    for axis in range(vectors.shape[1]):
        index.offset[axis] = (vectors[row, axis] - index.origins[node, axis]) * index.per_unit
    return int(measure_block(index.blocks, node, index.offset, index.distances, start))


@inlined
def _nearest_child(index: LeafIndex, cells: Cells, parent: int, vectors: Floats, row: int) -> tuple[int, float]:
    """A leaf parent's nearest leaf, and the squared distance to it. Leaves that have closed are struck off."""
    while True:
        key = _measure(index, parent, vectors, row, index.grandparents * LANES)
        if key >= INFINITE:
            return NONE, math.inf
        leaf = as_int(index.children[parent, key & PLACE_BITS])
        if cells.records[leaf]["kind"] == LEAF:
            return leaf, squared_distance(vectors, row, cells.moments.mean, leaf)
        index.blocks[parent, vectors.shape[1], key & PLACE_BITS] = np.inf


@inlined
def find_leaf(index: LeafIndex, cells: Cells, vectors: Floats, row: int) -> tuple[int, float]:
    """A leaf that the point is close to, or else the nearest of all, or NONE; and the squared distance to it."""
    node = len(index.blocks) - 1
    while node >= index.parents:
        key = _measure(index, node, vectors, row, index.grandparents * LANES)
        node = as_int(index.children[node, key & PLACE_BITS]) if key < INFINITE else NONE
    leaf, distance = NONE, math.inf
    if node != NONE:
        leaf, distance = _nearest_child(index, cells, node, vectors, row)
        if leaf != NONE and distance <= index.close * usual_distance(cells, leaf):
            return leaf, distance
    return _search_all(index, cells, vectors, row, node, leaf, distance)


@inlined
def absorbs(index: LeafIndex, cells: Cells, leaf: int, distance: float) -> bool:
    """Whether a leaf, if there is one, takes a point at this squared distance."""
    if leaf == NONE:
        return False
    return bool(
        distance <= index.close * usual_distance(cells, leaf) or distance <= reach(cells, leaf, index.dimension)
    )


@inlined
def handicapped(cells: Cells, leaf: int, distance: float) -> float:
    if leaf == NONE:
        return math.inf
    return float(distance + VARIANCE_SHARE * max(cells.moments.spread[leaf], 0.0) / cells.moments.weight[leaf])


@step
def _search_all(
    index: LeafIndex, cells: Cells, vectors: Floats, row: int, searched: int, leaf: int, distance: float
) -> tuple[int, float]:
    """Goes on from the result of a descent, through every leaf parent that could hold a nearer leaf."""
    places, distances = index.grandparents * LANES, index.distances
    for node in range(index.grandparents):
        _measure(index, index.parents + node, vectors, row, node * LANES)
    best = handicapped(cells, leaf, distance)
    for turn in range(-NEAREST_PARENTS, places):
        place = max(turn, 0)
        if turn < 0:
            for other in range(places):
                place = other if distances[other] < distances[place] else place
        if places == 0 or distances[place] == np.inf:
            continue
        node, lane = index.parents + place // LANES, place % LANES
        parent, bound = as_int(index.children[node, lane]), math.sqrt(best) * index.per_unit + index.radii[node, lane]
        if parent != searched and parent != NONE and not distances[place] > bound * bound:
            found, found_distance = _nearest_child(index, cells, parent, vectors, row)
            if handicapped(cells, found, found_distance) < best:
                leaf, distance, best = found, found_distance, handicapped(cells, found, found_distance)
                if distance <= index.close * usual_distance(cells, leaf):
                    break
        distances[place] = np.inf
    return leaf, distance
