"""Several files, or the parts in a folder, as one table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streamproc.files.source import FileError
from streamproc.files.table import Chunk, Table, listed, loose

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class FilePart(NamedTuple):
    file: str
    partition: dict[str, str | None]  # the columns that folders such as year=2020 stand for


def find_parts(name: str) -> list[FilePart]:
    """The file itself, or a folder's files in the order of their names, with part-2 before part-10."""
    folder = Path(name)
    if name == "-" or not folder.is_dir():
        return [FilePart(name, {})]
    if (folder / "_delta_log").exists():
        raise FileError(f"{name} is a Delta table, whose parts include deleted rows. Export it as Parquet")
    if parts := list(_parts_in(folder, {})):
        return parts
    raise FileError(f"the folder {name} holds no file with data")


def _parts_in(folder: Path, partition: dict[str, str | None]) -> Iterator[FilePart]:
    for path in sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), path.name)):
        column, equals, value = map(unquote, path.name.partition("="))
        if path.name.startswith((".", "_")) and not (equals and path.is_dir()):  # _SUCCESS, _temporary, checksums
            continue
        if path.is_dir():
            yield from _parts_in(path, partition | ({column: None if value == _NO_VALUE else value} if equals else {}))
        elif path.stat().st_size:
            yield FilePart(str(path), partition)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Adds the file's name to a FileError that lacks it."""
    try:
        yield
    except FileError as error:
        raise FileError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from error


class Joined(Table):
    """The parts one after another. Columns are matched by name, and are empty in a part that lacks them."""

    def __init__(self, parts: Sequence[FilePart], tables: Sequence[Table]) -> None:
        self.parts, self.tables = parts, tables
        names = [[*table.names, *_added(part, table)] for part, table in zip(parts, tables, strict=True)]
        self.positions = list(map(_positions, names))
        first: dict[tuple[str, int], str] = {}
        for own, positions in zip(names, self.positions, strict=True):
            first |= {key: own[column] for key, column in positions.items() if key not in first}
        self.keys, self.names = list(first), list(first.values())

    @property
    def notes(self) -> list[str]:
        files = defaultdict(list)
        for part, table, positions in zip(self.parts, self.tables, self.positions, strict=True):
            lacking = self.names_of([column for column, key in enumerate(self.keys) if key not in positions])
            for note in table.notes + ([f"There is no column {listed(lacking)}."] if lacking else []):
                files[note].append(part.file)
        count = [f"Read {len(self.parts):,} files as one table."] if len(self.parts) > 1 else []
        return count + [f"{listed(names, 4)}: {note}" for note, names in files.items()]

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        for part, table, positions in zip(self.parts, self.tables, self.positions, strict=True):
            wanted = [positions.get(self.keys[column], -1) for column in columns]
            stored = [column for column in wanted if 0 <= column < len(table.names)] or [0]
            constants = dict(enumerate(_added(part, table).values(), len(table.names)))
            with naming(part.file):
                for chunk in table.chunks(stored):
                    found, rows = dict(zip(stored, chunk.columns, strict=True)), len(chunk.places)
                    cells = [found[at] if at in found else [constants.get(at)] * rows for at in wanted]
                    yield chunk._replace(columns=cells, file=part.file, part=table)


def _added(part: FilePart, table: Table) -> dict[str, str | None]:
    return {name: value for name, value in part.partition.items() if name not in table.names}


def _positions(names: Sequence[str]) -> dict[tuple[str, int], int]:
    """Each column by its name, and by how many before it have that name."""
    seen: Counter[str] = Counter()
    positions = {}
    for column, name in enumerate(map(loose, names)):
        positions[name, seen[name]] = column
        seen[name] += 1
    return positions
