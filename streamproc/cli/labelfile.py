"""The CSV that commands write, which is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec

_SIGNED_NUMBER = r"[+-](?:\d++\.?\d*+|\.\d+)(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(?!{_SIGNED_NUMBER}\Z)(?:[\t\r\n]|\s*[=+\-@])", re.ASCII)
# More than the csv module quotes: in many locales a spreadsheet also starts a new cell at a semicolon or tab.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_MAY_NEED_CARE = re.compile(rf"{_NEEDS_QUOTES.pattern}|\0[\s=+\-@]")


class CsvWriter:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. All else comes out as typed."""

    def __init__(self, stream: TextIO, header: Sequence[str]) -> None:
        self._stream = stream
        self.write([header])

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        """None is an empty cell."""
        self._stream.writelines(",".join(map(_cell, row)) + "\n" for row in rows)

    def write_columns(self, columns: Sequence[Sequence[object]]) -> None:
        """As `write`, and quicker. A column has only texts, or only numbers and None."""
        if len(columns[0]):
            self._stream.write("\n".join(map(",".join, zip(*map(_cells, columns), strict=True))) + "\n")


def _cells(column: Sequence[Any]) -> Iterable[str]:
    if not isinstance(column[0], str):
        return msgspec.json.encode(column).decode()[1:-1].replace("null", "").split(",")
    return map(_cell, column) if _MAY_NEED_CARE.search("\0" + "\0".join(column)) else column


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if value.isalnum():
        return value
    text = "'" + value if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
