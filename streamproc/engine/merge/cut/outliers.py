"""Where a group ends and outliers begin. A point is an outlier if it is far sparser than most points of the whole
stream, and also than most of its own cluster. So a sparse cluster is no outlier, and nor is the ordinary background
around a tight swarm.
"""

from functools import partial

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.dimension import PLANE, dimension_between
from streamproc.engine.merge.graph import Graph
from streamproc.engine.merge.micro_clusters import MicroClusters
from streamproc.kernels.arrays import Bools, Floats, Ints, renumber, weighted_quantile
from streamproc.kernels.jit import step

QUARTILE = 1 / 4


def fences(graph: Graph, groups: Ints, depth: Floats | float) -> Floats:
    """For each micro-cluster, the log density below which one of its group is an outlier."""
    densities, weights = graph.log_densities, graph.micros.weights
    overall = _usual_density(graph)
    levels = _levels(groups, densities, weights)
    levels[_is_background(graph, groups, levels)] = np.inf
    return np.asarray(np.minimum(levels, overall)[groups] - depth)


def fence_depth(graph: Graph, sensitivity: float) -> float:
    """How far the fence lies below the quartile. In more dimensions, a smaller step thins points as much."""
    if sensitivity == 0:
        return np.inf
    sparse_dimension = graph.micros.norms.of("sparse dimension", partial(_sparse_dimension, graph))
    return constants.FENCE * graph.micros.dimension / sparse_dimension / sensitivity


def _usual_density(graph: Graph) -> float:
    """The lower quartile."""
    return graph.micros.norms.of(
        "density", partial(weighted_quantile, graph.log_densities, graph.micros.weights, QUARTILE)
    )


def _sparse_dimension(graph: Graph) -> float:
    """That the sparsest points vary in. It can be far more than the data's usual one, as among odd texts."""
    micros, densities = graph.micros, graph.log_densities
    # Noise has its own dimension.
    inside = densities >= _usual_density(graph) - constants.FENCE
    rows = inside & (densities <= weighted_quantile(densities, micros.weights * inside, constants.SPARSEST))
    if rows.sum() < constants.COMPANY:
        return micros.dimension
    lengths, distinct = micros.lengths[rows, 1:], micros.distinct[micros.neighbours[rows, 1:]]
    found = dimension_between(lengths, distinct, constants.COMPANY - 1, constants.NEIGHBOURS)
    return float(np.clip(found, micros.dimension, micros.means.shape[1]))


def shed_background(graph: Graph, groups: Ints) -> Ints:
    """Give background points that have joined a swarm to the nearest group that is about as sparse as they are."""
    micros, drop = graph.micros, constants.FENCE / 2
    # As in a plane: with many dimensions, ordinary neighbours differ in density by as much as a swarm does.
    densities = graph.log_densities * min(1.0, PLANE / micros.dimension)
    floors = (_levels(groups, densities, micros.weights) - drop)[groups]
    rows = np.flatnonzero(densities < floors)
    near = micros.neighbours[rows]
    suits = (floors[near] <= densities[rows, None]) & (floors[near] < floors[rows, None] - drop)
    suits &= micros.distances[rows] <= micros.distances[near, -1]  # it lies among that group's points
    groups = groups.copy()
    groups[rows] = groups[near[np.arange(len(rows)), suits.argmax(axis=1)]]  # itself, if none suits
    return renumber(groups)


def lone_points(micros: MicroClusters, smallest: float) -> Bools:
    """The points, with their copies, that have nothing around them, such as log templates. Each is a group.

    Their company is as far off as the data is wide. In many dimensions that is so of any point of one blob, so it also
    takes a cluster's worth of copies; unless most of the stream is such points.
    """
    single = micros.variances == 0
    heavy: Bools = single & (micros.counts >= max(smallest, 2))
    remote: Bools = single & (micros.company >= micros.variance)
    lone: Bools = heavy & remote
    are_usual = lone.sum() >= constants.SMALLEST_CLUSTER and 2 * micros.counts[lone].sum() > micros.counts.sum()
    return remote if micros.norms.of("lone points are usual", lambda: are_usual) else lone


def halos(graph: Graph, fence: Floats) -> Floats:
    """The squared distance from each micro-cluster at which a lone point's density would fall to the fence."""
    # Out there, a point has neighbours on one side only, so half as many.
    logs = 2 / graph.micros.dimension * (np.log(graph.masses / 2) - fence)
    variances = graph.micros.variances
    return np.asarray(np.maximum(np.exp(np.clip(logs, -690, 690)) - variances, 2 * variances))


def _levels(groups: Ints, densities: Floats, weights: Floats) -> Floats:
    """Each group's lower quartile, found from the top down, so that noise which has joined it does not count."""
    levels = np.empty(groups.max() + 1)
    _fill_levels(groups, densities, weights, np.lexsort((densities, groups)), float(constants.FENCE), levels)
    return levels


@step
def _fill_levels(groups: Ints, densities: Floats, weights: Floats, order: Ints, depth: float, levels: Floats) -> None:
    start = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and groups[order[stop]] == groups[order[start]]:
            continue
        level = densities[order[stop - 1]]
        for share in (1 / 2, 1 / 2, 1 / 2, QUARTILE):  # by the median first, or each step would let in more noise
            floor, mass, held = level - depth, 0.0, 0.0
            for row in order[start:stop]:
                mass += weights[row] * (densities[row] >= floor)
            for row in order[start:stop]:
                level, held = densities[row], held + weights[row] * (densities[row] >= floor)
                if held >= share * mass:
                    break
        levels[groups[order[start]]], start = level, stop


def _is_background(graph: Graph, groups: Ints, levels: Floats) -> Bools:
    """Whether each group's body, and not only its tail, lies beside a far denser group. Such a group has no peak."""
    beside = levels[groups][graph.micros.neighbours[:, : constants.COMPANY]].max(axis=1)
    is_body = graph.log_densities >= levels[groups]
    return np.bincount(groups[is_body & (beside > levels[groups] + constants.FENCE)], minlength=len(levels)) > 0
