"""The GMM tree over the leaves, laid out so that one SIMD instruction measures many children of a node.

An inner node has the mean of the mixture below it. The tree is a float32 copy that ages as the leaves move, so what it
finds is a candidate, which is then measured exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard.leaves import LEAF, Cells, cells_of, reach, usual_distance
from streamproc.engine.shard.points import NONE
from streamproc.kernels.arrays import Floats, Int32s, Ints, Reals, Singles
from streamproc.kernels.bisection import split_groups
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import SINGLE_RESOLUTION, squared_distance
from streamproc.kernels.simd import INFINITE, LANES, PLACE_BITS, measure_block

# A wide leaf's mean lies near the centre of everything, so it would draw in what belongs to its neighbours. Adding
# this share of its variance to each distance makes up for that.
VARIANCE_SHARE = 0.5
CLOSE, THOROUGH_CLOSE = 1.3, 0.8  # see `LeafIndex`
FAR = 6.0  # times the median leaf's variance
NEAREST_PARENTS = 4  # after these, a search that need not be thorough settles for a leaf that absorbs the point
ORDERED_PARENTS = 24  # are searched in order of distance
BATCHED_FROM = 64  # dimensions from which the tree can skip so few leaves that a matrix product beats it
PRODUCTS_AT_ONCE = 1 << 21
ORDER_BITS, TAKEN = 0xFFFF, 0x7FFFFFFF


class LeafIndex(NamedTuple):
    """One block an inner node: first the leaves' parents, then theirs, and so on up to the root."""

    blocks: Singles  # (nodes, dimensions + 1, LANES): the children's offsets from `origins`, and their handicaps
    origins: Floats
    children: Int32s  # (nodes, LANES)
    radii: Singles  # (nodes, LANES): from each child that is a node to the farthest of its own children
    parents: int  # how many nodes have leaves as children
    grandparents: int
    thorough: bool
    close: float  # times its members' usual squared distance: a leaf that near is taken with no further search
    far: float  # squared; from this far off a leaf may be a mix of strays, which would seem close to everything
    dimension: float  # of the leaves that are too light to know their own
    per_unit: float  # scales distances into float32's range
    point: Floats  # scratch: (1, dimensions), for callers
    offset: Singles  # scratch: the point, less an origin
    distances: Singles  # scratch: squared, to every leaf parent, and then to the children of one node
    places: Ints  # scratch: in `distances`, of the leaf parents worth a look
    keys: Int32s  # scratch: they sort like those parents' distances, and end in their place in `places`


def _squared_handicaps(cells: Cells) -> Floats:
    return np.asarray(VARIANCE_SHARE * np.maximum(cells.moments.spread, 0) / np.maximum(cells.moments.weight, 1))


def index_leaves(cells: Cells, afresh: bool, thorough: bool, dimension: float) -> LeafIndex:
    """Leaves keep their parents unless `afresh`, and a parent with too many is split."""
    members, moments = cells_of(cells, LEAF), cells.moments
    groups = np.zeros(len(members), np.int64) if afresh else cells.records["parent"][members].astype(np.int64)
    means, weights = moments.mean, moments.weight
    handicaps = np.sqrt(_squared_handicaps(cells))
    far = FAR * float(np.median(handicaps[members])) ** 2 / VARIANCE_SHARE if len(members) else 0.0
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
        thorough,
        THOROUGH_CLOSE if thorough else CLOSE,
        far,
        dimension,
        1 / float(unit) if unit > 1e-300 else 1.0,
        np.zeros((1, dimensions)),
        np.zeros(dimensions + 1, np.float32),
        np.zeros((counts[1] + 1) * LANES, np.float32),
        np.zeros((counts[1] + 1) * LANES, np.int64),
        np.zeros((counts[1] + 1) * LANES, np.int32),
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
def _is_close(index: LeafIndex, cells: Cells, leaf: int, distance: float) -> bool:
    return distance <= min(index.close * usual_distance(cells, leaf), index.far)


