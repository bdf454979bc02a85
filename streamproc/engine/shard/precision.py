"""One point that comes both as float32 and as float64.

Wherever points differ, their spacing tells the merge that so small a gap means nothing. A stream that repeats a single
point has no spacing, so its two forms are made one here. Rounding every point to float32 would do that too, but
would flatten data that lies far from zero.
"""

import math

import numpy as np

from streamproc.engine.shard.leaves import Cells
from streamproc.engine.shard.points import Points
from streamproc.engine.shard.vectors import take
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Bools, Floats, Reals

_WHOLE_NUMBERS = 2**24  # from here on float32 skips whole numbers, and two of those are two values


def embed_as_held(space: Space, points: Points, cells: Cells, vectors: Reals, deleted: Bools) -> Reals:
    """One group's rows in the inner space. If they and all in its cells are one point, in the form that is held."""
    inner, rows = space.embed_for_store(vectors), (~deleted).nonzero()[0]
    if not len(rows) or not math.isclose(vectors[rows[0], 0], vectors[rows[-1], 0], rel_tol=1e-6, abs_tol=1e-37):
        return inner  # as nearly every batch does
    if space.metric == "cosine" or np.abs(vectors[rows[[0, -1]]]).max() >= _WHOLE_NUMBERS:
        return inner
    single = vectors[rows[:1]].astype(np.float32)
    if not _round_to(single, vectors[rows[-1:]]) or (held := _held_copy(space, points, cells, single)) is None:
        return inner
    forms = np.concatenate([held, inner[rows]])
    rounded = space.embed(single)
    unrounded = forms[(forms != rounded).any(axis=1)]
    if not (0 < len(unrounded) < len(forms) and (unrounded == unrounded[0]).all() and _round_to(single, vectors[rows])):
        return inner
    return np.repeat(held if len(held) else rounded, len(vectors), axis=0)


def _held_copy(space: Space, points: Points, cells: Cells, single: Reals) -> Floats | None:
    """One row if the cells hold only copies of a point that rounds to `single`, no row if they are empty, else None."""
    moments, count = cells.moments, cells.moments.weight.sum()
    if not count:
        return np.zeros((0, space.inner_dimensions))
    held = take(points.vectors, cells.records["head"][[moments.weight.argmax()]].astype(np.int64))
    if count == 1 or not _round_to(single, space.to_user(held)):  # one point may be the first of a very tight cluster
        return None
    used = moments.weight > 0
    return held if (moments.mean[used] == held).all() and not moments.spread[used].any() else None


def _round_to(single: Reals, vectors: Reals) -> bool:
    with np.errstate(over="ignore"):
        return bool((vectors.astype(np.float32) == single).all())
