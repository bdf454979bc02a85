"""JSON Lines. Nested fields become columns with dotted names, and a line that is a bare list is a `vector`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import countOf
from typing import Any

from streamproc.files.lists import read_json
from streamproc.files.source import FileError, Source
from streamproc.files.table import CHUNK_CHARACTERS, CellValues, Chunk, Table

_NAMING_CHUNKS = 4  # the fields of this many chunks make the columns
_MAX_COLUMNS = 10_000

JsonObject = dict[str, Any]


class JsonLines(Table):
    def __init__(self, source: Source) -> None:
        self.source = source
        head = islice(self._groups(), _NAMING_CHUNKS)
        self.names = list({name: None for group in head for record in group.values() for name in record or ()})
        if not self.names:
            raise FileError(
                "no line is a JSON object or a list of numbers. If the file is one JSON array, "
                "turn it into JSON Lines with: jq -c '.[]'"
            )
        if len(self.names) > _MAX_COLUMNS:
            raise FileError(f"the lines have {len(self.names):,} different fields, and the limit is {_MAX_COLUMNS:,}")

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        names = [self.names[column] for column in columns]
        for group in self._groups():
            records = list(group.values())
            damaged = {row: "broken JSON" for row, record in enumerate(records) if record is None}
            cells: list[CellValues] = [[record and record.get(name) for record in records] for name in names]
            yield Chunk(list(group), cells, damaged, "line")

    def _groups(self) -> Iterator[dict[int, JsonObject | None]]:
        """Records by line number; None for a broken one."""
        group: dict[int, JsonObject | None] = {}
        size = 0
        for number, line in enumerate(self.source.lines(), 1):
            record = {} if is_filler(line) else _record(line)
            if record is not None and countOf(record.values(), None) == len(record):
                continue
            group[number] = record
            size += len(line)
            if size > CHUNK_CHARACTERS:
                yield group
                group, size = {}, 0
        if group:
            yield group


def is_filler(line: str) -> bool:
    return line.isspace() or line.startswith(("//", "#", "```"))


def _record(line: str) -> JsonObject | None:
    try:
        value = read_json(line)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value[:1]):
            return {"vector": value} if value else {}
        return _flatten(value) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


def _flatten(record: JsonObject) -> JsonObject:
    if dict not in map(type, record.values()):
        return record
    for name in [name for name, value in record.items() if isinstance(value, dict)]:
        record.update({f"{name}.{inner}": value for inner, value in _flatten(record.pop(name)).items()})
    return record
