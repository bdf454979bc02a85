"""Building a timeline for each group from points as they come, and storing what was added."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
import numpy as np

from streamproc.engine.messages import NO_LABEL, UNGROUPED
from streamproc.engine.trends.tally import Tallies, Tally
from streamproc.engine.trends.timeline import Tiers, Timeline
from streamproc.kernels.arrays import Floats, Records

RUN = 1 << 16  # rows that are summed up at once
MOST_WAITING = 256  # arrays, before they are summed up
TIMELINE_BYTES = 600  # beside its rows


class Recorded(msgspec.Struct, eq=False):
    """The stored form. The groups in `forgotten` are dropped first, and then the rest is added."""

    timelines: dict[str, Timeline] = {}
    added: Tallies = msgspec.field(default_factory=Tallies.empty)
    forgotten: list[str] = []

    @property
    def nbytes(self) -> int:
        return sum(tally.nbytes for tally in self.tallies())

    def tallies(self) -> Iterator[Tally]:
        yield self.added.rows
        yield from (timeline.tally for timeline in self.timelines.values())


class Recorder:
    """Rows of all groups wait together until there are many, so that a small batch costs next to nothing."""

    def __init__(self, tiers: Tiers) -> None:
        self._tiers, self._empty = tiers, Timeline.of(tiers, Tally.empty())
        self._timelines: dict[str, Timeline] = {}
        self._rows = self._bytes = 0  # of the timelines
        self._waiting: list[tuple[Floats, Records, Records, int]] = []
        self._waiting_groups: dict[str, int] = {}  # their numbers there, as the caller's may be used again
        self._waiting_rows = 0
        self._summed: list[Tallies] = []  # not yet in the timelines
        self._is_saved = False  # else nothing need be kept for the next save
        self._unsaved: list[Tallies] = []
        self._forgotten: list[str] = []

    @property
    def nbytes(self) -> int:
        return self._bytes + TIMELINE_BYTES * len(self._timelines) + sum(each.rows.nbytes for each in self._summed)

    def add(
        self,
        times: Floats,
        labels: Records,
        groups: Records | None = None,
        names: Sequence[str] = (UNGROUPED,),
        each: int = 1,
    ) -> None:
        """Count points in, or with -1 out. `groups` are places in `names`. Points with NO_LABEL are passed over."""
        rows, numbers = labels != NO_LABEL, self._waiting_groups
        if count := int(np.count_nonzero(rows)):
            if groups is None or len(names) == 1:
                own = np.full(count, numbers.setdefault(names[0], len(numbers)))
            else:
                present, places = np.unique(groups[rows], return_inverse=True)
                own = np.array([numbers.setdefault(names[at], len(numbers)) for at in present.tolist()])[places]
            self._waiting.append((times[rows], labels[rows], own, each))
            self._waiting_rows += count
            if self._waiting_rows >= RUN or len(self._waiting) >= MOST_WAITING:
                self._sum_up()

    def timeline(self, group: str = UNGROUPED) -> Timeline:
        return self.timelines().get(group, self._empty)

    def timelines(self) -> dict[str, Timeline]:
        self._sum_up()
        if self._summed:
            summed, self._summed = Tallies.total(self._summed), []
            for group, tally in summed.items():
                self._include(group, Timeline(tally, self._empty.borders))
        return self._timelines

    def coarsen(self, tiers: Tiers, group: str = UNGROUPED) -> None:
        self._put(group, self.timeline(group).coarsened(tiers))

    def forget(self, groups: Collection[str]) -> None:
        self._sum_up()
        self._summed = [tallies.without(groups) for tallies in self._summed]
        self._unsaved = [tallies.without(groups) for tallies in self._unsaved]
        for group in groups:
            self._put(group, self._empty)
        if self._is_saved:
            self._forgotten += groups

    def whole(self) -> Recorded:
        return Recorded(dict(self.timelines()))

    def save(self, whole: bool) -> Recorded:
        """All of it, or what changed since the last save."""
        self._sum_up()
        saved = self.whole() if whole else Recorded({}, Tallies.total(self._unsaved), self._forgotten)
        self._is_saved, self._unsaved, self._forgotten = True, [], []
        return saved

    def restore(self, saved: Recorded) -> None:
        if saved.forgotten:
            self.forget(set(saved.forgotten))
        for group, timeline in saved.timelines.items():
            self._include(group, timeline)
        self._keep(saved.added)

    def _include(self, group: str, other: Timeline) -> None:
        own = self._timelines.get(group, self._empty)
        self._put(group, Timeline.total(self._tiers, [own, other]).coarsened(self._tiers))

    def _put(self, group: str, timeline: Timeline) -> None:
        old, new = self._timelines.pop(group, self._empty).tally, timeline.tally
        self._rows, self._bytes = self._rows + len(new) - len(old), self._bytes + new.nbytes - old.nbytes
        if len(new):
            self._timelines[group] = timeline

    def _sum_up(self) -> None:
        if self._waiting:
            *columns, signs = zip(*self._waiting, strict=True)
            times, labels, groups = map(np.concatenate, columns)
            counts, names = np.repeat(signs, list(map(len, columns[0]))), list(self._waiting_groups)
            self._waiting, self._waiting_groups, self._waiting_rows = [], {}, 0
            tallies = Tallies.of(names, groups, times / self._tiers.seconds, labels, counts)
            if self._is_saved:
                self._unsaved.append(tallies)
            self._keep(tallies)

    def _keep(self, tallies: Tallies) -> None:
        """Adding to a timeline copies it, so that waits until there is a fair share to add."""
        self._summed.append(tallies)
        if len(self._summed) > MOST_WAITING:
            self._summed = [Tallies.total(self._summed)]
        if sum(len(each.rows) for each in self._summed) > max(RUN, self._rows // 8):
            self.timelines()
