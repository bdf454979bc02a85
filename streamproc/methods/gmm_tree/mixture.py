"""A set of Gaussians, the GQFD between mixtures of them, and the quality (CQ) of a partition."""

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import kernel
from streamproc.kernels.moments import Gaussians, combine, overlap
from streamproc.kernels.neighbours import squared_distance
from streamproc.methods.sampling import bulk

COMPONENTS = 256  # a cut takes cubic time in them
ALLOWANCE = 1.3  # touching clusters score worse than the cells of even data, and a lone Gaussian worse still
PARSIMONY = 0.05  # of two partitions with the same CQ, the one with fewer clusters scores better


class Mixture:
    """Many leaves are pooled into fewer `components`; `owners` gives each leaf's."""

    def __init__(self, leaves: Gaussians, n_clusters: int | None) -> None:
        self.components, self.owners = _pool(leaves, max(COMPONENTS, 2 * (n_clusters or 0)))
        self.weights = self.components.weight
        self.variance, self._dimensions = _shape(self.components)
        # The kernel is as wide as the data, so the GQFD has no unit.
        self.overlaps = _overlaps(self.components, 0.5 / max(self.variance, 1e-200))

    def score(self, groups: Ints, detail: float = 1.0) -> float:
        """A partition's CQ, lower being better: each cluster's inner GQFD over the GQFD to the nearest other cluster.

        The published CQ sums over all pairs, and so falls with every split. This one is a weighted mean, and counts
        the distances between the points inside a leaf. One cluster, or what is in none, scores as even data would.
        """
        shares = (groups == np.unique(groups[groups >= 0])[:, None]) * self.weights
        sizes = shares.sum(axis=1)
        even = ALLOWANCE * float(np.sqrt(self._dimensions / 6))  # the ratio for cubes side by side
        if len(sizes) < 2:
            return even
        shares /= sizes[:, None]
        overlaps = shares @ self.overlaps @ shares.T
        within = np.sqrt(np.maximum(2 - 2 * overlaps.diagonal(), 1e-12))
        between = np.maximum(np.sort(gqfd(overlaps), axis=1)[:, 1], 1e-12)
        ratio = even + sizes @ (within / between - even) / self.weights.sum()
        return float(ratio * len(sizes) ** (PARSIMONY - np.log(detail) / 3))


def gqfd(overlaps: Floats) -> Floats:
    """The distances between Gaussians or mixtures, from the matrix of their expected kernels."""
    own = overlaps.diagonal()
    return np.asarray(np.sqrt(np.maximum(own + own[:, None] - 2 * overlaps, 0)))


def _shape(gaussians: Gaussians) -> tuple[float, float]:
    """The total variance without far outliers, and the number of axes that in effect share it."""
    near = bulk(gaussians.mean, gaussians.weight)
    weights, means = gaussians.weight[near], gaussians.mean[near]
    offsets = (means - np.average(means, axis=0, weights=weights)) * np.sqrt(weights / weights.sum())[:, None]
    inner = max(0.0, gaussians.spread[near].sum() / weights.sum())
    total = float((offsets**2).sum() + inner)
    if not total:
        return 0.0, 1.0
    products, share = offsets @ offsets.T / total, inner / total
    return total, float(1 / ((products**2).sum() + share * (2 - share) / means.shape[1]))


def _pool(leaves: Gaussians, most: int) -> tuple[Gaussians, Ints]:
    hosts = _choose_hosts(leaves.mean, leaves.weight, most)
    pooled = Gaussians(*(column.copy() for column in leaves))
    _pour(pooled, hosts)
    kept, owners = np.unique(hosts, return_inverse=True)
    return Gaussians(*(column[kept] for column in pooled)), owners


@kernel
def _choose_hosts(means: Floats, weights: Floats, most: int) -> Ints:
    """Each leaf's nearest host. The next host is always the leaf that its present one serves worst."""
    hosts, gaps = np.zeros(len(means), np.int64), np.full(len(means), np.inf)
    host = int(weights.argmax())
    for _ in range(most):
        worst, loss = host, 0.0
        for leaf in range(len(means)):
            gap = squared_distance(means, leaf, means, host)
            if gap < gaps[leaf]:
                hosts[leaf], gaps[leaf] = host, gap
            if weights[leaf] * gaps[leaf] > loss:
                worst, loss = leaf, weights[leaf] * gaps[leaf]
        if loss == 0:
            break
        host = worst
    return hosts


@kernel
def _pour(gaussians: Gaussians, hosts: Ints) -> None:
    for leaf, host in enumerate(hosts):
        if leaf != host:
            combine(gaussians, host, leaf)


@kernel
def _overlaps(gaussians: Gaussians, sharpness: float) -> Floats:
    count, dimensions = gaussians.mean.shape
    overlaps = np.empty((count, count))
    work = np.empty((dimensions + 1, dimensions if gaussians.scatter.shape[1] > dimensions else 0))
    for one in range(count):
        for other in range(one + 1):
            overlaps[one, other] = overlaps[other, one] = overlap(gaussians, one, other, sharpness, work)
    return overlaps
