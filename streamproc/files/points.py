"""Makes points of a table's rows, and counts the rows that make none."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from streamproc.encoders.tables.cells import Cells, Words, add_words
from streamproc.encoders.tables.learning import learn
from streamproc.encoders.tables.schema import Choice, Schema
from streamproc.engine.messages import MAX_GROUP_BYTES, MAX_ID_BYTES
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.spelling import join_ids
from streamproc.files.columns import choose_columns
from streamproc.files.formats import open_files
from streamproc.files.groups import GroupLimits
from streamproc.files.kept import KeptReader, encode_kept
from streamproc.files.numbers import NumberReader, is_blank
from streamproc.files.request import Request
from streamproc.files.source import FileError, OnProgress
from streamproc.files.spool import Spool, SpoolBatch
from streamproc.files.table import CellValues, Chunk, Table, listed
from streamproc.files.times import TimeReader
from streamproc.kernels.arrays import Bools, Floats


@contextmanager
def read_points(
    request: Request, settings: Settings, progress: OnProgress = lambda share: None
) -> Iterator["FilePoints"]:
    """Reads every row into a spool that lasts as long as the context. Raises FileError or OSError."""
    with TemporaryDirectory(prefix="streamproc-") as scratch:
        expected = {"id", request.time or "time", *request.ids, *request.features, *request.text, *request.likely_text}
        table = open_files(request.files, {*expected, *request.group_by}, Path(scratch), progress, request.may_be_lines)
        points = FilePoints(table, request, Path(scratch))
        points.read(settings)
        if request.choices is not None and points.usable:
            schema = points.learn(request.choices)
            if any(schema.columns[place].kind != "category" for place in points.worded):
                points = FilePoints(table, request, Path(mkdtemp(dir=scratch)))
                points.read(replace(settings, schema=schema))  # again, to skip those rows and say where they are
            points.schema = schema
        yield points


class FilePoints:
    def __init__(self, table: Table, request: Request, scratch: Path) -> None:
        self.table, self._request = table, request
        self._numbers = NumberReader(table, request.decimal)
        self.columns = choose_columns(table, self._numbers, request)
        self.spool = Spool(scratch, self.columns.dimensions)
        self.skipped = Skipped()
        self.undated = 0  # rows that make a point with no time
        self.worded: set[int] = set()  # the dimensions that have held text
        self.groups: Collection[str] = ()  # of the usable rows
        self.refused = 0  # rows, by the groups' limits
        self.schema: Schema | None = None  # if one was learnt from the file

    @property
    def usable(self) -> int:
        return self.spool.count - self.skipped.counts.total()

    @property
    def feature_names(self) -> list[str]:
        return self.table.names_of([feature.column for feature in self.columns.features])

    @property
    def axis_names(self) -> list[str]:
        """One name for each dimension."""
        return [
            name if feature.length is None else f"{name}[{item}]"
            for name, feature in zip(self.feature_names, self.columns.features, strict=True)
            for item in range(feature.width)
        ]

    def learn(self, choices: Mapping[str, Choice]) -> Schema:
        """From the rows that were read. A choice may spell its column as --features may."""
        names = self.axis_names
        named = {
            name if name in names else self.table.name(self.table.find(name)): each for name, each in choices.items()
        }
        return learn(self.spool.sample_cells(only_usable=True), names, named)

    def read(self, settings: Settings) -> None:
        """Fill the spool."""
        table, columns, request = self.table, self.columns, self._request
        try:
            space = Space(settings, columns.dimensions) if columns.features else None
        except ValueError as error:
            names = listed(self.feature_names)
            if columns.guessed and (lacking := [name for name in request.likely_features if not table.matches(name)]):
                names += f", because the file lacks the workers' {listed(lacking)}"
            raise FileError(f"{error}. The features are {names}; --features chooses others") from error
        clock = None if columns.time is None else TimeReader(table, columns.time, self._numbers, request.time_format)
        naming, limits = [*columns.ids, *columns.groups], GroupLimits(request, settings)
        self.groups = limits.names
        kept = [KeptReader(at, NumberReader(table, request.decimal), at in naming) for at in columns.kept.values()]
        numeric = [feature.column for feature in columns.features] + ([clock.column] if clock else [])
        wanted = [*naming, *numeric, *columns.kept.values(), *columns.text]
        for chunk in table.chunks(wanted) if wanted else ():
            cells = dict(zip(wanted, chunk.columns, strict=True))
            self._numbers.learn({column: cells[column] for column in numeric}, chunk)
            usable = self.skipped.begin(chunk)
            groups = self._names("group", columns.groups, cells, MAX_GROUP_BYTES) if columns.groups else []
            groups = list(_texts_of(groups))
            ids, vectors = self._ids(cells, len(usable)), self._vectors(cells, len(usable))
            times = clock.read(cells[clock.column]) if clock else np.full(len(ids), np.nan)
            if clock and not request.time_optional:
                self.skipped.add(np.isnan(times), f"no date or time in {table.name(clock.column)}", cells[clock.column])
            words = self._words(cells, vectors) if request.as_cells else []
            if settings.schema and space:
                rows = settings.schema.read(Cells(vectors, words))
                self.skipped.add_faults(space.faults(rows.vectors) | rows.faults)
            elif space:
                self.skipped.add_faults(space.faults(np.where(np.isnan(vectors), 1, vectors) if words else vectors))
            texts = self._texts(cells)
            if groups:
                self.skipped.add_each(refusals := limits.refusals(ids, groups, usable))
                self.refused += len(refusals)
            self.undated += int(np.isnan(times[usable]).sum())
            values = zip(*(reader.read(cells[reader.column], chunk) for reader in kept), strict=True)
            fields = [encode_kept(zip(columns.kept, row, strict=True)) for row in values]
            self.spool.append(SpoolBatch(ids, vectors, times, usable, fields, texts, words, groups))

    def _ids(self, cells: dict[int, CellValues], rows: int) -> list[str]:
        if not self.columns.ids:
            prefix, first = self._request.id_prefix, self.spool.count + 1
            return [f"{prefix}{number}" for number in range(first, first + rows)]
        return self._names("id", self.columns.ids, cells, MAX_ID_BYTES)

    def _names(self, kind: str, columns: Sequence[int], cells: dict[int, CellValues], most_bytes: int) -> list[str]:
        """Each row's id or group."""
        parts = [_id_texts(cells[column]) for column in columns]
        for column, texts in zip(columns, parts, strict=True):
            if not all(texts):
                self.skipped.add(np.array([not text for text in texts]), f"no {kind} in {self.table.name(column)}")
        names = join_ids(parts)
        try:
            sizes = np.fromiter(map(len, map(str.encode, names)), np.int64, len(names))
        except UnicodeEncodeError as error:
            place = self.skipped.chunk.place(names.index(error.object))
            raise FileError(f"the {kind} at {place} is not valid Unicode text") from error
        self.skipped.add(sizes > most_bytes, f"{'an id' if kind == 'id' else 'a group'} of over {most_bytes:,} bytes")
        return names

    def _vectors(self, cells: dict[int, CellValues], rows: int) -> Floats:
        vectors = np.empty((rows, self.columns.dimensions))
        for (column, length), span in self.columns.spans().items():
            if length:
                vectors[:, span] = self._numbers.read_lists(column, cells[column], length)
            else:
                vectors[:, span.start] = self._numbers.read(column, cells[column])
            if self._request.as_cells and not length:
                continue
            reason = f"no {f'list of {length} numbers' if length else 'number'} in {self.table.name(column)}"
            self.skipped.add(~np.all(np.isfinite(vectors[:, span]), axis=1), reason, cells[column])
        return vectors

    def _words(self, cells: dict[int, CellValues], vectors: Floats) -> list[Words | None]:
        words: list[Words | None] = [None] * len(vectors)
        for (column, length), span in self.columns.spans().items():
            rows = [] if length else np.flatnonzero(np.isnan(vectors[:, span.start])).tolist()
            odd = list(map(cells[column].__getitem__, rows))
            add_words(words, rows, span.start, list(map(str.strip, _texts_of(odd))))
            if span.start not in self.worded and not all(map(is_blank, odd)):
                self.worded.add(span.start)
        wordless = np.array([not row or not "".join(row.values()).strip("-.?") for row in words])  # "NA" may be one
        self.skipped.add(np.isnan(vectors).all(axis=1) & wordless, "none of the features")
        return words

    def _texts(self, cells: dict[int, CellValues]) -> list[list[str]]:
        rows = list(map(list, zip(*(_texts_of(cells[column]) for column in self.columns.text), strict=True)))
        if self._request.embeds and rows:
            blank = np.array([not "".join(row).strip() for row in rows])
            self.skipped.add(blank, f"no text in {listed(self.table.names_of(self.columns.text))}")
        return rows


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

    def begin(self, chunk: Chunk) -> Bools:
        """Which of the next rows are usable. `add` strikes rows out of this array."""
        self.chunk, self._usable = chunk, np.ones(len(chunk.places), np.bool_)
        self.add_faults(chunk.damaged)
        return self._usable

    def add_faults(self, reasons: dict[int, str]) -> None:
        self.add_each({row: f"a fault ({reason})" for row, reason in reasons.items()})

    def add_each(self, reasons: dict[int, str]) -> None:
        for reason in sorted(set(reasons.values())):
            faulty = np.zeros_like(self._usable)
            faulty[[row for row in reasons if reasons[row] == reason]] = True
            self.add(faulty, reason)

    def add(self, faulty: Bools, reason: str, cells: CellValues | None = None) -> None:
        rows = np.flatnonzero(faulty & self._usable)
        if len(rows):
            self._usable[rows] = False
            self.counts[reason] += len(rows)
            cell = None if cells is None else cells[rows[0]]
            shown = "" if cell is None or not str(cell) else f": {str(cell)[:40]!r}"
            self.examples.setdefault(reason, self.chunk.place(rows[0]) + shown)


def _texts_of(cells: CellValues) -> Sequence[str]:
    """`_text` of each cell. Most columns need no change."""
    with suppress(TypeError):
        if (joined := "".join(cells)).isascii() and "\r" not in joined:
            return list(cells)
    return list(map(_text, cells))


def _text(cell: Any) -> str:
    """With one spelling of accents and line breaks, however the file was saved. JSON can spell half a character."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).replace("\r\n", "\n").encode(errors="replace").decode()
    return str(cell) if isinstance(cell, list) else _id_text(cell)


def _id_texts(cells: CellValues) -> list[str]:
    kinds = set(map(type, cells))
    return list(cells if kinds == {str} else map(str if kinds == {int} else _id_text, cells))


def _id_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, list) or cell != cell:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    # Whole numbers turn into floats in any table whose column has a gap.
    return str(int(cell) if isinstance(cell, float | np.floating) and float(cell).is_integer() else cell)
