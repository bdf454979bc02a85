"""Density at several scales, from how far each site must look to find a given number of points."""

from dataclasses import dataclass

import numpy as np

from streamproc.engine.density.sites import Sites
from streamproc.methods.arrays import Floats, Ints, step
from streamproc.methods.neighbours import nearest_neighbours

NEIGHBOURS = 28
CLOSE = 8  # the neighbours that a site is linked to
SCALES = 4  # each takes twice the points of the one before
FINEST_POINTS = 6
FINEST_LEAVES = 3  # or the density would follow the leaves and not the points
LONGEST_STEP = 6.0  # squared, in finest radii: a longer step could cross a valley
FEW_SPOTS = 32  # up to so many spots with repeated points are each a peak; more are a sample of something wider


@dataclass(frozen=True)
class Terrain:
    """Rows are sites; where there are columns, they are neighbours or scales."""

    sites: Sites
    neighbours: Ints  # nearest first, starting with the site itself
    gaps: Floats  # squared distances to them
    masses: Floats
    log_radii: Floats  # of the mean squared distance to the nearest `masses` points
    density: Floats  # log
    samples: Floats  # independent points behind the finest density
    dimension: float  # intrinsic


def survey(sites: Sites) -> Terrain:
    neighbours, gaps = nearest_neighbours(sites.means, sites.means, NEIGHBOURS)
    close, exact = neighbours[:, :CLOSE], sites.spreads == 0
    repeats = np.where(exact, sites.weights, 1.0)
    copies = np.median(repeats[close], axis=1) if np.count_nonzero(repeats > 1) > FEW_SPOTS else np.ones(len(sites))
    leaf_weight = np.where(exact, 1.0, sites.weights)[close].mean(axis=1)
    masses = np.maximum(FINEST_POINTS * copies, FINEST_LEAVES * leaf_weight)[:, None] * 2.0 ** np.arange(SCALES)
    # Repeated points are given a little room, so that their density is finite.
    spreads = np.where(repeats > 1, gaps[:, min(1, len(sites) - 1)] / 100, sites.spreads)
    radii = np.empty_like(masses)
    _measure_radii(neighbours, gaps, sites.weights, spreads, masses, radii)
    log_radii = np.log(np.maximum(radii, 1e-300))
    growth = float(np.median(log_radii[:, 2] - log_radii[:, 1]))
    dimension = float(np.clip(2 * np.log(2) / max(growth, 1e-9), 1, sites.means.shape[1]))
    density = np.log(masses) - dimension / 2 * log_radii
    return Terrain(sites, neighbours, gaps, masses, log_radii, density, masses[:, 0] / copies, dimension)


def climb(terrain: Terrain) -> Ints:
    """Each site's basin, numbered from 0: the sites that reach one peak by stepping to the nearest denser neighbour."""
    density, close = terrain.density[:, 1], terrain.neighbours[:, :CLOSE]
    own = np.arange(len(density))
    denser = (density[close] > density[:, None]) | ((density[close] == density[:, None]) & (close < own[:, None]))
    denser &= terrain.gaps[:, :CLOSE] <= LONGEST_STEP * np.exp(terrain.log_radii[:, :1])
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
