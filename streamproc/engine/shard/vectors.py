"""Rows in the inner space, held in float32 for as long as that loses nothing."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.codec import narrowed
from streamproc.engine.shard.pages import moved
from streamproc.kernels.arrays import Floats, Ints, Reals, Singles
from streamproc.kernels.jit import inlined
from streamproc.kernels.neighbours import squared_distance


class Vectors(NamedTuple):
    """One of the arrays has no rows. With a single array of either type, every kernel would be compiled twice."""

    singles: Singles
    doubles: Floats


def as_vectors(rows: Reals) -> Vectors:
    """Without a copy. The rows must be C-contiguous and writable."""
    if rows.dtype == np.float32:
        return Vectors(rows.view(np.float32), np.empty((0, rows.shape[1])))
    return Vectors(np.empty((0, rows.shape[1]), np.float32), rows.view(np.float64))


def stored(vectors: Vectors) -> Reals:
    return vectors.doubles if len(vectors.doubles) else vectors.singles


def take(vectors: Vectors, rows: Ints) -> Floats:
    return stored(vectors).take(rows, axis=0).astype(np.float64, copy=False)


def matched(vectors: Vectors, used: int, rows: Reals) -> tuple[Vectors, Reals]:
    """The vectors and these rows in one precision that suits both. The vectors given must not be used again."""
    rows = rows if len(vectors.doubles) else narrowed(rows)
    if len(rows) and rows.itemsize > stored(vectors).itemsize:
        vectors = as_vectors(moved(vectors.singles, len(vectors.singles), used, np.float64))
    return vectors, rows.astype(stored(vectors).dtype, copy=False)


@inlined
def distance_to(vectors: Vectors, row: int, means: Floats, mean: int) -> float:
    """Squared."""
    if len(vectors.doubles):
        return squared_distance(vectors.doubles, row, means, mean)
    return squared_distance(vectors.singles, row, means, mean)


@inlined
def _copy(source: Reals, row: int, target: Reals, place: int) -> None:
    for axis in range(source.shape[1]):
        target[place, axis] = source[row, axis]


@inlined
def load(vectors: Vectors, row: int, target: Floats, place: int) -> None:
    if len(vectors.doubles):
        _copy(vectors.doubles, row, target, place)
    else:
        _copy(vectors.singles, row, target, place)


@inlined
def store(vectors: Vectors, row: int, source: Vectors, place: int) -> None:
    """The two must be `matched`."""
    if len(vectors.doubles):
        _copy(source.doubles, place, vectors.doubles, row)
    else:
        _copy(source.singles, place, vectors.singles, row)


@inlined
def _differ(first: Reals, row: int, second: Reals, other: int) -> bool:
    differing = 0
    for axis in range(first.shape[1]):
        differing += first[row, axis] != second[other, axis]
    return differing > 0


@inlined
def differ(first: Vectors, row: int, second: Vectors, other: int) -> bool:
    """The two must be `matched`."""
    if len(first.doubles):
        return _differ(first.doubles, row, second.doubles, other)
    return _differ(first.singles, row, second.singles, other)
