"""Parquet, through DuckDB. Queries name columns by position and the file by a fixed link, so no user text is SQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from streamproc.files.source import FileError, Source
from streamproc.files.table import CHUNK_CELLS, CellValues, Chunk, Table

_NUMBERS = ("boolean", "tinyint", "smallint", "integer", "bigint", "hugeint", "float", "double", "decimal")
_FROM = "FROM read_parquet($path, hive_partitioning = false)"


class Parquet(Table):
    def __init__(self, source: Source) -> None:
        self.progress = source.progress
        # DuckDB would take * or [ in the real name for a pattern.
        self.link = source.scratch / "input.parquet"
        self.link.symlink_to(source.plain_path().resolve())
        with self._query(f"SELECT * {_FROM} LIMIT 0") as result:
            fields = [(name, kind) for name, kind, *_ in result.description]
            self.rows: int = result.execute(f"SELECT count(*) {_FROM}", {"path": str(self.link)}).fetchall()[0][0]
        leaves = [leaf for at, (name, kind) in enumerate(fields, 1) for leaf in _leaves(name, f"#{at}", kind)]
        self.names = [name for name, _ in leaves]
        self.expressions = [expression for _, expression in leaves]
        self.filled = " OR ".join(f"#{at} IS NOT NULL" for at in range(1, len(fields) + 1))

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        wanted = ", ".join(self.expressions[column] for column in columns)
        done, step = 0, 256
        with self._query(f"SELECT {wanted} {_FROM} WHERE {self.filled}") as result:
            while rows := result.fetchmany(step):
                cells: list[CellValues] = list(zip(*rows, strict=True))
                yield Chunk(range(done + 1, done + len(rows) + 1), cells, {})
                done += len(rows)
                self.progress(done / self.rows)
                widths = (max(_width(cell) for cell in column[:16]) for column in cells)
                step = 1 + CHUNK_CELLS // max(sum(widths), 16)

    @contextmanager
    def _query(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "threads": "1"}
        try:
            with duckdb.connect(config={**offline}) as database:
                database.execute("SET allowed_paths = $paths", {"paths": [str(self.link), str(self.link.resolve())]})
                database.execute("SET enable_external_file_cache = false; SET enable_progress_bar = false")
                database.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
                yield database.execute(sql, {"path": str(self.link)})
        except duckdb.Error as error:
            raise FileError(f"the Parquet file cannot be read: {str(error).splitlines()[0]}") from error


def _leaves(name: str, expression: str, kind: Any) -> Iterator[tuple[str, str]]:
    """Each column's name and SQL. A struct's fields get dotted names; dates and the like come as text."""
    if kind.id == "struct":
        for at, (field, inner) in enumerate(kind.children, 1):
            yield from _leaves(f"{name}.{field}", f"struct_extract_at({expression}, {at})", inner)
    elif kind.id in ("list", "array"):
        yield name, expression if _is_number(kind.children[0][1]) else f"{expression}::VARCHAR[]"
    else:
        yield name, expression if _is_number(kind) else f"{expression}::VARCHAR"


def _is_number(kind: Any) -> bool:
    return bool(kind.id.removeprefix("u") in _NUMBERS)


def _width(cell: Any) -> int:
    return len(cell) if isinstance(cell, list) else 1
