"""What names a point: fields of its value, its record's key, or its position in the topic."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from streamproc.engine.messages import MAX_ID_BYTES
from streamproc.engine.spelling import join_id, join_ids, spell_number
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Ints
from streamproc.pipeline.records.documents import Documents, Layers, look_up
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.placeholders import UNAVAILABLE, WHOLE_ROWS
from streamproc.pipeline.records.rows import ITEM_BITS, ITEM_MASK, Fault, Faults


def read_names(documents: Documents, layout: Layout, faults: Faults) -> Sequence[bytes | None]:
    """The id that each document gives itself; None where that is left to its record."""
    fields = layout.id_fields
    columns = [documents.column(path) for path in fields]
    if (names := plain_names(columns)) is not None:
        return list(map(str.encode, names))
    packed = documents.places & ITEM_MASK > 0
    if not fields and not packed.any():
        return [None] * len(packed)
    own = documents.column("id")
    if not fields and packed.all() and set(map(type, own)) == {str}:
        return list(map(str.encode, own))

    def name(row: int) -> bytes | None:
        values = [column[row] for column in columns]
        if fields and (None not in values or not documents.is_standard(row, layout.beside_vector)):
            return join_id(list(map(spell_id, fields, values))).encode()
        return spell_id("id", own[row]).encode() if packed[row] and own[row] is not None else None

    return faults.attempt(name, range(len(own)), documents.places)


def plain_names(columns: list[list[Any]]) -> list[str] | None:
    """Each row's values as one name, the quick way. None unless all are text or whole numbers."""
    if not columns or any(not set(map(type, column)) <= {str, int} or UNAVAILABLE in column for column in columns):
        return None
    return join_ids([list(map(str, column)) for column in columns])


def name_in(layers: Layers | None, fields: tuple[str, ...]) -> bytes | None:
    """The id of a change event's row; None unless it has all of the fields."""
    if layers and fields:
        with suppress(Fault):
            return join_id([spell_id(path, look_up(layers, path)) for path in fields]).encode() or None
    return None


def position_name(fetch: Fetch, place: int) -> bytes:
    """`partition:offset`, then `.n` for a packed record's nth point, then `:generation` if the topic was made again."""
    name = b"%d:%d" % (fetch.partition, fetch.offsets.item(place >> ITEM_BITS))
    if place & ITEM_MASK:
        name += b".%d" % (place & ITEM_MASK)
    return b"%b:%d" % (name, fetch.generation) if fetch.generation else name


def check_ids(ids: Texts, names: Sequence[bytes], places: Ints, faults: Faults) -> None:
    lengths = ids.lengths()
    faults.add(places[lengths == 0], "bad_id", "the id is empty")
    faults.add(places[lengths > MAX_ID_BYTES], "bad_id", f"the id is longer than {MAX_ID_BYTES} bytes")
    if ids.data.max(initial=0) > 127:
        faults.attempt(_require_text, names, places)


def _require_text(name: bytes) -> None:
    try:
        name.decode()
    except UnicodeDecodeError:
        raise Fault("bad_id", "the id is not UTF-8 text") from None


def spell_id(path: str, value: Any) -> str:
    if value == UNAVAILABLE:
        raise Fault("missing_field", f'"{path}", which names the point, was left out of the update: {WHOLE_ROWS}')
    if type(value) is str:
        return value
    if value is None:
        raise Fault("missing_field", f'"{path}", which names the point, is missing or null')
    if type(value) in (list, dict):
        raise Fault("bad_id", f'"{path}" must be text or a number to serve as an id')
    return spell_number(value)
