"""Lists of numbers in one cell, as JSON, Python, numpy, PyTorch, R and PostgreSQL write them."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import msgspec

_CALL = re.compile(r"(?:np\.array|array|tensor|c)\(\s*(\[.*\]|[^=]*)(?:,\s*\w+=.*)?\)", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_BRACKETS = ("[]", "{}", "()")
_DOTS = ("...", "\u2026")
_MISSING = ("", "null", "none", "na")


def as_list(cell: Any) -> list[Any] | None:
    """The items of a cell that holds a list, or the text of one. `...` stands where a printout left values out."""
    if isinstance(cell, str):
        return _parse(cell) if cell.endswith(("]", "}", ")", "...")) else None
    return list(cell) if isinstance(cell, list | tuple) else None


def read_json(text: str) -> Any:
    """Raises ValueError or RecursionError. The slower decoder also takes the NaN that Python programs write."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError):
        return json.loads(text)


def _parse(text: str) -> list[Any] | None:
    if call := _CALL.fullmatch(text):
        text = call[1] if call[1].startswith("[") else f"[{call[1]}]"
    if text[:1] + text[-1:] in _BRACKETS:
        inner = text[1:-1].strip()
    elif text.startswith("["):  # pandas cuts a long cell off when it prints a table
        inner = text[1:-3].rpartition("," if "," in text else " ")[0] + ("," if "," in text else " ") + "..."
    else:
        return None
    if inner[:1] + inner[-1:] in _BRACKETS:  # a batch of one, as an encoder returns it
        inner = inner[1:-1]
    with suppress(ValueError, RecursionError):
        items: list[Any] = read_json(f"[{inner}]")
        return items
    inner = _NUMPY_SCALAR.sub(r"\1", inner)
    for dots in _DOTS:  # polars sets no comma after them
        inner = inner.replace(f", {dots} ", f", {dots}, ")
    words = inner.removesuffix(",").split("," if "," in inner else None)
    with suppress(ValueError):
        return list(map(float, words))
    with suppress(ValueError):
        return [_item(word.strip()) for word in words]
    return None


def _item(word: str) -> Any:
    return ... if word in _DOTS else math.nan if word.lower() in _MISSING else float(word)
