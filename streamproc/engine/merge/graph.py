"""Each micro-cluster shares its weight among those around it, by an Epanechnikov kernel.

The kernel is measured from the nearest neighbour and made as wide as it must be to hold a given number of points, as in
Nie, Wang and Huang's adaptive neighbours. So it means the same in any number of dimensions and at any density.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge import constants, empty_space
from streamproc.engine.merge.dimension import PLANE, bulk
from streamproc.engine.merge.join_tree.communities import Links, find_communities, links_of
from streamproc.engine.merge.micro_clusters import MicroClusters
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import inlined, kernel


@dataclass(frozen=True, kw_only=True)
class Graph:
    micros: MicroClusters
    shares: Floats  # of each micro-cluster's weight that go to its `neighbours`, itself included
    masses: Floats  # points under each one's kernel
    radii: Floats  # mean squared distance from its mean to them

    @cached_property
    def links(self) -> Links:
        return links_of(self.micros.neighbours, self.shares, self.micros.weights)

    @cached_property
    def communities(self) -> Ints:
        weight = float(self.micros.weights.sum())
        return find_communities(self.links, min(1.0, weight / self.micros.norms.of("weight", lambda: weight)))

    @cached_property
    def log_densities(self) -> Floats:
        """At one of each one's points. With many dimensions its mean is nearer to everything, and would mislead."""
        micros = self.micros
        return np.asarray(np.log(self.masses) - micros.dimension / 2 * np.log(self.radii + micros.variances))

    def support(self, groups: Ints) -> Floats:
        """The share of each micro-cluster's neighbourhood that is in its own group."""
        return np.asarray((self.shares * (groups[self.micros.neighbours] == groups[:, None])).sum(axis=1).clip(0, 1))


class Kernels(NamedTuple):
    """What each micro-cluster's kernel should hold, and how far it may go. Distances are squared."""

    own: Floats  # the weight of its other points
    latest_start: Floats  # a leaf's kernel begins here if its nearest neighbour lies farther off
    points: Floats  # the weight to hold, but only up to `horizons`
    horizons: Floats
    leaves: Floats  # the weight to hold among leaves, and the least width there, but only up to `leaf_reaches`
    overlaps: Floats
    leaf_reaches: Floats


def link(micros: MicroClusters) -> Graph:
    variances = micros.variances[micros.neighbours]
    weights = micros.weights[micros.neighbours] * ~empty_space.out_of_reach(micros)
    # A leaf's mean is nearer than its members are.
    shares = _kernel_masses(micros.distances + variances / 2, weights, _kernels(micros))
    alone = shares.sum(axis=1) == 0
    shares[alone, 0] = 1.0
    masses = shares.sum(axis=1)
    shares /= masses[:, None]
    radii = np.where(alone, micros.distances[:, -1], (shares * (micros.distances + variances)).sum(axis=1))
    return Graph(micros=micros, shares=shares, masses=masses, radii=np.maximum(radii, 1e-300))


def kernel_points(micros: MicroClusters) -> float:
    """A plane needs enough to bridge chance gaps. Many dimensions have none, and few points need a fine kernel."""
    distinct = micros.norms.of("distinct points", micros.distinct.sum)
    in_bulk = min(constants.KERNEL_MOST, constants.KERNEL_ROOT * float(distinct) ** 0.5)
    return float(constants.KERNEL_POINTS * (in_bulk / constants.KERNEL_POINTS) ** bulk(micros.dimension))


def _kernels(micros: MicroClusters) -> Kernels:
    weights, variances, close = micros.weights, micros.variances, micros.neighbours[:, : constants.COMPANY]
    dimensions = np.where(micros.dimensions > 0, micros.dimensions, micros.dimension)
    unbiased = variances * weights / np.maximum(weights - 1, 1)
    reaches = unbiased * (constants.LEAST_REACH + constants.TOUCHING / dimensions / np.sqrt(dimensions))

    shares = weights[close]
    shares /= shares.sum(axis=1)[:, None]

    def around(values: Floats) -> Floats:
        return np.asarray(np.vecdot(values[close], shares))

    overlapping_shards = micros.shards ** min(1.0, PLANE / micros.dimension)
    return Kernels(
        own=np.maximum(weights - micros.units, 0),
        latest_start=np.where(variances > 0, reaches, np.inf),
        points=kernel_points(micros) * micros.units,
        horizons=empty_space.horizons(micros),
        leaves=constants.KERNEL_LEAVES * overlapping_shards * around(weights * (variances > 0)),
        overlaps=constants.OVERLAP * around(variances / dimensions),
        leaf_reaches=around(reaches),
    )


@inlined
def _width_holding(beyond: Floats, weights: Floats, mass: float) -> float:
    """The width at which the kernel's weights add up to `mass`. `beyond` ascends from the kernel's start."""
    held = moment = 0.0
    for place in range(len(beyond)):
        held, moment = held + weights[place], moment + weights[place] * beyond[place]
        if held > mass and (place == len(beyond) - 1 or moment / (held - mass) <= beyond[place + 1]):
            return float(min(moment / (held - mass), 2 * beyond[-1]))
    return float(2 * beyond[-1])


@kernel
def _kernel_masses(distances: Floats, weights: Floats, kernels: Kernels) -> Floats:
    """The points under each micro-cluster's kernel, by neighbour."""
    masses, count = np.zeros(distances.shape), distances.shape[1] - 1
    beyond, held, places = np.empty(count), np.empty(count), np.empty(count, np.int64)
    for row in range(len(distances)):
        masses[row, 0] = kernels.own[row]
        if not count:
            continue
        for filled in range(count):  # nearly in order already
            place = filled
            while place > 0 and distances[row, places[place - 1]] > distances[row, filled + 1]:
                places[place], place = places[place - 1], place - 1
            places[place] = filled + 1
        start, width = min(distances[row, places[0]], kernels.latest_start[row]), 0.0
        for place in range(count):
            beyond[place], held[place] = distances[row, places[place]] - start, weights[row, places[place]]
        if kernels.points[row] > kernels.own[row]:
            width = _width_holding(beyond, held, kernels.points[row] - kernels.own[row])
            width = min(width, kernels.horizons[row] - start)
        among_leaves = max(_width_holding(beyond, held, kernels.leaves[row]), kernels.overlaps[row])
        width = max(0.0, width, min(among_leaves, kernels.leaf_reaches[row] - start))
        width += 1e-9 * start + 1e-300  # neighbours at the very start always count
        for place in range(count):
            masses[row, places[place]] = held[place] * max(0.0, 1 - beyond[place] / width)
    return masses
