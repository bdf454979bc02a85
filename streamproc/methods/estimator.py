"""scikit-learn's conventions without scikit-learn."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamproc.kernels.arrays import Floats, Function, Ints, Reals
from streamproc.kernels.setting_checks import SettingChecks
from streamproc.kernels.validation import as_points, as_real_points, column_names, in_column_order


def all_or_nothing(method: Function) -> Function:
    """If the method raises, its object gets its attributes back. It must replace their values, not write into them."""

    @wraps(method)
    def guarded(self: object, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Function, guarded)


@cache
def _parameters(cls: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(cls).parameters


class Estimator(SettingChecks, ABC):
    """A clusterer whose constructor stores each argument, unchanged, under the argument's own name."""

    labels_: Ints
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]  # only if the first points came with column names

    @abstractmethod
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Forget everything, cluster the rows of `X` and set `labels_`. `y` is ignored."""

    def fit_predict(self, X: ArrayLike, y: object = None, **fit_options: Any) -> Ints:
        return self.fit(X, **fit_options).labels_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameters(type(self))}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}; it has {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        parameters = _parameters(type(self))
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(parameters[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this, so it is installed

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            # scikit-learn's error is a ValueError, and whoever wants to catch it has imported it.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _first_points(self, X: ArrayLike) -> Floats:
        """The checked rows of `X`, whose columns become the model's."""
        points = as_points(X, least=1)
        self._set_features(points.shape[1], column_names(X))
        return points

    def _set_features(self, count: int, names: list[str] | None) -> None:
        self.n_features_in_ = count
        if names is None:
            vars(self).pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(names, object)

    @property
    def _feature_names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _more_points(self, X: ArrayLike) -> Floats:
        return self._more_real_points(X).astype(np.float64, copy=False)

    def _more_real_points(self, X: ArrayLike) -> Reals:
        """The checked rows of `X`, with the columns in the model's order: by name if both have names."""
        self._require_fitted()
        points, names, count = as_real_points(X), column_names(X), self.n_features_in_
        if names and self._feature_names:
            return in_column_order(points, names, self._feature_names)
        if len(points) and points.shape[1] != count:
            name = type(self).__name__
            raise ValueError(f"X has {points.shape[1]} features, but {name} is expecting {count} features as input")
        return points.reshape(len(points), count)
