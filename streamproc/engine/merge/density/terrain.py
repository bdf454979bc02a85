"""Density at several scales, from how far each site must look to find a given number of points."""

from dataclasses import dataclass

import numpy as np

from streamproc.engine.merge.density.sites import Sites
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import inlined, step
from streamproc.kernels.neighbours import nearest_neighbours

NEIGHBOURS = 28
CLOSE = 8  # the neighbours that a site is linked to
SCALES = 4  # each takes twice the points of the one before
FINEST_POINTS = 6
FINEST_LEAVES = 3  # or the density would follow the leaves and not the points
FINEST_HOLLOW_LEAVES = 0.5  # a hollow leaf's own variance tells its density well
SOLID_UP_TO, HOLLOW_FROM = 10, 32  # features
LEAST_HOLLOW_DIMENSION = 6  # a lower estimate comes from neighbourhoods that span several clusters
LONGEST_STEP = 6.0  # squared, in finest radii: a longer step could cross a valley
FEW_SPOTS = 32  # up to so many spots with repeated points are each a peak; more are a sample of something wider


@dataclass(frozen=True)
class Terrain:
    """Rows are sites; where there are columns, they are neighbours or scales.

    With many features a leaf is hollow: its mean is much nearer to everything than any of its members is. Means show
    the clusters best, but only a member's view can be compared with a buffered point's, as the outlier fence must.
    """

    sites: Sites
    neighbours: Ints  # nearest first, starting with the site itself
    gaps: Floats  # squared distances to them
    masses: Floats
    log_radii: Floats  # of the mean squared distance to the nearest `masses` points
    density: Floats  # log, at the site's mean
    member_density: Floats  # log, at one of its points, on the finest scale
    samples: Floats  # independent points behind the finest density
    dimension: float  # intrinsic
    hollowness: float  # from 0 to 1


@inlined
def solidity(dimension: float) -> float:
    """1 up to an intrinsic dimension of 8, falling to 0 at 16, where all distances within a cluster are much alike."""
    return min(1.0, max(0.0, 2 - dimension / 8))


def survey(sites: Sites) -> Terrain:
    neighbours, gaps = nearest_neighbours(sites.means, sites.means, NEIGHBOURS)
    features, doublings = sites.means.shape[1], 2.0 ** np.arange(SCALES)
    hollowness = float(np.clip(np.log(features / SOLID_UP_TO) / np.log(HOLLOW_FROM / SOLID_UP_TO), 0, 1))
    close, exact = neighbours[:, :CLOSE], sites.spreads == 0
    repeats = np.where(exact, sites.weights, 1.0)
    copies = np.median(repeats[close], axis=1) if np.count_nonzero(repeats > 1) > FEW_SPOTS else np.ones(len(sites))
    leaves = FINEST_LEAVES + hollowness * (FINEST_HOLLOW_LEAVES - FINEST_LEAVES)
    leaf_weight = np.where(exact, 1.0, sites.weights)[close].mean(axis=1)
    masses = np.maximum(FINEST_POINTS * copies, leaves * leaf_weight)[:, None] * doublings
    # Repeated points are given a little room, so that their density is finite.
    spreads = np.where(repeats > 1, gaps[:, min(1, len(sites) - 1)] / 100, sites.spreads)
    radii = np.empty_like(masses)
    _measure_radii(neighbours, gaps, sites.weights, spreads, masses, radii)
    # A buffered point is one of its own six nearest, so a member is given the same share of itself.
    own_share = masses / np.maximum(masses - hollowness, 0.5) * (1 - hollowness / FINEST_POINTS / doublings)
    member_radii = (radii + hollowness * sites.spreads[:, None]) * own_share
    log_radii, log_member_radii = np.log(np.maximum([radii, member_radii], 1e-300))
    growth = max(float(np.median(log_member_radii[:, 2] - log_member_radii[:, 1])), 1e-9)
    dimension = float(np.clip(2 * np.log(2) / growth, max(1, LEAST_HOLLOW_DIMENSION * hollowness), features))
    density = np.log(masses) - dimension / 2 * log_radii
    member_density = (1 - hollowness) * np.log(masses[:, 0]) - dimension / 2 * log_member_radii[:, 0]
    # On a line, a leaf that happens to lie badly cuts it like a gap, however many points back it.
    samples = np.minimum(masses[:, 0] / copies, 2 * FINEST_POINTS if features == 1 else np.inf)
    return Terrain(sites, neighbours, gaps, masses, log_radii, density, member_density, samples, dimension, hollowness)


def climb(terrain: Terrain) -> Ints:
    """Each site's basin, numbered from 0: the sites that reach one peak by stepping to the nearest denser neighbour."""
    density, close = terrain.density[:, 1], terrain.neighbours[:, :CLOSE]
    own = np.arange(len(density))
    denser = (density[close] > density[:, None]) | ((density[close] == density[:, None]) & (close < own[:, None]))
    longest = LONGEST_STEP ** max(solidity(terrain.dimension), 0.25)
    denser &= terrain.gaps[:, :CLOSE] <= longest * np.exp(terrain.log_radii[:, :1])
    peaks = np.where(denser.any(axis=1), close[own, denser.argmax(axis=1)], own)
    while (peaks[peaks] != peaks).any():
        peaks = peaks[peaks]
    return np.unique(peaks, return_inverse=True)[1]


@step
def _measure_radii(
    neighbours: Ints, gaps: Floats, weights: Floats, spreads: Floats, masses: Floats, radii: Floats
) -> None:
    """Lowers `masses` where the neighbours hold fewer points."""
    for site in range(len(neighbours)):
        for scale in range(masses.shape[1]):
            mass, total = 0.0, 0.0
            for place in range(neighbours.shape[1]):
                other = neighbours[site, place]
                taken = min(weights[other], masses[site, scale] - mass)
                mass += taken
                total += taken * (gaps[site, place] + spreads[other])
                if taken < weights[other]:
                    break
            masses[site, scale], radii[site, scale] = mass, total / mass
