"""How deep the valley between two groups is, and the order in which groups join: shallowest valley first.

Depth is in units of log density, less what chance could explain, so 0 means no evidence of a valley.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.density.borders import (
    FINEST_MASS,
    LINKS,
    MASS,
    MASS_GROWTH,
    PEAK_POWER,
    RADIUS_GROWTH,
    ROUGHNESS,
    SAMPLES,
    SITES,
    Borders,
    Regions,
    chart,
)
from streamproc.engine.density.terrain import CLOSE, Terrain
from streamproc.methods.arrays import Floats, Ints, as_int, inlined, step

DEEP = 6.0  # no context makes a valley this deep doubtful


class Rules(NamedTuple):
    neck: float = 0.3  # weight of a border's narrowness, in two dimensions
    neck_power: float = 0.7
    drop_power: float = 0.25
    crowd: float = 0.3
    few: float = 0.7
    thread: float = 0.5
    chance: float = 1.0
    chance2: float = 2.0
    span: float = 1.0
    contrast: float = 5.0
    margin: float = 0.1  # evidence that it takes to overturn the current clusters
    margin_share: float = 0.15
    fair_mass: float = 0.0  # smaller groups join sooner; used when the number of clusters is given
    fair: float = 0.6
    only_below: float = math.inf  # only a group with fewer points joins another


RULES = Rules()


class Joins(NamedTuple):
    """Join `i` makes node `groups + i` out of two earlier nodes. Groups that do not touch are never joined."""

    groups: int
    pairs: Ints
    depths: Floats
    masses: Floats  # of every node


def join_order(terrain: Terrain, groups: Ints, rules: Rules) -> Joins:
    regions, borders = chart(terrain, groups)
    count = len(regions.sums)
    pairs, depths = np.zeros((count, 2), np.int64), np.zeros(count)
    masses = np.concatenate([regions.sums[:, MASS], np.zeros(count)])
    scratch = np.zeros(len(borders.links)), np.arange(count), np.full(count, -1)
    done = _join_all(regions, borders, terrain.dimension, rules, *scratch, pairs, depths, masses)
    return Joins(count, pairs[:done], depths[:done], masses[: count + done])


def after_joins(joins: Joins, count: int) -> Ints:
    """The node that each group is part of after the first `count` joins."""
    nodes = np.arange(joins.groups + count)
    for join in reversed(range(count)):
        nodes[joins.pairs[join]] = nodes[joins.groups + join]
    return nodes[: joins.groups]


@inlined
def _height(regions: Regions, group: int, scale: int) -> float:
    return float(regions.heights[group, scale] - math.log(regions.sums[group, MASS])) / PEAK_POWER


@inlined
def _drop(regions: Regions, borders: Borders, border: int, small: int, large: int, rules: Rules) -> float:
    """From the lower peak down to the pass, less its standard error, averaged over the scales that fit the groups."""
    sums = regions.sums
    mass = sums[small, MASS]
    roughness = math.sqrt(
        (sums[small, ROUGHNESS] + sums[large, ROUGHNESS] + 20) / (sums[small, SITES] + sums[large, SITES] + 20)
    )
    total = weights = 0.0
    for scale in range(borders.passes.shape[1]):
        points, samples = sums[small, FINEST_MASS] / mass * 2**scale, sums[small, SAMPLES] / mass * 2**scale
        weight = 1.0 if scale == 0 else min(1.0, max(0.0, rules.span * mass / points - 1)) / math.sqrt(2**scale)
        peak = min(_height(regions, small, scale), _height(regions, large, scale))
        total += weight * (
            peak
            - borders.passes[border, scale]
            - roughness * (rules.chance / math.sqrt(samples) + rules.chance2 / samples)
        )
        weights += weight
    return total / weights


@inlined
def _narrowness(sums: Floats, links: float, small: int, dimension: float) -> float:
    """Log of how many links a cut through an even cloud of the smaller group's size would cross, over those crossed."""
    expected = sums[small, LINKS] * min(1.0, CLOSE / sums[small, SITES]) ** (1 / dimension) / math.e
    return math.log(expected / (links + 0.5 * sums[small, MASS] / sums[small, SITES]) + 1e-9)


