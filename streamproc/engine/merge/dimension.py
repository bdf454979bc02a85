"""The number of dimensions that points really vary in, from how quickly their neighbours grow with distance."""

import math

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import inlined, step

PLANE = 2.0  # assumed where there are too few points to tell


def dimension_between(lengths: Floats, counts: Floats, near: int, far: int) -> float:
    """The power of the distance with which the number of points grows between two ranks, in the median row.

    Each row has the squared `lengths` from one place to its neighbours, and the `counts` of distinct points at each.
    """
    far = min(far, lengths.shape[1] - 1)
    if not 0 < near < far or not len(lengths):
        return PLANE
    growths, order = np.empty(len(lengths)), np.empty(lengths.shape[1], np.int64)
    _fill_growths(np.ascontiguousarray(lengths), np.ascontiguousarray(counts), near, far, order, growths)
    growths.sort()
    growth = float(growths[len(growths) // 2] + growths[(len(growths) - 1) // 2]) / 2
    return min(max(1 / max(growth, 1e-9), 1.0), lengths.shape[1] - 1.0)


def bulk(dimension: float) -> float:
    """From 0 in a plane towards 1 in many dimensions, where densities say less and links say more."""
    return max(0.0, 1 - PLANE / dimension)


@inlined
def order_row(values: Floats, row: int, order: Ints) -> None:
    """Fill `order` with the places of the row's values, ascending. Quick if they are nearly in order."""
    for filled in range(len(order)):
        place = filled
        while place > 0 and values[row, order[place - 1]] > values[row, filled]:
            order[place], place = order[place - 1], place - 1
        order[place] = filled


@step
def _fill_growths(lengths: Floats, counts: Floats, near: int, far: int, order: Ints, growths: Floats) -> None:
    """For each row, the power of the number of points with which the distance grows."""
    for row in range(len(lengths)):
        order_row(lengths, row, order)
        inner, outer = -counts[row, order[near]] / 2, -counts[row, order[far]] / 2
        for rank in range(far + 1):
            inner, outer = inner + counts[row, order[rank]] * (rank <= near), outer + counts[row, order[rank]]
        shorter, longer = max(lengths[row, order[near]], 1e-300), max(lengths[row, order[far]], 1e-300)
        growths[row] = (math.log(longer) - math.log(shorter)) / 2 / math.log(outer / inner)
