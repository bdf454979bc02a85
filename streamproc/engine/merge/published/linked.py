"""The merges that link items within a radius: DCNDA and fuzzy classes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from streamproc.engine.merge.items import Items
from streamproc.engine.merge.published.compact import merge_by_tree
from streamproc.engine.merge.published.screening import SLACK, adopt, group_dense, lightest_cluster, without_light
from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Ints
from streamproc.kernels.fuzzy_classes import NO_CLASS, join
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.methods.cure.agglomeration import agglomerate
from streamproc.methods.dcnda.dbscan import dbscan
from streamproc.methods.dcnda.estimator import MIN_PART, has_few_outliers, partition_counts, peak_weight
from streamproc.methods.sampling import bandwidth, spread

# The groups at a multiple of the method's own radius, and at SLACK times that.
Linker = Callable[[float], tuple[Ints, Ints]]

NARROWINGS = 0.8 ** np.arange(1, 9)  # tried in turn while there are fewer groups than `n_clusters`
CRUMB = 0.1  # of an even share of the weight
YARDSTICK = 12  # the neighbour whose distance is an item's unit of similarity
CANDIDATES = 32  # neighbours that an item can be similar to


def merge_by_dcnda(items: Items, settings: Settings) -> Ints:
    """Eps and MinPts are what random parts of the items would give on average, which needs no random draw."""
    if not len(items):
        return np.zeros(0, np.int64)
    means, weights = items.means, items.weights
    # The rule of thumb counts items, not points: a radius finer than the leaves would link none of them.
    count, size = weights.sum() ** 2 / (weights @ weights), spread(means, weights)
    for parts in partition_counts(max(2, int(count) // MIN_PART)):
        radius = bandwidth(size, count / parts, means.shape[1])
        if has_few_outliers(dbscan(means, weights, radius, peak_weight(means, weights, radius) / parts), weights):
            break

    def link(scale: float) -> tuple[Ints, Ints]:
        eps = scale * radius
        min_pts = peak_weight(means, weights, eps) / parts * settings.outlier_sensitivity
        return dbscan(means, weights, eps, min_pts), dbscan(means, weights, SLACK * eps, min_pts)

    return _steady_groups(items, settings, lightest_cluster(items, settings), link)


def merge_by_fuzzy_classes(items: Items, settings: Settings) -> Ints:
    """Similarity is exp(-distance / unit), in the lesser of two items' units, and lambda is exp(-1 / sqrt(detail))."""
    return group_dense(items, settings, _fuzzy_groups)


def _fuzzy_groups(items: Items, settings: Settings, lightest: float) -> Ints:
    neighbours, gaps = nearest_neighbours(items.means, items.means, CANDIDATES)
    # Among a few heavy items, that neighbour would lie in another cluster.
    ranks = (items.weights[neighbours[:, :-1]].cumsum(axis=1) < max(lightest, items.weights.sum() / 10)).sum(axis=1)
    units = gaps[np.arange(len(items)), np.minimum(ranks, YARDSTICK)] + items.spreads
    units = np.minimum(units[:, None], units[neighbours])

    def classes(scale: float) -> Ints:
        rows, places = np.nonzero(gaps <= scale**2 * units)
        links = csr_array((np.ones(len(rows), np.bool_), (rows, neighbours[rows, places])), (len(items),) * 2)
        return _join_all(links + links.T)

    return _steady_groups(items, settings, lightest, lambda scale: (classes(scale), classes(SLACK * scale)))


def _join_all(links: csr_array) -> Ints:
    classes = np.full(links.shape[0], NO_CLASS, np.int32)
    for item, linked in enumerate(np.split(links.indices, links.indptr[1:-1])):
        similar = np.zeros(len(classes), np.bool_)
        similar[linked] = True
        join(classes, item, similar)
    return classes.astype(np.int64)


def _steady_groups(items: Items, settings: Settings, lightest: float, link: Linker) -> Ints:
    def groups_at(scale: float) -> Ints:
        groups = _hold_together(*link(scale / settings.detail**0.5), items.clusters.astype(np.int64))
        return without_light(groups, items.weights, lightest)

    def narrower() -> Iterator[Ints]:
        yield from map(groups_at, NARROWINGS)
        yield merge_by_tree(items, settings)  # no radius parts a single peak

    groups = groups_at(1.0)
    if groups.max() + 1 < (settings.n_clusters or 0):
        return _cut_further(items, groups, narrower(), settings.n_clusters or 0, lightest)
    return agglomerate(items.means, items.weights, groups, settings.n_clusters or len(items), shrink=1)


def _cut_further(items: Items, groups: Ints, cuts: Iterable[Ints], wanted: int, lightest: float) -> Ints:
    """Part the groups along the first cut that gives `wanted` clusters, none a crumb; else the one that comes closest.

    Where the data has no gap, each new cut falls elsewhere. So the standing one is tried first, and judged leniently.
    """
    tried: list[tuple[tuple[int, float], Ints]] = []
    for cut in chain([items.clusters.astype(np.int64)], cuts):
        parts = np.where(groups < 0, OUTLIER, (adopt(items, cut) + 1) * len(items) + groups)
        parts = agglomerate(items.means, items.weights, without_light(parts, items.weights, lightest), wanted, shrink=1)
        totals = np.bincount(parts + 1, items.weights)[1:]
        if len(totals) == wanted and totals.min() >= totals.mean() * (CRUMB if tried else CRUMB / 2):
            return parts
        tried.append(((len(totals), totals.min(initial=np.inf)), parts))
    return max(tried, key=lambda entry: entry[0])[1]


def _hold_together(tight: Ints, loose: Ints, clusters: Ints) -> Ints:
    """It takes a tight link to join two clusters, but a loose one keeps the parts of one cluster together."""
    count = len(tight)
    held = np.flatnonzero((loose >= 0) & (clusters >= 0))
    bonds = np.unique(np.stack([loose[held], clusters[held]]), axis=1, return_inverse=True)[1]
    linked = np.flatnonzero(tight >= 0)
    rows, hubs = np.concatenate([linked, held]), np.concatenate([count + tight[linked], 2 * count + bonds])
    components = connected_components(csr_array((np.ones(len(rows)), (rows, hubs)), (3 * count,) * 2))[1]
    return np.where(np.isin(np.arange(count), rows), components[:count], OUTLIER).astype(np.int64)
