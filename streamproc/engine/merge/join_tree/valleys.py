"""The depth of the valley between two groups of micro-clusters.

It is in units of log density, and 0 where an even cloud could show the same. It adds up how few links cross the border
and how far the density drops there, and takes off what chance explains.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.dimension import PLANE, bulk
from streamproc.engine.merge.graph import Graph, kernel_points
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.jit import inlined, step
from streamproc.kernels.neighbours import squared_distance

# Columns of `Groups.sums`. SAMPLES counts independent kernels, and EXITS is the weight of the links that leave. The
# log of the squared length of a link, and the variance, are summed over the mass.
MASS, SAMPLES, LOG_STEPS, SCATTER, EXITS = range(5)


class Groups(NamedTuple):
    """What is known of each group. All of it adds up on a join."""

    sums: Floats
    means: Floats
    heights: Floats  # log of the summed weight times density to PEAK_POWER
    priors: Floats  # added to its valleys; alike for any two groups that can join


class Borders(NamedTuple):
    ends: Ints  # (borders, 2)
    links: Floats
    heights: Floats  # as a group's, over the links


class Rules(NamedTuple):
    """`constants` as the kernels take them, and the data's bulk."""

    narrowness: float
    even_border: float
    bulk_border: float
    peak_power: float
    chance: float
    kernel_points: float
    roundest: float
    leak: float
    swarm: float
    tail_share: float
    bulk: float = 0.0

    @classmethod
    def of(cls, graph: Graph) -> "Rules":
        named = {name: float(getattr(constants, name.upper())) for name in cls._fields if name != "bulk"}
        # Where the kernel grows with the number of points, so do the places at which chance can show a valley.
        named["chance"] *= math.sqrt(kernel_points(graph.micros) / constants.KERNEL_POINTS)
        return cls(**named, bulk=bulk(graph.micros.dimension))


class Landscape:
    """A graph's densities as they would be in a plane, from which any grouping of it can be charted."""

    def __init__(self, graph: Graph) -> None:
        micros, self.graph, self.rules = graph.micros, graph, Rules.of(graph)
        self._radii, self._scale = graph.radii + micros.variances / 2, min(PLANE, micros.dimension)
        densities = self._scale * (np.log(graph.masses) / micros.dimension - np.log(self._radii) / 2)
        self._densities = (densities + np.vecdot(graph.shares, densities[micros.neighbours])) / 2
        lengths = np.where(micros.lengths > 0, micros.lengths, graph.radii[:, None])
        self._log_steps = np.vecdot(graph.shares, np.log(lengths, out=lengths, where=graph.shares > 0))

    def chart(self, groups: Ints) -> tuple[Groups, Borders]:
        """With no priors. `groups` counts from 0, and has one entry a micro-cluster."""
        micros, borders = self.graph.micros, self._borders(groups)
        weights = micros.weights
        means, variances = group_moments(groups, weights, micros.means, micros.variances)
        weighted = (weights * column for column in (1.0, 1 / self.graph.masses, self._log_steps, variances[groups]))
        exits = sum_by(borders.ends.ravel(), np.repeat(borders.links, 2), len(means))
        sums = np.stack([*(sum_by(groups, column) for column in weighted), exits], axis=1)
        heights = _log_sums(groups, np.log(weights) + constants.PEAK_POWER * self._densities, len(means))
        return Groups(sums, means, heights, np.zeros(len(means))), borders

    def _borders(self, groups: Ints) -> Borders:
        micros, shares, count = self.graph.micros, self.graph.shares, int(groups.max()) + 1
        rows, places = np.nonzero((groups[micros.neighbours] != groups[:, None]) & (shares > 0))
        if not len(rows):
            return Borders(np.zeros((0, 2), np.int64), np.zeros(0), np.zeros(0))
        others, links = micros.neighbours[rows, places], shares[rows, places] * micros.weights[rows] / 2
        # A link is as dense as its sparser end, and less so if it is longer than the ball around that end is wide.
        passes, ball = np.full(len(rows), np.inf), (micros.dimension + 2) / micros.dimension
        for end in rows, others:
            lengths = np.maximum(micros.lengths[rows, places] - micros.variances[end] / 2, 1e-300)
            stretch = np.maximum(np.log(lengths) - np.log(ball * self._radii[end]), 0)
            passes = np.minimum(passes, self._densities[end] - self._scale / 2 * stretch)
        near, far = groups[rows], groups[others]
        pairs, border = np.unique(np.minimum(near, far) * count + np.maximum(near, far), return_inverse=True)
        heights = _log_sums(border, np.log(links) + constants.PEAK_POWER * passes, len(pairs))
        return Borders(np.stack(np.divmod(pairs, count), axis=1), sum_by(border, links), heights)


