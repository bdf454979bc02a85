"""How the user asks for a file to be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from streamproc.encoders.tables.schema import Choice


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class TimeFormat(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"
    SECONDS = "seconds"
    SPREADSHEET = "spreadsheet"


@dataclass(frozen=True)
class Request:
    files: tuple[str, ...]  # paths of files or folders, or - for standard input
    ids: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    time: str | None = None
    decimal: DecimalMark | None = None
    time_format: TimeFormat | None = None
    id_prefix: str = ""  # without `ids`, a row's id is this and its number, from 1
    ids_only: bool = False
    likely_features: tuple[str, ...] = ()  # stand in for `features` if the file has them all
    likely_times: tuple[str, ...] = ()  # the first that the file has stands in for `time`
    time_optional: bool = False  # whether a row with no time still makes a point
    keep: tuple[str, ...] = ()
    likely_keep: tuple[str, ...] = ()  # kept too, if the file has them
    text: tuple[str, ...] = ()
    likely_text: tuple[str, ...] = ()  # stands in for `text` if the file has it all
    group_by: tuple[str, ...] = ()
    embeds: bool = False  # the text takes the place of features
    as_cells: bool = False  # a feature may have gaps, or hold text
    choices: Mapping[str, Choice] | None = None  # if a schema is to be learnt from the file

    @property
    def may_be_lines(self) -> bool:
        """Whether it names no column, so that plain text would do."""
        return self.embeds and not (self.text or self.ids or self.time or self.keep or self.group_by)
