"""From items to groups, by the merge that the settings name."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.items import Items
from streamproc.engine.settings import Settings
from streamproc.engine.terrain import Terrain, survey
from streamproc.methods.agglomeration import agglomerate
from streamproc.methods.arrays import Floats, Ints
from streamproc.methods.estimator import renumber
from streamproc.methods.neighbours import nearest_neighbours


class Grouping(NamedTuple):
    """One entry an item."""

    groups: Ints  # from 0; -1 for an outlier
    nearest: Ints
    membership: Floats
    halos: Floats
    density: Floats


def group_items(items: Items, settings: Settings) -> Grouping:
    if not len(items):
        return Grouping(np.zeros(0, np.int64), np.zeros(0, np.int64), *np.zeros((3, 0)))
    terrain = survey(items)
    if settings.merge == "cure":
        groups = _climb(items, terrain, settings)
    else:
        from streamproc.engine.merges import ALTERNATIVES

        groups = ALTERNATIVES[settings.merge](items, settings)
    groups = renumber(groups)
    nearest, inside = groups.copy(), np.flatnonzero(groups >= 0)
    if len(inside):
        nearest[groups < 0] = groups[
            inside[nearest_neighbours(items.means[groups < 0], items.means[inside], 1)[0][:, 0]]
        ]
    around = terrain.neighbours[:, :12]
    agreeing = items.weights[around] * (groups[around] == groups[:, None])
    membership = np.where(groups < 0, 0.0, agreeing.sum(axis=1) / items.weights[around].sum(axis=1))
    return Grouping(groups, nearest, membership, 4 * terrain.radii[:, 0] + 1e-300, terrain.density[:, 1])


def _climb(items: Items, terrain: Terrain, settings: Settings) -> Ints:
    density = terrain.density[:, 2]
    groups, peak = np.arange(len(items)), density.copy()

    def root(item: int) -> int:
        while groups[item] != item:
            groups[item] = item = groups[groups[item]]
        return item

    seen = np.zeros(len(items), np.bool_)
    for item in np.argsort(-density):
        seen[item] = True
        for other in terrain.neighbours[item, :12]:
            low, high = sorted((root(item), root(other)), key=lambda group: peak[group])
            if seen[other] and peak[low] - density[item] < 1.2:
                groups[low] = high
    found = np.array([root(item) for item in range(len(items))])
    found[
        (np.bincount(found, items.weights)[found] < (settings.min_cluster_size or 5)) | (density < peak[found] - 9)
    ] = -1
    if settings.n_clusters and (found >= 0).any():
        found = agglomerate(items.means, items.weights, renumber(found), settings.n_clusters)
    return found
