"""The tree's twigs and leaves, laid out so that one vector instruction measures many of them.

It is a float32 copy that ages as the leaves move, so what it finds is a candidate, for the caller to measure.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.kernels.arrays import Floats, Int32s
from streamproc.kernels.jit import inlined, step
from streamproc.kernels.simd import INFINITE, LANES, PLACE_BITS, measure_block
from streamproc.kernels.tree import LEAF_PARENTS, NOWHERE, Tree

Singles = NDArray[np.float32]

PROBES = 2  # twigs searched at most


class LeafIndex(NamedTuple):
    """Block 0 onward holds the twigs, LANES to a block; after them comes one block of leaves for each twig."""

    blocks: Singles  # (blocks, dimensions, LANES): offsets from the block's origin, infinite where empty
    origins: Floats
    leaves: Int32s  # (twigs, LANES)
    radii: Singles  # of the twigs
    offset: Singles  # scratch: the point, less an origin
    gaps: Singles  # scratch: squared distances to the twigs, then to one twig's leaves
    keys: Int32s  # the same memory; non-negative floats sort like their bits


def index_leaves(tree: Tree) -> LeafIndex:
    leaf_parents, dimensions = tree.leaf_parents[: tree.state[LEAF_PARENTS]], tree.nodes.mean.shape[1]
    twig_blocks = -(-len(leaf_parents) // LANES)
    # The heaviest twig lies among the data, where the root's mean may follow a far outlier.
    centre = leaf_parents[np.argsort(tree.nodes.weight[leaf_parents])[-1:]]
    origins = tree.nodes.mean[np.concatenate([np.repeat(centre, twig_blocks), leaf_parents])]
    blocks, leaves = (
        np.zeros((len(origins), dimensions, LANES), np.float32),
        np.full((len(leaf_parents), LANES), NOWHERE, np.int32),
    )
    radii, gaps = np.zeros(twig_blocks * LANES, np.float32), np.zeros((twig_blocks + 1) * LANES, np.float32)
    leaf_index = LeafIndex(blocks, origins, leaves, radii, np.zeros(dimensions, np.float32), gaps, gaps.view(np.int32))
    _fill(leaf_index, tree)
    return leaf_index


@step
def _fill(leaf_index: LeafIndex, tree: Tree) -> None:
    blocks, origins, mean, first = (
        leaf_index.blocks,
        leaf_index.origins,
        tree.nodes.mean,
        len(leaf_index.radii) // LANES,
    )
    for block in range(len(blocks)):
        for lane in range(LANES):
            blocks[block, 0, lane] = np.inf
    for place in range(len(leaf_index.leaves)):
        leaf_parent = tree.leaf_parents[place]
        leaf_index.radii[place] = tree.radius[leaf_parent]
        for axis in range(mean.shape[1]):
            blocks[place // LANES, axis, place % LANES] = mean[leaf_parent, axis] - origins[0, axis]
        for lane in range(tree.degree[leaf_parent]):
            leaf_index.leaves[place, lane] = leaf = tree.children[leaf_parent, lane]
            for axis in range(mean.shape[1]):
                blocks[first + place, axis, lane] = mean[leaf, axis] - origins[first + place, axis]


@inlined
def _aim(leaf_index: LeafIndex, block: int, points: Floats, row: int) -> None:
    for axis in range(points.shape[1]):
        leaf_index.offset[axis] = points[row, axis] - leaf_index.origins[block, axis]


@inlined
def _next_twig(leaf_index: LeafIndex, reach: np.float32) -> int:
    """The key of the nearest twig not yet searched that could hold a leaf within `reach`."""
    least = np.int32(INFINITE)
    for place in range(len(leaf_index.radii)):
        bound, key = reach + leaf_index.radii[place], np.int32(leaf_index.keys[place] & ~PLACE_BITS | place)
        least = min(least, key if leaf_index.gaps[place] < bound * bound else np.int32(INFINITE))
    return int(least)


@inlined
def near_leaf(leaf_index: LeafIndex, points: Floats, row: int) -> int:
    """The nearest leaf in the nearest few twigs, or NOWHERE."""
    blocks, gaps, count = leaf_index.blocks, leaf_index.gaps, len(leaf_index.radii)
    if count == 0:
        return NOWHERE
    _aim(leaf_index, 0, points, row)
    twig_key = INFINITE
    for block in range(count // LANES):
        twig_key = min(twig_key, measure_block(blocks, block, leaf_index.offset, gaps, block * LANES) + block * LANES)
    best, best_key = NOWHERE, INFINITE
    for probe in range(PROBES):
        if twig_key >= INFINITE:
            break
        leaf_parent = twig_key & PLACE_BITS
        _aim(leaf_index, count // LANES + leaf_parent, points, row)
        key = measure_block(blocks, count // LANES + leaf_parent, leaf_index.offset, gaps, count)
        if key < best_key:
            best, best_key = leaf_index.leaves[leaf_parent, key & PLACE_BITS], key
        if probe + 1 < PROBES:
            gaps[leaf_parent], leaf_index.keys[count] = np.inf, best_key
            twig_key = _next_twig(leaf_index, np.float32(math.sqrt(gaps[count])))
    return best
