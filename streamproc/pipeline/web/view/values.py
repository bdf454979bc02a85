"""The values of points' kept fields as one text each, without the fields' names. A search reads half a million."""

import json

import numpy as np

from streamproc.engine.texts import Texts, copy_bytes
from streamproc.kernels.arrays import Bytes, Ints
from streamproc.kernels.jit import inlined, step

_SEPARATOR = 0x1F  # ASCII, as other text is far slower to fold, and white space, so that no word holds it
_QUOTE, _BACKSLASH, _COLON, _COMMA, _SPACE, _NULL = b'"\\:, n'
_BRACKETS = tuple(b"[]{}")


def value_texts(kept: Texts) -> list[str]:
    """From a JSON value for each point. Numbers are as they were written, and nulls are left out."""
    strings = np.empty(2 * len(kept.data) + len('"",') * len(kept), np.uint8)
    length = _as_strings(kept.data, kept.bounds, strings)
    # Fields are kept as they came, so they may hold bad UTF-8 or half of a surrogate pair.
    texts: list[str] = json.loads(f"[{strings[:length][:-1].tobytes().decode(errors='replace')}]", strict=False)
    return texts


def legible(text: str) -> str:
    """One of those texts, as it is shown."""
    return text.replace(chr(_SEPARATOR), " · ").encode(errors="replace").decode()


@inlined
def _is_between_values(byte: int) -> bool:
    return byte <= _SPACE or byte in (_COMMA, _COLON) or byte in _BRACKETS


@step
def _as_strings(data: Bytes, bounds: Ints, strings: Bytes) -> int:
    """Write each row's values as one JSON string and a comma, with their escapes as they are. Returns the length."""
    length = 0
    for row in range(len(bounds) - 1):
        at, stop = bounds[row], bounds[row + 1]
        strings[length] = _QUOTE
        first = length = length + 1
        while at < stop:
            if _is_between_values(data[at]):
                at += 1
                continue
            is_text = data[at] == _QUOTE
            start = end = at + is_text
            while end < stop and (data[end] != _QUOTE if is_text else not _is_between_values(data[end])):
                end += 2 if data[end] == _BACKSLASH else 1
            at = end + is_text
            while at < stop and data[at] <= _SPACE:
                at += 1
            is_name = at < stop and data[at] == _COLON
            if end <= stop and not is_name and (is_text or data[start] != _NULL):
                if length > first:
                    strings[length] = _SEPARATOR
                    length += 1
                copy_bytes(data, start, strings, length, end - start)
                length += end - start
        strings[length], strings[length + 1] = _QUOTE, _COMMA
        length += 2
    return length
