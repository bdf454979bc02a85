"""How a delimited text file is laid out: its separator, and which line is the header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streamproc.files.numbers import is_blank, is_number
from streamproc.files.source import MAX_LINE_CHARACTERS
from streamproc.files.table import loose

_SAMPLE_CELLS = 20_000
_NO_SEPARATOR = "\x1f"  # for a file of one column


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    quoted: bool
    header: Row | None
    first_line: int  # rows that start above it are not data
    width: int


class BrokenQuoteError(ValueError):
    """Its argument is the line where the row starts."""


def split(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line where it starts. Strict, or an unclosed quote would swallow the rows after it."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    if separator == " ":
        lines = (line.strip() for line in lines)
    quote = '"' if quoted else None
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BrokenQuoteError(line) from error


def find_layout(head: Sequence[str], expected: Collection[str]) -> Layout:
    """The reading of the first lines that shows the most numbers. `expected` are names that mark the header."""
    marks = {loose(name) for name in expected}
    # Many programs write tab-separated text with no quoting, so that a quote there may be just a character.
    dialects = [("\t", True), ("\t", False), (";", True), ("|", True), (",", True), (" ", True)]
    readings = []
    for separator, quoted in dialects:
        if not any(separator in line for line in head):
            continue
        rows = _sample(head, separator, quoted)
        layout = _lay_out(rows, separator, quoted, marks)
        digits = sum(len(cell) for row in rows[len(rows) // 2 :] for cell in row.cells if is_number(cell))
        start = layout.header.line if layout.header else layout.first_line
        titled = any(row.line < start and not _is_comment(row) for row in rows)
        # What splits the rows but not the line above them is a character of the cells. Spaces split any text.
        plausible = (digits and not titled) if separator == " " else (layout.header or not titled)
        if layout.width > 1 and plausible:
            readings.append((digits, layout))
    if readings:
        return max(readings, key=lambda reading: reading[0])[1]
    return _lay_out(_sample(head, _NO_SEPARATOR, True), _NO_SEPARATOR, True, marks)


def _sample(head: Sequence[str], separator: str, quoted: bool) -> list[Row]:
    rows = []
    with suppress(BrokenQuoteError):  # the head may end inside a quoted cell
        for line, cells in split(head, separator, quoted):
            if "".join(cells).strip():
                rows.append(Row(line, [cell.strip() for cell in cells]))
    return rows


def _lay_out(rows: list[Row], separator: str, quoted: bool, marks: set[str]) -> Layout:
    body = [row for row in rows if not _is_comment(row)]
    body = body[len(body) // 2 :]
    if not body:
        return Layout(separator, quoted, None, 1, 0)
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    body = [row for row in body if len(row.cells) == width][: 1 + _SAMPLE_CELLS // width]
    if not any(row.cells[-1] for row in body):  # a separator at the end of each row, which the header may lack
        width -= 1
    numeric = [column for column in range(width) if _is_numeric([row.cells[column] for row in body])]
    fewest = min(map(_filled, body))
    full = [row for row in rows if len(row.cells) >= width and not (separator == " " and _is_comment(row))]
    data = next((row for row in full if _filled(row) >= fewest and _is_data(row, numeric)), None)
    above = [row for row in full if data is None or row.line < data.line]
    top = next(row for row in full if not _is_comment(row))
    header = _marked(full, marks) or _wordiest(above, numeric) or (top if _counts_up(top.cells) else None)
    # With no numbers, nothing sets a header apart from data. Asking for a column by position says there is none.
    if header and (numeric or "column1" not in marks or "column1" in header.cells):
        return Layout(separator, quoted, header, header.line + 1, len(header.cells))
    return Layout(separator, quoted, None, top.line, width)


def _marked(rows: list[Row], marks: set[str]) -> Row | None:
    """The first row that holds two of the expected names, or the top row if it holds one."""
    for row in rows:
        if len(marks.intersection(map(loose, row.cells))) >= (1 if row is rows[0] and all(row.cells) else 2):
            return row
    return None


def _wordiest(rows: list[Row], numeric: list[int]) -> Row | None:
    """Titles, and rows of units, have fewer different words than the header."""
    worded = [row for row in rows if not numeric or _words(row, numeric) * 2 >= len(numeric)]
    lines = {row.line for row in rows}

    def merit(row: Row) -> tuple[int, bool, bool]:
        stands_apart = row is not rows[-1] and row.line + 1 not in lines
        return len(set(row.cells) - {""}), not _is_comment(row), not stands_apart

    if not numeric:  # data looks like a header then, so take the first row that is about as full as any
        return next((row for row in worded if _filled(row) * 2 > max(map(_filled, worded))), None)
    return max(worded, key=merit, default=None)


def _counts_up(cells: list[str]) -> bool:
    """Whether this is the header that pandas gives to unnamed columns: 0, 1, 2."""
    cells = cells if cells[0] else cells[1:]
    return len(cells) > 1 and cells == [str(number) for number in range(len(cells))]


def _is_numeric(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) * 2 > sum(not is_blank(cell) for cell in cells)


def _is_data(row: Row, numeric: list[int]) -> bool:
    return sum(is_number(row.cells[column]) for column in numeric) > _words(row, numeric)


def _words(row: Row, columns: list[int]) -> int:
    return sum(not is_blank(row.cells[column]) and not is_number(row.cells[column]) for column in columns)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_comment(row: Row) -> bool:
    return bool(re.match(r"#( |#|$)|```|sep=", row.cells[0]))
