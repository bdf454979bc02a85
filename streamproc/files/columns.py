"""Which columns hold the id, the time and the features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamproc.files.lines import TEXT
from streamproc.files.numbers import NumberReader, is_blank, is_number, list_length
from streamproc.files.request import Request
from streamproc.files.source import FileError
from streamproc.files.table import CellValues, Table, listed, loose

TEXT_ADVICE = "--standardize reads categories, --text COLUMN prose, and --embedder log a log's lines"
_ENOUGH_CELLS = 50  # to tell what a column holds
_NOT_FEATURES = ("", "id", "time")  # an unnamed column is the row index that pandas or R wrote


class Feature(NamedTuple):
    column: int
    length: int | None = None  # of the list in each cell; None for one number

    @property
    def width(self) -> int:
        return self.length or 1


@dataclass(frozen=True)
class Columns:
    ids: list[int]
    time: int | None
    kept: dict[str, int]  # by the name that was asked for
    features: list[Feature]
    guessed: bool = False  # whether the features are simply all the numeric columns
    not_numeric: Sequence[int] = ()  # the columns that the guess left out for that reason
    text: Sequence[int] = ()
    groups: Sequence[int] = ()

    @property
    def dimensions(self) -> int:
        return sum(feature.width for feature in self.features)

    def spans(self) -> dict[Feature, slice]:
        """Where each feature lies in a vector."""
        ends = np.cumsum([feature.width for feature in self.features]).tolist()
        return {feature: slice(end - feature.width, end) for feature, end in zip(self.features, ends, strict=True)}


def choose_columns(table: Table, numbers: NumberReader, request: Request) -> Columns:
    ids = [table.find(name) for name in request.ids]
    time_name = request.time or next(filter(table.matches, request.likely_times), None)
    time = table.find(time_name) if time_name else None
    if request.ids_only:
        return Columns(ids, time, {}, [])
    kept = {name: table.find(name) for name in (*request.keep, *filter(table.matches, request.likely_keep))}
    text, groups = _text_columns(table, request), [table.find(name) for name in request.group_by]
    if ids and set(ids) <= set(groups):
        raise FileError("--id names only columns of --group-by, so each point would be a group of its own")
    if request.embeds:
        return Columns(ids, time, kept, [], text=text, groups=groups)
    if names := request.features or (all(map(table.matches, request.likely_features)) and request.likely_features):
        return Columns(ids, time, kept, _named_features(table, numbers, names), text=text, groups=groups)
    features, not_numeric = _guessed_features(table, numbers, [*ids, time, *text, *groups], request.as_cells)
    left_out = [column for column in not_numeric if column not in kept.values()]
    return Columns(ids, time, kept, features, guessed=True, not_numeric=left_out, text=text, groups=groups)


def _text_columns(table: Table, request: Request) -> list[int]:
    candidates = [request.likely_text, (TEXT,)] if request.embeds else [request.likely_text]
    names = request.text or next((each for each in candidates if each and all(map(table.matches, each))), ())
    if request.embeds and not names:
        raise FileError(f"name the columns to embed with --text. The columns are {listed(table.names_of())}")
    return [table.find(name) for name in names]


def _named_features(table: Table, numbers: NumberReader, names: Sequence[str]) -> list[Feature]:
    columns = [table.find(name) for name in names]
    if len(set(columns)) < len(columns):
        raise FileError(f"--features names one column twice: {listed(names)}")
    votes = _count_kinds(table, numbers, columns)
    return [next((kind for kind, _ in votes[column].most_common() if kind), Feature(column)) for column in columns]


def _guessed_features(
    table: Table, numbers: NumberReader, taken: Sequence[int | None], with_text: bool
) -> tuple[list[Feature], list[int]]:
    """The columns of mostly numbers or lists of them, or `with_text` all that hold anything, and the rest.

    A `vector` stands alone, as on the topic.
    """
    free = [column for column in range(len(table.names)) if column not in taken]
    votes = _count_kinds(table, numbers, [column for column in free if loose(table.names[column]) not in _NOT_FEATURES])
    kinds = {column: counts.most_common(1)[0][0] for column, counts in votes.items() if counts}
    features = [kind or Feature(column) for column, kind in kinds.items() if kind or with_text]
    if not features and next(table.chunks([0]), None):
        raise FileError(
            f"no column other than id and time holds numbers. The columns are {listed(table.names_of())}. {TEXT_ADVICE}"
        )
    vectors = [feature for feature in features if feature.length and loose(table.names[feature.column]) == "vector"]
    return vectors or features, sorted(votes.keys() - {feature.column for feature in features})


def _count_kinds(table: Table, numbers: NumberReader, columns: Sequence[int]) -> dict[int, Counter[Feature | None]]:
    """How many cells of each column are numbers, lists of each length, or text (None). Reads on while one is empty."""
    votes: dict[int, Counter[Feature | None]] = {column: Counter() for column in columns}
    for chunk in table.chunks(columns) if columns else ():
        cells = dict(zip(columns, chunk.columns, strict=True))
        undecided = {column: cells[column] for column in columns if votes[column].total() < _ENOUGH_CELLS}
        numbers.learn(undecided, chunk)
        for column in undecided:
            votes[column] += _vote(column, cells[column])
        if all(counts.total() >= _ENOUGH_CELLS for counts in votes.values()):
            break
    return votes


def _vote(column: int, cells: CellValues) -> Counter[Feature | None]:
    if isinstance(cells, np.ndarray):
        return Counter({Feature(column): int(np.isfinite(cells).sum())})
    filled = [cell for cell in cells if not is_blank(cell)]
    return Counter(_kind(column, cell) for cell in filled[:: 1 + len(filled) // (2 * _ENOUGH_CELLS)])


def _kind(column: int, cell: object) -> Feature | None:
    if length := list_length(cell):
        return Feature(column, length)
    return Feature(column) if is_number(cell) else None
