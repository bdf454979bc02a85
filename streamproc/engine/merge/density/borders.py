"""What is known of each group of sites, and of the border between each two that touch. All of it adds up on a join."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge.density.terrain import CLOSE, SCALES, Terrain, solidity
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.jit import step

PEAK_POWER = 1.6  # a group's height is this power mean of its density: near the top, yet not set by one lucky site
ONE_WAY = 0.3  # weight of a link that only one end returns
GAP_SHARE = 2 / 3  # a link is as sparse as a site whose squared radius is this share of its squared length

# Columns of `Regions.sums`.
MASS, SITES, LINKS, FINEST_MASS, SAMPLES, ROUGHNESS, MASS_GROWTH, RADIUS_GROWTH = range(8)


class Regions(NamedTuple):
    sums: Floats
    heights: Floats  # (groups, scales): log of the summed weight times density to PEAK_POWER
    clusters: Ints  # the current cluster that leads in each group
    leads: Floats  # by how many points


class Borders(NamedTuple):
    ends: Ints  # (borders, 2)
    passes: Floats  # (borders, scales): log density of the highest link
    links: Floats


def chart(terrain: Terrain, groups: Ints) -> tuple[Regions, Borders]:
    sites, count = terrain.sites, int(groups.max()) + 1
    rows, places = np.nonzero(groups[terrain.neighbours] != groups[:, None])
    near, far = groups[rows], groups[terrain.neighbours[rows, places]]
    pairs, border = np.unique(np.minimum(near, far) * count + np.maximum(near, far), return_inverse=True)
    links = _link_weights(terrain)
    crossing = np.where(places < links.shape[1], links[rows, np.minimum(places, links.shape[1] - 1)], 0.0)
    passes, others = np.full((len(pairs), SCALES), -np.inf), terrain.neighbours[rows, places]
    # The more dimensions, the less of a leaf's extent points along any one link, and the more alike all radii are.
    solid = solidity(terrain.dimension)
    extents = solid * np.sqrt(sites.spreads) / 2
    lengths = np.maximum(np.sqrt(terrain.gaps[rows, places]) - extents[rows] - extents[others], 1e-150)
    log_gaps = np.log(GAP_SHARE**solid * lengths**2)
    _raise_passes(terrain.density, terrain.log_radii, terrain.dimension, rows, others, log_gaps, border, passes)
    borders = Borders(np.stack(np.divmod(pairs, count), axis=1), passes, sum_by(border, crossing, len(pairs)))
    arriving = np.bincount(terrain.neighbours[:, : links.shape[1]].ravel(), links.ravel(), len(sites))
    return _regions(terrain, groups, links.sum(axis=1) + arriving), borders


def leading_clusters(groups: Ints, clusters: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """For each group from 0, the current cluster with the most of its points, and their number."""
    names, columns = np.unique(clusters, return_inverse=True)
    pairs, rows = np.unique(groups * len(names) + columns, return_inverse=True)
    masses, owners = np.bincount(rows, weights), pairs // len(names)
    order = np.lexsort((masses, owners))
    last = order[np.append(np.diff(owners[order]) != 0, True)]
    return names[pairs[last] % len(names)].astype(np.int64), masses[last]


def _link_weights(terrain: Terrain) -> Floats:
    """Of each site's links to its close neighbours. A fuzzy class vouches for a link that is not returned."""
    sites = terrain.sites
    close, gaps = terrain.neighbours[:, : CLOSE + 1], terrain.gaps[:, : CLOSE + 1]
    trusted = (gaps <= gaps[close, -1]) | (sites.classes[close] == sites.classes[:, None])
    links: Floats = np.where(trusted, 1, ONE_WAY) * np.minimum(sites.weights[close], sites.weights[:, None]) / 2 / CLOSE
    links[close == np.arange(len(sites))[:, None]] = 0
    return links


def _regions(terrain: Terrain, groups: Ints, links: Floats) -> Regions:
    weights, density, masses = terrain.sites.weights, terrain.density, terrain.masses
    # About 1 for points that fall at random; lower on a grid, and higher where they clump.
    jitter = density[:, 0] - density[:, 1]
    roughness = np.minimum(2 * np.abs(jitter - np.median(jitter)) * np.sqrt(terrain.samples), 3)
    columns = (
        weights,
        np.ones(len(weights)),
        links,
        weights * masses[:, 0],
        weights * terrain.samples,
        roughness,
        weights * np.log(masses[:, 2] / masses[:, 0]),
        weights * (terrain.log_radii[:, 2] - terrain.log_radii[:, 0]) / 2,
    )
    sums = np.stack([sum_by(groups, column) for column in columns], axis=1)
    order = np.argsort(groups, kind="stable")
    terms = (np.log(weights)[:, None] + PEAK_POWER * density)[order]
    heights = np.logaddexp.reduceat(terms, np.searchsorted(groups[order], np.arange(len(sums))))
    return Regions(sums, heights, *leading_clusters(groups, terrain.sites.clusters.astype(np.int64), weights))


@step
def _raise_passes(
    density: Floats,
    log_radii: Floats,
    dimension: float,
    rows: Ints,
    others: Ints,
    log_gaps: Floats,
    border: Ints,
    passes: Floats,
) -> None:
    """A link is as high as its lower end, and lower still if it is longer than that end's radius."""
    for link in range(len(rows)):
        for scale in range(passes.shape[1]):
            height = math.inf
            for end in (rows[link], others[link]):
                stretch = max(0.0, log_gaps[link] - log_radii[end, scale])
                height = min(height, density[end, scale] - dimension / 2 * stretch)
            passes[border[link], scale] = max(passes[border[link], scale], height)
