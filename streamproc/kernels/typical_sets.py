"""Priority clustering: dense samples of a batch become typical sets, and sparse points are left over."""

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, kernel
from streamproc.kernels.neighbours import squared_distance

LEFT_OVER = -1


@kernel
def typical_sets(points: Floats, seeds: Ints, squared_radii: Floats, min_points: int, leave: int) -> Ints:
    """Each point's set, or LEFT_OVER. Seeds are tried in order, each with its radius, until `leave` points remain.

    A seed with `min_points` free points in its radius, itself included, is a typical sample. The free points within
    that radius of the sample's mean form the set.
    """
    sets = np.full(len(points), LEFT_OVER)
    free, free_count, set_count = np.arange(len(points)), len(points), 0
    centre = np.empty((1, points.shape[1]))
    for seed in seeds:
        if free_count <= leave:
            break
        if sets[seed] != LEFT_OVER:
            continue
        # The slack covers rounding, where a radius is the distance to a neighbour.
        limit, sample_size = squared_radii[seed] * (1 + 1e-9), 0
        centre[:] = 0.0
        for row in free[:free_count]:
            if squared_distance(points, row, points, seed) <= limit:
                sample_size += 1
                for axis in range(points.shape[1]):
                    centre[0, axis] += points[row, axis] - points[seed, axis]
        if sample_size < min_points:
            continue
        for axis in range(points.shape[1]):
            centre[0, axis] = points[seed, axis] + centre[0, axis] / sample_size
        kept = 0
        for row in free[:free_count]:
            if row == seed or squared_distance(points, row, centre, as_int(0)) <= limit:
                sets[row] = set_count
            else:
                free[kept] = row
                kept += 1
        free_count, set_count = kept, set_count + 1
    return sets
