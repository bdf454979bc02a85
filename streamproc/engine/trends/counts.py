"""Counts over time, as users ask for them: in periods of any length, in any time zone, and through later merges."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, timedelta
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streamproc.engine.epochs import CALENDAR, as_datetime, epoch_seconds, iso_text, parse_time
from streamproc.engine.messages import OUTLIER
from streamproc.engine.trends.owners import FIRST_OUTLIER_KEY, Owners, label_of
from streamproc.engine.trends.tally import Tally
from streamproc.engine.trends.timeline import EXPIRED, Timeline
from streamproc.kernels.arrays import Bools, Floats, Ints, Records

QUARTER_HOUR, HOUR, DAY, WEEK = 900, 3600, 86_400, 604_800
LONGEST_PERIOD = 3660 * DAY
_FIRST_MONDAY = 4 * DAY


class Count(NamedTuple):
    cluster: int
    start: int  # in seconds since 1970
    count: int  # type: ignore[assignment]


class ThemeCount(NamedTuple):
    theme: int
    start: int
    count: int  # type: ignore[assignment]


class GroupCount(NamedTuple):
    """A row of an app that has groups, as is the next."""

    cluster: int
    start: int
    count: int  # type: ignore[assignment]
    group: str


class GroupThemeCount(NamedTuple):
    theme: int
    start: int
    count: int  # type: ignore[assignment]
    group: str


CountRow = Count | ThemeCount | GroupCount | GroupThemeCount


class Periods(msgspec.Struct, frozen=True):
    """Periods of one length on a time zone's clocks, numbered from 1970. Weeks begin on Mondays."""

    every: int  # seconds
    zone: str | None = None  # None is UTC
    first: float = -math.inf  # the numbers that are wanted, as is the next
    last: float = math.inf

    @classmethod
    def of(cls, every: float, zone: str | None = None, since: object = None, until: object = None) -> "Periods":
        """The periods that overlap the time from `since` to just before `until`. Raises ValueError with the cause."""
        if not (isinstance(every, int | float | np.number) and 1 <= every <= LONGEST_PERIOD and every % 1 == 0):
            raise ValueError(f"every must be whole seconds, from 1 second to 10 years, not {every!r}")
        try:
            periods = cls(int(every), None if zone is None else ZoneInfo(zone).key)
        except (KeyError, ValueError, TypeError, OSError):
            raise ValueError(f"the time zone must be a name such as Europe/Berlin or UTC, not {zone!r}") from None
        start = -math.inf if since is None else math.floor(periods._moment("since", since))
        end = math.inf if until is None else math.ceil(periods._moment("until", until))
        if start >= end:
            raise ValueError("since must be before until")
        first, last = (at if math.isinf(at) else int(periods.numbers(np.array([at]))[0]) for at in (start, end - 1))
        return cls(periods.every, periods.zone, first, last)

    @property
    def grain(self) -> int:
        """The most seconds that divide every period's start."""
        return math.gcd(self.every, QUARTER_HOUR if self.zone else DAY)

    def numbers(self, times: Ints) -> Ints:
        """Of the periods that hold these times."""
        return (times + self._offsets(times, local=False) - self._origin) // self.every

    def starts(self, numbers: Ints) -> Ints:
        local = numbers * self.every + self._origin
        return local - self._offsets(local, local=True)

    def wanted(self, numbers: Ints) -> Bools:
        return (self.first <= numbers) & (numbers <= self.last)

    def text(self, time: float) -> str:
        """In ISO 8601, with the zone's offset."""
        return iso_text(time, ZoneInfo(self.zone) if self.zone else UTC)

    @property
    def _origin(self) -> int:
        return _FIRST_MONDAY if self.every % WEEK == 0 else 0

    def _offsets(self, times: Ints, local: bool) -> Ints | int:
        """How far the zone's clocks are ahead of UTC, at these times of UTC or of the zone."""
        if self.zone is None:
            return 0
        zone, (quarters, places) = ZoneInfo(self.zone), np.unique(times // QUARTER_HOUR, return_inverse=True)
        moments = (as_datetime(quarter * QUARTER_HOUR) for quarter in quarters.tolist())
        zoned = (moment.replace(tzinfo=zone) if local else moment.astimezone(zone) for moment in moments)
        offsets = np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in zoned], np.int64)
        # The hour that clocks repeat in autumn is two hours in a table by hours.
        return (offsets % HOUR if self.every <= HOUR else offsets)[places]

    def _moment(self, name: str, value: object) -> float:
        """A time with no offset is the zone's."""
        seconds = float(epoch_seconds(np.array(parse_time(value, ZoneInfo(self.zone) if self.zone else UTC))))
        if not CALENDAR[0] < seconds < CALENDAR[1]:
            raise ValueError(f"{name} must be a time such as 2026-03-01, 2026-03-01T12:00 or 1772323200, not {value!r}")
        return seconds


class Lineage(msgspec.Struct, frozen=True):
    """What the merge knows that is needed to read the shards' counts."""

    merged_into: dict[int, int] = {}
    themes: dict[int, int | None] = {}  # of each live cluster
    earliest: float = 0.0  # of the live clusters' event times
    newest: float = 0.0  # of the stream's
    groups: dict[int, str] = {}  # of each live cluster, if they are of several


