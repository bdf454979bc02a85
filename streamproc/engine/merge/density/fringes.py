"""The edges of groups: which side a border site takes, and where a group ends and outliers begin."""

import numpy as np

from streamproc.engine.merge.density.borders import leading_clusters
from streamproc.engine.merge.density.terrain import CLOSE, FINEST_POINTS, Terrain
from streamproc.kernels.arrays import Bools, Floats, Ints, sum_by

VOTERS = 10
LOYALTY = 0.2  # share of the vote that keeps a site in its current cluster
WAVER = 0.1  # of the smaller group
FENCE_RANGES = 3.5  # Tukey's fence on log density: interquartile ranges below a group's lower quartile
NEAREST_FENCE, FARTHEST_FENCE = 2.0, 3.3
OUTER_FENCE = 1.7  # in inner fences
PLAIN, SUMMIT = 2.0, 4.5  # log density above a group's border, in two dimensions
FENCE_MARGIN = 0.5  # by which a site must pass the fence to change sides


def support(terrain: Terrain, groups: Ints, choices: Ints) -> Floats:
    """The share of each site's neighbourhood that lies in each of its choices, shaped like `choices`."""
    voters = terrain.neighbours[:, :VOTERS]
    votes = terrain.sites.weights[voters] * np.arange(voters.shape[1], 0, -1)
    agreeing = np.einsum("sv,svc->sc", votes, groups[voters][:, :, None] == choices[:, None, :])
    shares: Floats = agreeing / votes.sum(axis=1, keepdims=True)
    return shares


def settle_borders(terrain: Terrain, groups: Ints) -> Ints:
    """Give each site to the group that its neighbours are in, unless its current cluster has fair support."""
    sites, rows = terrain.sites, np.arange(len(groups))
    voted = groups
    for _ in range(2):
        choices = voted[terrain.neighbours[:, :VOTERS]]
        voted = choices[rows, support(terrain, voted, choices).argmax(axis=1)]
    clusters = sites.clusters.astype(np.int64)
    known = np.unique(clusters, return_inverse=True)[1]
    current = leading_clusters(known, groups, sites.weights)[0][known]
    continued = (clusters >= 0) & (leading_clusters(groups, clusters, sites.weights)[0][current] == clusters)
    # A border that has only wavered stays where it was. One that has moved far keeps just the sites beside it.
    masses = sum_by(groups, sites.weights)
    dispute = np.unique(current * len(masses) + voted, return_inverse=True)[1]
    disputed = sum_by(dispute, sites.weights * continued)[dispute]
    wavered = continued & (disputed < WAVER * np.minimum(masses[current], masses[voted]))
    backing = support(terrain, np.where(wavered, current, voted), current[:, None])[:, 0]
    voted = np.where(continued & (backing >= LOYALTY), current, voted)
    # A vote moves borders; it does not abolish a group.
    outvoted = sum_by(voted, sites.weights, len(masses)) < masses / 2
    return np.where(outvoted[groups], groups, voted)


def fences(terrain: Terrain, groups: Ints, sensitivity: float) -> Floats:
    """For each site, the log density below which a site of its group is an outlier."""
    if sensitivity == 0:
        return np.full(len(groups), -np.inf)
    weights, density = terrain.sites.weights, terrain.member_density
    background = _background(terrain, groups)
    counted, order = weights * ~background, np.lexsort((density, groups))
    masses = sum_by(groups, counted)
    ranks = np.cumsum(masses) - np.array([[0.75], [0.25]]) * masses
    lower, upper = density[order[np.searchsorted(np.cumsum(counted[order]), ranks)]][:, groups]
    width = np.clip(FENCE_RANGES * (upper - lower), NEAREST_FENCE, FARTHEST_FENCE)
    # A cluster's own tail thins out fast. If much lies far past the inner fence, what lies just past it is noise too.
    below, far = (lower - density) / width, OUTER_FENCE * max(1.0, np.sqrt(terrain.dimension) / 2)
    noisiness = np.clip(2 * weights[below > far].sum() / (weights[(below > 1) & (below <= far)].sum() + 10) - 0.5, 0, 1)
    noisiness = np.where(sum_by(groups, weights * background)[groups] > 0, 1, noisiness)
    # Hollow clusters have short tails.
    fence: Floats = (
        lower - width * (OUTER_FENCE - (OUTER_FENCE - 1) * np.maximum(noisiness, terrain.hollowness)) / sensitivity
    )
    return fence


def _background(terrain: Terrain, groups: Ints) -> Bools:
    """The sites of a plain around a sharp peak: much of its group, yet hardly denser than the border with the next."""
    weights, density, unit = terrain.sites.weights, terrain.member_density, max(1.0, terrain.dimension / 2)
    bordering = weights * (groups[terrain.neighbours[:, :CLOSE]] != groups[:, None]).any(axis=1)
    border = sum_by(groups, bordering)
    level = np.where(border > 0, sum_by(groups, bordering * density) / np.maximum(border, 1), -np.inf)[groups]
    plain, summit = density < level + PLAIN * unit, density > level + SUMMIT * unit
    on_plain, on_slope, on_summit = (sum_by(groups, weights * part) for part in (plain, ~plain & ~summit, summit))
    is_sharp = (on_summit >= FINEST_POINTS) & (on_summit > on_slope) & (3 * on_plain > on_slope + on_summit)
    background: Bools = plain & is_sharp[groups]
    return background


def beyond(terrain: Terrain, fence: Floats) -> Bools:
    was_outlier = terrain.sites.clusters < 0
    margin = 0 if was_outlier.all() else np.where(was_outlier, FENCE_MARGIN, -FENCE_MARGIN)
    return terrain.member_density < fence + margin
