"""Numbers as people write them: with a decimal point or comma, grouped thousands, or another minus sign."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from streamproc.encoders.tables.cells import BLANKS, TRUTHS
from streamproc.files.lists import as_list
from streamproc.files.request import DecimalMark
from streamproc.files.source import FileError
from streamproc.files.table import CellValues, Chunk, Table
from streamproc.kernels.arrays import Floats

_UNSIGNED = r"(?:(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
_FORMS = {mark: re.compile("[-+]?" + _UNSIGNED.format(mark=mark, group=group)) for mark, group in (".,", ",.")}
_TO_PLAIN = {mark: str.maketrans(mark, ".", group + " '\u2019") for mark, group in (".,", ",.")}
_DOUBTFUL = re.compile(r"\W?[1-9]\d{0,2}[.,]\d{3}\W?")
_NEGATED = re.compile(r"\((.+)\)|(.+)-")
_SIGNS = str.maketrans("\u2212\u2013", "--")


def is_blank(cell: Any) -> bool:
    """Whether the cell is empty, or one of the usual words for a missing value."""
    return cell is None or cell != cell or (isinstance(cell, str) and cell.strip().lower() in BLANKS)


def is_number(cell: Any) -> bool:
    return not (math.isnan(_value(cell, ".")) and math.isnan(_value(cell, ",")))


def parse(text: str, mark: str) -> float:
    """The number that `text` spells with this decimal mark, or NaN. True and false are 1 and 0."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = text.strip()
    if _FORMS[mark].fullmatch(text):
        return float(text.translate(_TO_PLAIN[mark]))
    negated = _NEGATED.fullmatch(text)
    if negated and len(text) < 40:
        return -parse(negated[1] or negated[2], mark)
    return TRUTHS.get(text.lower(), math.nan)


def list_length(cell: Any) -> int:
    """How many items the cell has if it is a list of numbers, and else 0. `(1,200)` is a negative number."""
    items = as_list(cell)
    return len(items) if items and any(map(is_number, items)) and not is_number(cell) else 0


class NumberReader:
    """Turns cells into floats, with NaN for all that is no number.

    `1,234` and `1.234` each have two readings. The column's other cells decide, then the other columns'.
    """

    def __init__(self, table: Table, decimal: DecimalMark | None) -> None:
        self.table = table
        self.decimal = decimal and ("," if decimal == DecimalMark.COMMA else ".")
        self.marks: dict[int, str] = {}
        self.part = table  # the one file that is being read

    def learn(self, columns: Mapping[int, CellValues], chunk: Chunk) -> None:
        """Look for decimal marks, which each file settles for itself. Call it before reading from each chunk."""
        if chunk.part and chunk.part is not self.part:
            self.part, self.marks = chunk.part, {}
            vars(self).pop("_marks_in_head", None)
        for column, cells in columns.items():
            if column not in self.marks and (mark := _mark_shown(cells)):
                self.marks[column] = mark

    def read(self, column: int, cells: CellValues) -> Floats:
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        kinds = set(map(type, cells))
        if kinds <= {int, float, bool, type(None)}:
            with suppress(OverflowError):
                return np.array(cells, np.float64)
        joined = "".join(cells) if kinds == {str} else "".join(cell for cell in cells if isinstance(cell, str))
        mark = self._mark(column, cells) if "," in joined or "." in joined else "."
        # Python reads 1_0 as 10.
        if kinds <= {str, int, float, bool, type(None)} and "_" not in joined and (mark == "." or "." not in joined):
            with suppress(ValueError, OverflowError, AttributeError):
                plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
                return np.array([None if cell == "" else cell for cell in plain], np.float64)
        if kinds <= {str, type(None)}:  # most likely categories, or numbers with a word for a gap
            values = {cell: _value(cell, mark) for cell in set(cells)}
            return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
        return np.array([_value(cell, mark) for cell in cells], np.float64)

    def read_lists(self, column: int, cells: CellValues, length: int) -> Floats:
        """An (n, length) array. A cell that is no list of this length gives a row of NaN."""
        gap = [None] * length
        lists = list(map(as_list, cells))
        dotted = (
            items
            for cell, items in zip(cells, lists, strict=True)
            if type(cell) is str and ("..." in cell or "\u2026" in cell)
        )
        if any(items and ... in items for items in dotted):
            raise FileError(
                f"column {self.table.name(column)} has lists with ... in them: numpy, or whatever printed them, left "
                "values out. Save the table again as Parquet, or with each array as a list (array.tolist())"
            )
        rows = [items if items and len(items) == length else gap for items in lists]
        return self.read(column, list(chain.from_iterable(rows))).reshape(-1, length)

    def _mark(self, column: int, cells: CellValues) -> str:
        if known := self.decimal or self.marks.get(column):
            return known
        doubtful = next((cell for cell in cells if isinstance(cell, str) and _DOUBTFUL.fullmatch(cell)), None)
        if doubtful is None:
            return "."
        numbers = [cell for cell in cells[:500] if isinstance(cell, str) and is_number(cell)]
        others = set(self.marks.values()) or self._marks_in_head
        if "," in doubtful and len(others) == 1:
            return min(others)
        if "," in doubtful and self.part.separator == ";":  # files are saved this way because the comma is taken
            return ","
        if "." in doubtful and (others != {","} or not all("." in number for number in numbers)):
            return "," if others == {","} else "."
        raise FileError(
            f"{doubtful!r} in column {self.table.name(column)} is ambiguous: it may have decimals or thousands. "
            "Add --decimal comma or --decimal point"
        )

    @cached_property
    def _marks_in_head(self) -> set[str]:
        head = next(self.part.chunks(range(len(self.part.names))))
        return {mark for cells in head.columns if (mark := _mark_shown(cells))}


def _mark_shown(cells: CellValues) -> str | None:
    """The decimal mark of the first cell that is a number with only one of the two."""
    if isinstance(cells, np.ndarray):
        return None
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    for text in islice(marked, 500):
        if text.startswith("["):  # a list, which has its own rules and is slow to refuse
            continue
        marks = [mark for mark in ".," if not math.isnan(parse(text, mark))]
        if len(marks) == 1:
            return marks[0]
    return None


def _value(cell: Any, mark: str) -> float:
    if isinstance(cell, str):
        return parse(cell, mark)
    with suppress(TypeError, OverflowError):
        return float(cell)
    return math.nan
