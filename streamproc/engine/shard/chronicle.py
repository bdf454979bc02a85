"""What a shard remembers beyond its live points: the counts of those that expired, and when points arrived."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import starmap

import msgspec
import numpy as np
from msgspec.structs import replace

from streamproc.engine.messages import NO_LABEL, UNGROUPED, LabelChanges
from streamproc.engine.shard.groups import CellStore
from streamproc.engine.shard.points import LIVE, USED, Points
from streamproc.engine.trends.counts import Counted, Periods, Selection
from streamproc.engine.trends.owners import Owners
from streamproc.engine.trends.recorder import RUN as RUN
from streamproc.engine.trends.recorder import Recorded, Recorder
from streamproc.engine.trends.timeline import ARRIVALS, EXPIRED, Arrivals, Timeline
from streamproc.kernels.arrays import Floats, Int32s, Records

# Until the merge has seen them, so that a backfill's spikes are not blurred first.
UNSEEN_ARRIVALS = ARRIVALS._replace(rows=tuple(16 * rows for rows in ARRIVALS.rows))
OWNER_BYTES = 120  # for each key of the counts that has a group


class ChroniclePart(msgspec.Struct, eq=False):
    """The stored form."""

    counts: Recorded = msgspec.field(default_factory=Recorded)
    owners: dict[int, str] = {}  # of the keys in `counts`
    upserts: Recorded = msgspec.field(default_factory=Recorded)
    is_whole: bool = False  # else it adds to the parts before
    expired: Timeline | None = None  # `counts` and `upserts` as they were stored before there were groups
    arrivals: Timeline | None = None

    def __post_init__(self) -> None:
        if self.expired is not None and self.arrivals is not None:
            self.counts, self.upserts = Recorded({UNGROUPED: self.expired}), Recorded({UNGROUPED: self.arrivals})
            self.expired = self.arrivals = None

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.upserts.nbytes

    def of_group(self, group: str) -> "ChroniclePart":
        """Of a part that has only timelines, as a whole one does."""
        owners = {key: owner for key, owner in self.owners.items() if owner == group}
        counts = {
            name: replace(own, tally=own.tally.take(np.isin(own.tally.labels, list(owners))))
            for name, own in self.counts.timelines.items()
        }
        upserts = {name: own for name, own in self.upserts.timelines.items() if name == group}
        return ChroniclePart(Recorded(counts), owners, Recorded(upserts), self.is_whole)


class Chronicle:
    """An upsert is among the arrivals under its point's published label, from when there is one.

    The expired points of all groups share one timeline, and so one bound. Each group has a timeline of its own for
    its arrivals, which is as fine as if it were alone. A row's group is given as a place in `names`.
    """

    def __init__(self) -> None:
        self.expired, self._owners, self._arrivals = Recorder(EXPIRED), Owners(), Recorder(UNSEEN_ARRIVALS)
        self._is_saved = False

    @property
    def nbytes(self) -> int:
        return self.expired.nbytes + OWNER_BYTES * len(self._owners.groups) + self._arrivals.nbytes

    def note_upserts(self, times: Floats, published: Int32s, groups: Records, names: Sequence[str]) -> None:
        self._arrivals.add(times, published, groups, names)

    def note_labels(self, changes: LabelChanges, groups: Records, names: Sequence[str]) -> None:
        previous = np.where(changes.cluster == NO_LABEL, NO_LABEL, changes.previous)
        self._arrivals.add(changes.time, changes.cluster, groups, names)
        self._arrivals.add(changes.time, previous, groups, names, -1)

    def note_expired(
        self, times: Floats, published: Int32s, standing: Int32s, groups: Records, names: Sequence[str]
    ) -> None:
        """A point that was never published counts under the label that it was about to get."""
        unpublished = published == NO_LABEL
        labels = np.where(unpublished, standing, published)
        self.expired.add(times, self._owners.keys(labels, groups, names))
        self._arrivals.add(times, np.where(unpublished, standing, NO_LABEL), groups, names)

    def forget(self, groups: Collection[str]) -> None:
        """Drop the arrivals of groups whose points are gone. Their counts stay."""
        self._arrivals.forget(set(groups))

    def arrivals(self, upserts: int, model: int, newest: float, group: str = UNGROUPED) -> Arrivals:
        """One group's, for the merge. What it has been shown is then kept more coarsely."""
        shown = Arrivals(self._arrivals.timeline(group), upserts, model, newest)
        self._arrivals.coarsen(ARRIVALS, group)
        return shown

    def counted(
        self,
        periods: Periods,
        selection: Selection,
        live: Iterable[tuple[Floats, Int32s, Int32s]],
        names: Sequence[str],
    ) -> Counted:
        """Of these live points and the expired."""
        owners, wanted = self._owners.copy(), np.array([selection.group in (None, name) for name in names], np.bool_)

        def keyed(times: Floats, labels: Int32s, groups: Int32s) -> tuple[Floats, Records]:
            rows = slice(None) if selection.group is None else wanted[groups]
            return times[rows], owners.keys(labels[rows], groups[rows], names)

        return Counted.of_shard(periods, selection, starmap(keyed, live), self.expired.timeline(), owners)

    def whole(self) -> ChroniclePart:
        return self._part(self.expired.whole(), self._arrivals.whole(), True)

    def retract(self, times: Floats, published: Int32s, groups: Records, names: Sequence[str]) -> None:
        """Take these points' arrivals out, as another shard is going to publish them again."""
        self._arrivals.add(times, published, groups, names, -1)

    def save(self, whole: bool) -> ChroniclePart:
        """What changed since the last save. The first is whole anyway."""
        whole, self._is_saved = whole or not self._is_saved, True
        return self._part(self.expired.save(whole), self._arrivals.save(whole), whole)

    def restore(self, part: ChroniclePart) -> None:
        """Take the stored parts, oldest first. They may be of several shards, each with keys of its own."""
        if part.is_whole:
            self.expired, self._owners, self._arrivals = Recorder(EXPIRED), Owners(), Recorder(UNSEEN_ARRIVALS)
        counts, adopt = part.counts, self._owners.adopt
        timelines = {at: replace(own, tally=adopt(own.tally, part.owners)) for at, own in counts.timelines.items()}
        self.expired.restore(Recorded(timelines, replace(counts.added, rows=adopt(counts.added.rows, part.owners))))
        self._arrivals.restore(part.upserts)

    def _part(self, counts: Recorded, upserts: Recorded, is_whole: bool) -> ChroniclePart:
        return ChroniclePart(counts, self._owners.of(*counts.tallies()), upserts, is_whole)


def live_points(points: Points, store: CellStore, published: bool) -> Iterator[tuple[Floats, Int32s, Int32s]]:
    """The live points' times, labels and groups, in runs. Labels are as last published, or else as they stand."""
    used = points.records[: points.counters[USED]]
    for start in range(0, len(used), RUN):
        records = used[start : start + RUN]
        rows = (records["state"] == LIVE) & (not published or records["label"] != NO_LABEL)
        groups = records["group"][rows]
        labels = (
            records["label"][rows]
            if published
            else store.records["label"][store.starts[groups] + records["cell"][rows]]
        )
        yield records["time"][rows], labels, groups
