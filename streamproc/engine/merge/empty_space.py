"""Empty space, which no link crosses: from within a small group, or into a dense one."""

import math

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.dimension import order_row
from streamproc.engine.merge.micro_clusters import MicroClusters
from streamproc.kernels.arrays import Bools, Floats, Ints
from streamproc.kernels.jit import step


def horizons(micros: MicroClusters) -> Floats:
    """The squared distance from each micro-cluster's mean to its first neighbour beyond a gap, or infinity.

    If the next of an even cloud's points is r times as far as m others, that had a chance of r ** -(dimension * m). A
    gap counts once it has a cluster's worth of points within it.
    """
    lengths, beyond = micros.lengths - (micros.variances / 2)[micros.neighbours], np.full(len(micros), np.inf)
    fewest, power = float(constants.SMALLEST_CLUSTER), micros.local_dimension / 2 / float(constants.EMPTY)
    _find_gaps(lengths, micros.neighbours, micros.distinct, fewest, power, np.empty(lengths.shape[1], np.int64), beyond)
    return np.asarray(beyond - micros.variances)


@step
def _find_gaps(
    lengths: Floats, neighbours: Ints, distinct: Floats, fewest: float, power: float, order: Ints, beyond: Floats
) -> None:
    """`power` times the log of a rise in length, for each point within, is its surprise as a share of EMPTY."""
    for row in range(len(lengths)):
        order_row(lengths, row, order)
        held = 0.0
        for rank in range(len(order) - 1):
            held += distinct[neighbours[row, rank]]
            # A neighbouring leaf's points lie together because it was made so, and count as one.
            others = min(held, distinct[row] + rank) - 1
            last, following = max(lengths[row, order[rank]], 1e-300), max(lengths[row, order[rank + 1]], 1e-300)
            could_be = held >= fewest and power * others * (following - last) > last  # spares most of the logs
            if could_be and power * others * (math.log(following) - math.log(last)) > 1:
                beyond[row] = following
                break


def out_of_reach(micros: MicroClusters) -> Bools:
    """The neighbours so far off that the denser of the two has its company in a vanishing share of that ball."""
    reaches = (micros.company + 2 * micros.variances) * np.exp(2 * constants.EMPTY / micros.dimension)
    beyond = micros.lengths > np.minimum(reaches[:, None], reaches[micros.neighbours])
    beyond[:, 0] = False
    return np.asarray(beyond)
