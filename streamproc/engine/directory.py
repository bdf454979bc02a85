"""The tree's twigs and leaves, laid out so that one vector instruction measures many of them.

It is a float32 copy that ages as the leaves move, so what it finds is a candidate, for the caller to measure.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.methods.arrays import Floats, Int32s, inlined, step
from streamproc.methods.lanes import INFINITE, LANES, PLACE_BITS, measure_block
from streamproc.methods.tree import NOWHERE, TWIGS, Tree

Singles = NDArray[np.float32]

PROBES = 2  # twigs searched at most


class Directory(NamedTuple):
    """Block 0 onward holds the twigs, LANES to a block; after them comes one block of leaves for each twig."""

    blocks: Singles  # (blocks, dimensions, LANES): offsets from the block's origin, infinite where empty
    origins: Floats
    leaves: Int32s  # (twigs, LANES)
    radii: Singles  # of the twigs
    offset: Singles  # scratch: the point, less an origin
    gaps: Singles  # scratch: squared distances to the twigs, then to one twig's leaves
    keys: Int32s  # the same memory; non-negative floats sort like their bits


def list_leaves(tree: Tree) -> Directory:
    twigs, dimensions = tree.twigs[: tree.state[TWIGS]], tree.nodes.mean.shape[1]
    twig_blocks = -(-len(twigs) // LANES)
    # The heaviest twig lies among the data, where the root's mean may follow a far outlier.
    centre = twigs[np.argsort(tree.nodes.weight[twigs])[-1:]]
    origins = tree.nodes.mean[np.concatenate([np.repeat(centre, twig_blocks), twigs])]
    blocks, leaves = (
        np.zeros((len(origins), dimensions, LANES), np.float32),
        np.full((len(twigs), LANES), NOWHERE, np.int32),
    )
    radii, gaps = np.zeros(twig_blocks * LANES, np.float32), np.zeros((twig_blocks + 1) * LANES, np.float32)
    directory = Directory(blocks, origins, leaves, radii, np.zeros(dimensions, np.float32), gaps, gaps.view(np.int32))
    _fill(directory, tree)
    return directory


@step
def _fill(directory: Directory, tree: Tree) -> None:
    blocks, origins, mean, first = directory.blocks, directory.origins, tree.nodes.mean, len(directory.radii) // LANES
    for block in range(len(blocks)):
        for lane in range(LANES):
            blocks[block, 0, lane] = np.inf
    for place in range(len(directory.leaves)):
        twig = tree.twigs[place]
        directory.radii[place] = tree.radius[twig]
        for axis in range(mean.shape[1]):
            blocks[place // LANES, axis, place % LANES] = mean[twig, axis] - origins[0, axis]
        for lane in range(tree.degree[twig]):
            directory.leaves[place, lane] = leaf = tree.children[twig, lane]
            for axis in range(mean.shape[1]):
                blocks[first + place, axis, lane] = mean[leaf, axis] - origins[first + place, axis]


@inlined
def _aim(directory: Directory, block: int, points: Floats, row: int) -> None:
    for axis in range(points.shape[1]):
        directory.offset[axis] = points[row, axis] - directory.origins[block, axis]


@inlined
def _next_twig(directory: Directory, reach: np.float32) -> int:
    """The key of the nearest twig not yet searched that could hold a leaf within `reach`."""
    least = np.int32(INFINITE)
    for place in range(len(directory.radii)):
        bound, key = reach + directory.radii[place], np.int32(directory.keys[place] & ~PLACE_BITS | place)
        least = min(least, key if directory.gaps[place] < bound * bound else np.int32(INFINITE))
    return int(least)


@inlined
def near_leaf(directory: Directory, points: Floats, row: int) -> int:
    """The nearest leaf in the nearest few twigs, or NOWHERE."""
    blocks, gaps, count = directory.blocks, directory.gaps, len(directory.radii)
    if count == 0:
        return NOWHERE
    _aim(directory, 0, points, row)
    twig_key = INFINITE
    for block in range(count // LANES):
        twig_key = min(twig_key, measure_block(blocks, block, directory.offset, gaps, block * LANES) + block * LANES)
    best, best_key = NOWHERE, INFINITE
    for probe in range(PROBES):
        if twig_key >= INFINITE:
            break
        twig = twig_key & PLACE_BITS
        _aim(directory, count // LANES + twig, points, row)
        key = measure_block(blocks, count // LANES + twig, directory.offset, gaps, count)
        if key < best_key:
            best, best_key = directory.leaves[twig, key & PLACE_BITS], key
        if probe + 1 < PROBES:
            gaps[twig], directory.keys[count] = np.inf, best_key
            twig_key = _next_twig(directory, np.float32(math.sqrt(gaps[count])))
    return best
