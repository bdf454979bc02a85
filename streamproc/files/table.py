"""What every format is read as: named columns, in chunks of rows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamproc.files.source import FileError

CHUNK_CHARACTERS = 1_000_000
CHUNK_CELLS = 200_000

CellValues = Sequence[Any] | NDArray[Any]  # texts, numbers, lists of numbers, or None


class Chunk(NamedTuple):
    places: Sequence[int]  # the line or row number of each row, for messages
    columns: list[CellValues]
    damaged: dict[int, str]  # rows that could not be split into cells, each with the reason
    unit: str = "row"  # what `places` counts
    typed: bool = True  # false if the format has only text, so that a text may stand for a number
    file: str = ""  # if there are several
    part: "Table | None" = None  # that file by itself

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]:,}" + (self.file and f" of {self.file}")


class Table:
    names: list[str]  # "" for a column that the header leaves unnamed
    separator = ""

    @property
    def notes(self) -> list[str]:
        """What was assumed or passed over, for the user. Complete after one pass."""
        return []

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        """One pass over these columns. Wholly empty rows are left out. Passes may overlap."""
        raise NotImplementedError

    def name(self, column: int) -> str:
        """Fit to print: a line break or an escape code in a header does not reach the terminal."""
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", self.names[column]) or _numbered(column)

    def handle(self, column: int) -> str:
        """What to call the column in --features, where a name cannot hold a comma or stand for two."""
        name = self.name(column)
        return _numbered(column) if "," in name or self.matches(name) != [column] else name

    def matches(self, name: str) -> list[int]:
        """The columns of this very name; else those that differ from it in case or spacing; else by position."""
        columns = range(len(self.names))
        return (
            [column for column in columns if self.names[column] == name]
            or [column for column in columns if loose(self.names[column]) == loose(name)]
            or [column for column in columns if _numbered(column) == name]
        )

    def find(self, name: str) -> int:
        found = self.matches(name)
        if not found:
            raise FileError(f"there is no column {name!r}. The columns are {listed(self.names_of())}")
        if len(found) > 1:
            raise FileError(f"{len(found)} columns are named {name!r}: call them {listed(list(map(_numbered, found)))}")
        return found[0]

    def names_of(self, columns: Sequence[int] | None = None) -> list[str]:
        return [self.name(column) for column in (range(len(self.names)) if columns is None else columns)]


def numbered_names(count: int) -> list[str]:
    return list(map(_numbered, range(count)))


def _numbered(column: int) -> str:
    return f"column{column + 1}"


def loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).removeprefix("# ").strip().casefold())


def listed(names: Sequence[str], most: int = 24) -> str:
    shown = [name[:60] for name in names]
    if len(shown) > most:
        shown = [*shown[: most // 2], f"... {shown[-1]} ({len(names):,} in all)"]
    return ", ".join(shown)
