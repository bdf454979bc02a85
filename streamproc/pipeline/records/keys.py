"""A record's key as a point's id, in each `--key-format`, and the reverse."""

import logging
import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamproc.engine.spelling import join_id
from streamproc.engine.texts import Texts
from streamproc.errors import UserError
from streamproc.kernels.arrays import Bools
from streamproc.pipeline.records.documents import UNREADABLE
from streamproc.pipeline.records.envelopes import column_name, unwrapped
from streamproc.pipeline.records.fetch import RegistryUnavailable
from streamproc.pipeline.records.ids import spell_id
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.mongo import read_document
from streamproc.pipeline.records.registry import Registry, is_framed
from streamproc.pipeline.records.rows import Fault

_INTEGER_BYTES = {"long": 8, "int": 4}  # big-endian and signed, as Java writes them
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_UUID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_OWN_FIELD = "streamproc.id"  # of the JSON keys that `as_key` writes, which hold a whole id under any --id
_BRACE, _SPACE, _QUOTE = b'{ "'
_STRUCT = b"Struct{"  # how Connect's StringConverter begins a key that has fields
_NEXT_STRUCT_FIELD = re.compile(r",(?=[^\W\d][\w.]*=)")
_HINT = "say how keys are written with --key-format (long, int or uuid)"

log = logging.getLogger(__name__)


