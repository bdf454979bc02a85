"""How deep the valley between two groups is.

Depth is in units of log density, less what chance could explain, so 0 means no evidence of a valley. It has two parts:
how far the density drops at the border, and how few neighbour links cross it.
"""

import math
from typing import NamedTuple

from streamproc.engine.merge.density.borders import (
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
)
from streamproc.engine.merge.density.terrain import CLOSE, solidity
from streamproc.kernels.arrays import Floats
from streamproc.kernels.jit import as_int, inlined, step

DEEP = 6.0  # no context makes a valley this deep doubtful
NARROWNESS_WEIGHT = 0.3  # in two dimensions
NARROWNESS_ERROR = 0.7  # for a group of one site
HEAVY_LEAF = 8  # points, in two dimensions; more dimensions need more for as good a density
CLEAR_DROP = 0.5
DIMENSION_ALLOWANCE = 0.3  # neighbours blur as dimensions grow, and chance borders look narrower
THREAD_ALLOWANCE = 0.45  # a thread has no way round a chance gap
BACKGROUND_CONTRAST = 5.0  # log density below its neighbour at which a group's narrow border counts for nothing
HOLDING_MARGIN = 0.3  # added between two current clusters
BIRTH_MARGIN = 0.07  # taken off within one, along with as large a share of the depth
UNFAIRNESS = 0.6  # taken off for each factor of e by which a group is below its fair mass


class Rules(NamedTuple):
    doubt: float = 1.0  # standard errors taken off a drop in density
    hold: float = 1.0  # scales the margin that keeps the current clusters
    fair_mass: float = 0.0  # smaller groups join sooner
    only_below: float = math.inf  # only a group with fewer points joins another


@step
def valley_depth(regions: Regions, borders: Borders, border: int, dimension: float, rules: Rules) -> float:
    sums, small, large = regions.sums, borders.ends[border, 0], borders.ends[border, 1]
    if sums[small, MASS] > sums[large, MASS]:
        small, large = large, small
    if sums[small, MASS] >= rules.only_below:
        return math.inf
    # With more dimensions, density estimates say less and the links say more.
    bulk = math.sqrt(dimension / 2)
    drop = _drop(regions, borders, border, small, large, rules.doubt)
    narrowness = _narrowness(regions, borders.links[border], small, large, dimension)
    # Heavy leaves tell the density well and the links badly, so there a narrow border counts only beside a drop.
    leaf_weight = _both(sums, small, large, MASS) / _both(sums, small, large, SITES)
    heaviness = _share(leaf_weight / (HEAVY_LEAF * min(3.0, max(1.0, dimension - 1))) - 1)
    narrowness = min(narrowness, narrowness * (1 - heaviness * _share(1 - drop / CLEAR_DROP)))
    depth = drop / bulk + NARROWNESS_WEIGHT * bulk * narrowness
    depth -= NARROWNESS_ERROR / math.sqrt(sums[small, SITES]) + DIMENSION_ALLOWANCE * max(0.0, math.log(dimension / 2))
    depth -= THREAD_ALLOWANCE * _thinness(sums, small, large)
    first, second = regions.clusters[small], regions.clusters[large]
    if first >= 0 and second >= 0:
        depth += rules.hold * (-BIRTH_MARGIN * (1 + abs(depth)) if first == second else HOLDING_MARGIN)
    if sums[small, MASS] < rules.fair_mass:
        depth = min(depth, DEEP) + UNFAIRNESS * math.log(sums[small, MASS] / rules.fair_mass)
    return depth


@inlined
def _share(value: float) -> float:
    return min(1.0, max(0.0, value))


@inlined
def _height(regions: Regions, group: int, scale: int) -> float:
    return float(regions.heights[group, scale] - math.log(regions.sums[group, MASS])) / PEAK_POWER


@inlined
def _both(sums: Floats, small: int, large: int, column: int) -> float:
    return float(sums[small, column] + sums[large, column])


@inlined
def _drop(regions: Regions, borders: Borders, border: int, small: int, large: int, doubt: float) -> float:
    """From the lower peak down to the pass, less its error, averaged over the scales that fit in the smaller group."""
    sums, mass = regions.sums, regions.sums[small, MASS]
    # Twenty sites' worth of ordinary roughness steadies the estimate for small groups.
    roughness = math.sqrt((_both(sums, small, large, ROUGHNESS) + 20) / (_both(sums, small, large, SITES) + 20))
    total = weights = 0.0
    for scale in range(borders.passes.shape[1]):
        points, samples = sums[small, FINEST_MASS] / mass * 2**scale, sums[small, SAMPLES] / mass * 2**scale
        weight = 1.0 if scale == 0 else _share(mass / points - 1) / math.sqrt(2**scale)
        # The second term covers the long tail that an estimate from few points has.
        error = roughness * (1 / math.sqrt(samples) + 2 / samples)
        peak = min(_height(regions, small, scale), _height(regions, large, scale))
        total += weight * (peak - borders.passes[border, scale] - doubt * error)
        weights += weight
    return total / weights


@inlined
def _narrowness(regions: Regions, links: float, small: int, large: int, dimension: float) -> float:
    """Log of the links that a cut through an even cloud of the smaller group's size would cross, over those crossed."""
    sums = regions.sums
    expected = sums[small, LINKS] * min(1.0, CLOSE / sums[small, SITES]) ** (1 / dimension) / math.e
    narrowness = math.log(expected / (links + 0.5 * sums[small, MASS] / sums[small, SITES]) + 1e-9)
    # Background noise touches a dense cluster by few links, though no valley parts them.
    contrast = abs(_height(regions, small, as_int(0)) - _height(regions, large, as_int(0))) * 2 / max(dimension, 2.0)
    if narrowness > 0:
        return narrowness * _share(2 - 2 * contrast / BACKGROUND_CONTRAST)
    # In very many dimensions a cluster may have fewer leaves than a leaf has links, so a wide border proves nothing.
    return narrowness * solidity(dimension)


@inlined
def _thinness(sums: Floats, small: int, large: int) -> float:
    """1 where the two groups' own dimension is one, falling to 0 at one and a half."""
    dimension = _both(sums, small, large, MASS_GROWTH) / (_both(sums, small, large, RADIUS_GROWTH) + 1e-9)
    return _share(3 - 2 * dimension)
