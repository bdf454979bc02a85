"""CSV, TSV and their kin."""

import re
from collections.abc import Collection, Iterator, Sequence

from streamproc.files.layout import BrokenQuoteError, find_layout, split
from streamproc.files.source import FileError, Source
from streamproc.files.table import CHUNK_CELLS, CHUNK_CHARACTERS, Cells, Chunk, Table, numbered_names

_HEAD_LINES = 200
_HEAD_CHARACTERS = 200_000
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Delimited(Table):
    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self.source = source
        self.layout = find_layout(_head(source), expected)
        if not self.layout.width:
            raise FileError("the file has no header and no rows")
        self.separator = self.layout.separator
        header = self.layout.header
        self.names = header.cells if header else numbered_names(self.layout.width)
        self.footer = ""

    @property
    def notes(self) -> list[str]:
        notes = []
        if not (header := self.layout.header):
            notes.append("The file has no header, so its columns are named column1, column2 and so on.")
        elif header.line > 1:
            notes.append(f"The header is on line {header.line}; the lines above it were passed over.")
        return [*notes, self.footer] if self.footer else notes

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        lines: list[int] = []
        rows: list[list[str]] = []
        size, most = 0, 1 + CHUNK_CELLS // len(self.names)
        try:
            for line, cells in split(self.source.lines(), self.separator, self.layout.quoted):
                text = "".join(cells).strip()
                if not text or line < self.layout.first_line:
                    continue
                if size > CHUNK_CHARACTERS or len(rows) == most:
                    yield self._chunk(lines, rows, columns)
                    lines, rows, size = [], [], 0
                lines.append(line)
                rows.append(cells)
                size += len(text)
        except BrokenQuoteError as error:
            raise FileError(f"line {error} has a quote that is not closed at the end of its cell") from error
        if rows and self._is_footer(lines[-1], rows[-1]):
            del lines[-1], rows[-1]
        if rows:
            yield self._chunk(lines, rows, columns)

    def _is_footer(self, line: int, cells: list[str]) -> bool:
        """A spreadsheet's last row may hold totals, which would make a far outlier."""
        label = next(cell.strip() for cell in cells if cell.strip())
        if label == "```" or (len(self.names) > 1 and _TOTAL.fullmatch(label)):
            self.footer = f"The last line ({line:,}) starts with {label!r} and was passed over."
        return bool(self.footer)

    def _chunk(self, lines: list[int], rows: list[list[str]], columns: Sequence[int]) -> Chunk:
        width = len(self.names)
        damaged = {}
        for row, cells in enumerate(rows):
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    damaged[row] = "more cells than the header"
                cells += [""] * (width - len(cells))
        taken: list[Cells] = [[cells[column].strip() for cells in rows] for column in columns]
        return Chunk(lines, taken, damaged, "line", typed=False)


def _head(source: Source) -> list[str]:
    head: list[str] = []
    size = filled = 0
    for line in source.lines():
        head.append(line)
        size += len(line)
        filled += not line.startswith("#") and bool(line.strip(",; \t\r\n"))
        if (filled >= _HEAD_LINES or size > _HEAD_CHARACTERS) and filled >= 4:
            break
    return head
