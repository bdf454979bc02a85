"""The merges that look for compact clusters: CURE, the GMM tree's cut and affinity propagation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from streamproc.engine.merge.items import Items
from streamproc.engine.merge.published.screening import adopt, group_dense, without_light
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Ints
from streamproc.kernels.moments import Gaussians
from streamproc.methods.affinity.propagation import Schedule, propagate, tie_breaks
from streamproc.methods.cure.agglomeration import agglomerate
from streamproc.methods.gmm_tree.cq_cut import MAX_CLUSTERS, cq_cut
from streamproc.methods.gmm_tree.mixture import Mixture

MARGIN = 1.1  # how much worse than a fresh partition the standing one may score
FORCED_MARGIN = 1.4  # with `n_clusters`, which forces cuts whose scores vary more by chance
PRICES = 0.5 ** np.arange(1, 24)  # of an exemplar, as shares of the data's whole scatter
SCHEDULE = Schedule(damping=0.8, max_iter=300, convergence_iter=20)


def merge_by_cure(items: Items, settings: Settings) -> Ints:
    """CURE needs k, so without one CQ chooses among the levels of its hierarchy."""
    return group_dense(items, settings, partial(_steady_groups, _choose_level))


def merge_by_tree(items: Items, settings: Settings) -> Ints:
    return group_dense(items, settings, partial(_steady_groups, _cut_tree))


def merge_by_affinity(items: Items, settings: Settings) -> Ints:
    """The usual preference gives ever more clusters as points arrive, so CQ chooses among a ladder of preferences."""
    return group_dense(items, settings, partial(_steady_groups, _choose_preference))


def _choose_level(mixture: Mixture, settings: Settings, lightest: float) -> Ints:
    groups, levels = np.arange(len(mixture.weights)), []
    for count in range(max(MAX_CLUSTERS, settings.n_clusters or 0), 0, -1):
        groups = agglomerate(mixture.components.mean, mixture.weights, groups, count)
        levels.append(without_light(groups, mixture.weights, lightest))
    if settings.n_clusters:
        return min(reversed(levels), key=lambda level: abs(level.max() + 1 - settings.n_clusters))
    return min(reversed(levels), key=lambda level: mixture.score(level, settings.detail))


def _cut_tree(mixture: Mixture, settings: Settings, lightest: float) -> Ints:
    return cq_cut(mixture, settings.n_clusters, lightest, settings.detail)


def _choose_preference(mixture: Mixture, settings: Settings, lightest: float) -> Ints:
    ladder = [np.zeros(len(mixture.weights), np.int64)]
    for groups in _ever_finer(mixture):
        ladder.append(without_light(groups, mixture.weights, lightest))
        if ladder[-1].max() + 1 >= (settings.n_clusters or MAX_CLUSTERS):
            break
    if settings.n_clusters:
        finest = max(ladder, key=np.max)
        return agglomerate(mixture.components.mean, mixture.weights, finest, settings.n_clusters, shrink=1)
    return min(ladder, key=lambda groups: mixture.score(groups, settings.detail))


def _ever_finer(mixture: Mixture) -> Iterator[Ints]:
    means, weights = mixture.components.mean, mixture.weights
    distances = cdist(means, means, "sqeuclidean")
    similarities = -weights[:, None] * distances
    for price in PRICES * mixture.variance * weights.sum():
        np.fill_diagonal(similarities, -price * tie_breaks(len(means)))
        run = propagate(similarities, SCHEDULE)
        if run.converged:
            yield distances[:, run.exemplars].argmin(axis=1)
            if 2 * len(run.exemplars) > len(means) + 8:
                return


def _steady_groups(
    method: Callable[[Mixture, Settings, float], Ints], items: Items, settings: Settings, lightest: float
) -> Ints:
    """Cuts through even data fall elsewhere each time, so the standing clusters stay until they are clearly worse."""
    scatter = np.broadcast_to(items.variances, items.means.shape) * items.weights[:, None]
    leaves = Gaussians(items.weights, items.means, scatter, items.spreads * items.weights)
    mixture = Mixture(leaves, settings.n_clusters)
    fresh = method(mixture, settings, lightest)
    groups = fresh[mixture.owners]
    standing = without_light(items.clusters.astype(np.int64), items.weights, lightest)
    unlabelled = np.bincount(groups + 1, np.where(standing < 0, items.weights, -items.weights))[1:] > 0
    if standing.max() < 0 or unlabelled.any() or (settings.n_clusters and standing.max() != fresh.max()):
        return groups
    standing = adopt(items, standing)
    votes = np.zeros((len(fresh), standing.max() + 1))
    np.add.at(votes, (mixture.owners, standing), items.weights)
    margin = FORCED_MARGIN if settings.n_clusters else MARGIN
    holds = mixture.score(votes.argmax(axis=1), settings.detail) <= margin * mixture.score(fresh, settings.detail)
    return standing if holds else groups
