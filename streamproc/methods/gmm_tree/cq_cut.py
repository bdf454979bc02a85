"""The GMM tree's cut: a breadth-first search for the nodes with the lowest CQ.

Inner nodes that grew by insertion reflect the order of arrival, and shards each have their own. So the search runs on
a binary tree that is built afresh over the leaves, by Ward's rule on their GQFD.
"""

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.methods.gmm_tree.mixture import Mixture, gqfd

MAX_CLUSTERS = 100  # unless more are asked for
LONELY = 2.5  # points under the kernel. The GQFD levels off with distance, and would let a far point pass as near


def cq_cut(mixture: Mixture, n_clusters: int | None, lightest: float, detail: float = 1.0) -> Ints:
    """Each component's cluster at the level with `n_clusters`, or else with the best score."""
    levels = _levels(mixture, n_clusters or MAX_CLUSTERS, lightest)
    return max(levels, key=np.max) if n_clusters else min(levels, key=lambda groups: mixture.score(groups, detail))


def _levels(mixture: Mixture, most: int, lightest: float) -> list[Ints]:
    """Ever finer partitions. Each opens the node that lowers the distance within clusters most.

    A branch that weighs less than `lightest` is left out, as -1.
    """
    count = len(mixture.weights)
    in_company = mixture.overlaps @ mixture.weights >= LONELY * mixture.overlaps.diagonal()
    levels = [in_company.astype(np.int64) - 1]
    if count < 2:
        return levels
    distances = gqfd(mixture.overlaps)
    # The leaves are the first `count` nodes, and row i of `children` belongs to node `count + i`.
    children = _ward(distances**2, mixture.weights.copy())
    below = np.eye(2 * count - 1, count) * in_company
    for node, pair in enumerate(children, count):
        below[node] = below[pair].sum(axis=0)
    masses = below * mixture.weights
    heavy = masses.sum(axis=1) >= lightest
    inside = ((masses @ distances) * masses).sum(axis=1) / np.maximum(masses.sum(axis=1), 1e-300)
    gains = np.where(heavy[children].any(axis=1), inside[count:] - inside[children].sum(axis=1), -np.inf)
    gains = np.append(np.full(count, -np.inf), gains)
    frontier = [2 * count - 2]
    while len(frontier) < most and gains[frontier].max() > -np.inf:
        opened = frontier.pop(gains[frontier].argmax())
        frontier += [child for child in children[opened - count] if heavy[child]]
        levels.append((np.arange(1, len(frontier) + 1) @ below[frontier]).astype(np.int64) - 1)
    return levels


def _ward(squared: Floats, weights: Floats) -> Ints:
    """The pairs of nodes in the order that they join. SciPy's has no weights, so sparse fringes would steer it."""
    nodes, children = np.arange(len(weights)), []
    costs = squared * np.outer(weights, weights) / (weights + weights[:, None])
    np.fill_diagonal(costs, np.inf)
    for parent in range(len(weights), 2 * len(weights) - 1):
        pair = kept, ended = list(divmod(int(costs.argmin()), len(weights)))
        children.append(nodes[pair])
        joint = ((weights + weights[pair, None]) * costs[pair]).sum(axis=0) - weights * costs[kept, ended]
        costs[kept] = costs[:, kept] = joint / (weights + weights[pair].sum())
        costs[ended] = costs[:, ended] = np.inf
        nodes[kept], weights[kept] = parent, weights[pair].sum()
    return np.array(children)
