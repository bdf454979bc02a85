"""Reads a whole file into a spool. Nothing is clustered or sent until all of it is known to be readable."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.files.columns import Columns, choose_columns
from streamproc.files.formats import open_files
from streamproc.files.numbers import NumberReader
from streamproc.files.request import Request
from streamproc.files.rows import JoinId, RowReader, Skipped
from streamproc.files.source import FileError, Progress
from streamproc.files.spool import Spool
from streamproc.files.table import Table, listed


@dataclass(frozen=True)
class Points:
    table: Table
    columns: Columns
    spool: Spool
    skipped: Skipped
    undated: int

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


@contextmanager
def read_points(
    request: Request, settings: Settings, join_id: JoinId, progress: Progress = lambda share: None
) -> Iterator[Points]:
    """The spool lasts as long as the context. Raises FileError, or OSError if the file cannot be opened."""
    with TemporaryDirectory(prefix="streamproc-") as scratch:
        expected = {"id", request.time or "time", *request.ids, *request.features}
        table = open_files(request.files, expected, Path(scratch), progress)
        numbers = NumberReader(table, request.decimal)
        columns = choose_columns(table, numbers, request)
        reader = RowReader(table, columns, numbers, request, _space(table, columns, settings), join_id)
        spool = Spool(Path(scratch), columns.dimensions)
        for rows in reader:
            spool.append(rows)
        yield Points(table, columns, spool, reader.skipped, reader.undated)


def _space(table: Table, columns: Columns, settings: Settings) -> Space | None:
    try:
        return Space(settings, columns.dimensions) if columns.features else None
    except ValueError as error:
        names = listed(table.names_of([feature.column for feature in columns.features]))
        raise FileError(f"{error}. The features are {names}; --features chooses others") from error
