"""A table's cells before anything is known of its columns."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from streamproc.kernels.arrays import Floats

BLANKS = frozenset(["", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"])
TRUTHS = {"true": 1.0, "false": 0.0}
MAX_WORD_CHARACTERS = 100

Words = dict[int, str]  # the cells of one row that hold text, by column


class Cells(NamedTuple):
    numbers: Floats  # NaN for a gap, and for text
    words: Sequence[Words | None]

    @classmethod
    def of_columns(cls, columns: Sequence[Any], count: int) -> Self:
        """From arrays or lists of `count` values. None and NaN are gaps, and text that spells a number is one."""
        numbers = np.empty((count, len(columns)))
        words: list[Words | None] = [None] * count
        for place, column in enumerate(columns):
            if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
                numbers[:, place] = column
                continue
            with suppress(OverflowError):
                if set(map(type, column)) <= {float, int, bool, type(None)}:
                    numbers[:, place] = column
                    continue
            texts = ["" if value is None else str(value).strip() for value in column]
            spelled = {text: _number(text) for text in set(texts)}
            numbers[:, place] = list(map(spelled.__getitem__, texts))
            rows = [row for row in np.flatnonzero(np.isnan(numbers[:, place])).tolist() if column[row] == column[row]]
            add_words(words, rows, place, list(map(texts.__getitem__, rows)))
        return cls(numbers, words)

    def texts(self, columns: Sequence[int]) -> list[list[str]]:
        """The cells of these columns as categories, which are empty for a gap."""
        # Row by row, and with one object for equal texts, as the rows of a wide table are far larger than the cache.
        blanks = [""] * len(columns)
        rows = [list(map(sys.intern, map(words.get, columns, blanks))) if words else blanks for words in self.words]
        found = [list(texts) for texts in zip(*rows, strict=True)] or [[] for _ in columns]
        for texts, numbers in zip(found, self.numbers[:, columns].T, strict=True):
            numbered = np.flatnonzero(~np.isnan(numbers))
            for row, number in zip(numbered.tolist(), numbers[numbered].tolist(), strict=True):
                texts[row] = f"{number:.15g}"
        return found

    def count_words(self) -> Counter[int]:
        """How many cells of each column hold text that is no word for a gap."""
        counts: Counter[int] = Counter()
        for (column, word), count in Counter(chain.from_iterable(map(dict.items, filter(None, self.words)))).items():
            counts[column] += count * (word.lower() not in BLANKS)
        return counts


def add_words(words: list[Words | None], rows: Sequence[int], column: int, texts: Sequence[str]) -> None:
    stored = {text: text[:MAX_WORD_CHARACTERS].encode(errors="replace").decode() for text in set(texts)}
    for row, text in zip(rows, map(stored.__getitem__, texts), strict=True):
        if text:
            if (own := words[row]) is None:
                words[row] = own = {}
            own[column] = text


def _number(text: str) -> float:
    with suppress(ValueError):
        if "_" not in text:  # Python reads 1_0 as 10
            return float(text)
    return TRUTHS.get(text.lower(), math.nan)
