"""Holding a fresh cut to the clusters that exist, so that it takes evidence to change them however many merges run."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cut import levels
from streamproc.engine.merge.cut.step import Cut, published_labels
from streamproc.engine.merge.dimension import bulk
from streamproc.engine.merge.graph import Graph
from streamproc.engine.merge.identify.forced_cuts import keep_forced_borders
from streamproc.engine.merge.identify.margins import Doubt, Margins
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.join_tree.communities import vote
from streamproc.engine.merge.join_tree.joining import Kinship
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, intersect, leading, renumber, sum_by
from streamproc.kernels.components import components


class Members(NamedTuple):
    """One entry a micro-cluster."""

    clusters: Ints  # in the last model
    ages: Floats  # in upserts
    is_new: Bools  # since the last model
    elapsed: int  # upserts since then
    usual_age: float  # of all points

    @classmethod
    def of(cls, cut: Cut, clusters: Int32s, present: Present, shard_arrivals: list[int]) -> "Members":
        """From the cells' clusters, and the upserts that the last model saw."""
        micros, weights, activity = cut.graph.micros, cut.cells.weights, present.activity
        ages = sum_by(micros.of_cell, weights * activity.ages) / micros.counts
        is_new = 2 * sum_by(micros.of_cell, weights * activity.came_after(shard_arrivals)) > micros.counts
        elapsed = max(0, activity.arrivals - sum(shard_arrivals))
        return cls(micros.leading(clusters, cut.cells), ages, is_new, elapsed, present.usual_age)


def hold(cut: Cut, members: Members, margins: Margins, is_settled: bool) -> tuple[Cut, dict[int, Doubt]]:
    """The held cut, and the doubts that it leaves. Births must be news once the model `is_settled`."""
    settings, clusters = cut.settings, members.clusters
    if settings.is_chained or clusters.max() < 0:
        return cut, {}
    if settings.n_clusters:
        labels = keep_forced_borders(cut.tree, cut.labels, clusters, spread_over(cut, clusters))
        return cut.with_labels(_settle_borders(cut.graph, labels, clusters)), {}
    if settings.merge != Settings.merge:
        return cut.with_labels(_held_loosely(cut, clusters)), {}
    groups, doubts = _rejoin(cut, members, margins)
    groups = renumber(_vote_on_borders(cut, groups, members))
    counts, known = cut.graph.micros.counts, intersect(clusters, 0 * clusters)
    is_labelled = leading(groups, clusters, counts)[0] >= 0
    smallest = np.where(is_labelled | (not is_settled), float(cut.smallest), _birth_sizes(cut, groups, members))
    homes = leading(known, groups, counts)[0][known[clusters >= 0]]
    smallest[homes[is_labelled[homes]]] = _smallest_left(cut)
    leeway = constants.FENCE_MARGIN * np.where(clusters >= 0, 1.0, -1.0)
    return cut.with_groups(groups, leeway, smallest[groups]), doubts


def _smallest_left(cut: Cut) -> int:
    """The points that a cluster needs to go on."""
    return cut.settings.min_cluster_size or constants.SMALLEST_CLUSTER


def spread_over(cut: Cut, clusters: Ints) -> Ints:
    """The clusters, where a micro-cluster with none has the one that leads in its community, or else in its group."""
    weights = cut.graph.micros.weights
    for groups in intersect(cut.graph.communities, cut.groups), cut.groups:
        clusters = np.where(clusters >= 0, clusters, leading(groups, clusters, weights * (clusters >= 0))[0][groups])
    return clusters


def _rejoin(cut: Cut, members: Members, margins: Margins) -> tuple[Ints, dict[int, Doubt]]:
    """Part the groups along the clusters' borders, and join the pieces with a bias for those clusters.

    So a cluster parts only where the cut does, and by its margin; and two merge only across a valley that much lower.
    Newcomers that only took a neighbour's label are not held to it.
    """
    clusters, counts = spread_over(cut, members.clusters), cut.graph.micros.counts
    pieces = intersect(cut.groups, clusters)
    sizes, firsts = sum_by(pieces, counts), np.unique(pieces, return_index=True)[1]
    ages, groups = sum_by(pieces, counts * members.ages) / sizes, cut.groups[firsts]
    ids, owners = np.unique(clusters[firsts], return_inverse=True)
    mains, is_held = leading(owners, np.arange(len(sizes)), sizes)[0], ids[owners] >= 0
    is_main = is_held & (mains[owners] == np.arange(len(sizes)))

    mains_in_group = sum_by(groups, 1.0 * is_main)[groups]
    is_apart = (mains_in_group == 0) & (
        leading(groups, np.arange(len(sizes)), sizes)[0][groups] == np.arange(len(sizes))
    )
    parted = sum_by(owners, 1.0 * (is_held & is_apart & (sizes >= cut.smallest))) > 0
    merged = mains_in_group[mains] > 1
    doubts = margins.doubts_after(ids, members.elapsed / np.maximum(1.0, 2 * ages[mains]), parted, merged & (ids >= 0))
    if len(sizes) == cut.groups.max() + 1 and (is_main == is_held).all():
        return cut.groups, doubts

    within, between = margins.of(ids, bulk(cut.graph.micros.dimension), cut.tree.priors[firsts[mains]])
    kin = np.where(is_held & (ages >= constants.YOUTH * ages[mains][owners]), owners, -1)
    within, between = within[owners], np.where(is_main, between[owners], -1.0)
    between[is_apart & ((kin < 0) | (within == 0))] = np.inf  # nothing holds these, so the cut's word stands
    level = levels.level_of(cut.settings.detail)
    joins = cut.tree.joins_between(pieces, level, Kinship(kin, within, between))
    head_starts = is_main * (cut.smallest - _smallest_left(cut))
    joined = levels.below(joins, sizes + head_starts, level, cut.smallest)
    # Whole clusters can look shallower apart than their pieces did, but they merge only where the cut does.
    whole = np.flatnonzero(is_main & (sizes >= cut.smallest))
    sources = np.bincount(
        joined[whole[np.unique(intersect(joined, groups)[whole], return_index=True)[1]]], minlength=len(sizes)
    )
    return intersect(joined, np.where(sources[joined] > 1, groups[mains[owners]], -1))[pieces], doubts


