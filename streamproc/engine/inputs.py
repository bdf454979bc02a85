"""Checking what a Python caller hands to `StreamClusterer`. Each function raises ValueError that names the cause."""

from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.messages import MAX_ID_BYTES
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.methods.arrays import Floats


def checked_ids(ids: Iterable[str]) -> Texts:
    if isinstance(ids, str | bytes):
        raise ValueError(f"ids must be a list of strings, such as [{ids[:40]!r}], not one string")
    try:
        texts = Texts.from_strings(ids if isinstance(ids, list) else list(ids))
    except (TypeError, UnicodeEncodeError) as error:
        raise ValueError(f"ids must be a list of strings: {error}") from None
    lengths = texts.lengths()
    if lengths.max(initial=0) > MAX_ID_BYTES:
        raise ValueError(f"id {lengths.argmax()} has {lengths.max()} bytes, and the limit is {MAX_ID_BYTES}")
    return texts


def checked_vectors(X: ArrayLike, settings: Settings, space: Space | None) -> tuple[Floats, Space | None]:
    """The points, and their space: the one given, else a new one, or None if there is no point to tell it from."""
    try:
        vectors = np.asarray(X).astype(np.float64, order="C", casting="unsafe", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be a dense (n, d) array of numbers, not this {type(X).__name__}: {error}") from None
    if vectors.shape[:1] == (0,):
        return np.empty((0, space.dimensions if space else 0)), space
    if vectors.ndim != 2:
        raise ValueError(f"X must have one row a point and one column a feature, not the shape {vectors.shape}")
    space = space or Space(settings, vectors.shape[1])
    if vectors.shape[1] != space.dimensions:
        raise ValueError(f"X has {vectors.shape[1]} features, but the model's points have {space.dimensions}")
    if faults := space.faults(vectors):
        raise ValueError(f"row {min(faults)} of X: {faults[min(faults)]}")
    return vectors, space


def checked_times(timestamps: ArrayLike | None, count: int, settings: Settings, latest: float) -> Floats:
    """Points without a time are as new as the newest so far."""
    if timestamps is None:
        if settings.window is not None:
            raise ValueError("a model with a window needs timestamps; max_points works without them")
        return np.full(count, latest)
    given = np.asarray(timestamps)
    if given.dtype.kind == "M":
        given = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif given.dtype == object and all(isinstance(moment, datetime) for moment in given.flat):
        # Naive times are UTC, as numpy's are.
        moments = (moment if moment.tzinfo else moment.replace(tzinfo=UTC) for moment in given.flat)
        given = np.array([moment.timestamp() for moment in moments]).reshape(given.shape)
    if given.dtype.kind not in "iuf" or not np.isfinite(given).all():
        raise ValueError("timestamps must be finite numbers of seconds, or datetimes")
    if given.shape not in ((), (count,)):
        raise ValueError(f"there are {count} points, but timestamps has the shape {given.shape}")
    return epoch_seconds(np.broadcast_to(given, count).astype(np.float64))
