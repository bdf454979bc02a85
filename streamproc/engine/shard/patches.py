"""Patches: sibling leaves that lie near each other, judged together.

A leaf that holds one cluster looks even, and so does a lattice of such leaves. A patch spans several, so it shows
clumps for as long as its clusters have too few leaves each for the merge to see the valleys between them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.clumps import judge_samples
from streamproc.engine.shard.leaves import Cells, are_within
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.tour import Tour, stop_at
from streamproc.kernels.arrays import Bools, Floats, Ints, leading, sum_by
from streamproc.kernels.jit import kernel, step

Touring = Callable[[Ints], Tour]  # gives one that meets the points of some cells


class Survey(NamedTuple):
    """One entry a leaf."""

    clumpy: Bools  # its patch shows clumps
    coarse: Bools  # and it has more than its share of the patch's scatter; or, if it is light, most of it


def survey(points: Points, tour: Touring, cells: Cells, leaves: Ints, changed: Bools, dimension: float) -> Survey:
    """Judge the patches of these leaves, which come by parent. One in which no leaf has `changed` passes as smooth.

    A patch may hold so many clumps that its sample has no two points of one, so its heaviest leaf is judged too.
    """
    patches = np.unique(_find_patches(cells, leaves, dimension), return_inverse=True)[1]
    weights = cells.moments.weight[leaves]
    totals, sizes = sum_by(patches, weights), np.bincount(patches)
    heaviest, heaviest_weights = leading(patches, leaves, weights)
    is_due = np.bincount(patches, changed) > 0
    clumpy = _show_clumps(points, tour, cells, leaves, patches, totals * (is_due & (sizes > 1)))
    rest = is_due & ~clumpy & (heaviest_weights > constants.LEAF_SAMPLE)  # reviews see all of a lighter one
    clumpy |= _show_clumps(points, tour, cells, heaviest, np.arange(len(sizes)), heaviest_weights * rest)
    scatters = cells.moments.spread[leaves]
    shares = scatters / np.maximum(sum_by(patches, scatters), 1e-300)[patches]
    is_coarse = np.where(weights >= constants.LIGHTEST_SHAPE, shares * sizes[patches] >= 1, 2 * shares > 1)
    return Survey(clumpy[patches], clumpy[patches] & is_coarse)


def _show_clumps(points: Points, tour: Touring, cells: Cells, leaves: Ints, patches: Ints, totals: Floats) -> Bools:
    """By an even sample of each patch, for those with a total weight above 0."""
    judged, clumpy = totals > 0, np.zeros(len(totals), np.bool_)
    if judged.any():
        rows, samples = np.full(len(cells.records), NONE), np.full((judged.sum(), constants.PATCH_SAMPLE), NONE)
        rows[leaves] = np.where(judged, np.cumsum(judged) - 1, NONE)[patches]
        sizes, seen = totals[judged].astype(np.int64), np.zeros(len(samples), np.int64)
        _sample_evenly(points, tour(leaves[judged[patches]]), rows, sizes, seen, samples)
        clumpy[judged] = judge_samples(points, samples).clumpiness > constants.CLUMPY
    return clumpy


@kernel
def _find_patches(cells: Cells, leaves: Ints, dimension: float) -> Ints:
    """Each leaf's patch, named by the row of one of its leaves. A leaf of copies is alone."""
    patches, start, spread = np.arange(len(leaves)), 0, cells.moments.spread
    for row, leaf in enumerate(leaves):
        start = row if cells.records[leaf]["parent"] != cells.records[leaves[start]]["parent"] else start
        for other in range(start, row if spread[leaf] > 0 else start):
            found = patches[other]
            is_open = found != row and spread[leaves[other]] > 0
            if is_open and are_within(cells, leaf, leaves[other], constants.NEARBY, dimension):
                for member in range(start, row):
                    patches[member] = row if patches[member] == found else patches[member]
    return patches


@step
def _sample_evenly(points: Points, tour: Tour, rows: Ints, totals: Ints, seen: Ints, samples: Ints) -> None:
    """`rows` has each cell's row of `samples`, or NONE."""
    size = samples.shape[1]
    for turn in range(tour.length):
        slot, cell = stop_at(points, tour, turn)
        if cell != NONE and rows[cell] != NONE:
            row = rows[cell]
            samples[row, int(seen[row] * min(1.0, size / totals[row]))] = slot
            seen[row] += 1