def depths_of(groups: Groups, borders: Borders, rules: Rules) -> Floats:
    """Of each border, beyond what chance explains."""
    depths = np.empty(len(borders.links))
    _fill_depths(groups, borders, rules, depths)
    return depths


def _log_sums(groups: Ints, logs: Floats, count: int) -> Floats:
    highest = np.full(count, -np.inf)
    np.maximum.at(highest, groups, logs)
    return np.asarray(highest + np.log(sum_by(groups, np.exp(logs - highest[groups]), count)))


@inlined
def _border_zone(sums: Floats, group: int) -> float:
    """The weight within one link of a cut through the group: its mass, times a link's length over its own size."""
    mass = sums[group, MASS]
    log_ratio = sums[group, LOG_STEPS] / mass - math.log(2 * sums[group, SCATTER] / mass + 1e-300)
    return float(mass * math.exp(min(0.0, log_ratio / 2)) + 1e-300)


@inlined
def _drop(groups: Groups, borders: Borders, border: int, group: int, rules: Rules) -> float:
    """In log density, from a group's peak down to the border. It counts for less with more dimensions."""
    peak = groups.heights[group] - math.log(groups.sums[group, MASS])
    drop = float(peak - borders.heights[border] + math.log(borders.links[border])) / rules.peak_power
    return (1 - rules.bulk) * drop


@inlined
def _thread_allowance(groups: Groups, first: int, second: int, rules: Rules) -> float:
    """What is let off long, thin groups that meet end to end, as they have no way round a chance gap: 0 to 1."""
    sums, variance, length = groups.sums, 0.0, 1.0
    # A ball's width in kernels is a root of their number, and a group of few kernels may seem longer by chance.
    roundest = rules.roundest + rules.kernel_points / min(sums[first, SAMPLES], sums[second, SAMPLES])
    for group in (first, second):
        variance += sums[group, SCATTER] / sums[group, MASS]
        width = sums[group, SAMPLES] ** ((1 - rules.bulk) / 2)
        length = max(length, sums[group, MASS] / _border_zone(sums, group) / width / roundest)
    end_to_end = squared_distance(groups.means, first, groups.means, second) > 2 * variance
    return min(1.0, math.log(length)) if end_to_end else 0.0


@step
def valley_depth(groups: Groups, borders: Borders, border: int, rules: Rules) -> tuple[float, float]:
    """The depth as it is seen, and how much of it chance could explain."""
    sums, small, large = groups.sums, borders.ends[border, 0], borders.ends[border, 1]
    if sums[small, MASS] > sums[large, MASS]:
        small, large = large, small
    mass, samples, ratio = sums[small, MASS], sums[small, SAMPLES], sums[large, MASS] / sums[small, MASS]
    zone = min(_border_zone(sums, small), _border_zone(sums, large))

    # In a plane two groups meet along the smaller one's side. With many dimensions, all of each touches the other.
    # One that is less than a kernel counts as a kernel there.
    narrowness = math.log(zone * max(1.0, ratio * min(1.0, samples)) ** (rules.bulk / 2) / borders.links[border])
    depth = rules.narrowness * (narrowness - rules.even_border + rules.bulk_border * rules.bulk)
    small_drop, large_drop = _drop(groups, borders, border, small, rules), _drop(groups, borders, border, large, rules)
    depth += min(small_drop, large_drop) - _thread_allowance(groups, small, large, rules)
    depth -= 2 * rules.bulk * max(0.0, sums[small, EXITS] / mass - rules.leak)

    # The border is judged from the kernels in its zone, and was the worst of many places to cut. A group of a kernel or
    # two may be a chance clump, which could have been anywhere in the larger one.
    anywhere = (1 - rules.bulk) * min(1.0, 2 / samples) * math.log(ratio)
    chance = rules.chance * math.sqrt((1 + math.log(mass / zone) + anywhere) * mass / samples / zone)
    chance -= groups.priors[small]

    # A swarm in a background has no valley around it. Its tail looks alike until the background has come together, so
    # a far sparser group joins last, and only if it is small.
    contrast = abs(small_drop - large_drop) - rules.swarm
    if contrast > 0:
        is_tail = large_drop > small_drop and ratio * rules.tail_share > 1
        depth = max(depth, chance + (-1e-9 if is_tail else contrast))
    return depth, chance


@step
def _fill_depths(groups: Groups, borders: Borders, rules: Rules, depths: Floats) -> None:
    for border in range(len(depths)):
        depth, chance = valley_depth(groups, borders, border, rules)
        depths[border] = depth - chance
