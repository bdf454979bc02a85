"""The GMM tree over the leaves, laid out so that one SIMD instruction measures many children of a node.

An inner node has the mean of the mixture below it. The tree is a float32 copy that ages as the leaves move, so what it
finds is a candidate, which is then measured exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.leaves import LEAF, RESHAPED, Cells, cells_of, reach, usual_distance, variances_of
from streamproc.engine.shard.points import NONE
from streamproc.engine.shard.sketch import Sketch
from streamproc.kernels.arrays import Floats, Int32s, Ints, Singles
from streamproc.kernels.bisection import split_groups
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.simd import INFINITE, LANES, PLACE_BITS, measure_block

ORDER_BITS, TAKEN = 0xFFFF, 0x7FFFFFFF


class Search(NamedTuple):
    """What is asked of the leaf that a point joins."""

    thorough: bool  # it is the nearest, unless it is close
    close: float  # times its members' usual squared distance: a leaf that near is taken with no further search
    dimension: float  # of the leaves that are too light to know their own
    widest: float  # squared distance beyond which it absorbs nothing


class LeafIndex(NamedTuple):
    """One block an inner node: first the leaves' parents, then theirs, and so on up to the root."""

    blocks: Singles  # (nodes, dimensions + 1, LANES): the children's offsets from `origins`, and their handicaps
    origins: Floats
    children: Int32s  # (nodes, LANES)
    radii: Singles  # (nodes, LANES): from each child that is a node to the farthest of its own children
    parents: int  # how many nodes have leaves as children
    grandparents: int
    thorough: bool  # this and the next three are a `Search`
    close: float
    dimension: float
    widest: float
    far: float  # squared; from this far off no leaf counts as close
    per_unit: float  # scales distances into float32's range
    point: Floats  # scratch: (1, dimensions), for callers
    offset: Singles  # scratch: the point, less an origin
    distances: Singles  # scratch: squared, to every leaf parent, and then to the children of one node
    places: Ints  # scratch: in `distances`, of the leaf parents worth a look
    keys: Int32s  # scratch: they sort like those parents' distances, and end in their place in `places`


class LeafTree:
    """Gives the index of the leaves as they are, and builds it only when it is wanted and stale."""

    def __init__(self) -> None:
        self.sketch = Sketch()
        self._index: LeafIndex | None = None
        self._reshaped: int | None = None

    def index(self, cells: Cells, search: Search, descends: bool = True) -> LeafIndex:
        """One that no point `descends` has no nodes, and serves only to judge the leaves that the sketch suggests."""
        if self._reshaped != cells.counters[RESHAPED]:
            self.regroup(cells, afresh=self._reshaped is None)
        if not descends:
            return _new_index(cells.moments.mean.shape[1], [0, 0], 0.0, 0.0, search)
        if self._index is None:
            self._index = _index_leaves(cells, search)
        return self._index._replace(**search._asdict())

    def regroup(self, cells: Cells, afresh: bool) -> None:
        """Follow the leaves' means, which move with their members. Unless `afresh`, only full parents are split."""
        self._index, self._reshaped = None, int(cells.counters[RESHAPED])
        leaves = cells_of(cells, LEAF)
        groups = np.zeros(len(leaves), np.int64) if afresh else cells.records["parent"][leaves].astype(np.int64)
        if len(leaves) and (afresh or np.bincount(groups).max() > LANES):
            order, bounds = split_groups(cells.moments.mean, leaves, groups, LANES)
            cells.records["parent"][order] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        if afresh:
            self.sketch.expire()


def _index_leaves(cells: Cells, search: Search) -> LeafIndex:
    members, moments = cells_of(cells, LEAF), cells.moments
    groups, means, weights = cells.records["parent"][members].astype(np.int64), moments.mean, moments.weight
    variances = variances_of(cells)
    handicaps, far = np.sqrt(constants.VARIANCE_SHARE * variances), constants.FAR * _middle(variances[members])
    levels: list[tuple[Floats, Floats, Floats, Ints, Ints, Floats]] = []
    while len(members):
        order, bounds = split_groups(means, members, groups, LANES)
        mixtures = np.zeros((len(bounds) - 1, means.shape[1])), np.zeros(len(bounds) - 1), np.zeros(len(bounds) - 1)
        _mix(means, weights, order, bounds, *mixtures)
        levels.append((means, weights, handicaps, order, bounds, mixtures[2]))
        (means, weights, _), handicaps = mixtures, np.zeros(len(bounds) - 1)
        members = np.arange(len(weights) if len(weights) > 1 or len(levels) == 1 else 0)
        groups = np.zeros(len(members), np.int64)

    counts = [len(radii) for *_, radii in levels] or [0, 0]
    index = _new_index(means.shape[1], counts, far, _middle(levels[0][-1]) if levels else 0.0, search)
    first, first_child, child_radii = 0, 0, np.zeros(len(moments.weight))
    for means, weights, handicaps, order, bounds, radii in levels:
        _fill(index, first, first_child, means, weights, handicaps, child_radii, order, bounds)
        first, first_child, child_radii = first + len(radii), first, radii
    return index


def _middle(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0


def _new_index(dimensions: int, counts: list[int], far: float, unit: float, search: Search) -> LeafIndex:
    """With `counts` empty nodes at each level."""
    nodes = sum(counts)
    return LeafIndex(
        blocks=np.zeros((nodes, dimensions + 1, LANES), np.float32),
        origins=np.zeros((nodes, dimensions)),
        children=np.full((nodes, LANES), NONE, np.int32),
        radii=np.zeros((nodes, LANES), np.float32),
        parents=counts[0],
        grandparents=counts[1],
        far=far,
        per_unit=1 / unit if unit > 1e-300 else 1.0,
        point=np.zeros((1, dimensions)),
        offset=np.zeros(dimensions + 1, np.float32),
        distances=np.zeros((counts[1] + 1) * LANES, np.float32),
        places=np.zeros((counts[1] + 1) * LANES, np.int64),
        keys=np.zeros((counts[1] + 1) * LANES, np.int32),
        **search._asdict(),
    )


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
    return distance <= min(index.close * usual_distance(cells, leaf), index.far, index.widest)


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


@inlined
def take_or_find_leaf(index: LeafIndex, cells: Cells, vectors: Floats, row: int, suggested: int) -> tuple[int, float]:
    if suggested == NONE or cells.records[suggested]["kind"] != LEAF:
        return find_leaf(index, cells, vectors, row)
    return suggested, squared_distance(vectors, row, cells.moments.mean, suggested)


@inlined
def absorbs(index: LeafIndex, cells: Cells, leaf: int, distance: float) -> bool:
    """Whether a leaf, if there is one, takes a point at this squared distance."""
    if leaf == NONE or distance > index.widest:
        return False
    return bool(
        distance <= index.close * usual_distance(cells, leaf) or distance <= reach(cells, leaf, index.dimension)
    )


@inlined
def handicapped(cells: Cells, leaf: int, distance: float) -> float:
    if leaf == NONE:
        return math.inf
    return float(
        distance + constants.VARIANCE_SHARE * max(cells.moments.spread[leaf], 0.0) / cells.moments.weight[leaf]
    )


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
    ordered = min(count, constants.ORDERED_PARENTS)
    for turn in range(-ordered, count):
        settles = turn + ordered >= constants.NEAREST_PARENTS and not index.thorough and distance <= index.far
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
