"""Kafka Connect's `schema`/`payload` wrapper and Debezium's change events, which hold the row further in."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from streamproc.pipeline.records.connect import LogicalTypes, logical_types
from streamproc.pipeline.records.documents import UNREADABLE, Layers, Text, without_non_finite
from streamproc.pipeline.records.rows import Fault

_WRAPPER = {"schema", "payload"}
_NOT_ROWS = {
    "t": "a truncate event does not name its rows, so their points stay; send a tombstone for each",
    "m": "a message event holds no row",
}
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Change(NamedTuple):
    new: Layers | None  # None for a delete
    old: Layers | None  # as `new`, with the former row in its place; None if the record does not have that
    ticks: Layers = ()  # as `new`, with the ticks a second of each time that a schema tells of


def read_change(text: Text) -> Change | None:
    """None for any other JSON. Raises Fault for an event that is not about one row."""
    try:
        fields = _split(text := without_non_finite(bytes(text)))
        wrapped = fields.keys() == _WRAPPER
        if not (wrapped or "op" in fields):
            return None
        types = logical_types(bytes(fields["schema"])) if wrapped else LogicalTypes()
        body = types.read(msgspec.json.decode(fields["payload"] if wrapped else text))
    except UNREADABLE:
        return None
    if body is None:  # a tombstone, as some converters write it
        return Change(None, None)
    if type(body) is not dict:
        return None

    def layers(*inner: dict[str, Any]) -> Layers:
        return (*inner, {"payload": inner[-1]}) if wrapped else inner

    ticks = _struct(types.ticks)
    op, before, after = body.get("op"), body.get("before"), body.get("after")
    if op in ("t", "m") and type(body.get("source")) is dict:
        raise Fault("unsupported", _NOT_ROWS[op])
    old = layers(before, body | {"after": before}) if type(before) is dict else None
    if op == "d" and ("before" in body or "after" in body):
        return Change(None, old)
    if op in ("c", "r", "u") and type(after) is dict:
        return Change(layers(after, body), old, layers(_struct(ticks.get("after")), ticks) if ticks else ())
    return Change(layers(body), None, layers(ticks) if ticks else ()) if wrapped else None


def _struct(ticks: Any) -> dict[str, Any]:
    return ticks if type(ticks) is dict else {}


def unwrapped(value: Any) -> Any:
    """The payload, if this is Connect's wrapper."""
    if type(value) is dict and value.keys() == _WRAPPER:
        return logical_types(msgspec.json.encode(value["schema"])).read(value["payload"])
    return value


def column_name(path: str) -> str:
    """What the row itself calls the field at this path."""
    return path.removeprefix("payload.").removeprefix("after.")


def reach_into_envelopes(paths: Iterable[str]) -> bool:
    return any(path.split(".")[0] in ("payload", "after", "before") for path in paths)
