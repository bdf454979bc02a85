"""The CSV that commands write, which is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_SIGNED_NUMBER = r"[+-](?:\d++\.?\d*+|\.\d+)(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(?!{_SIGNED_NUMBER}\Z)(?:[\t\r\n]|\s*[=+\-@])", re.ASCII)
# More than the csv module quotes: in many locales a spreadsheet also starts a new cell at a semicolon or tab.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class CsvWriter:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. All else comes out as typed."""

    def __init__(self, stream: TextIO, header: Sequence[str]) -> None:
        self._stream = stream
        self.write([header])

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        """None is an empty cell."""
        self._stream.writelines(",".join(map(_cell, row)) + "\n" for row in rows)


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if value.isalnum():
        return value
    text = "'" + value if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
