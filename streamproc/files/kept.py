"""The values of the columns that `send` carries along, with the types that the file gives or implies."""

import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from streamproc.engine.messages import MAX_KEPT_BYTES
from streamproc.files.numbers import NumberReader, is_blank, is_number
from streamproc.files.table import CellValues, Chunk

_CODE = re.compile(r"0\d|\+")  # a postcode or a telephone number, which as a number would lose its first character
_TRUTHS = {"true": True, "false": False}


class KeptReader:
    """Turns the cells of one column into JSON values, with None for a missing one."""

    def __init__(self, column: int, numbers: NumberReader, is_id: bool) -> None:
        self.column, self.numbers = column, numbers
        self.numeric = False if is_id else None  # settled by the first cells that are filled

    def read(self, cells: CellValues, chunk: Chunk) -> list[Any]:
        if chunk.typed:
            return list(cells.tolist() if isinstance(cells, np.ndarray) else cells)
        if self.numeric is None and (filled := [cell for cell in cells if not is_blank(cell)][:1000]):
            self.numeric = sum(map(is_number, filled)) * 2 > len(filled) and not any(map(_CODE.match, filled))
        if not self.numeric:
            return [cell or None for cell in cells]
        self.numbers.learn({self.column: cells}, chunk)
        return list(map(_number, cells, self.numbers.read(self.column, cells).tolist()))


def _number(text: str, number: float) -> Any:
    if not math.isfinite(number) or _CODE.match(text):
        return None if is_blank(text) else text
    if text.removeprefix("-").isdecimal() and len(text) < 100:
        return int(text)  # a float would round a long serial number
    return _TRUTHS.get(text.lower(), number)


def encode_kept(values: Iterable[tuple[str, Any]]) -> str:
    """One row's JSON object, without the missing values."""
    present = {
        name: value[:MAX_KEPT_BYTES] if isinstance(value, str) else value  # or Kafka might refuse the whole record
        for name, value in values
        if value is not None and value == value
    }
    text = json.dumps(present, ensure_ascii=False, default=_as_json)
    return text.encode(errors="replace").decode()  # JSON can spell half a character, which UTF-8 cannot


def _as_json(value: object) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)
