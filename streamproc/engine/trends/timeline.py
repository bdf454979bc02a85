"""A tally whose periods grow longer with age, so that its size is bounded."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine.trends.tally import Tally
from streamproc.kernels.arrays import Ints

_LONG_AGO = -(2**40)  # steps
_SLACK = 1 / 4  # of a tier's rows, which are freed at once so that coarsening is rare


class Tiers(NamedTuple):
    """The resolutions of a timeline, finest first."""

    seconds: int  # of a step
    widths: tuple[int, ...]  # in steps; each divides the next
    rows: tuple[int, ...]  # that each tier but the last may hold, before its oldest pass to the next
    spare_periods: int = 0  # that a tier keeps on top, so that among many clusters it still spans several


EXPIRED = Tiers(60, (1, 15, 60, 1440), (1 << 16, 1 << 17, 1 << 20))  # all time zones differ by whole quarter hours
ARRIVALS = Tiers(1, tuple(4**power for power in range(13)), (1 << 10,) * 12, spare_periods=3)


class Timeline(msgspec.Struct, frozen=True, eq=False):
    tally: Tally  # each row is at its period's first step
    borders: Ints  # descending: the steps from `borders[k]` on are in tier k or a finer one

    @classmethod
    def of(cls, tiers: Tiers, tally: Tally) -> "Timeline":
        """With every row in the finest tier."""
        return cls(tally, np.full(len(tiers.rows), _LONG_AGO))

    @classmethod
    def total(cls, tiers: Tiers, timelines: Sequence["Timeline"]) -> "Timeline":
        """Their sum, which is everywhere as coarse as the coarsest."""
        borders = reduce(np.maximum, [timeline.borders for timeline in timelines])
        return cls(Tally.total([timeline._tally_within(tiers, borders) for timeline in timelines]), borders)

    def widths(self, tiers: Tiers, steps: Ints) -> Ints:
        """How many steps the periods have that hold these."""
        return np.array(tiers.widths)[np.searchsorted(-self.borders, -steps)]

    def coarsened(self, tiers: Tiers) -> "Timeline":
        """With each tier within its rows, but for its spare periods and one period of the next."""
        if len(self.tally) <= min(tiers.rows):
            return self
        timeline = self
        for tier, most in enumerate(tiers.rows):
            tally, borders = timeline.tally, timeline.borders.copy()
            stop = tally.first_row_from(borders[tier - 1]) if tier else len(tally)
            if stop - tally.first_row_from(borders[tier]) > most:
                row, (width, wider) = stop - int((1 - _SLACK) * most), tiers.widths[tier : tier + 2]
                oldest_kept = tally.take(slice(row, row + 1)).steps[0] - tiers.spare_periods * width
                borders[tier] = max(borders[tier], oldest_kept // wider * wider)
                timeline = Timeline(timeline._tally_within(tiers, borders), borders)
        return timeline

    def _tally_within(self, tiers: Tiers, borders: Ints) -> Tally:
        """The rows as borders that are no earlier have them."""
        tally, moved = self.tally, np.flatnonzero(borders != self.borders)
        if not len(moved):
            return tally
        start, stop = tally.first_row_from(self.borders[moved[-1]]), tally.first_row_from(borders[moved[0]])
        part = tally.take(slice(start, stop))
        steps = part.steps - part.steps % Timeline(part, borders).widths(tiers, part.steps)
        coarser = Tally.of(steps, part.labels, part.counts)
        return Tally.concatenate([tally.take(slice(start)), coarser, tally.take(slice(stop, None))])


class Arrivals(msgspec.Struct, frozen=True, eq=False):
    """A group's upserts in one shard by event time and label, as of a moment when all its labels were published.

    Unlike in the counts, a move or a delete takes nothing back: that would make the past look quieter than it was.
    """

    timeline: Timeline  # in the tiers of ARRIVALS
    upserts: int  # that the shard had stored
    model: int  # that it had applied
    newest: float  # of the stream's event times

    def since(self, earlier: "Arrivals | None") -> "Arrivals":
        """With only the difference in its rows. `after` is the reverse."""
        return self._plus(-earlier.timeline.tally) if earlier else self

    def after(self, earlier: "Arrivals | None") -> "Arrivals":
        return self._plus(earlier.timeline.tally) if earlier else self

    def _plus(self, tally: Tally) -> "Arrivals":
        timeline = Timeline(Tally.total([self.timeline.tally, tally]), self.timeline.borders)
        return msgspec.structs.replace(self, timeline=timeline)
