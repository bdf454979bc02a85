"""DCNDA (Jiang, Ji, Wang and Wang): mean shift sets DBSCAN's parameters, then the nearest centroids merge."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from streamproc.methods.agglomeration import agglomerate
from streamproc.methods.arrays import Floats
from streamproc.methods.dbscan import dbscan
from streamproc.methods.estimator import Estimator, as_points, as_weights
from streamproc.methods.sampling import bandwidth, spread, weighted_sample

PARTITIONS = 2
MIN_PART = 20  # rows
CLIMBERS = 16  # one start would often end on a lesser peak
MAX_STEPS = 100


class DCNDA(Estimator):
    """Finds at most `n_clusters` clusters, or with None, DBSCAN's own. Outliers are labelled -1.

    The rows are dealt at random into `partitions` parts. A part's count at its peak becomes `min_pts_` for all rows
    together, so a core point needs about 1 / `partitions` of the highest density. Also sets `eps_`.
    """

    def __init__(
        self, n_clusters: int | None = None, partitions: int = PARTITIONS, random_state: int | None = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.partitions = partitions
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        self._require_count("n_clusters", optional=True)
        self._require_count("partitions")
        self._require_count("random_state", least=0, optional=True)
        points = as_points(X, least=1)
        weights = as_weights(sample_weight, len(points))
        order = np.random.default_rng(self.random_state).permutation(len(points))
        parts = np.array_split(order, max(1, min(self.partitions, len(points) // MIN_PART)))
        bandwidths = [bandwidth(spread(points[part], weights[part]), len(part), points.shape[1]) for part in parts]
        peaks = [peak_weight(points[part], weights[part], each) for part, each in zip(parts, bandwidths, strict=True)]
        self.eps_, self.min_pts_ = float(np.mean(bandwidths)), float(np.mean(peaks))
        groups = dbscan(points, weights, self.eps_, self.min_pts_)
        self.labels_ = agglomerate(points, weights, groups, self.n_clusters or len(points), shrink=1)
        return self


def peak_weight(points: Floats, weights: Floats, bandwidth: float) -> float:
    """The weight within `bandwidth` of the highest peak that Gaussian mean shift reaches."""
    peaks = points[weighted_sample(weights, CLIMBERS, seed=0)[0]]
    for _ in range(MAX_STEPS if bandwidth else 0):
        pulls = weights * np.exp(-0.5 * np.minimum(cdist(peaks, points) / bandwidth, 100) ** 2)
        peaks, before = pulls @ points / pulls.sum(axis=1, keepdims=True), peaks
        if np.abs(peaks - before).max() < bandwidth / 100:
            break
    return float(((cdist(peaks, points) <= bandwidth) @ weights).max())
