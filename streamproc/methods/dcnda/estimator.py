"""DCNDA (Jiang, Ji, Wang and Wang): mean shift sets DBSCAN's parameters, then the nearest centroids merge."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.validation import as_weights
from streamproc.methods.cure.agglomeration import agglomerate
from streamproc.methods.dcnda.dbscan import dbscan
from streamproc.methods.estimator import Estimator, all_or_nothing
from streamproc.methods.sampling import bandwidth, spread, weighted_sample

MIN_PART = 20  # rows
CLIMBERS = 16  # one start would often end on a lesser peak
MAX_STEPS = 100


class DCNDA(Estimator):
    """Finds at most `n_clusters` clusters, or with None, DBSCAN's own. Outliers are labelled -1.

    The rows are dealt at random into `partitions` parts. A part's count at its peak becomes MinPts for all rows
    together, so a core point needs about 1 / `partitions` of the highest density. Left out, `partitions` doubles until
    at most a fifth of the rows are outliers. Sets `labels_`, `partitions_`, `eps_` and `min_pts_`.
    """

    def __init__(
        self, n_clusters: int | None = None, partitions: int | None = None, random_state: int | None = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.partitions = partitions
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        self._require_count("n_clusters", optional=True)
        self._require_count("partitions", optional=True)
        self._require_count("random_state", least=0, optional=True)
        points = self._first_points(X)
        weights = as_weights(sample_weight, len(points))
        order = np.random.default_rng(self.random_state).permutation(len(points))
        most = max(1, len(points) // MIN_PART)
        for count in [min(self.partitions, most)] if self.partitions else partition_counts(most):
            parts = [(points[rows], weights[rows]) for rows in np.array_split(order, count)]
            bandwidths = [bandwidth(spread(*part), *part[0].shape) for part in parts]
            peaks = [peak_weight(*part, each) for part, each in zip(parts, bandwidths, strict=True)]
            self.partitions_, self.eps_, self.min_pts_ = count, float(np.mean(bandwidths)), float(np.mean(peaks))
            groups = dbscan(points, weights, self.eps_, self.min_pts_)
            if has_few_outliers(groups, weights):
                break
        self.labels_ = agglomerate(points, weights, groups, self.n_clusters or len(points), shrink=1)
        return self


def partition_counts(most: int) -> list[int]:
    """The numbers of parts to try in turn, which the publication leaves open."""
    return sorted({min(2**power, most) for power in range(1, 8)})


def has_few_outliers(groups: Ints, weights: Floats) -> bool:
    return bool(weights[groups < 0].sum() <= weights.sum() / 5)


def peak_weight(points: Floats, weights: Floats, bandwidth: float) -> float:
    """The weight within `bandwidth` of the highest peak that Gaussian mean shift reaches."""
    peaks = points[weighted_sample(weights, CLIMBERS, seed=0)[0]]
    for _ in range(MAX_STEPS if bandwidth else 0):
        # Capped short of underflow: rounding can leave a peak many tiny bandwidths from every point.
        pulls = weights * np.exp(-0.5 * np.minimum(cdist(peaks, points) / bandwidth, 30) ** 2)
        peaks, before = pulls @ points / pulls.sum(axis=1, keepdims=True), peaks
        if np.abs(peaks - before).max() < bandwidth / 100:
            break
    return float(((cdist(peaks, points) <= bandwidth) @ weights).max())