def _vote_on_borders(cut: Cut, groups: Ints, members: Members) -> Ints:
    """Where the cut has no border, the links draw it. A new point's first label is only a guess, and is not held."""
    graph, clusters = cut.graph, np.where(members.is_new, -1, members.clusters)
    shared = (np.bincount(cut.groups[np.unique(intersect(cut.groups, groups), return_index=True)[1]]) > 1)[cut.groups]
    if shared.any():
        groups = np.where(
            shared, vote(graph.links, groups, np.where(clusters >= 0, groups, -1), constants.LOYALTY_WITHIN), groups
        )
    return _settle_borders(graph, groups, clusters)


def _birth_sizes(cut: Cut, groups: Ints, members: Members) -> Floats:
    """The points that each group needs to be born.

    Outliers gather in a cluster's tail for ever, and now and then lie close by chance. Those are as old as the stream.
    """
    graph, counts = cut.graph, cut.graph.micros.counts
    ages = sum_by(groups, counts * members.ages) / sum_by(groups, counts)
    is_young = ages <= constants.YOUTH * members.usual_age
    leaves_group = (graph.shares * (groups[graph.micros.neighbours] != groups[:, None])).any(axis=1)
    touches = np.bincount(groups, leaves_group) > 0
    is_borderline = touches & ~is_young & (cut.settings.min_cluster_size is None)
    may_have_grown = np.bincount(groups, members.is_new | (counts > 1)) > 0  # a leaf's age hides its newest points
    return np.where(may_have_grown, cut.smallest * np.where(is_borderline, constants.OLD_BIRTH, 1.0), np.inf)


def _settle_borders(graph: Graph, groups: Ints, clusters: Ints) -> Ints:
    """Keep each micro-cluster with its cluster, if that goes on, unless far more of its links lead elsewhere."""
    weights, known, places = graph.micros.weights, intersect(clusters, 0 * clusters), intersect(groups, 0 * groups)
    homes = leading(known, places, weights)[0][known]
    goes_on = (clusters >= 0) & (leading(places, clusters, weights)[0][homes] == clusters)
    goes_on &= np.isin(places, homes[goes_on])  # a new cluster begins as the cut has it
    homes = np.where(goes_on, homes, places)  # else new points would count as part of some sliver
    starts = np.where(_have_wavered(graph, places, homes), homes, places)
    voted = np.unique(groups)[vote(graph.links, starts, np.where(goes_on, homes, -1), constants.LOYALTY)]
    return np.where((groups >= 0) & goes_on & (voted == np.unique(groups)[homes]) & (voted >= 0), voted, groups)


def _have_wavered(graph: Graph, groups: Ints, homes: Ints) -> Bools:
    """Whether each is in a sliver between its cluster's old border and a new one that is not clearly narrower."""
    weights, neighbours, slivers = graph.micros.weights, graph.micros.neighbours, intersect(homes, groups)
    masses, outward = sum_by(groups, weights), (slivers[neighbours] != slivers[:, None]) * graph.shares
    new, old = (
        sum_by(slivers, weights * (outward * (groups[neighbours] == side[:, None])).sum(axis=1))
        for side in (homes, groups)
    )
    is_thin = sum_by(slivers, weights)[slivers] < constants.SLIVER * np.minimum(masses[homes], masses[groups])
    return np.asarray(is_thin & (old <= constants.CLEARLY_WIDER * new)[slivers])


def _held_loosely(cut: Cut, clusters: Ints) -> Ints:
    """For a published method: it takes its own distances to join two clusters, but longer ones keep one together."""
    settings, tight = cut.settings, cut.labels
    detail, sensitivity = settings.detail / constants.SLACK**2, settings.outlier_sensitivity / constants.SLACK
    loose = published_labels(cut, replace(settings, detail=detail, outlier_sensitivity=sensitivity))
    held, linked, count = np.flatnonzero((loose >= 0) & (clusters >= 0)), np.flatnonzero(tight >= 0), len(tight)
    rows = np.concatenate([linked, held])
    hubs = np.concatenate([count + tight[linked], 2 * count + intersect(loose[held], clusters[held])])
    joined = components(hubs.max(initial=count) + 1, rows, hubs)[:count]
    return np.where(np.isin(joined, joined[linked]), joined, -1)
