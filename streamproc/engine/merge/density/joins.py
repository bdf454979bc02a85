"""The order in which groups join: always across the shallowest valley that is left."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge.density.borders import MASS, Borders, Regions, chart
from streamproc.engine.merge.density.terrain import Terrain
from streamproc.engine.merge.density.valleys import Rules, valley_depth
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import inlined, step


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


def joins_below(joins: Joins, depth: float) -> int:
    """How many joins come before the first across a valley this deep."""
    return int(np.searchsorted(np.maximum.accumulate(joins.depths), depth))


def after_joins(joins: Joins, count: int) -> Ints:
    """The node that each group is part of after the first `count` joins."""
    nodes = np.arange(joins.groups + count)
    for join in reversed(range(count)):
        nodes[joins.pairs[join]] = nodes[joins.groups + join]
    return nodes[: joins.groups]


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
        scores[border] = valley_depth(regions, borders, border, dimension, rules)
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
                scores[border_to[other]] = valley_depth(regions, borders, border_to[other], dimension, rules)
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