@step
def _depth(regions: Regions, borders: Borders, border: int, dimension: float, rules: Rules) -> float:
    sums, small, large = regions.sums, borders.ends[border, 0], borders.ends[border, 1]
    if sums[small, MASS] > sums[large, MASS]:
        small, large = large, small
    narrowness = _narrowness(sums, borders.links[border], small, dimension)
    # Background noise touches a dense cluster by few links, though no valley parts them.
    contrast = abs(_height(regions, small, as_int(0)) - _height(regions, large, as_int(0))) * 2 / max(dimension, 2.0)
    narrowness = min(narrowness, narrowness * max(0.0, min(1.0, 2 - 2 * contrast / rules.contrast)))
    # With more dimensions density estimates blur, and the links say more.
    flatness = 2 / dimension
    depth = _drop(regions, borders, border, small, large, rules) * flatness**rules.drop_power
    depth += rules.neck * narrowness / flatness**rules.neck_power
    depth -= rules.few / math.sqrt(sums[small, SITES]) + rules.crowd * max(0.0, -math.log(flatness))
    # A thread has no way round a chance gap.
    local_dimension = (sums[small, MASS_GROWTH] + sums[large, MASS_GROWTH]) / (
        sums[small, RADIUS_GROWTH] + sums[large, RADIUS_GROWTH] + 1e-9
    )
    depth -= rules.thread * max(0.0, 1.5 - max(local_dimension, 1.0))
    first, second = regions.clusters[small], regions.clusters[large]
    if first >= 0 and second >= 0:
        depth += (rules.margin + rules.margin_share * abs(depth)) * (-1 if first == second else 1)
    if sums[small, MASS] >= rules.only_below:
        return math.inf
    if sums[small, MASS] < rules.fair_mass:
        depth = min(depth, DEEP) + rules.fair * math.log(sums[small, MASS] / rules.fair_mass)
    return depth


@inlined
def _unite(regions: Regions, kept: int, gone: int) -> None:
    for column in range(regions.sums.shape[1]):
        regions.sums[kept, column] += regions.sums[gone, column]
    for scale in range(regions.heights.shape[1]):
        regions.heights[kept, scale] = np.logaddexp(regions.heights[kept, scale], regions.heights[gone, scale])
    if regions.clusters[kept] == regions.clusters[gone]:
        regions.leads[kept] += regions.leads[gone]
    elif regions.leads[gone] > regions.leads[kept]:
        regions.clusters[kept], regions.leads[kept] = regions.clusters[gone], regions.leads[gone]


@step
def _join_all(
    regions: Regions,
    borders: Borders,
    dimension: float,
    rules: Rules,
    scores: Floats,
    nodes: Ints,
    border_to: Ints,
    pairs: Ints,
    depths: Floats,
    masses: Floats,
) -> int:
    """Returns the number of joins. Open borders stay at the front of their arrays."""
    ends, count = borders.ends, len(scores)
    for border in range(count):
        scores[border] = _depth(regions, borders, border, dimension, rules)
    for done in range(len(nodes)):
        lowest, depth = -1, math.inf
        for border in range(count):
            if scores[border] < depth:
                lowest, depth = border, scores[border]
        if lowest < 0:
            return done
        kept, gone = ends[lowest, 0], ends[lowest, 1]
        _unite(regions, kept, gone)
        pairs[done, 0], pairs[done, 1], depths[done] = nodes[kept], nodes[gone], depth
        nodes[kept], masses[len(nodes) + done] = len(nodes) + done, regions.sums[kept, MASS]
        count = _redraw(borders, scores, border_to, count, kept, gone)
        for other in range(len(border_to)):
            if border_to[other] >= 0:
                scores[border_to[other]] = _depth(regions, borders, border_to[other], dimension, rules)
                border_to[other] = -1
    return len(nodes)


@step
def _redraw(borders: Borders, scores: Floats, border_to: Ints, count: int, kept: int, gone: int) -> int:
    """Leave one border from the joined group to each neighbour, noted in `border_to`. Returns how many are open."""
    ends, passes, links, border = borders.ends, borders.passes, borders.links, 0
    while border < count:
        inside = (
            ends[border, 0] == kept or ends[border, 0] == gone,
            ends[border, 1] == kept or ends[border, 1] == gone,
        )
        other = ends[border, 1] if inside[0] else ends[border, 0]
        if not inside[0] and not inside[1]:
            border += 1
        elif inside[0] != inside[1] and border_to[other] < 0:
            ends[border, 0], ends[border, 1], border_to[other] = kept, other, border
            border += 1
        else:
            count -= 1
            twin = border if inside[0] == inside[1] else border_to[other]
            links[twin] += links[border]
            links[border], scores[border] = links[count], scores[count]
            ends[border, 0], ends[border, 1] = ends[count, 0], ends[count, 1]
            for scale in range(passes.shape[1]):
                passes[twin, scale] = max(passes[twin, scale], passes[border, scale])
                passes[border, scale] = passes[count, scale]
    return count
