"""Coordinates, from a document's `vector` or from the fields that `--features` names."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from struct import Struct
from typing import Annotated, Any

import msgspec
import numpy as np

from streamproc.methods.arrays import Floats
from streamproc.pipeline.records.documents import Documents, is_blank
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.rows import Fault, Faults
from streamproc.pipeline.wording import counted

_KINDS = {str: "text", bool: "true or false", list: "an array", dict: "an object", type(None): "null, NaN or infinite"}


class VectorReader:
    def __init__(self, layout: Layout) -> None:
        self._features, self._dimensions = layout.features, layout.dimensions
        length = msgspec.Meta(min_length=layout.dimensions, max_length=layout.dimensions)
        self._all_good = list[Annotated[list[float], length]]
        self._pack = Struct(f"{layout.dimensions}d").pack

    def read(self, documents: Documents, faults: Faults) -> Sequence[list[float] | None]:
        """Each document's coordinates, or None where they are at fault."""
        vectors = documents.column("vector")
        features = [documents.column(path) for path in self._features]
        if all(map(is_blank, features)):
            likely = vectors
        else:
            likely = features[0] if len(features) == 1 < self._dimensions else list(zip(*features, strict=True))
        with suppress(msgspec.ValidationError):
            return msgspec.convert(likely, self._all_good)
        return faults.attempt(self._read_one, zip(vectors, *features, strict=True), documents.places)

    def to_array(self, vectors: Sequence[Any]) -> Floats:
        packed = bytearray().join(starmap(self._pack, vectors))
        return np.frombuffer(packed).reshape(len(vectors), self._dimensions)

    def _read_one(self, fields: tuple[Any, ...]) -> list[float]:
        vector, *features = fields
        if self._features and (vector is None or not is_blank(features)):
            numbers = [x for path, value in zip(self._features, features, strict=True) for x in _feature(path, value)]
        elif type(vector) is list:
            numbers = _numbers("vector", vector)
        elif vector is None:
            raise Fault("missing_field", 'there is no "vector"; name the fields to cluster with --features')
        else:
            raise Fault("malformed", '"vector" must be an array of numbers')
        if len(numbers) != self._dimensions:
            raise Fault("wrong_length", f"the vector has {counted(len(numbers), 'number')}, not {self._dimensions}")
        return numbers


def _feature(path: str, value: Any) -> list[float]:
    if value is None:
        raise Fault("missing_field", f'"{path}" is missing, null or not finite')
    if type(value) is str:  # as exact decimals usually travel
        with suppress(ValueError):
            return [float(value)]
    return _numbers(path, value if type(value) is list else [value])


def _numbers(path: str, values: list[Any]) -> list[float]:
    kinds = set(map(type, values))
    if not kinds <= {float, int}:
        found = next(name for kind, name in _KINDS.items() if kind in kinds)
        raise Fault("bad_number", f'a coordinate in "{path}" is {found}, not a finite number')
    try:
        return list(map(float, values)) if int in kinds else values
    except OverflowError:
        raise Fault("bad_number", f'a coordinate in "{path}" is too large to be finite') from None
