"""Exactly `n_clusters` groups: along valleys while there are any, by CURE above them and by bisection below."""

import numpy as np

from streamproc.engine.merge.density.borders import leading_clusters
from streamproc.engine.merge.density.joins import after_joins, join_order, joins_below
from streamproc.engine.merge.density.sites import Sites
from streamproc.engine.merge.density.terrain import Terrain
from streamproc.engine.merge.density.valleys import DEEP, Rules
from streamproc.kernels.arrays import Bools, Floats, Ints, renumber
from streamproc.methods.cure.agglomeration import agglomerate

STRAY_SHARE = 0.1  # of an equal share of the points: a smaller, isolated group does not use up a cluster


def by_valleys(terrain: Terrain, basins: Ints, count: int) -> Ints:
    """Join across the shallowest valleys, small groups first, until `count` groups or only deep valleys are left."""
    # The user vouches that the clusters exist, so nothing is taken off for chance. A forced cut may follow no valley
    # at all, so the current borders are offered too, and held harder.
    clusters = terrain.sites.clusters.astype(np.int64)
    clusters = np.where(clusters >= 0, clusters, leading_clusters(basins, clusters, terrain.sites.weights)[0][basins])
    basins = renumber(basins * (clusters.max() + 2) + clusters + 1)
    joins = join_order(
        terrain, basins, Rules(doubt=0.0, hold=4.0, fair_mass=float(terrain.sites.weights.sum()) / count)
    )
    return renumber(after_joins(joins, min(joins_below(joins, DEEP), max(0, joins.groups - count)))[basins])


def to_count(sites: Sites, groups: Ints, count: int, least: float) -> Ints:
    """From groups numbered from 0, or -1 for outliers. Gives fewer only if no group has two parts of `least` points."""
    if groups.max() >= count:
        return _merge_down(sites, groups, count)
    groups, tried = groups.copy(), set[int]()
    while 0 <= groups.max() < count - 1 and len(tried) <= groups.max():
        members = {group: np.flatnonzero(groups == group) for group in range(groups.max() + 1) if group not in tried}
        group = max(members, key=lambda group: _urgency(sites, members[group]))
        rows = members[group]
        side = _bisect(sites, rows, least)
        if side.any():
            groups[rows[side]] = groups.max() + 1
        else:
            tried.add(group)
    return groups


def _merge_down(sites: Sites, groups: Ints, count: int) -> Ints:
    inside = groups >= 0
    masses = np.bincount(groups[inside], sites.weights[inside])
    strays = masses < min(STRAY_SHARE * masses.sum() / count, np.sort(masses)[-count])
    merged = agglomerate(sites.means, sites.weights, renumber(np.where(strays[groups], -1, groups)), count)
    for stray in np.flatnonzero(strays):
        rows, placed = np.flatnonzero(groups == stray), np.flatnonzero(merged >= 0)
        centre = np.average(sites.means[rows], axis=0, weights=sites.weights[rows])
        merged[rows] = merged[placed[((sites.means[placed] - centre) ** 2).sum(axis=1).argmin()]]
    return merged


def _offsets(sites: Sites, rows: Ints) -> Floats:
    offsets: Floats = sites.means[rows] - np.average(sites.means[rows], axis=0, weights=sites.weights[rows])
    return offsets


def _current_part(sites: Sites, rows: Ints) -> Bools:
    """The sites of the leading current cluster, if the group holds a good share of another one too."""
    weights, clusters = sites.weights[rows], sites.clusters[rows].astype(np.int64)
    leading: Bools = clusters == leading_clusters(np.zeros(len(rows), np.int64), clusters, weights)[0][0]
    return leading & bool(weights[~leading & (clusters >= 0)].sum() > 0.1 * weights.sum() and clusters[leading][0] >= 0)


def _urgency(sites: Sites, rows: Ints) -> float:
    """The widest group is cut first. One that is cut already counts double, so that the choice does not flap."""
    scatter = sites.weights[rows] @ ((_offsets(sites, rows) ** 2).sum(axis=1) + sites.spreads[rows])
    return float(scatter) * (2 if _current_part(sites, rows).any() else 1)


def _bisect(sites: Sites, rows: Ints, least: float) -> Bools:
    """One side of a cut: the current one if there is one, else by two-means. All false if no cut leaves `least`."""
    offsets, weights = _offsets(sites, rows), sites.weights[rows]
    side = _current_part(sites, rows)
    along = weights[side] @ offsets[side]
    if not side.any():
        along = offsets[(offsets**2).sum(axis=1).argmax()]
        for _ in range(8):  # power iteration, toward the principal axis
            along = (weights * np.sign(offsets @ along)) @ offsets
        side = offsets @ along > 0
        for _ in range(10 if side.any() and not side.all() else 0):
            first, second = (np.average(offsets[part], axis=0, weights=weights[part]) for part in (side, ~side))
            side = (offsets - (first + second) / 2) @ (first - second) > 0
    if min(weights[side].sum(), weights[~side].sum()) < least:
        order = np.argsort(offsets @ along, kind="stable")
        side[order] = np.cumsum(weights[order]) - weights[order] / 2 > weights.sum() / 2
    return side & bool(min(weights[side].sum(), weights[~side].sum()) >= least)
