"""What users read about a model: each cluster's record, the CQ, and advice on settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge.activity import Seen
from streamproc.engine.merge.grouping import Grouping
from streamproc.engine.merge.items import group_moments
from streamproc.engine.merge.lineage import first_seen
from streamproc.engine.messages import Cluster, Exemplar, Leaves
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.methods.cure.agglomeration import scattered_rows

EXEMPLARS = 5
DOMINANT_SHARE = 0.99  # of the variance
MOSTLY_OUTLIERS = 0.5
NEARLY_ALL = 0.8  # of the points
MANY_CLUSTERS = 10
ENOUGH_TO_ADVISE = 100  # points


class Moments(NamedTuple):
    """Of each group, in the inner space."""

    sizes: Floats
    means: Floats
    variances: Floats  # by axis

    @classmethod
    def of(cls, items: Leaves, groups: Ints) -> "Moments":
        rows = np.flatnonzero(groups >= 0)
        groups, weights = groups[rows], items.weights[rows]
        return cls(sum_by(groups, weights), *group_moments(groups, weights, items.means[rows], items.variances[rows]))


def describe(
    items: Leaves,
    grouping: Grouping,
    moments: Moments,
    seen: Seen,
    ids: list[int],
    inherited: Mapping[int, Cluster],
    space: Space,
) -> dict[int, Cluster]:
    chosen = _exemplar_rows(items, grouping)
    rows = np.array([row for own in chosen for row in own], np.int64)
    exemplars = map(Exemplar, items.member_ids.take(rows).to_strings(), items.member_kept.take(rows).to_bytes())
    shapes = space.to_user(moments.means).tolist(), space.radii(moments.means, moments.variances).tolist()
    records = {}
    for cluster, size, centroid, radius, own, first, last, recent in zip(
        ids, moments.sizes.tolist(), *shapes, chosen, *seen, strict=True
    ):
        old = inherited.get(cluster)
        history = old.name if old else None, min(first, first_seen(old)), last, recent
        records[cluster] = Cluster(cluster, int(size), centroid, radius, [next(exemplars) for _ in own], *history)
    return dict(sorted(records.items()))


def _exemplar_rows(items: Leaves, grouping: Grouping) -> list[list[int]]:
    """Each group's densest item, and then CURE's well-scattered representatives of its denser half."""
    order = np.lexsort((-grouping.density, grouping.groups))[np.count_nonzero(grouping.groups < 0) :]
    groups = grouping.groups[order]
    starts, counts = np.unique(groups, return_index=True, return_counts=True)[1:]
    dense = np.arange(len(order)) - starts[groups] < np.maximum(EXEMPLARS, counts // 2)[groups]
    rows = order[dense]
    scattered = scattered_rows(items.means[rows], items.weights[rows], groups[dense], EXEMPLARS)
    chosen = np.column_stack([order[starts], np.append(rows, -1)[scattered]]).tolist()
    return [[row for row in dict.fromkeys(own) if row >= 0][:EXEMPLARS] for own in chosen]


def cluster_quality(moments: Moments) -> float:
    """The root mean square distance between points within a cluster, over that between points of different ones."""
    sizes, means, spreads = moments.sizes, moments.means, moments.variances.sum(axis=1)
    if len(sizes) < 2:
        return 0.0
    shares = sizes / sizes.sum()
    offsets = means - shares @ means
    between = shares @ (offsets**2).sum(axis=1) + (shares * (1 - shares)) @ spreads
    return float(np.sqrt(shares @ spreads * (1 - shares @ shares) / between)) if between > 0 else 0.0


def advise(
    total: int, moments: Moments, limited: bool, settings: Settings, features: Sequence[str] | None
) -> list[str]:
    """Warnings that name a setting. `limited` says that the bound on the leaves has kept clumps together."""
    sizes, advice = moments.sizes, []
    if settings.n_clusters and len(sizes) < settings.n_clusters:
        advice.append(f"the points allow only {len(sizes)} clusters: lower n_clusters (--clusters) or min_cluster_size")
    if limited:
        advice.append(
            "the points have more structure than the leaves may resolve, so distinct clusters may be joined: "
            "raise max_leaves (--max-leaves), or on a worker --max-memory, from which its default follows"
        )
    if total < ENOUGH_TO_ADVISE:
        return advice
    if (outliers := 1 - sizes.sum() / total) > MOSTLY_OUTLIERS:
        remedy = "min_cluster_size (--min-cluster-size) or " if settings.min_cluster_size else ""
        advice.append(
            f"{outliers:.0%} of the points are outliers: lower {remedy}outlier_sensitivity (--outlier-sensitivity), "
            "or check that metric (--metric) and scale (--scale) suit the features"
        )
    if len(sizes) >= MANY_CLUSTERS and sizes.max() > NEARLY_ALL * total and not settings.n_clusters:
        advice.append(
            f"one cluster holds {sizes.max() / total:.0%} of the points, beside {len(sizes) - 1:,} far smaller ones, "
            "so it may hide as many: raise detail (--detail)"
        )
    if settings.metric == "euclidean" and len(sizes):
        advice += _advise_on_scale(moments, features)
    return advice


def _advise_on_scale(moments: Moments, features: Sequence[str] | None) -> list[str]:
    """Clusters that merely lie in a row along one feature are fine, so it must dominate within them too."""
    overall, within = (
        group_moments(np.zeros(len(moments.sizes), np.int64), *moments)[1][0],
        moments.sizes @ moments.variances,
    )
    widest = int(overall.argmax())
    if np.count_nonzero(overall) < 2 or overall[widest] <= DOMINANT_SHARE * overall.sum():
        return []
    if within[widest] <= 0.9 * within.sum():
        return []
    name = repr(features[widest]) if features and len(features) == len(overall) else widest + 1
    return [
        f"feature {name} holds {overall[widest] / overall.sum():.1%} of the variance, so the others barely "
        "count: set scale (--scale), which --standardize works out for `streamproc cluster` or a new app's workers"
    ]