class KeyReader:
    def __init__(self, layout: Layout, registry: Registry | None) -> None:
        self._format, self._registry = layout.key_format, registry
        self._columns = [column_name(path) for path in layout.id_fields]
        readers = {"auto": self._auto, "string": self._string, "json": self._json, "uuid": _uuid}
        self.read: Callable[[bytes], bytes] = readers.get(self._format, self._integer)  # raises Fault
        self.is_doubted = False

    def needs_reading(self, keys: Texts) -> Bools:
        """False for keys that are their own id at a glance: printable ASCII, with no brace or quote."""
        if self._format not in ("auto", "string"):
            return np.ones(len(keys), np.bool_)
        odd = np.zeros(len(keys), np.bool_)
        signed = keys.data.view(np.int8)  # which puts all that is not ASCII below the space
        if signed.min(initial=_BRACE) <= _QUOTE or signed.max(initial=0) >= _BRACE:
            found = np.flatnonzero((signed < _SPACE) | (signed == _BRACE) | (signed == _QUOTE))
            odd[np.searchsorted(keys.bounds, found, side="right") - 1] = True
        return odd

    def compare(self, upserts: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Warn if a tombstone with one of these keys would miss the point with the id beside it."""
        try:
            if all(self.read(key) == name for key, name in upserts if key and name):
                return
            cause = "it spells another id"
        except Fault as fault:
            cause = fault.reason
        except RegistryUnavailable:  # no upsert needs its key, so none should wait for it
            return
        self.is_doubted = True
        log.warning(
            "A record's key does not name its point under --id %s (%s), so a tombstone with such a key would delete "
            "another point or none. If the topic has tombstones, check --key-format, or use --id key",
            ",".join(self._columns),
            cause,
        )

    def fields(self, key: bytes) -> dict[str, Any]:
        """The fields of a key that has any. Empty for any other."""
        with suppress(Fault, *UNREADABLE):
            if key.startswith(_STRUCT) and key.endswith(b"}"):
                return _struct_fields(key[len(_STRUCT) : -1].decode())
            text = self._registry.key_as_json(key) if self._registry and is_framed(key) else key
            if type(found := unwrapped(msgspec.json.decode(text))) is dict:
                return found
        return {}

    def _auto(self, key: bytes) -> bytes:
        if self._registry and is_framed(key):
            return self._json(key)
        if _CONTROL.search(key):
            raise Fault("bad_id", f"the key is binary: {_HINT}" + ", or set schema.registry.url" * is_framed(key))
        # Where keys alone name the points, any spelling deletes what it added, and stored ids have that spelling.
        if key.startswith(b"{") or (self._columns and key.startswith(b'"')):
            with suppress(*UNREADABLE):  # text such as {user}:7
                return self._from_json(msgspec.json.decode(key))
        if self._columns and key.startswith(_STRUCT) and key.endswith(b"}"):
            return self._from_json(_struct_fields(_text(key[len(_STRUCT) : -1]).decode()))
        return _text(key)

    def _string(self, key: bytes) -> bytes:
        return self._json(key) if self._registry and is_framed(key) else _text(key)

    def _json(self, key: bytes) -> bytes:
        if self._registry and is_framed(key):
            try:
                key = self._registry.key_as_json(key)
            except Fault as fault:
                raise Fault(fault.code, f"the key: {fault.reason}. If keys have no schema, {_HINT}") from None
        try:
            return self._from_json(msgspec.json.decode(key))
        except UNREADABLE:
            raise Fault("bad_id", "the key is not valid JSON; check --key-format") from None

    def _from_json(self, key: Any) -> bytes:
        key = unwrapped(key)
        if self._columns == ["_id"] and type(key) is dict and key.keys() == {"id"} and type(key["id"]) is str:
            key = {"_id": read_document(key["id"])}  # as Debezium names and spells a MongoDB document's id
        if type(key) is not dict:
            parts = [key]
        elif self._columns and key.keys() >= set(self._columns):
            parts = [key[name] for name in self._columns]  # in the order that the points were named in
        elif self._columns and key.keys() != {_OWN_FIELD}:
            # Its values are not the id's, and might well be another point's.
            raise Fault("bad_id", f"the key lacks the --id fields ({', '.join(self._columns)}), so it names no point")
        else:
            parts = list(key.values())
        if any(part is None or type(part) in (list, dict) for part in parts):
            raise Fault("bad_id", "a JSON key may hold only text and numbers; --key-format string takes it as it is")
        return join_id([spell_id("key", part) for part in parts]).encode()

    def _integer(self, key: bytes) -> bytes:
        if len(key) != (size := _INTEGER_BYTES[self._format]):
            raise Fault("bad_id", f"--key-format {self._format} needs a key of {size} bytes, not {len(key)}")
        return b"%d" % int.from_bytes(key, signed=True)


def _text(key: bytes) -> bytes:
    try:
        key.decode()
    except UnicodeDecodeError:
        raise Fault("bad_id", f"the key is not UTF-8 text: {_HINT}") from None
    return key


def _struct_fields(text: str) -> dict[str, str]:
    pairs = [field.partition("=") for field in _NEXT_STRUCT_FIELD.split(text)]
    fields = {name: value for name, _, value in pairs}
    if len(fields) < len(pairs):  # nothing in a value is escaped
        raise Fault("bad_id", "the key's fields cannot be told apart: write keys with Connect's JsonConverter")
    return fields


def _uuid(key: bytes) -> bytes:
    if len(key) == 16:
        return str(uuid.UUID(bytes=key)).encode()
    if not _UUID.fullmatch(key):
        raise Fault("bad_id", "--key-format uuid needs a key of 16 bytes, or a UUID as text")
    return key


def as_key(name: bytes, key_format: str) -> bytes:
    """The key that a worker with this format reads as this id. Raises UserError if there is none."""
    is_odd = name.startswith((b"{", b'"', _STRUCT)) or _CONTROL.search(name)
    if key_format == "json" or (key_format == "auto" and is_odd):
        return msgspec.json.encode({_OWN_FIELD: name.decode()})
    if key_format in _INTEGER_BYTES:
        with suppress(ValueError, OverflowError):
            if b"%d" % int(name) == name:
                return int(name).to_bytes(_INTEGER_BYTES[key_format], signed=True)
    elif key_format != "uuid" or _UUID.fullmatch(name):
        return name
    raise UserError(f"the id {name.decode()!r} cannot be a key under --key-format {key_format}")
