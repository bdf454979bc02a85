"""Plain affinity propagation, and the exemplar index that the partitioned and landmark forms inherit."""

import copy
import math
import warnings
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.validation import as_rows, as_weights
from streamproc.methods.affinity.exemplars import ExemplarIndex, Similarity
from streamproc.methods.affinity.propagation import Run, Schedule, propagate, tie_breaks
from streamproc.methods.estimator import Estimator, all_or_nothing

MAX_DENSE_ROWS = 15_000  # three square matrices of this side take 5.4 GB


class ConvergenceWarning(UserWarning):
    """The exemplars were still changing at `max_iter`."""


class AffinityPropagation(Estimator):
    """Chooses exemplars that maximise the net similarity: each point's to its exemplar, plus `preference` an exemplar.

    `similarity` is "euclidean" (minus the squared distance), "precomputed", or a function of two arrays of rows.
    Similarities are at most 0 and may be asymmetric. `preference` defaults to their median; lower gives fewer clusters.

    Sets `labels_`, `exemplars_` (rows), `preference_`, `net_similarity_`, `n_iter_` and `converged_`.
    """

    def __init__(
        self,
        preference: float | None = None,
        similarity: str | Similarity = "euclidean",
        damping: float = 0.9,
        max_iter: int = 1000,
        convergence_iter: int = 50,
    ) -> None:
        self.preference = preference
        self.similarity = similarity
        self.damping = damping
        self.max_iter = max_iter
        self.convergence_iter = convergence_iter

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        self._check_settings()
        points = self._first_points(X)
        if self.similarity == "precomputed" and points.shape[0] != points.shape[1]:
            raise ValueError(f"precomputed similarities must be a square matrix, not {points.shape}")
        self._index = ExemplarIndex(points.copy(), as_weights(sample_weight, len(points)), self.similarity)
        self.n_iter_, self.converged_ = 0, True
        rows = np.arange(len(points))
        self.preference_ = self._median(rows) if self.preference is None else float(self.preference)
        self.exemplars_ = self._fit_exemplars(rows)
        self.labels_, self._fits = self._index.assign(rows, self.exemplars_)
        self._reach = reaches(self.labels_, self._fits)
        return self

    @property
    def net_similarity_(self) -> float:
        return float(self._index.weights @ self._fits + self.preference_ * len(self.exemplars_))

    def predict(self, X: ArrayLike) -> Ints:
        """The cluster of each row's most similar exemplar. Precomputed rows hold similarities to the fitted points."""
        queries = self._more_points(X)
        return self._index.classify(queries, self.exemplars_)

    def query(self, X: ArrayLike, count: int = 1, probes: int = 3) -> Ints:
        """For each row, the `count` most similar stored rows in its `probes` best clusters, best first."""
        queries = self._more_points(X)
        if not 1 <= count <= len(self.labels_):
            raise ValueError(f"count must be from 1 to {len(self.labels_)}, the number of stored rows, not {count}")
        found = [self._index.search(query, self.exemplars_, self.labels_, count, probes) for query in queries]
        return np.array(found, np.int64).reshape(-1, count)

    @all_or_nothing
    def insert(self, X: ArrayLike) -> Ints:
        """Store more rows after the last, and return their clusters. Existing clusters keep their numbers."""
        points = self._new_points(X)
        rows = len(self.labels_) + np.arange(len(points))
        self._index = copy.copy(self._index)
        self._index.points = np.concatenate([self._index.points, points])
        self._index.weights = np.pad(self._index.weights, (0, len(rows)), constant_values=1)
        self.labels_, self._fits = np.pad(self.labels_, (0, len(rows))), np.pad(self._fits, (0, len(rows)))
        self._place(rows)
        return self.labels_[rows]

    @all_or_nothing
    def update(self, rows: ArrayLike, X: ArrayLike) -> Ints:
        """Give stored rows new values, and return their clusters. A moved exemplar hands over to another member."""
        points = self._new_points(X)
        moved = as_rows(rows, len(self.labels_))
        if len(moved) != len(points):
            raise ValueError(f"{len(moved)} rows were named, but X has {len(points)}")
        self._index = ExemplarIndex(self._index.points.copy(), self._index.weights, self._index.similarity)
        self.exemplars_, self.labels_, self._fits = self.exemplars_.copy(), self.labels_.copy(), self._fits.copy()
        orphaned = np.flatnonzero(np.isin(self.exemplars_, moved))
        for label in orphaned:
            if len(staying := np.setdiff1d(np.flatnonzero(self.labels_ == label), moved)):
                self.exemplars_[label] = self._index.best_exemplar(staying, self.exemplars_[label])
        self._index.points[moved] = points
        self._place(np.union1d(moved, np.flatnonzero(np.isin(self.labels_, orphaned))))
        return self.labels_[moved]

    def _place(self, rows: Ints) -> None:
        """Give rows to their best exemplars. All rows beyond their cluster's reach may found clusters together."""
        self.labels_[rows], self._fits[rows] = self._index.assign(rows, self.exemplars_)
        beyond = self._fits < self._reach[self.labels_]
        if beyond[rows].any():
            loose = np.flatnonzero(beyond)
            self.exemplars_ = self._extend(loose, self.exemplars_, self._choose(loose))
            self.labels_[loose], self._fits[loose] = self._index.assign(loose, self.exemplars_)
            self._reach = np.append(self._reach, reaches(self.labels_, self._fits)[len(self._reach) :])

    def _extend(self, rows: Ints, exemplars: Ints, candidates: Ints) -> Ints:
        return self._index.worthwhile(rows, self._index.weights[rows], exemplars, candidates, self.preference_)

    def _fit_exemplars(self, rows: Ints) -> Ints:
        return self._index.recentre(self._choose(rows))

    def _choose(self, rows: Ints) -> Ints:
        return self._choose_densely(rows, self._index.weights[rows])

    def _choose_densely(self, rows: Ints, weights: Floats) -> Ints:
        """`weights` may exceed the rows' own, when they also stand for rows that are left out."""
        # Equal rows become one heavier row, because messages between them are slow to break the tie.
        _, first, inverse = np.unique(self._index.points[rows], axis=0, return_index=True, return_inverse=True)
        order = np.argsort(first)
        own, weights = np.array([np.bincount(inverse, each)[order] for each in (self._index.weights[rows], weights)])
        rows = rows[first[order]]
        run = self._run(self._weighted_square(rows, weights, np.maximum(weights - own, 0)))
        self.n_iter_ += run.iterations
        exemplars = rows[run.exemplars]
        if run.converged:
            return exemplars
        self.converged_ = False
        advice = "some exemplars kept changing; raise max_iter or damping, or lower preference"
        warnings.warn(f"no convergence in {self.max_iter} iterations: {advice}", ConvergenceWarning, stacklevel=2)
        # Messages that oscillate make whole clusters exemplars at once.
        return self._index.worthwhile(rows, weights, exemplars[:1], exemplars[1:], self.preference_)

    def _weighted_square(self, rows: Ints, weights: Floats, left_out: Floats) -> Floats:
        similarities = self._square(rows)
        np.fill_diagonal(similarities, similarities.min())
        # The rows left out do not lie on their stand-in. Take them to be as far from it as its nearest neighbour.
        own_cost = left_out * similarities.max(axis=1)
        similarities *= weights[:, None]
        np.fill_diagonal(similarities, own_cost + self.preference_ * tie_breaks(len(rows)))
        return similarities

    def _run(self, similarities: Floats, availabilities: Floats | None = None) -> Run:
        schedule = Schedule(self.damping, self.max_iter, self.convergence_iter)
        return propagate(similarities, schedule, availabilities)

    def _median(self, rows: Ints) -> float:
        similarities = self._square(rows)
        unequal = similarities[similarities < 0]  # free exemplars would make each point one
        return float(np.median(similarities) or (np.median(unequal) if len(unequal) else -1))

    def _square(self, rows: Ints) -> Floats:
        if len(rows) > MAX_DENSE_ROWS:
            raise ValueError(f"a full similarity matrix takes at most {MAX_DENSE_ROWS:,} rows; use LandmarkAP")
        similarities = self._index.between(rows, rows)
        if similarities.max() > 0:
            raise ValueError(f"similarities must be at most 0; subtract the largest, {similarities.max():g}, from all")
        return similarities

    def _new_points(self, X: ArrayLike) -> Floats:
        self._require("similarity", self.similarity != "precomputed", "'euclidean' or a function to change the index")
        self._check_settings()
        return self._more_points(X)

    def _check_settings(self) -> None:
        known = callable(self.similarity) or self.similarity in ("euclidean", "precomputed")
        self._require("similarity", known, "'euclidean', 'precomputed' or a function")
        negative = isinstance(self.preference, Real) and -math.inf < float(self.preference) < 0
        self._require("preference", self.preference is None or negative, "a number below 0")
        self._require("damping", isinstance(self.damping, Real) and 0.5 <= self.damping < 1, "from 0.5 to below 1")
        self._require_count("max_iter")
        self._require_count("convergence_iter")


def reaches(labels: Ints, fits: Floats) -> Floats:
    """Each cluster's reach: the similarity of its least similar member."""
    least = np.zeros(labels.max() + 1)
    np.minimum.at(least, labels, fits)
    return least
