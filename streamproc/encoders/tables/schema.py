"""What `standardize` has learnt of a table. It is a fixed setting, and so is stored."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Literal, NamedTuple, cast, get_args

import msgspec
import numpy as np

from streamproc.encoders.tables.cells import BLANKS, Cells
from streamproc.errors import UserError
from streamproc.kernels.arrays import Floats

Kind = Literal["number", "log", "category"]
UNKNOWN = -1  # the number of a category that was rare or absent when the schema was learnt
_CATEGORIES_SHOWN, _COLUMNS_SHOWN = 6, 40


class Choice(NamedTuple):
    """The user's own, for one column."""

    kind: Kind
    weight: float | None = None


def parse_choices(given: Mapping[str, str]) -> dict[str, Choice]:
    """From values such as `category:2`. Raises UserError."""
    choices = {}
    for name, text in given.items():
        kind, colon, number = str(text).strip().lower().partition(":")
        try:
            weight = float(number) if colon else None
        except ValueError:
            weight = math.nan
        if kind not in get_args(Kind) or not (weight is None or 0 < weight < math.inf):
            raise UserError(
                f"the column {name} must be number, log or category, with any :WEIGHT above 0, not {text!r}"
            )
        choices[str(name)] = Choice(cast(Kind, kind), weight)
    return choices


class Column(msgspec.Struct, frozen=True):
    name: str
    kind: Kind
    weight: float = 1.0  # lower for one with few values that the other columns do not bear out
    chosen: bool = False  # the user gave the weight, so a category counts in full
    center: float = 0.0  # this and the next are of the logarithm under `log`
    scale: float = 1.0
    knee: float = 1.0  # below it the logarithm turns into a straight line through 0
    is_count: bool = False  # whole numbers, which are spread over their steps, as those would pass for empty space
    categories: tuple[str, ...] = ()  # each as its `category_key`, the commonest first
    shares: tuple[float, ...] = ()

    def __str__(self) -> str:
        weight = f", with weight {self.weight:g}" if self.chosen else ""
        if self.kind != "category":
            if not self.chosen and self.weight < 1:
                weight = (
                    f", with weight {self.weight:.2f}: its few values count as far as they go with the other columns"
                )
            what = "its logarithm, as it is skewed" if self.kind == "log" else f"a number, divided by {self.scale:.3g}"
            return f"{self.name}: {what}{weight}"
        if not self.weight:
            why = "it goes with no other column" if len(self.categories) > 1 else "it has no two common values"
            return f"{self.name}: a category, which does not count, as {why}"
        shown = ", ".join(repr(category) for category in self.categories[:_CATEGORIES_SHOWN])
        more = ", ..." if len(self.categories) > _CATEGORIES_SHOWN else ""
        return f"{self.name}: a category ({shown}{more}){weight}"


class Rows(NamedTuple):
    vectors: Floats  # a number a column: NaN for a gap, and a category's place in `Column.categories`, or UNKNOWN
    captions: list[str] | None  # a JSON object with each row's categories, if the table has any
    faults: dict[int, str]


class Schema(msgspec.Struct, frozen=True):
    """The *features* are the standardized numbers, and then a centred indicator for each category that counts."""

    columns: tuple[Column, ...]
    factors: bytes = b""  # float32, a row a feature; times its own transpose, it is about their covariance
    mixing: bytes = b""  # float32, a row a feature, and a column for each dimension that stands for the categories
    blurs: tuple[float, ...] = ()  # the width that each of those dimensions is spread over

    def read(self, cells: Cells) -> Rows:
        """The rows as vectors in the user's units. Text where a number belongs is a fault."""
        vectors, faults = cells.numbers.copy(), {}
        is_number = np.array([column.kind != "category" for column in self.columns])
        for row, place in np.argwhere(np.isnan(vectors) & is_number).tolist():
            if (cells.words[row] or {}).get(place, "").lower() not in BLANKS:
                faults[row] = f'"{self.columns[place].name}" is text, but was learnt as a number'
        named: dict[str, list[str]] = {}
        categorical = np.flatnonzero(~is_number).tolist()
        for place, texts in zip(categorical, cells.texts(categorical), strict=True) if categorical else ():
            named[self.columns[place].name] = texts
            vectors[:, place] = category_numbers(self.columns[place], texts)
        if not named:
            return Rows(vectors, None, faults)
        rows = zip(*named.values(), strict=True)
        present = (dict(compress(zip(named, row, strict=True), row)) for row in rows)
        return Rows(vectors, [msgspec.json.encode(each).decode() if each else "" for each in present], faults)

    def described(self) -> list[str]:
        """A line for each column, or in a wide table for each that is no plain number."""
        if len(self.columns) <= _COLUMNS_SHOWN:
            return list(map(str, self.columns))
        special = [str(column) for column in self.columns if column.kind != "number" or column.chosen]
        plain = len(self.columns) - len(special)
        return special + [f"{plain:,} columns: numbers, each divided by its standard deviation"] * bool(plain)

    def follows(self, choices: Mapping[str, Choice]) -> bool:
        """Whether it has all of these."""
        own = {column.name: column for column in self.columns}
        return all(
            name in own and kind == own[name].kind and weight == (own[name].weight if own[name].chosen else None)
            for name, (kind, weight) in choices.items()
        )


def category_key(text: str) -> str:
    """What the spellings of one category share."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def category_numbers(column: Column, texts: Iterable[str]) -> Floats:
    texts = list(texts)
    places = {"": math.nan} | {category: place for place, category in enumerate(column.categories)}
    numbers = {text: places.get(category_key(text), UNKNOWN) for text in set(texts)}
    return np.fromiter(map(numbers.__getitem__, texts), np.float64, len(texts))
