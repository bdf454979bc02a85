"""The fields that `--keep` copies, as one JSON object a point."""

from typing import Any

from msgspec.json import encode

from streamproc.engine.messages import MAX_KEPT_BYTES
from streamproc.pipeline.records.documents import Documents

MAX_FIELD_BYTES = 1000


def read_kept(documents: Documents, paths: tuple[str, ...]) -> list[bytes]:
    """Empty for a point that has none of the fields. A long value is cut short; it never costs the point."""
    room = MAX_KEPT_BYTES - len(encode(dict.fromkeys(paths)))
    limit = min(MAX_FIELD_BYTES, room // len(paths))
    members = []
    for path in paths:
        name = encode(path) + b":"
        members.append([None if value is None else name + _capped(value, limit) for value in documents.column(path)])
    return [b"{%b}" % b",".join(filter(None, fields)) if any(fields) else b"" for fields in zip(*members, strict=True)]


def _capped(value: Any, limit: int) -> bytes:
    """At most `limit` bytes of JSON."""
    encoded = encode(value)
    text = value
    while len(encoded) > limit:
        text = text if type(text) is str else encoded.decode()
        text = text[: len(text) * limit // len(encoded) - 1]
        encoded = encode(text + "…")
    return encoded
