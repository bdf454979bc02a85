"""CSV, TSV and their kin: finding the separator and the header, and reading the rows below.

The csv module splits the rows. DuckDB's reader gives no line numbers, and either stops at a row with an extra cell or
drops that cell without a word.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from streamproc.files.numbers import is_blank, is_number, list_length
from streamproc.files.source import MAX_LINE_CHARACTERS, FileError, Source
from streamproc.files.table import CHUNK_CELLS, CHUNK_CHARACTERS, CellValues, Chunk, Table, loose, numbered_names

_HEAD_ROWS = 200
_HEAD_CHARACTERS = 200_000
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_SAMPLE_CELLS = 20_000
_NO_SEPARATOR = "\x1f"  # for a file of one column


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    cells: list[str]


class Dialect(NamedTuple):
    separator: str
    quoted: bool
    header: Row | None
    first_line: int  # rows that start above it are not data
    width: int


class Delimited(Table):
    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self.source = source
        self.dialect = _find_dialect(_head(source), expected)
        if not self.dialect.width:
            raise FileError("the file has no header and no rows")
        self.separator = self.dialect.separator
        header = self.dialect.header
        self.names = header.cells if header else numbered_names(self.dialect.width)
        self.footer = ""

    @property
    def notes(self) -> list[str]:
        notes = []
        if not (header := self.dialect.header):
            notes.append("The file has no header, so its columns are named column1, column2 and so on.")
        elif header.line > 1:
            notes.append(f"The header is on line {header.line}; the lines above it were passed over.")
        return [*notes, self.footer] if self.footer else notes

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        lines: list[int] = []
        rows: list[Sequence[str]] = []
        damaged: dict[int, str] = {}
        width, first_line = len(self.names), self.dialect.first_line
        size, most, last = 0, 1 + CHUNK_CELLS // width, [""]
        # Only the wanted cells are held, as the others would crowd them out of the cache.
        wanted = itemgetter(*columns, 0, 0)  # two spare cells, so that it always gives a tuple
        for line, cells in _split(self.source.lines(), self.separator, self.dialect.quoted):
            text = "".join(cells).strip()
            if not text or line < first_line:
                continue
            if size > CHUNK_CHARACTERS or len(rows) == most:
                yield _chunk(lines, rows, damaged)
                lines, rows, damaged, size = [], [], {}, 0
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    damaged[len(rows)] = "more cells than the header"
                cells += [""] * (width - len(cells))
            lines.append(line)
            rows.append(wanted(last := cells))
            size += len(text)
        if rows and self._is_footer(lines[-1], last):
            del lines[-1], rows[-1]
            damaged.pop(len(rows), None)
        if rows:
            yield _chunk(lines, rows, damaged)

    def _is_footer(self, line: int, cells: list[str]) -> bool:
        """A spreadsheet's last row may hold totals, which would make a far outlier."""
        label = next(cell.strip() for cell in cells if cell.strip())
        if label == "```" or (len(self.names) > 1 and _TOTAL.fullmatch(label)):
            self.footer = f"The last line ({line:,}) starts with {label!r} and was passed over."
        return bool(self.footer)


def _chunk(lines: list[int], rows: list[Sequence[str]], damaged: dict[int, str]) -> Chunk:
    columns: list[CellValues] = [list(map(str.strip, cells)) for cells in list(zip(*rows, strict=True))[:-2]]
    return Chunk(lines, columns, damaged, "line", typed=False)


def _head(source: Source) -> list[str]:
    head: list[str] = []
    size = filled = rows = quotes = 0
    for line in source.lines():
        head.append(line)
        size += len(line)
        is_filled = not line.startswith("#") and bool(line.strip(",; \t\r\n"))
        quotes += line.count('"')
        filled += is_filled
        rows += is_filled and quotes % 2 == 0  # a quoted cell may run over hundreds of lines, as numpy's arrays do
        if (rows >= _HEAD_ROWS or size > _HEAD_CHARACTERS) and filled >= 4:
            break
    return head


def _split(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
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
        raise FileError(f"line {line} has a quote that is not closed at the end of its cell") from error


def _find_dialect(head: Sequence[str], expected: Collection[str]) -> Dialect:
    """The reading of the first lines with the most `expected` names in its header, and then the most numbers."""
    marks = {loose(name) for name in expected}
    # Many programs write tab-separated text with no quoting, so that a quote there may be just a character.
    candidates = [("\t", True), ("\t", False), (";", True), ("|", True), (",", True), (" ", True)]
    readings = []
    for separator, quoted in candidates:
        if not any(separator in line for line in head):
            continue
        rows = _sample(head, separator, quoted)
        dialect = _dialect_of(rows, separator, quoted, marks)
        digits = sum(len(cell) for row in rows[len(rows) // 2 :] for cell in row.cells if _holds_numbers(cell))
        start = dialect.header.line if dialect.header else dialect.first_line
        titled = any(row.line < start and not _is_comment(row) for row in rows)
        # What splits the rows but not the line above them is a character of the cells. Spaces split any text.
        plausible = (digits and not titled) if separator == " " else (dialect.header or not titled)
        if dialect.width > 1 and plausible:
            named = len(marks.intersection(map(loose, dialect.header.cells))) if dialect.header else 0
            readings.append((sum(len(row.cells) >= dialect.width for row in rows), (named, digits), dialect))
    if readings:
        # A character of the text splits only a few rows, or none beyond the first quote.
        most = max(split for split, _, _ in readings)
        return max(readings, key=lambda reading: (2 * reading[0] > most, reading[1]))[2]
    return _dialect_of(_sample(head, _NO_SEPARATOR, True), _NO_SEPARATOR, True, marks)


def _sample(head: Sequence[str], separator: str, quoted: bool) -> list[Row]:
    rows = []
    with suppress(FileError):  # the head may end inside a quoted cell
        for line, cells in _split(head, separator, quoted):
            if "".join(cells).strip():
                rows.append(Row(line, [cell.strip() for cell in cells]))
    return rows


def _dialect_of(rows: list[Row], separator: str, quoted: bool, marks: set[str]) -> Dialect:
    body = [row for row in rows if not _is_comment(row)]
    body = body[len(body) // 2 :]
    if not body:
        return Dialect(separator, quoted, None, 1, 0)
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
        return Dialect(separator, quoted, header, header.line + 1, len(header.cells))
    return Dialect(separator, quoted, None, top.line, width)


def _marked(rows: list[Row], marks: set[str]) -> Row | None:
    """The first row that holds two of the expected names, or the top row or a lone cell if it holds one."""
    for row in rows:
        is_whole = len(row.cells) == 1 or (row is rows[0] and all(row.cells))
        if len(marks.intersection(map(loose, row.cells))) >= (1 if is_whole else 2):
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


def _holds_numbers(cell: str) -> bool:
    return is_number(cell) or list_length(cell) > 0


def _is_numeric(cells: list[str]) -> bool:
    return sum(map(_holds_numbers, cells)) * 2 > sum(not is_blank(cell) for cell in cells)


def _is_data(row: Row, numeric: list[int]) -> bool:
    return sum(_holds_numbers(row.cells[column]) for column in numeric) > _words(row, numeric)


def _words(row: Row, columns: list[int]) -> int:
    return sum(not is_blank(row.cells[column]) and not _holds_numbers(row.cells[column]) for column in columns)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_comment(row: Row) -> bool:
    return bool(re.match(r"#( |#|$)|```|sep=", row.cells[0]))
