"""scikit-learn's conventions without scikit-learn, and the checks made at the public edge."""

import inspect
import math
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.methods.arrays import Floats, Ints

MAX_MAGNITUDE = 1e100  # squared distances, summed over any number of points, stay finite


class Estimator(ABC):
    """A clusterer whose constructor stores each argument, unchanged, under the argument's own name."""

    labels_: Ints

    @abstractmethod
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Forget everything, cluster the rows of `X` and set `labels_`. `y` is ignored."""

    def fit_predict(self, X: ArrayLike, y: object = None, **fit_options: Any) -> Ints:
        return self.fit(X, **fit_options).labels_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}; it has {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(parameters[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this, so it is installed

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def _require_count(self, name: str, least: int = 1, optional: bool = False) -> None:
        value = getattr(self, name)
        holds = optional if value is None else isinstance(value, Integral) and int(value) >= least
        self._require(name, holds, f"a whole number from {least}")

    def _require_positive(self, name: str, optional: bool = False) -> None:
        value = getattr(self, name)
        holds = optional if value is None else isinstance(value, Real) and 0 < float(value) < math.inf
        self._require(name, holds, "a number above 0")

    def _require_share(self, name: str, optional: bool = False) -> None:
        value = getattr(self, name)
        holds = optional if value is None else isinstance(value, Real) and 0 <= float(value) <= 1
        self._require(name, holds, "a number from 0 to 1")

    def _require_fitted(self) -> None:
        if not hasattr(self, "labels_"):
            raise ValueError(f"this {type(self).__name__} is not fitted yet; call fit first")


def as_points(X: ArrayLike, dimensions: int | None = None, least: int = 0) -> Floats:
    """`X` as a C-contiguous, writable float64 matrix of finite numbers, copied only if needed. Raises ValueError."""
    try:
        if np.iscomplexobj(X):
            raise TypeError("complex numbers have no order")
        points: Floats = np.require(X, np.float64, ("C", "W", "A", "E"))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"X must be a dense array of real numbers, in rows of equal length: {error}") from None
    if points.shape == (0,) and dimensions is not None:
        return np.empty((0, dimensions))
    if points.ndim != 2 or not points.shape[1]:
        raise ValueError(f"X must have one row a point and one column a feature, not the shape {points.shape}")
    if len(points) < least:
        raise ValueError(f"X has {len(points)} rows, and must have at least {least}")
    if dimensions not in (None, points.shape[1]):
        raise ValueError(f"X has {points.shape[1]} features, but the model has {dimensions}")
    if points.size and not -MAX_MAGNITUDE <= points.min() <= points.max() <= MAX_MAGNITUDE:
        row = np.argmin((np.abs(points) <= MAX_MAGNITUDE).all(axis=1))
        raise ValueError(f"row {row} of X has a value that is NaN, infinite or beyond ±{MAX_MAGNITUDE}")
    return points


def as_weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    """How many points each of `count` rows stands for. Raises ValueError."""
    if sample_weight is None:
        return np.ones(count)
    weights = np.array(sample_weight, np.float64)
    if weights.shape != (count,) or not ((weights > 0) & (weights < math.inf)).all():
        raise ValueError(f"sample_weight must hold {count} finite numbers above 0, one for each row of X")
    return weights


def as_rows(rows: ArrayLike, count: int) -> Ints:
    """Distinct row numbers below `count`. Raises ValueError."""
    numbers = np.atleast_1d(rows)
    whole = numbers.ndim == 1 and (numbers.dtype.kind in "iu" or not numbers.size)
    if not (whole and ((numbers >= 0) & (numbers < count)).all() and len(np.unique(numbers)) == len(numbers)):
        raise ValueError(f"rows must be distinct whole numbers from 0 to {count - 1}")
    return numbers.astype(np.int64)


def renumber(groups: Ints) -> Ints:
    """The same groups numbered 0, 1, 2… in order of first appearance. Any negative number becomes -1."""
    labels = np.full(len(groups), -1, np.int64)
    grouped = groups >= 0
    _, first, inverse = np.unique(groups[grouped], return_index=True, return_inverse=True)
    labels[grouped] = np.argsort(np.argsort(first))[inverse]
    return labels
