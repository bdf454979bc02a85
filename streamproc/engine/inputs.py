"""The ids, groups and times that `StreamClusterer` is handed. Each function raises ValueError with the cause."""

import math
from collections.abc import Hashable, Iterable
from contextlib import suppress
from numbers import Number
from typing import Any, cast
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike

from streamproc.engine.epochs import epoch_seconds, parse_time
from streamproc.engine.messages import MAX_GROUP_BYTES, MAX_ID_BYTES
from streamproc.engine.spelling import join_id, spell_number
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats

Ids = Iterable[Hashable]  # text, numbers, UUIDs, or tuples of them
Groups = Ids | str | int  # one for each point, or one for all


def as_ids(ids: Ids) -> Texts:
    try:
        texts = _spelled(id_values(ids))
    except UnicodeEncodeError as error:
        raise ValueError(f"an id is not valid text: {error}") from None
    lengths = texts.lengths()
    if lengths.max(initial=0) > MAX_ID_BYTES:
        raise ValueError(f"id {lengths.argmax()} has {lengths.max()} bytes, and the limit is {MAX_ID_BYTES}")
    return texts


def as_groups(groups: Groups, count: int) -> Texts:
    """A name for each of so many points, spelled as an id is. A table's columns make one name, as a tuple does."""
    if isinstance(groups, str | Number | UUID):
        return as_groups([groups], 1).take(np.zeros(count, np.int64))
    is_table = getattr(groups, "ndim", 1) == 2
    try:
        names = _spelled(list(map(tuple, np.asarray(groups, object))) if is_table else id_values(cast(Ids, groups)))
    except ValueError as error:
        raise ValueError(f"groups are spelled as ids are, and {error}") from None
    if len(names) != count:
        raise ValueError(f"there are {count} points but {len(names)} groups")
    lengths = names.lengths()
    if len(faulty := np.flatnonzero((lengths == 0) | (lengths > MAX_GROUP_BYTES))):
        row = faulty[0]
        raise ValueError(f"the group of row {row} has {lengths[row]} bytes, and a name has 1 to {MAX_GROUP_BYTES}")
    return names


def group_name(group: Hashable) -> str:
    """Of one group."""
    if group == "":
        raise ValueError("group is empty: give a group's name, or None for all groups")
    return as_groups([group], 1).to_strings()[0]


def id_values(ids: Ids) -> list[Any]:
    """The ids as Python's own values, from whatever list or column holds them."""
    if isinstance(ids, str | bytes):
        raise ValueError(f"ids must be a list, such as [{ids[:40]!r}], not one string")
    if not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) != 1:
        raise ValueError(f"ids must be a list, a column or an index, not this {type(ids).__name__}")
    # Arrow's columns yield its own scalars when iterated.
    convert = getattr(ids, "to_pylist", None) or getattr(ids, "tolist", None)
    values: list[Any] = convert() if convert else ids if isinstance(ids, list) else list(ids)
    return values


def _spelled(values: list[Any]) -> Texts:
    with suppress(TypeError):
        return Texts.from_strings(values)
    return Texts.from_strings(list(map(str if set(map(type, values)) == {int} else _spell, values)))


def _spell(value: object) -> str:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, str):
        return value
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, tuple):
        return join_id(list(map(_spell, value)))
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return spell_number(value)
    raise ValueError(f"an id must be text or a number, not {value!r}")


def as_times(name: str, moments: ArrayLike, count: int) -> Floats:
    """Seconds since 1970, from one time for all or one for each."""
    given = np.asarray(moments)
    if given.shape not in ((), (count,)):
        raise ValueError(f"there are {count} points, but {name} has the shape {given.shape}")
    seconds = np.full(given.shape, np.nan)
    if given.dtype.kind == "M":
        seconds = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif given.dtype.kind in "iuf":
        seconds = epoch_seconds(given.astype(np.float64))
    elif given.dtype.kind in "OUT":
        seconds = epoch_seconds(np.array(list(map(parse_time, given.ravel().tolist()))))
    if not np.isfinite(seconds).all():
        raise ValueError(f"{name} must be finite numbers of seconds or a finer unit, datetimes, or ISO 8601 text")
    return np.broadcast_to(seconds, count).astype(np.float64)