@inlined
def find_leaf(index: LeafIndex, cells: Cells, vectors: Floats, row: int) -> tuple[int, float]:
    """A leaf that suits the point, or else the nearest of all, or NONE; and the squared distance to it."""
    node = len(index.blocks) - 1
    while node >= index.parents:
        key = _measure(index, node, vectors, row, index.grandparents * LANES)
        node = as_int(index.children[node, key & PLACE_BITS]) if key < INFINITE else NONE
    leaf, distance = NONE, math.inf
    if node != NONE:
        leaf, distance = _nearest_child(index, cells, node, vectors, row)
        if leaf != NONE and _is_close(index, cells, leaf, distance):
            return leaf, distance
    return _search_all(index, cells, vectors, row, node, leaf, distance)


def suggest_leaves(index: LeafIndex, cells: Cells, vectors: Reals, rows: Ints) -> Ints:
    """The nearest leaf to each of these rows; or NONE where the tree is quicker, or float32 cannot tell."""
    suggested = np.full(len(rows), NONE)
    if not (index.parents and cells.counters[LEAF] and vectors.shape[1] >= BATCHED_FROM):
        return suggested
    leaves = cells_of(cells, LEAF)
    with np.errstate(over="ignore", invalid="ignore"):
        means, queries = (
            ((each - index.origins[-1]) * index.per_unit).astype(np.float32)
            for each in (cells.moments.mean[leaves], vectors[rows])
        )
        handicaps = _squared_handicaps(cells)[leaves] * index.per_unit**2
        offsets, sizes = np.vecdot(means, means) + handicaps.astype(np.float32), np.vecdot(queries, queries)
        height = PRODUCTS_AT_ONCE // len(leaves) + 1
        for start in range(0, len(rows), height):
            run = slice(start, start + height)
            block = (-2 * queries[run]) @ means.T
            block += offsets
            nearest = block.argmin(axis=1)
            least = block[np.arange(len(block)), nearest] + sizes[run]
            suggested[run] = np.where(least > SINGLE_RESOLUTION * sizes[run], leaves[nearest], NONE)
    return suggested


@inlined
def take_or_find_leaf(index: LeafIndex, cells: Cells, vectors: Floats, row: int, suggested: int) -> tuple[int, float]:
    if suggested == NONE:
        return find_leaf(index, cells, vectors, row)
    return suggested, squared_distance(vectors, row, cells.moments.mean, suggested)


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
    """Goes on from the result of a descent, through the leaf parents that could hold a nearer leaf, nearest first."""
    distances, keys, count = index.distances, index.keys, 0
    best, bits = handicapped(cells, leaf, distance), index.distances.view(np.int32)
    radius = np.float32(math.sqrt(best) * index.per_unit)
    for node in range(index.grandparents):
        _measure(index, index.parents + node, vectors, row, node * LANES)
        for lane in range(LANES):
            place, bound = node * LANES + lane, radius + index.radii[index.parents + node, lane]
            index.places[count], keys[count] = place, bits[place] & (TAKEN ^ ORDER_BITS) | count & ORDER_BITS
            count += not distances[place] > bound * bound
    ordered = min(count, ORDERED_PARENTS)
    for turn in range(-ordered, count):
        settles = turn + ordered >= NEAREST_PARENTS and not index.thorough and distance <= index.far
        if settles and absorbs(index, cells, leaf, distance):
            break
        candidate = turn
        if turn < 0:
            least = np.int32(TAKEN)
            for other in range(count):
                least = min(least, keys[other])
            candidate = as_int(least) & ORDER_BITS
        if keys[candidate] == TAKEN:
            continue
        place, keys[candidate] = index.places[candidate], TAKEN
        node, lane = index.parents + place // LANES, place % LANES
        parent, bound = as_int(index.children[node, lane]), radius + index.radii[node, lane]
        if parent != searched and parent != NONE and not distances[place] > bound * bound:
            found, found_distance = _nearest_child(index, cells, parent, vectors, row)
            if handicapped(cells, found, found_distance) < best:
                leaf, distance, best = found, found_distance, handicapped(cells, found, found_distance)
                radius = np.float32(math.sqrt(best) * index.per_unit)
                if _is_close(index, cells, leaf, distance):
                    break
    return leaf, distance
