"""Turns chunks of cells into points, and counts the rows that make none."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamproc.engine.messages import MAX_ID_BYTES
from streamproc.engine.space import Space
from streamproc.files.columns import Columns
from streamproc.files.kept import KeptReader, encode_kept
from streamproc.files.numbers import NumberReader
from streamproc.files.request import Request
from streamproc.files.source import FileError
from streamproc.files.spool import Rows
from streamproc.files.table import Cells, Chunk, Table
from streamproc.files.times import TimeReader
from streamproc.methods.arrays import Bools, Floats

JoinId = Callable[[Sequence[str]], str]


class Skipped:
    """The rows that make no point. Each counts once, for the first fault found in it."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def describe(self, most: int = 8) -> list[str]:
        common = self.counts.most_common()
        lines = [f"{count:,} with {reason}, first at {self.examples[reason]}" for reason, count in common[:most]]
        others = sum(count for _, count in common[most:])
        return [*lines, f"{others:,} for other reasons"] if others else lines


class RowReader:
    def __init__(
        self,
        table: Table,
        columns: Columns,
        numbers: NumberReader,
        request: Request,
        space: Space | None,
        join_id: JoinId,
    ) -> None:
        self.table, self.columns, self.numbers = table, columns, numbers
        self.space, self.join_id, self.prefix = space, join_id, request.id_prefix
        self.times = None if columns.time is None else TimeReader(table, columns.time, numbers, request.time_format)
        self.time_optional = request.time_optional
        self.kept = [
            KeptReader(column, NumberReader(table, request.decimal), is_id=column in columns.ids)
            for column in columns.kept.values()
        ]
        self.skipped = Skipped()
        self.undated = 0  # rows that make a point with no time
        self.count = 0

    def __iter__(self) -> Iterator[Rows]:
        numeric = [feature.column for feature in self.columns.features] + ([self.times.column] if self.times else [])
        wanted = [*self.columns.ids, *numeric, *self.columns.kept.values()]
        for chunk in self.table.chunks(wanted) if wanted else ():
            cells = dict(zip(wanted, chunk.columns, strict=True))
            self.numbers.learn({column: cells[column] for column in numeric}, chunk.file)
            yield self._read(chunk, cells)

    def _read(self, chunk: Chunk, cells: dict[int, Cells]) -> Rows:
        self._chunk = chunk
        self._usable = np.ones(len(chunk.places), np.bool_)
        self._skip_each(chunk.damaged)
        ids = self._ids(cells)
        vectors = self._vectors(cells)
        times = np.full(len(ids), np.nan)
        if self.times:
            column = self.times.column
            times = self.times.read(cells[column])
            times[np.isinf(times)] = np.nan
            if not self.time_optional:
                self._skip(np.isnan(times), f"no date or time in {self.table.name(column)}", cells[column])
        if self.space:
            self._skip_each(self.space.faults(vectors))
        self.count += len(ids)
        self.undated += int(np.isnan(times[self._usable]).sum())
        values = zip(*(reader.read(cells[reader.column], chunk) for reader in self.kept), strict=True)
        kept = [encode_kept(zip(self.columns.kept, row, strict=True)) for row in values]
        return Rows(ids, vectors, times, self._usable, kept)

    def _ids(self, cells: dict[int, Cells]) -> list[str]:
        if not self.columns.ids:
            return [f"{self.prefix}{self.count + row + 1}" for row in range(len(self._usable))]
        parts = [list(map(_id_text, cells[column])) for column in self.columns.ids]
        for column, texts in zip(self.columns.ids, parts, strict=True):
            self._skip(np.array([not text for text in texts]), f"no id in {self.table.name(column)}")
        ids = parts[0] if len(parts) == 1 else [self.join_id(fields) for fields in zip(*parts, strict=True)]
        sizes = np.array([self._size(row, name) for row, name in enumerate(ids)])
        self._skip(sizes > MAX_ID_BYTES, f"an id of over {MAX_ID_BYTES:,} bytes")
        return ids

    def _size(self, row: int, name: str) -> int:
        try:
            return len(name.encode())
        except UnicodeEncodeError as error:
            raise FileError(f"the id at {self._chunk.place(row)} is not valid Unicode text") from error

    def _vectors(self, cells: dict[int, Cells]) -> Floats:
        vectors = np.empty((len(self._usable), self.columns.dimensions))
        for (column, length), span in self.columns.spans().items():
            if length:
                vectors[:, span] = self.numbers.read_lists(column, cells[column], length)
            else:
                vectors[:, span.start] = self.numbers.read(column, cells[column])
            reason = f"no {f'list of {length} numbers' if length else 'number'} in {self.table.name(column)}"
            self._skip(~np.all(np.isfinite(vectors[:, span]), axis=1), reason, cells[column])
        return vectors

    def _skip_each(self, reasons: dict[int, str]) -> None:
        for reason in sorted(set(reasons.values())):
            faulty = np.zeros_like(self._usable)
            faulty[[row for row in reasons if reasons[row] == reason]] = True
            self._skip(faulty, f"a fault ({reason})")

    def _skip(self, faulty: Bools, reason: str, cells: Cells | None = None) -> None:
        rows = np.flatnonzero(faulty & self._usable)
        if len(rows):
            self._usable[rows] = False
            self.skipped.counts[reason] += len(rows)
            cell = None if cells is None else cells[rows[0]]
            shown = "" if cell is None or not str(cell) else f": {str(cell)[:40]!r}"
            self.skipped.examples.setdefault(reason, self._chunk.place(rows[0]) + shown)


def _id_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, list) or cell != cell:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    # Whole numbers turn into floats in any table whose column has a gap.
    return str(int(cell) if isinstance(cell, float | np.floating) and float(cell).is_integer() else cell)
