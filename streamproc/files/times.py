"""The spellings of a time that only files have: day and month in either order, words, and a spreadsheet's days."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from streamproc.engine.epochs import epoch_seconds, iso_seconds
from streamproc.files.numbers import NumberReader
from streamproc.files.request import TimeFormat
from streamproc.files.source import FileError
from streamproc.files.table import CellValues, Table
from streamproc.kernels.arrays import Floats

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
_DATE_SIGN = re.compile(r"\d[-/:T]|[A-Za-z]{3}|\.\s?\d+\.")
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_YEARS = (32_874, 54_789)  # 1990 to 2050


class TimeReader:
    """Turns the cells of one column into seconds, with NaN for all that is no time.

    Where one cell has two readings, it looks ahead through the file for a cell that has only one.
    """

    def __init__(self, table: Table, column: int, numbers: NumberReader, given: TimeFormat | None) -> None:
        self.table = table
        self.column = column
        self.numbers = numbers
        self.given = given

    def read(self, cells: CellValues) -> Floats:
        dates = {text: self._from_date(text) for text in set(filter(_is_date, cells))}
        seconds = np.array([dates.get(cell, math.nan) if isinstance(cell, str) else math.nan for cell in cells])
        if (others := np.isnan(seconds)).any():
            seconds[others] = self._from_numbers(self._numbers_in(cells))[others]
        return np.where(np.isinf(seconds), np.nan, seconds)

    def _numbers_in(self, cells: CellValues) -> Floats:
        plain = cells if isinstance(cells, np.ndarray) else [cell if _is_count(cell) else None for cell in cells]
        return self.numbers.read(self.column, plain)

    def _from_numbers(self, numbers: Floats) -> Floats:
        if self.given == TimeFormat.SECONDS or not np.isfinite(numbers).any():
            return numbers
        if self.given == TimeFormat.SPREADSHEET:
            return (numbers - _SPREADSHEET_1970) * 86_400
        low, high = self._range
        if _SPREADSHEET_YEARS[0] <= low <= high <= _SPREADSHEET_YEARS[1]:
            raise self._ambiguous(f"{low:g}", "seconds or a spreadsheet's days", "spreadsheet", "seconds")
        if all(math.isfinite(_from_digits(number)) for number in (low, high)):
            return np.array([_from_digits(number) for number in numbers.tolist()])
        return epoch_seconds(numbers)

    def _from_date(self, text: str) -> float:
        seconds = iso_seconds(text)
        if math.isnan(seconds) and (found := _DAY_AND_MONTH.match(text)):
            year, month, day = self._in_order(found)
            if len(year) == 2:
                year = ("19" if int(year) >= 69 else "20") + year  # as strptime has it
            text = f"{year}-{month:0>2}-{day:0>2}{text[found.end() :]}"
            if int(month) > 12:
                return math.nan
            seconds = iso_seconds(text)
        return _from_words(text) if math.isnan(seconds) else seconds

    def _in_order(self, found: re.Match[str]) -> tuple[str, str, str]:
        """Year, month and day."""
        first, mark, second, last = found.groups()
        if self.given == TimeFormat.YEAR_FIRST and len(last) == 2:
            return first, second, last
        if self.given in (TimeFormat.DAY_FIRST, TimeFormat.MONTH_FIRST):
            day_first = self.given == TimeFormat.DAY_FIRST
        elif mark == "-" and len(last) == 2 and int(last) <= 31:
            raise self._ambiguous(found.string, "in any order", "year-first", "day-first", "month-first")
        else:
            day_first = first == second or mark == "." or self._day_first_shown
        return (last, second, first) if day_first else (last, first, second)

    @cached_property
    def _day_first_shown(self) -> bool:
        doubtful = ""
        for cells in self._whole_column():
            dates = [found for cell in cells if isinstance(cell, str) and (found := _DAY_AND_MONTH.match(cell))]
            day_first = sum(int(found[1]) > 12 for found in dates)
            month_first = sum(int(found[3]) > 12 for found in dates)
            if day_first != month_first:
                return day_first > month_first
            doubtful = doubtful or next((found.string for found in dates if found[1] != found[3]), "")
        raise self._ambiguous(doubtful, "day first or month first", "day-first", "month-first")

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least and greatest number, as far as it takes to rule out spreadsheet days and dates as digits."""
        low, high = math.inf, -math.inf
        for cells in self._whole_column():
            numbers = self._numbers_in(cells)
            finite = np.isfinite(numbers)
            low, high = numbers.min(initial=low, where=finite), numbers.max(initial=high, where=finite)
            if low < _SPREADSHEET_YEARS[0] or (high > _SPREADSHEET_YEARS[1] and math.isnan(_from_digits(high))):
                break
        return low, high

    def _whole_column(self) -> Iterator[CellValues]:
        return (chunk.columns[0] for chunk in self.table.chunks([self.column]))

    def _ambiguous(self, cell: str, readings: str, *formats: str) -> FileError:
        cures = " or ".join(f"--time-format {name}" for name in formats)
        column = self.table.name(self.column)
        return FileError(f"{cell!r} in column {column} is ambiguous: it may be {readings}. Add {cures}")


def _is_date(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_DATE_SIGN.search(cell))


def _is_count(cell: Any) -> bool:
    return not (_is_date(cell) or isinstance(cell, bool))


def _from_digits(number: float) -> float:
    """20200321, or 20200321195020."""
    digits = f"{number:.0f}"
    if len(digits) in (8, 14) and digits.startswith(("19", "20")) and number.is_integer():
        return iso_seconds(f"{digits[:8]}T{digits[8:] or '00'}")
    return math.nan


def _from_words(text: str) -> float:
    from dateutil import parser  # few files need it

    with suppress(ValueError, OverflowError):
        # dateutil reads GMT+1 as POSIX does, one hour behind.
        text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", text[:100])
        return iso_seconds(parser.parse(text, default=datetime(1970, 1, 1), tzinfos=_zone))
    return math.nan


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a name such as CST or IST stands for several zones")
    return offset or 0
