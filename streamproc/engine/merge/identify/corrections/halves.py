"""Where a cluster is split: at its deepest valley, or else as 2-means would."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.cut.exact_count import bisect
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.kernels.arrays import Bools, Ints, renumber, sum_by
from streamproc.kernels.bisection import two_means
from streamproc.kernels.components import components


def halve(tree: JoinTree, rows: Ints) -> Bools:
    """One side of these micro-clusters. All false if there is only one."""
    micros = tree.graph.micros
    weights, parts = micros.counts[rows], _parts(tree, rows)
    if parts.max() < 1:
        least = min(constants.SMALLEST_CLUSTER, weights.sum() // 2)
        return side if (side := bisect(micros, rows, least)).any() else bisect(micros, rows, 1)
    placed = parts >= 0
    centres = group_moments(parts[placed], weights[placed], micros.means[rows[placed]], 0 * weights[placed])[0]
    sides = two_means(centres, np.ones(len(centres))) > 0
    for row in np.flatnonzero(~placed).tolist():
        parts[row] = ((centres - micros.means[rows[row]]) ** 2).sum(axis=1).argmin()
    return np.asarray(sides[parts])


def _parts(tree: JoinTree, rows: Ints) -> Ints:
    """Those that do not touch, or else the two sides of the deepest valley. Scraps are -1."""
    communities, weights = tree.graph.communities[rows], tree.graph.micros.counts[rows]
    sizes = sum_by(communities, weights, tree.graph.communities.max() + 1)
    inner = (sizes[tree.joins.ends] > 0).all(axis=1)
    fair = max(constants.SMALLEST_CLUSTER, constants.STRAY_SHARE * weights.sum())
    joined, masses, crossed = DisjointSet(np.flatnonzero(sizes).tolist()), sizes.copy(), list[tuple[int, int]]()
    deepest, chosen = constants.FAINTEST_VALLEY, -1
    for ends, depth in zip(tree.joins.ends[inner].tolist(), tree.joins.depths[inner].tolist(), strict=True):
        first, second = (masses[joined[end]] for end in ends)
        if joined.merge(*ends):
            masses[joined[ends[0]]] = first + second
            # A valley that chance explains counts only between fair shares, or each bump in a tail would be one.
            if depth > deepest and min(first, second) >= (constants.SMALLEST_CLUSTER if depth >= 0 else fair):
                deepest, chosen = depth, len(crossed)
            crossed.append(ends)

    def parts_by(joins: list[tuple[int, int]]) -> Ints:
        parts = components(len(sizes), *np.array(joins, np.int64).reshape(-1, 2).T)[communities]
        return renumber(np.where(sum_by(parts, weights)[parts] >= constants.SMALLEST_CLUSTER, parts, -1))

    apart = parts_by(crossed)
    return apart if apart.max() > 0 or chosen < 0 else parts_by(crossed[:chosen] + crossed[chosen + 1 :])
