"""Rows in the inner space: in float16 where the space rounds them so, else in float32 while that loses nothing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.engine.codec import narrowed
from streamproc.engine.shard.pages import moved
from streamproc.kernels.arrays import Floats, Ints, Reals, Singles
from streamproc.kernels.jit import inlined, step
from streamproc.kernels.moments import Gaussians, add_point
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.simd import Numbers, as_real


class Vectors(NamedTuple):
    """Only one of the arrays has columns. With a single array of any type, every kernel would be compiled for each."""

    halves: NDArray[np.uint16]  # the bits, as numba has no float16
    singles: Singles
    doubles: Floats


def as_vectors(rows: Reals) -> Vectors:
    """Without a copy. The rows must be C-contiguous and writable."""
    kinds = np.dtype(np.uint16), np.dtype(np.float32), np.dtype(np.float64)
    arrays: list[Any] = [
        rows.view(kind) if kind.itemsize == rows.itemsize else np.empty((0, 0), kind) for kind in kinds
    ]
    return Vectors(*arrays)


def stored(vectors: Vectors) -> Reals:
    if vectors.halves.shape[1]:
        return vectors.halves.view(np.float16)
    return vectors.singles if vectors.singles.shape[1] else vectors.doubles


def take(vectors: Vectors, rows: Ints) -> Floats:
    taken = np.empty((len(rows), stored(vectors).shape[1]))
    _load_all(vectors, np.array(rows, np.int64), taken)
    return taken


def matched(vectors: Vectors, used: int, rows: Reals) -> tuple[Vectors, Reals]:
    """The vectors and these rows in one precision that suits both. The vectors given must not be used again.

    Halves never widen: rows that an earlier release stored with more digits are rounded as new ones are.
    """
    if stored(vectors).dtype == np.float32 and len(rows) and (rows := narrowed(rows)).dtype == np.float64:
        vectors = as_vectors(moved(vectors.singles, len(vectors.singles), used, np.float64))
    return vectors, rows.astype(stored(vectors).dtype, copy=False)


@inlined
def distance_to(vectors: Vectors, row: int, means: Floats, mean: int) -> float:
    """Squared."""
    if len(vectors.doubles):
        return squared_distance(vectors.doubles, row, means, mean)
    if len(vectors.singles):
        return squared_distance(vectors.singles, row, means, mean)
    return squared_distance(vectors.halves, row, means, mean)


@inlined
def add_to(vectors: Vectors, row: int, gaussians: Gaussians, node: int, weight: float) -> None:
    """As `add_point`."""
    if len(vectors.doubles):
        add_point(gaussians, node, vectors.doubles, row, weight)
    elif len(vectors.singles):
        add_point(gaussians, node, vectors.singles, row, weight)
    else:
        add_point(gaussians, node, vectors.halves, row, weight)


@inlined
def _load(source: Numbers, row: int, target: Floats, place: int) -> None:
    for axis in range(source.shape[1]):
        target[place, axis] = as_real(source[row, axis])


@inlined
def load(vectors: Vectors, row: int, target: Floats, place: int) -> None:
    if len(vectors.doubles):
        _load(vectors.doubles, row, target, place)
    elif len(vectors.singles):
        _load(vectors.singles, row, target, place)
    else:
        _load(vectors.halves, row, target, place)


@step
def _load_all(vectors: Vectors, rows: Ints, target: Floats) -> None:
    for place in range(len(rows)):
        load(vectors, rows[place], target, place)


@inlined
def _copy(source: Numbers, row: int, target: Numbers, place: int) -> None:
    for axis in range(source.shape[1]):
        target[place, axis] = source[row, axis]


@inlined
def store(vectors: Vectors, row: int, source: Vectors, place: int) -> None:
    """The two must be `matched`."""
    if len(vectors.doubles):
        _copy(source.doubles, place, vectors.doubles, row)
    elif len(vectors.singles):
        _copy(source.singles, place, vectors.singles, row)
    else:
        _copy(source.halves, place, vectors.halves, row)


@inlined
def _differ(first: Numbers, row: int, second: Numbers, other: int) -> bool:
    differing = 0
    for axis in range(first.shape[1]):
        differing += as_real(first[row, axis]) != as_real(second[other, axis])
    return differing > 0


@inlined
def differ(first: Vectors, row: int, second: Vectors, other: int) -> bool:
    """The two must be `matched`."""
    if len(first.doubles):
        return _differ(first.doubles, row, second.doubles, other)
    if len(first.singles):
        return _differ(first.singles, row, second.singles, other)
    return _differ(first.halves, row, second.halves, other)
