"""Parsing JSON records into one document a point, and reading a field of all documents at once."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamproc.kernels.arrays import Bools, Ints
from streamproc.pipeline.records.layout import MAX_PACKED_POINTS, Layout
from streamproc.pipeline.records.rows import ITEM_MASK, Faults, where

Text = bytes | msgspec.Raw
Layers = tuple[dict[str, Any], ...]  # a row, and then the objects around it

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
# The closing quote is optional, or each quote in an unclosed string would start another scan to the end.
_STRING_OR_NON_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


DELETE_MARKS = {"__deleted": ("true", True), "__op": ("d",)}  # as Debezium's flattening writes them
_STANDARD_FIELDS = ("vector", "id", "time")
_EVENT_BLOCKS = ("source", "transaction")  # a row that lacks such a column must not be given these whole
_ABSENT = object()
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Documents(msgspec.Struct, frozen=True, eq=False):
    places: Ints
    texts: Sequence[Text]
    objects: list[Any]
    attributes: dict[str, str]  # top-level key -> the objects' attribute
    unwrapped: dict[int, Layers] = {}  # by row, for documents that came in an envelope
    ticks: dict[int, Layers] = {}  # likewise; see `Change.ticks`

    def column(self, path: str) -> list[Any]:
        """Each document's value at `path`; None if it is null or missing. A key with dots in it wins over nesting."""
        found: list[Any] = []
        for key in reversed(_prefixes(path)):
            values = list(map(attrgetter(self.attributes[key]), self.objects))
            if is_blank(values):
                found = found or values
                continue
            for step in path[len(key) :].split(".")[1:]:
                values = [value.get(step) if type(value) is dict else _element(value, step) for value in values]
            found = or_else(found, values)
        for row, layers in self.unwrapped.items():
            found[row] = look_up(layers, path)
        return found

    def marked_deleted(self) -> list[int]:
        """The rows that have one of the DELETE_MARKS."""
        rows = []
        for key, marks in DELETE_MARKS.items():
            if not is_blank(column := self.column(key)):
                rows += [row for row, value in enumerate(column) if value in marks]
        return rows

    def is_standard(self, row: int, keep: tuple[str, ...]) -> bool:
        """Whether a document has a vector, and of the user's own fields only kept ones."""
        try:
            fields = _split(self.texts[row]).keys()
        except UNREADABLE:
            return False
        return "vector" in fields and fields <= {*_STANDARD_FIELDS, *keep}

    def with_changes(self, unwrapped: dict[int, Layers], ticks: dict[int, Layers], wanted: Bools) -> "Documents":
        rows = np.cumsum(wanted) - 1
        moved = ({int(rows[row]): layers for row, layers in each.items()} for each in (unwrapped, ticks))
        texts, objects = where(self.texts, wanted), where(self.objects, wanted)
        return Documents(self.places[wanted], texts, objects, self.attributes, *moved)


class Parser:
    """Parses each record alone, since two broken records can join into a valid one. Skips fields that nobody reads."""

    def __init__(self, layout: Layout) -> None:
        paths = *_STANDARD_FIELDS, *DELETE_MARKS, *layout.paths, *layout.beside_vector
        keys = {key for path in paths for key in _prefixes(path)}
        self._attributes = {key: f"field{number}" for number, key in enumerate(sorted(keys))}
        fields = [(name, Any, msgspec.field(default=None, name=key)) for key, name in self._attributes.items()]
        self._point: Any = msgspec.defstruct("Point", fields, gc=False)
        self._least_bytes = len(layout.features) // 8
        self._decode_point = msgspec.json.Decoder(self._point).decode
        self._decode_record = msgspec.json.Decoder(self._point | list[msgspec.Raw]).decode

    def parse(self, texts: Sequence[Text], places: Ints, faults: Faults) -> Documents:
        objects = _decode_each(self._decode_record, texts, places, faults)
        kinds = set(map(type, objects))
        if list in kinds:
            texts, places = _unpack(objects, texts, places, faults)
            texts, places = self._without_stubs(texts, places, faults)
            objects = _decode_each(self._decode_point, texts, places, faults)
        if kinds != {self._point} and None in objects:
            parsed = faults.clear_of(places)
            places, texts, objects = places[parsed], where(texts, parsed), where(objects, parsed)
        return Documents(places, texts, objects, self._attributes)

    def _without_stubs(self, texts: Sequence[Text], places: Ints, faults: Faults) -> tuple[Sequence[Text], Ints]:
        """A parsed point has room for every feature, so with thousands of those a pack of `{}` would take gigabytes."""
        if not self._least_bytes:
            return texts, places
        stubs = (np.fromiter(map(len, texts), np.int64, len(texts)) < self._least_bytes) & (places & ITEM_MASK > 0)
        faults.add(places[stubs], "missing_field", "it is too short to hold all of the features")
        return where(texts, ~stubs), places[~stubs]


