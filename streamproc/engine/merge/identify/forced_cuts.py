"""Under `n_clusters`, a cut through even data falls elsewhere each time. The standing one stays until clearly worse."""

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.kernels.arrays import Floats, Ints, intersect, leading, renumber, sum_by
from streamproc.kernels.components import components


def keep_forced_borders(tree: JoinTree, fresh: Ints, clusters: Ints, spread: Ints) -> Ints:
    """Labels for the micro-clusters: the `fresh` ones, or the standing `clusters`, with as many groups either way.

    `spread` gives a cluster also to those that have none. Each dispute over a region is decided alone.
    """
    rows, count = np.flatnonzero((fresh >= 0) & (spread >= 0)), int(fresh.max()) + 1
    if not len(rows):
        return fresh
    weights, standing = tree.graph.micros.weights, renumber(np.where(fresh >= 0, spread, -1))
    disputes = _disputes(fresh[rows], standing[rows], weights[rows], count)
    by_fresh, by_standing = disputes[:count], disputes[count:]
    size = int(disputes.max()) + 1
    stays = np.bincount(by_fresh, minlength=size) == np.bincount(by_standing, minlength=size)
    known = sum_by(fresh[rows], (weights * (clusters >= 0))[rows], count)
    stays[by_fresh[2 * known < sum_by(fresh + 1, weights)[1:]]] = False  # a group of newcomers is news
    old_scatter, old_forced = (sum_by(by_standing, cost, size) for cost in _costs(tree, standing))
    new_scatter, new_forced = (sum_by(by_fresh, cost, size) for cost in _costs(tree, fresh))
    finds_valleys = (new_forced == 0) & (old_forced > 0)
    stays &= (old_scatter <= constants.CLEARLY_WORSE * new_scatter) & ~finds_valleys

    labels = fresh.copy()
    rows = rows[stays[by_fresh[fresh[rows]]]]
    # One whose own cluster is in another dispute goes with most of its fresh group.
    usual = leading(np.maximum(fresh, 0), standing, weights * (fresh >= 0))[0][fresh[rows]]
    labels[rows] = count + np.where(by_standing[standing[rows]] == by_fresh[fresh[rows]], standing[rows], usual)
    return labels if len(np.unique(labels[labels >= 0])) == count else fresh


def _disputes(fresh: Ints, standing: Ints, weights: Floats, count: int) -> Ints:
    """For each fresh group and then each standing one, a number shared with those that it mostly overlaps.

    Regions that gain or lose groups are one dispute, as the count is fixed.
    """
    pairs = intersect(fresh, standing)
    overlaps = sum_by(pairs, weights)[pairs]
    mostly = overlaps >= constants.STRAY_SHARE * np.minimum(
        sum_by(fresh, weights)[fresh], sum_by(standing, weights)[standing]
    )
    regions = components(count + standing.max() + 1, fresh[mostly], count + standing[mostly])
    surplus = sum_by(regions, np.where(np.arange(len(regions)) < count, 1.0, -1.0))
    return renumber(np.where(surplus[regions] != 0, len(regions), regions))


def _costs(tree: JoinTree, labels: Ints) -> tuple[Floats, Floats]:
    """Each group's scatter, and whether it is forced: much of it shares a usual group with much of another."""
    micros, rows = tree.graph.micros, np.flatnonzero(labels >= 0)
    groups, usual, weights = labels[rows], tree.usual_groups[rows], micros.weights[rows]
    masses = sum_by(groups, weights)
    variances = group_moments(groups, weights, micros.means[rows], micros.variances[rows])[1]
    pieces = intersect(groups, usual)
    shared = sum_by(pieces, weights)[pieces]
    is_forced = np.minimum(shared, sum_by(usual, weights)[usual] - shared) > constants.SLIVER * masses[groups]
    return masses * variances, sum_by(groups, is_forced.astype(np.float64))
