"""The edges of groups: which side a border site takes, and where a group ends and outliers begin."""

import numpy as np

from streamproc.engine.density.borders import leading_clusters
from streamproc.engine.density.terrain import Terrain
from streamproc.methods.arrays import Bools, Floats, Ints

VOTERS = 10
LOYALTY = 0.2  # share of the vote that keeps a site in its current cluster
WAVER = 0.1  # of the smaller group
FENCE_RANGES = 3.5  # Tukey's fence on log density: interquartile ranges below a group's lower quartile
NEAREST_FENCE, FARTHEST_FENCE = 2.0, 3.3
OUTER_FENCE = 1.7  # in inner fences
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
    masses = np.bincount(groups, sites.weights)
    dispute = np.unique(current * len(masses) + voted, return_inverse=True)[1]
    wavered = np.bincount(dispute, sites.weights * continued)[dispute] < WAVER * np.minimum(
        masses[current], masses[voted]
    )
    loyal = continued & (
        support(terrain, np.where(continued & wavered, current, voted), current[:, None])[:, 0] >= LOYALTY
    )
    voted = np.where(loyal, current, voted)
    # A vote moves borders; it does not abolish a group.
    outvoted = np.bincount(voted, sites.weights, len(masses)) < masses / 2
    return np.where(outvoted[groups], groups, voted)


def fences(terrain: Terrain, groups: Ints, sensitivity: float) -> Floats:
    """For each site, the log density below which a site of its group is an outlier."""
    if sensitivity == 0:
        return np.full(len(groups), -np.inf)
    weights, density = terrain.sites.weights, terrain.density[:, 0]
    order = np.lexsort((density, groups))
    masses = np.bincount(groups, weights)
    ranks = np.cumsum(masses) - np.array([[0.75], [0.25]]) * masses
    lower, upper = density[order[np.searchsorted(np.cumsum(weights[order]), ranks)]]
    width = np.clip(FENCE_RANGES * (upper - lower), NEAREST_FENCE, FARTHEST_FENCE)[groups]
    below = (lower[groups] - density) / width
    # A cluster's own tail thins out fast. If much lies far past the inner fence, what lies just past it is noise too.
    far, near = weights[below > OUTER_FENCE].sum(), weights[(below > 1) & (below <= OUTER_FENCE)].sum()
    noisiness = np.clip(2 * far / (near + 10) - 0.5, 0, 1)
    fence: Floats = lower[groups] - width * (OUTER_FENCE - (OUTER_FENCE - 1) * noisiness) / sensitivity
    return fence


def beyond(terrain: Terrain, fence: Floats, labelled: bool) -> Bools:
    margin = np.where(terrain.sites.clusters < 0, FENCE_MARGIN, -FENCE_MARGIN) if labelled else 0
    return terrain.density[:, 0] < fence + margin
