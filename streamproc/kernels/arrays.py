"""Array types, and the arithmetic of group numbers."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Reals = NDArray[np.floating]  # either of those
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


def rows_of(ascending: Ints, values: Ints) -> Ints:
    """Where each of these values, none of them negative, is in `ascending`; or -1."""
    rows = np.searchsorted(ascending, values)
    return np.where(np.append(ascending, -1)[rows] == values, rows, -1)


def sum_rows_by(groups: Ints, weights: Floats, rows: Floats, count: int) -> Floats:
    """The weighted sum of the rows in each of `count` groups."""
    from scipy.sparse import csc_array  # file readers import this module, and need not wait for SciPy

    return np.asarray(csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ rows)


def leading(groups: Ints, values: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """For each group from 0, none of them empty, the value that has the most weight in it, and that weight."""
    names, columns = np.unique(values, return_inverse=True)
    pairs, rows = np.unique(groups * len(names) + columns, return_inverse=True)
    masses, owners = np.bincount(rows, weights), pairs // len(names)
    order = np.lexsort((masses, owners))
    last = order[np.diff(owners[order], append=-1) != 0]
    return names[pairs[last] % len(names)].astype(np.int64), masses[last]


def weighted_median(values: Floats, weights: Floats) -> float:
    return weighted_quantile(values, weights, 1 / 2)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value up to which this share of the weight lies. `np.quantile` takes ten times as long on a few."""
    order = values.argsort()
    held = weights[order].cumsum()
    return float(values[order[held.searchsorted(share * held[-1])]])


def intersect(firsts: Ints, seconds: Ints) -> Ints:
    """A number from 0 for each pair of values that occurs. Values are -1 or more."""
    return np.unique((firsts.astype(np.int64) + 1) * (seconds.max(initial=0) + 2) + seconds, return_inverse=True)[1]
