"""Outliers and too-small clusters, for the methods that have no rule of their own."""

from collections.abc import Callable

import numpy as np

from streamproc.engine.merge.items import Items
from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats, Ints, renumber
from streamproc.kernels.neighbours import nearest_neighbours

COMPANY = 5  # points
SPARSE = 4  # an outlier needs this many times the radius to find company...
USUAL = 0.95  # ...that suffices for this share of all points
SLACK = 1.3  # how much longer a distance may grow before a standing decision is reversed


def lightest_cluster(items: Items, settings: Settings) -> float:
    return settings.min_cluster_size or float(np.clip(np.sqrt(items.weights.sum()) / 2, COMPANY, 50))


def without_light(groups: Ints, weights: Floats, lightest: float) -> Ints:
    places = renumber(groups) + 1
    return renumber(np.where(np.bincount(places, weights)[places] >= lightest, groups, OUTLIER))


def group_dense(items: Items, settings: Settings, method: Callable[[Items, Settings, float], Ints]) -> Ints:
    """Run `method` on the items that are not sparse. Those that it leaves in no real cluster join one in reach."""
    groups, lightest = np.full(len(items), OUTLIER), lightest_cluster(items, settings)
    if items.weights.sum() < lightest:
        return groups
    radii = _squared_radii(items)
    limits = np.full(len(items), np.inf)
    if settings.outlier_sensitivity:
        usual = np.quantile(radii, USUAL, weights=items.weights, method="inverted_cdf")
        limits = usual * (np.where(items.clusters == OUTLIER, 1, SLACK) * SPARSE / settings.outlier_sensitivity) ** 2
    rows = np.flatnonzero(radii <= limits)
    if len(rows):
        shapes = items.weights[rows], items.means[rows], items.variances[rows], items.dimensions[rows]
        dense = Items(*shapes, items.clusters[rows])
        groups[rows] = adopt(
            dense, without_light(method(dense, settings, lightest), dense.weights, lightest), limits[rows]
        )
    return groups


def adopt(items: Items, groups: Ints, limits: Floats | float = np.inf) -> Ints:
    """Give each item without a group that of the nearest item with one, if the squared distance is within its limit."""
    grouped = groups >= 0
    if grouped.all() or not grouped.any():
        return groups
    nearest, gaps = nearest_neighbours(items.means[~grouped], items.means[grouped], 1)
    reached = gaps[:, 0] <= np.broadcast_to(limits, len(items))[~grouped]
    adopted = groups.copy()
    adopted[~grouped] = np.where(reached, groups[grouped][nearest[:, 0]], OUTLIER)
    return adopted


def _squared_radii(items: Items) -> Floats:
    """How far each item must look to find COMPANY points, its own included."""
    neighbours, gaps = nearest_neighbours(items.means, items.means, COMPANY)
    last = (items.weights[neighbours[:, :-1]].cumsum(axis=1) < COMPANY).sum(axis=1)
    return np.asarray(gaps[np.arange(len(items)), last] + items.spreads)
