"""Priority clustering (Zi)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.kernels.typical_sets import typical_sets
from streamproc.methods.estimator import Estimator, all_or_nothing
from streamproc.methods.sampling import bandwidth, centroids, spread

BANDWIDTHS = 1.5  # in the default radius


class PriorityClustering(Estimator):
    """Cuts typical sets out of the rows: balls of one `radius` around the means of dense samples, in random order.

    A sample is dense if it has more than `min_pts` rows. Rows that no set takes are labelled -1. `radius` defaults to a
    rule of thumb. Sets `labels_`, `radius_` and `cluster_centers_`.
    """

    def __init__(self, radius: float | None = None, min_pts: int = 4, random_state: int | None = 0) -> None:
        self.radius = radius
        self.min_pts = min_pts
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._require_positive("radius", optional=True)
        self._require_count("min_pts", least=0)
        self._require_count("random_state", least=0, optional=True)
        points = self._first_points(X)
        weights = np.ones(len(points))
        self.radius_ = float(self.radius or BANDWIDTHS * bandwidth(spread(points, weights), *points.shape))
        seeds = np.random.default_rng(self.random_state).permutation(len(points))
        self.labels_ = typical_sets(points, seeds, np.full(len(points), self.radius_**2), self.min_pts + 1, 0)
        self.cluster_centers_ = centroids(points, weights, self.labels_)
        return self
