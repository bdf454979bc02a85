"""Array types, and the arithmetic of group numbers."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array

Function = TypeVar("Function", bound=Callable[..., Any])


def sum_by(groups: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group from 0; at least `count` sums."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def renumber(groups: Ints) -> Ints:
    """The same groups numbered 0, 1, 2… in order of first appearance. Any negative number becomes -1."""
    labels = np.full(len(groups), -1, np.int64)
    grouped = groups >= 0
    _, first, inverse = np.unique(groups[grouped], return_index=True, return_inverse=True)
    labels[grouped] = np.argsort(np.argsort(first))[inverse]
    return labels
