"""From items to groups, by the merge that the settings name."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.merge.density import exact_count
from streamproc.engine.merge.density.borders import leading_clusters
from streamproc.engine.merge.density.fringes import beyond, fences, settle_borders, support
from streamproc.engine.merge.density.joins import after_joins, join_order, joins_below
from streamproc.engine.merge.density.selection import lasting_groups
from streamproc.engine.merge.density.sites import Sites, pool
from streamproc.engine.merge.density.terrain import Terrain, climb, survey
from streamproc.engine.merge.density.valleys import Rules
from streamproc.engine.merge.items import Items
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Bools, Floats, Ints, renumber, sum_by
from streamproc.kernels.neighbours import nearest_neighbours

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
        from streamproc.engine.merge.published import ALTERNATIVES  # their kernels load only when chosen

        groups = renumber(ALTERNATIVES[settings.merge](items, settings))
        site_groups = leading_clusters(of_item, groups, items.weights)[0]
        fence = fences(terrain, np.unique(site_groups, return_inverse=True)[1], settings.outlier_sensitivity)
    membership = np.where(site_groups < 0, 0.0, support(terrain, site_groups, site_groups[:, None])[:, 0])
    halos = _halos(terrain, fence)[of_item]
    return Grouping(groups, _nearest_groups(items, groups), membership[of_item], halos, terrain.density[of_item, 1])


def _by_density(terrain: Terrain, settings: Settings, continuity: float) -> tuple[Ints, Floats]:
    """Each site's group, and its fence."""
    basins, wanted, least = climb(terrain), settings.n_clusters, settings.min_cluster_size
    if wanted:
        groups = exact_count.by_valleys(terrain, basins, wanted)
        if not least and (half_share := int(terrain.sites.weights.sum()) // (2 * wanted)) < SMALLEST_BIRTH:
            least = max(1, half_share)
    else:
        # On a line, one chance gap anywhere cuts a cluster in two.
        doubt = 2.0 if terrain.sites.means.shape[1] == 1 else 1.0
        joins = join_order(terrain, basins, Rules(doubt=doubt, hold=continuity**2))
        groups = renumber(lasting_groups(joins, settings.detail)[basins])
    groups = renumber(settle_borders(terrain, _join_small(terrain, groups, least or SMALLEST_BIRTH)))
    fence = fences(terrain, groups, settings.outlier_sensitivity)
    groups = _large_enough(terrain.sites, groups, ~beyond(terrain, fence), least)
    if wanted:
        groups = renumber(exact_count.to_count(terrain.sites, groups, wanted, settings.min_cluster_size or 1))
    return groups, fence


def _join_small(terrain: Terrain, groups: Ints, least: int) -> Ints:
    if sum_by(groups, terrain.sites.weights).min() >= least:
        return groups
    joins = join_order(terrain, groups, Rules(only_below=float(least)))
    return renumber(after_joins(joins, joins_below(joins, ISOLATED))[groups])


def _large_enough(sites: Sites, groups: Ints, inside: Bools, least: int | None) -> Ints:
    """The groups of the sites that are inside their fence, where enough of them are; -1 for the rest."""
    exists = leading_clusters(groups, sites.clusters.astype(np.int64), sites.weights)[0] >= 0
    large = sum_by(groups, sites.weights * inside) >= (least or np.where(exists, SMALLEST_CLUSTER, SMALLEST_BIRTH))
    return renumber(np.where(inside & large[groups], groups, -1))


def _halos(terrain: Terrain, fence: Floats) -> Floats:
    """About where a lone point's density would fall to the fence."""
    level = np.minimum(fence, terrain.member_density - np.log(2))
    log_radii = 2 / terrain.dimension * ((1 - terrain.hollowness) * np.log(terrain.masses[:, 0]) - level)
    # With few dimensions its nearest neighbour is well within its radius. With many, all are about as far.
    share, shells = 0.5 + 0.7 * terrain.hollowness, terrain.hollowness * terrain.sites.spreads
    halos: Floats = np.maximum(share * np.exp(np.clip(log_radii, -690, 690)) - shells, shells)
    return halos


def _nearest_groups(items: Items, groups: Ints) -> Ints:
    nearest, inside = groups.copy(), np.flatnonzero(groups >= 0)
    if 0 < len(inside) < len(groups):
        rows = nearest_neighbours(items.means[groups < 0], items.means[inside], 1)[0][:, 0]
        nearest[groups < 0] = groups[inside[rows]]
    return nearest