class Selection(msgspec.Struct, frozen=True):
    """Which of the labels that shards count by are wanted, and under which id each is shown."""

    shown_as: dict[int, int]
    is_all: bool  # the labels that are not listed are wanted too, as they are
    group: str | None = None  # None for all

    @classmethod
    def of(
        cls,
        lineage: Lineage,
        cluster: int | None = None,
        theme: int | None = None,
        by: str = "cluster",
        group: str | None = None,
    ) -> "Selection":
        """An id that was merged away stands for the cluster that has its points."""
        if by not in ("cluster", "theme"):
            raise ValueError(f"by must be cluster or theme, not {by!r}")
        survivors, themes = final_survivors(lineage.merged_into), lineage.themes
        if cluster is None and theme is None and by == "cluster":
            return cls(survivors, True, group)
        now = {label: label for label in themes} | survivors
        if cluster is not None:
            survivor = int(survivors.get(cluster, cluster))
            now = {survivor: survivor} | {old: new for old, new in survivors.items() if new == survivor}
        if theme is not None:
            now = {old: new for old, new in now.items() if themes.get(new) == theme}
        if by == "theme":
            now = {old: own for old, new in now.items() if (own := themes.get(new)) is not None}
        return cls(now, False, group)

    def wanted(self, tally: Tally, groups: Mapping[int, str]) -> Tally:
        """The wanted rows of a table whose keys are of these groups."""
        if self.group is not None:
            tally = tally.take(np.isin(tally.labels, [key for key, own in groups.items() if own == self.group]))
        if self.is_all:
            return tally
        keys = tally.labels
        return tally.take(np.isin(np.where(keys >= FIRST_OUTLIER_KEY, OUTLIER, keys), list(self.shown_as)))

    def shown(self, tally: Tally, groups: Mapping[int, str]) -> tuple[Tally, dict[int, str]]:
        """The wanted rows under the ids that they are shown as, and the groups of those."""
        tally = self.wanted(tally, groups)
        keys = [key for key in np.unique(tally.labels).tolist() if key in groups]
        return tally.relabelled(self.shown_as), {self.shown_as.get(key, key): groups[key] for key in keys}


class Counted(msgspec.Struct, frozen=True, eq=False):
    """Points by the keys of `Owners`, with the periods' numbers for steps."""

    tally: Tally
    exact_from: float = -math.inf  # some earlier counts are kept by a time that does not lie within one period
    groups: dict[int, str] = {}  # of the keys

    @classmethod
    def of_shard(
        cls,
        periods: Periods,
        selection: Selection,
        live: Iterable[tuple[Floats, Records]],
        expired: Timeline,
        owners: Owners | None = None,
    ) -> "Counted":
        """From the times and keys of the live points, in runs, and from the expired."""

        def by_period(numbers: Ints, rows: Tally) -> Tally:
            wanted = periods.wanted(numbers)
            return Tally.of(numbers[wanted], rows.labels[wanted], rows.counts[wanted])

        grains = Tally.total([Tally.of(times / periods.grain, own) for times, own in live])
        groups = owners.groups if owners else {}
        past = selection.wanted(expired.tally, groups)
        steps, places = np.unique(past.steps, return_inverse=True)
        starts, seconds = steps * EXPIRED.seconds, expired.widths(EXPIRED, steps) * EXPIRED.seconds
        earliest, latest = periods.numbers(starts), periods.numbers(starts + seconds - 1)
        # By its middle, a UTC day goes to the local day of the same date.
        numbers = np.where(seconds <= periods.every, periods.numbers(starts + seconds // 2), earliest)
        inexact = (earliest != latest) & (latest >= periods.first) & (earliest <= periods.last)
        parts = (
            by_period(periods.numbers(grains.steps * periods.grain), grains),
            by_period(numbers[places], past),
        )
        tally, groups = selection.shown(Tally.total(parts), groups)
        return cls(tally, max((starts + seconds)[inexact].tolist(), default=-math.inf), groups)

    @classmethod
    def total(cls, parts: Sequence["Counted"]) -> "Counted":
        exact_from, owners = max((part.exact_from for part in parts), default=-math.inf), Owners()
        return cls(Tally.total([owners.adopt(part.tally, part.groups) for part in parts]), exact_from, owners.groups)

    def rows(self, periods: Periods, by: str = "cluster") -> list[CountRow]:
        """By start, and then by group and label. Only those of an app with groups say theirs."""
        columns = self.tally.labels, periods.starts(self.tally.steps), self.tally.counts
        rows = zip(*(column.tolist() for column in columns), strict=True)
        if not self.groups:
            return list(map((ThemeCount if by == "theme" else Count)._make, rows))
        kind = GroupThemeCount if by == "theme" else GroupCount
        found = (kind(label_of(key), start, count, self.groups.get(key, "")) for key, start, count in rows)
        return sorted(found, key=itemgetter(1, 3, 0))

    def caveat(self, periods: Periods) -> str | None:
        if self.exact_from == -math.inf:
            return None
        return (
            f"Points that expired before {periods.text(self.exact_from)} are kept by a coarser time, "
            "so some count in a period beside their own."
        )


def final_survivors(merged_into: Mapping[int, int]) -> dict[int, int]:
    """For each id that was merged away, the one at the end of its chain of merges."""
    survivors: dict[int, int] = {}
    for old in merged_into:
        chain: dict[int, None] = {}
        while old in merged_into and old not in survivors and old not in chain:
            chain[old], old = None, merged_into[old]
        survivors |= dict.fromkeys(chain, survivors.get(old, old))
    return survivors
