"""What users read about a model: each cluster's shape, the CQ, and advice on settings."""

import numpy as np

from streamproc.engine.merge.items import Items
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats, Ints

EXEMPLARS = 5
DOMINANT_SHARE = 0.99  # of the variance
MOSTLY_OUTLIERS = 0.5
ENOUGH_TO_ADVISE = 100  # points


def moments(items: Items, rows: Ints) -> tuple[Floats, Floats]:
    """The mean and per-axis variances of these items' points."""
    shares = items.weights[rows] / items.weights[rows].sum()
    offsets = items.means[rows] - items.means[rows[0]]
    centre = shares @ offsets
    return items.means[rows[0]] + centre, shares @ ((offsets - centre) ** 2 + items.variances[rows])


def exemplar_rows(rows: Ints, density: Floats) -> Ints:
    """The densest item, and others spread over the cluster's denser half."""
    ranked = rows[np.argsort(-density[rows], kind="stable")]
    pool = ranked[: max(EXEMPLARS, len(ranked) // 2)]
    return pool[np.linspace(0, len(pool) - 1, min(EXEMPLARS, len(pool))).astype(np.int64)]


def cluster_quality(means: Floats, spreads: Floats, sizes: Floats) -> float:
    """The root mean square distance between points within a cluster, over that between points of different ones."""
    if len(sizes) < 2:
        return 0.0
    shares = sizes / sizes.sum()
    offsets = means - shares @ means
    between = shares @ (offsets**2).sum(axis=1) + (shares * (1 - shares)) @ spreads
    return float(np.sqrt(shares @ spreads * (1 - shares @ shares) / between)) if between > 0 else 0.0


def advise(items: Items, groups: Ints, settings: Settings) -> list[str]:
    total = items.weights.sum()
    found, advice = int(groups.max(initial=-1)) + 1, []
    if settings.n_clusters and found < settings.n_clusters:
        advice.append(f"the points allow only {found} clusters: lower n_clusters (--clusters) or min_cluster_size")
    if total < ENOUGH_TO_ADVISE:
        return advice
    outliers = items.weights[groups < 0].sum() / total
    if outliers > MOSTLY_OUTLIERS:
        remedy = "min_cluster_size (--min-cluster-size) or " if settings.min_cluster_size else ""
        advice.append(
            f"{outliers:.0%} of the points are outliers: lower {remedy}outlier_sensitivity (--outlier-sensitivity), "
            "or check that metric (--metric) and scale (--scale) suit the features"
        )
    if settings.metric == "euclidean" and items.means.shape[1] > 1 and (groups >= 0).any():
        advice += _advise_on_scale(items, groups)
    return advice


def _advise_on_scale(items: Items, groups: Ints) -> list[str]:
    """Clusters that merely lie in a row along one feature are fine, so it must dominate within them too."""
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    overall = moments(items, np.flatnonzero(groups >= 0))[1]
    within = np.sum([items.weights[rows].sum() * moments(items, rows)[1] for rows in members], axis=0)
    widest = int(overall.argmax())
    if np.count_nonzero(overall) < 2 or overall[widest] <= DOMINANT_SHARE * overall.sum():
        return []
    if within[widest] <= 0.9 * within.sum():
        return []
    return [
        f"feature {widest + 1} holds {overall[widest] / overall.sum():.1%} of the variance, so the others barely "
        "count: set scale (--scale), which `streamproc cluster --standardize` works out"
    ]
