"""Which group a point is in: by fields of its value or of its record's key, or by that key as a whole."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from streamproc.engine.messages import MAX_GROUP_BYTES
from streamproc.engine.spelling import join_id, spell_number
from streamproc.engine.texts import Texts
from streamproc.pipeline.records.documents import Documents, is_blank, look_up
from streamproc.pipeline.records.envelopes import column_name
from streamproc.pipeline.records.ids import plain_names
from streamproc.pipeline.records.keys import KeyReader
from streamproc.pipeline.records.layout import BY_OFFSET, GROUP, Layout
from streamproc.pipeline.records.placeholders import UNAVAILABLE, WHOLE_ROWS
from streamproc.pipeline.records.registry import Registry
from streamproc.pipeline.records.rows import ITEM_BITS, Fault, Faults, Updates, pick

_REMEMBERED_KEYS = 1024

Keys = Sequence[bytes | None]


class GroupReader:
    """Spells groups as ids are spelled."""

    def __init__(self, layout: Layout, registry: Registry | None) -> None:
        self._keys = keys = KeyReader(
            replace(layout, id=BY_OFFSET), registry
        )  # all of a key counts, not its --id fields
        self._fields = layout.group_fields
        self._key_fields = lru_cache(_REMEMBERED_KEYS)(keys.fields)

    def read(self, documents: Documents, keys: Keys, faults: Faults) -> Texts:
        """The group of each document, given its fetch's keys. Empty where there is a fault."""
        own, columns = documents.column(GROUP), list(map(documents.column, self._fields))
        if (names := plain_names([own] if all(map(is_blank, columns)) else columns)) is not None and all(names):
            return Texts.from_strings(names)
        own_keys = pick(keys, documents.places >> ITEM_BITS)

        def name(row: int) -> str:
            values = [column[row] for column in columns]
            if own[row] is not None and (not values or None in values):
                return _named((GROUP,), [own[row]])
            return self._with_key(values, own_keys[row])

        return Texts.from_strings([each or "" for each in faults.attempt(name, range(len(own)), documents.places)])

    def settle(self, rows: Updates, keys: Keys, faults: Faults) -> Texts:
        """Each row's group, from its key where its value named none. Adds the faults of those that have no good one."""
        groups, upserts = rows.named_groups(), ~rows.deleted
        if len(unnamed := np.flatnonzero(upserts & (groups.lengths() == 0))):
            names, places, absent = groups.to_bytes(), rows.places[unnamed], [None] * len(self._fields)
            found = faults.attempt(lambda key: self._with_key(absent, key), pick(keys, places >> ITEM_BITS), places)
            for row, name in zip(unnamed.tolist(), found, strict=True):
                names[row] = (name or "").encode()
            groups = Texts.from_bytes(names)
        too_long = rows.places[groups.lengths() > MAX_GROUP_BYTES]
        faults.add(too_long, "bad_group", f"the group's name is longer than {MAX_GROUP_BYTES} bytes")
        if groups.data.max(initial=0) > 127:
            faults.attempt(_require_text, groups.to_bytes(), rows.places)
        return groups

    def _with_key(self, values: Sequence[Any], key: bytes | None) -> str:
        if not self._fields:
            return self._whole_key(key)
        if key and None in values:  # as ksqlDB writes a key's columns nowhere else
            layers = (self._key_fields(key),)
            pairs = zip(self._fields, values, strict=True)
            values = [look_up(layers, column_name(path)) if value is None else value for path, value in pairs]
        return _named(self._fields, values)

    def _whole_key(self, key: bytes | None) -> str:
        try:
            if key and (name := self._keys.read(key)):
                return name.decode()
        except Fault as fault:
            raise Fault("bad_group", fault.reason) from None
        raise Fault("bad_group", "the record has no key, which names its group under --group-by key")


def _named(paths: tuple[str, ...], values: Sequence[Any]) -> str:
    if not (name := join_id(list(map(_spell, paths, values)))):
        raise Fault("bad_group", f'"{paths[0]}", which names the group, is empty')
    return name


def _spell(path: str, value: Any) -> str:
    if value is None:
        raise Fault("bad_group", f'"{path}", which names the group, is missing or null')
    if value == UNAVAILABLE:
        raise Fault("bad_group", f'"{path}", which names the group, was left out of the update: {WHOLE_ROWS}')
    if type(value) in (list, dict):
        raise Fault("bad_group", f'"{path}" must be text or a number to name a group')
    return value if type(value) is str else spell_number(value)


def _require_text(name: bytes) -> None:
    try:
        name.decode()
    except UnicodeDecodeError:
        raise Fault("bad_group", "the group's name is not UTF-8 text") from None
