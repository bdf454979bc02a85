"""What every format is read as: named columns, in chunks of rows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamproc.files.source import FileError

CHUNK_CHARACTERS = 1_000_000
CHUNK_CELLS = 200_000

Cells = Sequence[Any] | NDArray[Any]  # texts, numbers, lists of numbers, or None


class Chunk(NamedTuple):
    places: Sequence[int]  # the line or row number of each row, for messages
    columns: list[Cells]
    damaged: dict[int, str]  # rows that could not be split into cells, each with the reason


class Table:
    names: list[str]  # "" for a column that the header leaves unnamed
    notes: list[str]  # what was assumed or passed over, for the user; complete after one pass
    unit = "row"  # what `Chunk.places` counts
    separator = ""

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        """One pass over these columns. Wholly empty rows are left out. Passes may overlap."""
        raise NotImplementedError

    def name(self, column: int) -> str:
        return self.names[column] or f"column{column + 1}"

    def matches(self, name: str) -> list[int]:
        """The columns of this very name, or else those that differ from it in case or spacing."""
        exact = [column for column in range(len(self.names)) if self.name(column) == name]
        return exact or [column for column, own in enumerate(self.names) if own and loose(own) == loose(name)]

    def find(self, name: str) -> int:
        found = self.matches(name)
        if not found:
            raise FileError(f"there is no column {name!r}. The columns are {listed(self.names_of())}")
        if len(found) > 1:
            raise FileError(f"{len(found)} columns are named {name!r}: rename all but one")
        return found[0]

    def names_of(self, columns: Sequence[int] | None = None) -> list[str]:
        return [self.name(column) for column in (range(len(self.names)) if columns is None else columns)]


def numbered_names(count: int) -> list[str]:
    return [f"column{number}" for number in range(1, count + 1)]


def loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).removeprefix("# ").strip().casefold())


def listed(names: Sequence[str], most: int = 24) -> str:
    shown = [name[:60] for name in names]
    if len(shown) > most:
        shown = [*shown[: most // 2], f"... {shown[-1]} ({len(names):,} in all)"]
    return ", ".join(shown)