def look_up(layers: Layers, path: str) -> Any:
    """As `Documents.column`, in the first layer that has the field, even as null."""
    if layers and (value := layers[0].get(path)) is not None:  # the usual case, spared the search
        return value
    return _find(layers, path)[1]


def ticks_at(layers: Layers, ticks: Layers, path: str) -> float | None:
    """The ticks a second of the very value that `look_up` finds, if its schema tells them."""
    depth = _find(layers, path)[0]
    found = look_up(ticks[depth : depth + 1], path)
    return found if type(found) is float else None


def _find(layers: Layers, path: str) -> tuple[int, Any]:
    for depth, layer in enumerate(layers[:1] if path in _EVENT_BLOCKS else layers):
        is_null = False
        for key in reversed(_prefixes(path)):
            value = layer.get(key, _ABSENT)
            for step in path[len(key) :].split(".")[1:]:
                value = value.get(step, _ABSENT) if type(value) is dict else _element(value, step, _ABSENT)
            if value is not None and value is not _ABSENT:
                return depth, value
            is_null |= value is None
        if is_null:
            return depth, None
    return len(layers), None


def without_non_finite(text: bytes) -> bytes:
    """Python and others write NaN and Infinity, which JSON lacks. Read as null, they spoil only their own field."""
    if b"NaN" in text or b"Infinity" in text:
        return _STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", text)
    return text


def is_blank(column: list[Any]) -> bool:
    return not column or (column[0] is None and column.count(None) == len(column))


def or_else(column: list[Any], fallback: list[Any]) -> list[Any]:
    if is_blank(column):
        return fallback
    return [other if value is None else value for value, other in zip(column, fallback, strict=True)]


def _decode_each(decode: Callable[[Text], Any], texts: Sequence[Text], places: Ints, faults: Faults) -> list[Any]:
    """None for each text that cannot be parsed. Only those leave the loop that `map` runs in C."""
    objects: list[Any] = []
    pending = map(decode, texts)
    while len(objects) < len(texts):
        try:
            objects.extend(pending)
        except UNREADABLE:
            objects.append(_decode_again(decode, bytes(texts[len(objects)]), places[len(objects)], faults))
    return objects


def _decode_again(decode: Callable[[Text], Any], text: bytes, place: int, faults: Faults) -> Any:
    try:
        return decode(without_non_finite(text))
    except msgspec.ValidationError as error:
        if "out of range" in str(error):
            faults.add([place], "bad_number", "a number is too large to be finite")
        else:
            faults.add([place], "malformed", 'a point must be a JSON object, such as {"vector": [1.5, 2.0]}')
    except UNREADABLE as error:
        faults.add(
            [place], "malformed", f"the value is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
        )
    return None


def _unpack(objects: list[Any], texts: Sequence[Text], places: Ints, faults: Faults) -> tuple[list[Text], Ints]:
    """The text and place of every point, whether it was packed or not."""
    point_texts: list[Text] = []
    point_places: list[int] = []
    for parsed, text, place in zip(objects, texts, places.tolist(), strict=True):
        if type(parsed) is not list:
            point_texts.append(text)
            point_places.append(place)
        elif len(parsed) > MAX_PACKED_POINTS:
            faults.add([place], "too_large", f"the record has more than {MAX_PACKED_POINTS:,} points")
        else:
            point_texts += parsed
            point_places += range(place + 1, place + 1 + len(parsed))
    return point_texts, np.array(point_places, np.int64)


@cache
def _prefixes(path: str) -> list[str]:
    return list(accumulate(path.split("."), "{}.{}".format))


def _element(value: Any, step: str, absent: Any = None) -> Any:
    return value[int(step)] if type(value) is list and step.isdecimal() and int(step) < len(value) else absent
