"""From items to groups, by the merge that the settings name."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.density import exact_count
from streamproc.engine.density.borders import leading_clusters
from streamproc.engine.density.fringes import beyond, fences, settle_borders, support
from streamproc.engine.density.joins import after_joins, join_order, joins_below
from streamproc.engine.density.selection import lasting_groups
from streamproc.engine.density.sites import pool
from streamproc.engine.density.terrain import Terrain, climb, survey
from streamproc.engine.density.valleys import Rules
from streamproc.engine.items import Items
from streamproc.engine.settings import Settings
from streamproc.methods.arrays import Floats, Ints
from streamproc.methods.estimator import renumber
from streamproc.methods.neighbours import nearest_neighbours

SMALLEST_BIRTH = 8  # points, unless `min_cluster_size` says otherwise
SMALLEST_CLUSTER = 5  # below this an existing cluster dies
ISOLATED = 2.0  # a group that is too small joins a neighbour across a shallower valley, and else becomes outliers


class Grouping(NamedTuple):
    """One entry an item."""

    groups: Ints  # from 0; -1 for an outlier
    nearest: Ints  # the item's own group, or the nearest to an outlier
    membership: Floats
    halos: Floats  # squared distance within which a new point shares the item's label
    density: Floats


def group_items(items: Items, settings: Settings, continuity: float) -> Grouping:
    """`continuity` is the share of the clusters' points that the last model saw, and so how much its view weighs."""
    if not len(items):
        return Grouping(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))
    terrain = survey(pool(items))
    of_item = terrain.sites.of_item
    if settings.merge == "cure":
        site_groups, fence = _by_density(terrain, settings, continuity)
        groups = site_groups[of_item]
    else:
        from streamproc.engine.merges import ALTERNATIVES  # their kernels load only when chosen

        groups = renumber(ALTERNATIVES[settings.merge](items, settings))
        site_groups = leading_clusters(of_item, groups, items.weights)[0]
        fence = fences(terrain, np.unique(site_groups, return_inverse=True)[1], settings.outlier_sensitivity)
    membership = np.where(site_groups < 0, 0.0, support(terrain, site_groups, site_groups[:, None])[:, 0])
    halos = _halos(terrain, fence)[of_item]
    return Grouping(groups, _nearest_groups(items, groups), membership[of_item], halos, terrain.density[of_item, 1])


def _by_density(terrain: Terrain, settings: Settings, continuity: float) -> tuple[Ints, Floats]:
    sites, basins, wanted = terrain.sites, climb(terrain), settings.n_clusters
    if wanted:
        groups = exact_count.by_valleys(terrain, basins, wanted)
    else:
        groups = renumber(
            lasting_groups(join_order(terrain, basins, Rules(hold=continuity**2)), settings.detail)[basins]
        )
    least = settings.min_cluster_size or SMALLEST_BIRTH
    if np.bincount(groups, sites.weights).min() < least:
        joins = join_order(terrain, groups, Rules(only_below=float(least)))
        groups = renumber(after_joins(joins, joins_below(joins, ISOLATED))[groups])
    groups = renumber(settle_borders(terrain, groups))
    fence = fences(terrain, groups, settings.outlier_sensitivity)
    inside = ~beyond(terrain, fence, bool((sites.clusters >= 0).any()))
    if not settings.min_cluster_size:
        exists = leading_clusters(groups, sites.clusters.astype(np.int64), sites.weights)[0] >= 0
        inside &= (np.bincount(groups, sites.weights * inside) >= np.where(exists, SMALLEST_CLUSTER, least))[groups]
    else:
        inside &= (np.bincount(groups, sites.weights * inside) >= least)[groups]
    groups = renumber(np.where(inside, groups, -1))
    if wanted:
        groups = renumber(exact_count.to_count(sites, groups, wanted, settings.min_cluster_size or 1))
    return groups, fence


def _halos(terrain: Terrain, fence: Floats) -> Floats:
    """About where a lone point's density would fall to the fence."""
    log_halos = 2 / terrain.dimension * (np.log(terrain.masses[:, 0]) - fence) - np.log(2)
    halos: Floats = np.exp(np.clip(np.maximum(log_halos, terrain.log_radii[:, 0]), -690, 690))
    return halos


def _nearest_groups(items: Items, groups: Ints) -> Ints:
    nearest, inside = groups.copy(), np.flatnonzero(groups >= 0)
    if 0 < len(inside) < len(groups):
        rows = nearest_neighbours(items.means[groups < 0], items.means[inside], 1)[0][:, 0]
        nearest[groups < 0] = groups[inside[rows]]
    return nearest
