"""Classic CURE (Guha, Rastogi and Shim), which is DCNDA's baseline."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.kernels.arrays import Bools, Floats, Ints, renumber
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.validation import as_weights
from streamproc.methods.cure.agglomeration import REPRESENTATIVES, SHRINK, agglomerate, represent
from streamproc.methods.estimator import Estimator, all_or_nothing
from streamproc.methods.sampling import weighted_sample

REDUCTION = 3  # pre-clustering leaves one group for this many rows
LAST_CHECK = 3  # small groups are dropped once more when this many remain for each cluster wanted
SMALL = 0.1  # of the mean weight of those groups
REACH = 3  # times the distance from a representative to the farthest kept member of its cluster


class CURE(Estimator):
    """Clusters a sample, and gives every row to the nearest representative. Outliers are labelled -1.

    Groups that grow slowly are dropped from the sample twice. A row is an outlier if it is well beyond what remains of
    its cluster. Sets `labels_`, `representatives_` and `representative_labels_`.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        representatives: int = REPRESENTATIVES,
        shrink: float = SHRINK,
        sample_size: int = 2500,
        partitions: int = 2,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.representatives = representatives
        self.shrink = shrink
        self.sample_size = sample_size
        self.partitions = partitions
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        for name in ("n_clusters", "representatives", "sample_size", "partitions"):
            self._require_count(name)
        self._require_count("random_state", least=0, optional=True)
        self._require_share("shrink")
        points = self._first_points(X)
        rows, weights = weighted_sample(as_weights(sample_weight, len(points)), self.sample_size, self.random_state)
        sample = points[rows]
        groups = self._cluster(sample, weights)
        self.representatives_, owners = represent(sample, weights, groups, self.representatives, self.shrink)
        nearest, squared = nearest_neighbours(points, self.representatives_, 1)
        labels, distances = owners[nearest[:, 0]], np.sqrt(squared[:, 0])
        reach = np.zeros(groups.max() + 1)
        kept = rows[groups >= 0]
        np.maximum.at(reach, labels[kept], distances[kept])
        self.representative_labels_ = owners
        self.labels_ = np.where(distances <= REACH * reach[labels], labels, -1)
        return self

    def _cluster(self, sample: Floats, weights: Floats) -> Ints:
        groups = np.arange(len(sample))
        for part in np.array_split(np.arange(len(sample)), min(self.partitions, len(sample))):
            count = max(len(part) // REDUCTION, LAST_CHECK * self.n_clusters)
            groups[part] = part[0] + self._merge(sample[part], weights[part], groups[part], count)
        totals = np.bincount(groups, weights)
        groups = self._drop(groups, totals < 1.5 * weights.min())
        groups = self._merge(sample, weights, groups, LAST_CHECK * self.n_clusters)
        totals = np.bincount(groups[groups >= 0], weights[groups >= 0])
        return self._merge(sample, weights, self._drop(groups, totals < SMALL * totals.mean()), self.n_clusters)

    def _merge(self, points: Floats, weights: Floats, groups: Ints, count: int) -> Ints:
        return agglomerate(points, weights, groups, count, self.representatives, self.shrink)

    def _drop(self, groups: Ints, small: Bools) -> Ints:
        """Drops nothing if too few groups would remain."""
        kept = renumber(np.where(small[groups], -1, groups))
        return kept if kept.max() + 1 >= self.n_clusters else groups
