"""Warnings that a result is not to be trusted. Each names a setting to change."""

from collections.abc import Sequence

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.cut import levels
from streamproc.engine.merge.cut.step import Cut
from streamproc.engine.merge.descriptions import Moments
from streamproc.engine.merge.skew import advise_on_skew
from streamproc.engine.merge.zeros import advise_on_zeros
from streamproc.engine.messages import CellRows
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats, sum_by


def advise(
    leaves: CellRows, moments: Moments, cut: Cut | None, limited: bool, corrected: bool, features: Sequence[str] | None
) -> list[str]:
    """`moments` are the clusters', and `limited` says that the bound on the leaves has kept clumps together."""
    if cut is None:
        return []
    settings, sizes, total = cut.settings, moments.sizes, float(leaves.weights.sum())
    advice = _advise_on_count(len(sizes), settings, corrected) + advise_on_zeros(leaves, cut.space)
    if limited:
        advice.append(
            "the points have more structure than the leaves may resolve, so many distinct clusters may be joined: "
            "raise max_leaves (--max-leaves), or on a worker --max-memory, from which its default follows"
        )
    if total < constants.ENOUGH_TO_ADVISE:
        return advice
    advice += _advise_on_outliers(1 - sizes.sum() / total, settings) + _advise_on_giant(sizes, total, cut)
    if settings.metric == "euclidean" and len(sizes):
        advice += _advise_on_scale(moments, features, is_scaled=settings.scale is not None)
    return advice + advise_on_skew(leaves, cut.space, features)


def _advise_on_count(found: int, settings: Settings, corrected: bool) -> list[str]:
    if settings.n_clusters in (None, found):
        return []
    if corrected:
        return [f"corrections come before n_clusters (--clusters), and leave {found:,} clusters: change either"]
    if settings.is_chained or found > (settings.n_clusters or 0):
        return [f"max_gap (--max-gap) gives {found:,} clusters, and comes before n_clusters (--clusters): change it"]
    remedy = " or min_cluster_size (--min-cluster-size)" if settings.min_cluster_size else ""
    return [
        f"the leaves allow only {found:,} clusters, as a leaf is never cut: "
        f"lower n_clusters (--clusters){remedy}, or raise max_leaves (--max-leaves) if you have set it"
    ]


def _advise_on_outliers(share: float, settings: Settings) -> list[str]:
    if settings.is_chained and share == 1 and not settings.min_cluster_size:
        return ["no chain is long enough for a cluster: for duplicates, set min_cluster_size (--min-cluster-size) to 2"]
    if 2 * share <= 1 or settings.is_chained:  # in a search for duplicates, most points have none
        return []
    remedy = "min_cluster_size (--min-cluster-size) or " if settings.min_cluster_size else ""
    gap = ", raise max_gap (--max-gap)" if settings.max_gap else ""
    return [
        f"{share:.0%} of the points are outliers: lower {remedy}outlier_sensitivity (--outlier-sensitivity){gap}, "
        "or check that metric (--metric) and scale (--scale) suit the features"
    ]


def _advise_on_giant(sizes: Floats, total: float, cut: Cut) -> list[str]:
    """One cluster that holds nearly everything is suspect beside many small ones, or if more detail would part it."""
    share = sizes.max(initial=0) / total
    if share <= constants.NEARLY_ALL or cut.settings.n_clusters or cut.settings.is_chained:
        return []
    if len(sizes) >= constants.MANY_CLUSTERS:
        reason = f"beside {len(sizes) - 1:,} far smaller ones, so it may hide as many"
    elif _largest_at(cut, constants.FINER_DETAIL) < (1 - constants.HIDDEN_SHARE) * _largest_at(cut, 1):
        reason = "and hides finer ones"
    else:
        return []
    return [f"one cluster holds {share:.0%} of the points, {reason}: raise detail (--detail)"]


def _largest_at(cut: Cut, factor: float) -> float:
    """The points in the largest group, at so many times the detail."""
    groups = levels.at_detail(cut.tree, factor * cut.settings.detail, cut.smallest)
    return float(sum_by(groups, cut.graph.micros.counts).max())


def _advise_on_scale(moments: Moments, features: Sequence[str] | None, is_scaled: bool) -> list[str]:
    """Clusters that merely lie in a row along one feature are fine, so it must dominate within them too."""
    overall, within = (
        group_moments(np.zeros(len(moments.sizes), np.int64), *moments)[1][0],
        moments.sizes @ moments.variances,
    )
    widest = int(overall.argmax())
    if np.count_nonzero(overall) < 2 or overall[widest] <= constants.DOMINANT_SHARE * overall.sum():
        return []
    if within[widest] <= constants.DOMINANT_WITHIN * within.sum():
        return []
    name = repr(features[widest]) if features and len(features) == len(overall) else widest + 1
    remedy = (
        "the scale does not suit these points. An app keeps its first, so to take it again, stop the workers, run "
        "`streamproc reset`, and start them with --standardize; elsewhere, start anew with another scale (--scale)"
        if is_scaled
        else "set scale (--scale), which --standardize works out for `streamproc cluster` or a new app's workers"
    )
    share = overall[widest] / overall.sum()
    return [f"feature {name} holds {share:.1%} of the variance, so the others barely count: {remedy}"]
