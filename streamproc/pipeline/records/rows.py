"""What the reader of each format hands to the decoder.

A point's place is its record's index in the fetch, shifted left by ITEM_BITS, plus its number in a packed record.
Those numbers start at 1, so that 0 means a whole record. Places sort in log order.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import Any, TypeVar

import msgspec
import numpy as np

from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Floats, Ints, Reals
from streamproc.pipeline.records.fetch import RejectCode
from streamproc.pipeline.records.layout import MAX_PACKED_POINTS

ITEM_BITS = MAX_PACKED_POINTS.bit_length()
ITEM_MASK = (1 << ITEM_BITS) - 1

Value = TypeVar("Value")
Result = TypeVar("Result")


class Fault(Exception):
    """Why one record or point is rejected. The reason names fields and types, and never quotes the data."""

    def __init__(self, code: RejectCode, reason: str) -> None:
        self.code = code
        self.reason = reason


class Faults(dict[int, tuple[RejectCode, str]]):
    """The first fault found at each place."""

    def add(self, places: Iterable[int], code: RejectCode, reason: str) -> None:
        for place in places:
            self.setdefault(int(place), (code, reason))

    def attempt(self, read: Callable[[Value], Result], values: Iterable[Value], places: Ints) -> list[Result | None]:
        """`read` of each value, or None where it raises a Fault, which is then recorded."""
        results: list[Result | None] = []
        for place, value in zip(places.tolist(), values, strict=True):
            try:
                results.append(read(value))
            except Fault as fault:
                results.append(None)
                self.setdefault(place, (fault.code, fault.reason))
        return results

    def clear_of(self, places: Ints) -> Bools:
        return ~np.isin(places, np.fromiter(self, np.int64, len(self)))


class Updates(msgspec.Struct, frozen=True, eq=False):
    places: Ints
    vectors: Reals  # float32 where the records were
    times: Floats  # NaN where the point has no time of its own
    names: Sequence[bytes | None]  # None where the value does not name its point
    kept: Texts
    deleted: Bools
    raw: Sequence[Any] | None = None  # each row's text, or under `standardize` its `Words`; None for a delete
    partial: Bools | None = None  # as in a `Batch`
    groups: Texts | None = None  # empty where the value names none

    @classmethod
    def in_log_order(cls, parts: Sequence["Updates"]) -> "Updates":
        """Each part is in order already. Its vectors may be a view of a record, and are copied once at most."""
        if len(parts) == 1:
            return msgspec.structs.replace(parts[0], vectors=np.require(parts[0].vectors, None, ("C", "A", "W")))
        places = np.concatenate([part.places for part in parts])
        order = np.argsort(places, kind="stable")
        precision = np.result_type(*{part.vectors.dtype for part in parts})
        vectors = np.empty((len(places), parts[0].vectors.shape[1]), precision)
        targets = np.split(np.argsort(order), np.cumsum([len(part.places) for part in parts[:-1]]))
        with np.errstate(invalid="ignore"):  # signalling NaNs
            for part, rows in zip(parts, targets, strict=True):
                vectors[rows] = part.vectors
        names = list(chain.from_iterable(part.names for part in parts))
        raw = None
        if any(part.raw for part in parts):
            raw = pick(list(chain.from_iterable(part.raw or [None] * len(part.places) for part in parts)), order)
        groups = None
        if any(part.groups is not None for part in parts):
            groups = Texts.concatenate([part.named_groups() for part in parts]).take(order)
        return cls(
            places[order],
            vectors,
            np.concatenate([part.times for part in parts])[order],
            pick(names, order),
            Texts.concatenate([part.kept for part in parts]).take(order),
            np.concatenate([part.deleted for part in parts])[order],
            raw,
            np.concatenate([part.partial_rows() for part in parts])[order],
            groups,
        )

    def named_groups(self) -> Texts:
        return Texts.blank(len(self.places)) if self.groups is None else self.groups

    def partial_rows(self) -> Bools:
        return np.zeros(len(self.places), np.bool_) if self.partial is None else self.partial


def pick(values: Sequence[Value], rows: Ints) -> list[Value]:
    return list(map(values.__getitem__, rows.tolist()))


def where(values: Iterable[Value], wanted: Bools) -> list[Value]:
    return list(compress(values, wanted.tolist()))
