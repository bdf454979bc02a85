"""Windows: which points are too old, or too many."""

import numpy as np

from streamproc.engine.clock import Clock
from streamproc.engine.messages import Batch, Intake, StreamTime
from streamproc.engine.settings import Settings
from streamproc.engine.shard.chronicle import RUN, Chronicle
from streamproc.engine.shard.groups import Groups
from streamproc.engine.shard.heaps import Heaps
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.points import LIVE, LIVE_COUNT, Points, slots_in
from streamproc.kernels.arrays import Bools, Ints

LATELY = 1024  # expired ids that are remembered


class Window:
    """All groups share the clock. When the points are too many, the largest groups give up theirs."""

    def __init__(self, shard: int, groups: Groups, chronicle: Chronicle) -> None:
        self.lately_expired = np.zeros(0, np.int64)  # hashes of ids; not stored
        self.shard, self._groups, self._chronicle = shard, groups, chronicle
        self.capacity: int | None = None
        self.clock: Clock | None = None  # only with a window
        self.heaps = Heaps()

    @property
    def now(self) -> float:
        return max(self.clock.own, self.clock.told) if self.clock else -np.inf

    @property
    def _cutoff(self) -> float:
        return self.clock.own - self.clock.window if self.clock else -np.inf

    @property
    def _is_off(self) -> bool:
        return self.clock is None and self.capacity is None

    def admit(self, points: Points, batch: Batch, rows: Ints, slots: Ints, owners: Ints) -> Intake:
        """Expire, after these rows went to these slots, whose groups are `owners`. Counts those that came late."""
        if self._is_off:
            return Intake()
        self.heaps.push(points, slots, owners)
        old_cutoff, states = self._cutoff, points.records["state"]
        self.watch(batch, rows)
        was_live = states[slots] == LIVE
        self.expire(points)

        stays, times, owners = states[slots[was_live]] == LIVE, batch.times[rows[was_live]], owners[was_live]
        if self.clock:
            self.clock.maybe_late += int(np.count_nonzero(stays & (times < self.clock.told - self.clock.window)))
        if stays.all():
            return Intake()
        # A batch may span many windows. A row that had its turn in it is not late; one outlived by an earlier is.
        late = ~stays & (self._follow_one_that_stays(stays, owners) | (times < old_cutoff))
        causes = {"expired": owners[late & (times < self._cutoff)], "displaced": owners[late & (times >= self._cutoff)]}
        for cause, groups in causes.items():
            np.add.at(self._groups.records[cause], groups, 1)
        return Intake(**{cause: len(groups) for cause, groups in causes.items()})

    def watch(self, batch: Batch, rows: Ints) -> None:
        if self.clock:
            self.clock.watch(batch.ids, rows, batch.times, batch.stamps)

    def follow(self, points: Points, time: StreamTime) -> Intake:
        """Expire by the whole stream's time. Counts the rows that turn out to have come late."""
        if self.clock is None:
            return Intake()
        self.clock.follow(time)
        gone = self._expire(points, self.now - self.clock.window, self._groups.records["live"].copy())
        late, self.clock.maybe_late = min(gone, self.clock.maybe_late), 0
        return Intake(expired=late)

    def set_limits(self, settings: Settings, points: Points) -> None:
        """A window that is new to the points starts from their own times."""
        total, shards = settings.max_points, settings.shards
        self.capacity = None if total is None else total // shards + (self.shard < total % shards)
        if settings.window is None:
            self.clock = None
        elif self.clock:
            self.clock.resize(float(settings.window))
        else:
            self.clock, slots = Clock.start(float(settings.window), shards), slots_in(points, LIVE)
            times, stamps = points.records["time"][slots], points.records["stamp"][slots]
            self.clock.watch(texts_of(points, slots)[0], np.argsort(self._recency(points, slots)), times, stamps)
        self.heaps = Heaps()
        if not self._is_off:
            slots = slots_in(points, LIVE)
            self.heaps.push(points, slots, points.records["group"][slots].astype(np.int64))

    def expire(self, points: Points) -> None:
        """Delete the points that are too old or too many."""
        live = self._groups.records["live"]
        if self.clock:
            self._expire(points, self._cutoff, live.copy())
        if self.capacity is None or points.counters[LIVE_COUNT] <= self.capacity:
            return
        level = fair_level(live, self.capacity)
        has_spare = np.minimum(live, level).sum() < self.capacity
        self._expire(points, -np.inf, np.minimum(live, level + has_spare))
        if excess := points.counters[LIVE_COUNT] - self.capacity:
            quotas, largest = live.copy(), np.flatnonzero(live > level)
            quotas[largest[np.argsort(self.heaps.oldest(largest), kind="stable")[:excess]]] = level
            self._expire(points, -np.inf, quotas)

    def _expire(self, points: Points, cutoff: float, quotas: Ints) -> int:
        before, room = int(points.counters[LIVE_COUNT]), LATELY
        while len((gone := self.heaps.pop(points, self._groups.store, cutoff, quotas, room)).slots):
            owners = points.records["group"][gone.slots]
            self._chronicle.note_expired(gone.times, gone.published, gone.standing, owners, self._groups.names)
            ids = texts_of(points, gone.slots[-LATELY:].astype(np.int64), with_kept=False)[0]
            self.lately_expired = np.append(self.lately_expired, ids.hashes())[-LATELY:]
            if len(gone.slots) < room:
                break
            room = RUN
        return before - int(points.counters[LIVE_COUNT])

    def _follow_one_that_stays(self, stays: Bools, owners: Ints) -> Bools:
        """Whether an earlier row of each row's group stays, or a point of it from before these rows."""
        live, rows = self._groups.records["live"], np.arange(len(stays))
        first = np.where(live > np.bincount(owners[stays], minlength=len(live)), -1, len(stays))
        np.minimum.at(first, owners[stays], rows[stays])
        return np.asarray(first[owners] < rows)

    def _recency(self, points: Points, slots: Ints) -> Ints:
        """Minus the number of arrivals since each, taking a group's as evenly spread among all."""
        arrivals = self._groups.records["arrivals"]
        own = arrivals[points.records["group"][slots]]
        return np.asarray((points.records["arrival"][slots] - own).astype(np.int32) * (arrivals.sum() // own))


def fair_level(sizes: Ints, capacity: int) -> int:
    """The most that any group can keep if all that have fewer keep theirs. Together they exceed the capacity."""
    ordered = np.sort(sizes)
    return int(((capacity - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)).max())
