"""Incremental fuzzy clustering, with deletes."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.kernels.arrays import Floats, Ints, renumber
from streamproc.kernels.fuzzy_classes import NO_CLASS, join
from streamproc.kernels.validation import as_points, as_rows
from streamproc.methods.estimator import Estimator, all_or_nothing
from streamproc.methods.fuzzy.similarities import SIMILARITIES, default_scale, similarity_to

NEIGHBOURS = 5  # the default threshold gives this many similar rows...
LONELY = 0.02  # ...to all but this share of the rows


class FuzzyClustering(Estimator):
    """Two rows share a class if a chain of rows, each at least `threshold`-similar to the next, connects them.

    `similarity` is a name in `SIMILARITIES`, or "precomputed" for a symmetric matrix of numbers from 0 to 1. `scale` is
    the distance unit. Left out, it and `threshold` are taken from the first rows fitted, and then stay as `scale_` and
    `threshold_`. Given those two, the classes do not depend on the order of inserts and deletes.
    """

    def __init__(
        self, threshold: float | None = None, similarity: str = "distance", scale: float | None = None
    ) -> None:
        self.threshold = threshold
        self.similarity = similarity
        self.scale = scale

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._require_share("threshold", optional=True)
        self._require_positive("scale", optional=True)
        names = [*SIMILARITIES, "precomputed"]
        self._require("similarity", self.similarity in names, f"one of {', '.join(names)}")
        self._rows = self._checked(self._first_points(X), 0).copy()
        self.scale_ = float(self.scale or default_scale(self.similarity, self._rows))
        self.threshold_ = self._default_threshold() if self.threshold is None else float(self.threshold)
        self._classes = np.full(len(self._rows), NO_CLASS, np.int32)
        return self._join_unclassed()

    @all_or_nothing
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add rows after the last. A precomputed row has a column for each earlier row, then for each new one."""
        if not hasattr(self, "labels_"):
            return self.fit(X)
        precomputed, count = self.similarity == "precomputed", len(self._rows)
        new = self._checked(as_points(X) if precomputed else self._more_points(X), count)
        self._rows = np.vstack([np.hstack([self._rows, new[:, :count].T]) if precomputed else self._rows, new])
        self._classes = np.pad(self._classes, (0, len(new)), constant_values=NO_CLASS)
        return self._join_unclassed()

    @all_or_nothing
    def delete(self, rows: ArrayLike) -> Self:
        """Remove rows; the later ones move up. Only the classes that lose a member are worked out again."""
        self._require_fitted()
        gone = as_rows(rows, len(self._rows))
        kept = np.delete(np.arange(len(self._rows)), gone)
        classes = self._classes[kept]
        renamed = np.searchsorted(kept, classes)
        self._classes = np.where(np.isin(classes, self._classes[gone]), NO_CLASS, renamed).astype(np.int32)
        self._rows = self._rows[np.ix_(kept, kept)] if self.similarity == "precomputed" else self._rows[kept]
        return self._join_unclassed()

    def _join_unclassed(self) -> Self:
        for row in np.flatnonzero(self._classes == NO_CLASS).tolist():
            join(self._classes, row, self._similarities(row) >= self.threshold_)
        self.labels_: Ints = renumber(self._classes.astype(np.int64))
        return self

    def _similarities(self, row: int) -> Floats:
        if self.similarity == "precomputed":
            return np.asarray(self._rows[row])
        return similarity_to(self.similarity, self._rows[row], self._rows, self.scale_)

    def _default_threshold(self) -> float:
        rank = min(NEIGHBOURS + 1, len(self._rows))
        weakest = np.array([np.partition(self._similarities(row), -rank)[-rank] for row in range(len(self._rows))])
        linked = weakest[weakest > 0]  # at 0, everything would be one class
        return float(np.quantile(linked, LONELY, method="higher")) if len(linked) else 0.5

    def _checked(self, new: Floats, earlier: int) -> Floats:
        if self.similarity == "cosine" and not (lengths := np.linalg.norm(new, axis=1)).all():
            raise ValueError(f"row {lengths.argmin()} of X is a zero vector, which has no direction for cosine")
        if self.similarity != "precomputed":
            return new
        if new.shape[1] != earlier + len(new):
            raise ValueError(f"precomputed similarities need {earlier + len(new)} columns, not {new.shape[1]}")
        square = new[:, earlier:]
        if not (np.allclose(square, square.T) and (np.abs(new - 0.5) <= 0.5 + 1e-9).all()):
            raise ValueError("precomputed similarities must be symmetric, and from 0 to 1")
        return np.hstack([new[:, :earlier], np.maximum(square, square.T)])
