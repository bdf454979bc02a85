"""One shard: the live points whose ids hash to it, their leaves, and their published labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from time import time as wall_time

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.clock import Clock
from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.messages import (
    NO_LABEL,
    UNSTAMPED,
    Answer,
    Applied,
    Batch,
    Intake,
    LabelChanges,
    Members,
    Model,
    Place,
    Refusal,
    Report,
    StreamTime,
    Summary,
    TimeSample,
)
from streamproc.engine.orders import Orders
from streamproc.engine.settings import Settings, leaf_bytes
from streamproc.engine.shard import checkpoint, labels, members
from streamproc.engine.shard.checkpoint import Journal, Part, PartRows, PartSeries
from streamproc.engine.shard.chronicle import Chronicle, ChroniclePart, live_points
from streamproc.engine.shard.constants import GAP_SHARE
from streamproc.engine.shard.id_index import find_slots, release_tombstones, texts_of, with_room
from streamproc.engine.shard.learner import Learner
from streamproc.engine.shard.leaves import LEAF, NEXT_UID, UNUSED, Cells, new_cells
from streamproc.engine.shard.pins import Pins, PinsPart
from streamproc.engine.shard.points import (
    ARRIVALS,
    DEAD,
    LIVE,
    LIVE_COUNT,
    NAMED,
    NONE,
    OVERWRITES,
    TOMBSTONES,
    UNPUBLISHED,
    UNSAVED,
    USED,
    bytes_in_use,
    new_points,
    queued,
    slots_in,
    with_precision,
)
from streamproc.engine.shard.precision import embed_as_held
from streamproc.engine.shard.revisions import apply_revisions
from streamproc.engine.shard.sampler import Sampler
from streamproc.engine.shard.scores import scores_of
from streamproc.engine.shard.summary import summarise
from streamproc.engine.shard.unchanged_fields import with_unchanged_fields
from streamproc.engine.shard.vacated import with_listed_cells
from streamproc.engine.shard.vectors import as_vectors
from streamproc.engine.shard.window import Window
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.engine.trends.counts import Counted, Periods, Selection
from streamproc.engine.trends.timeline import Arrivals
from streamproc.kernels.arrays import Floats, Int32s, Ints, Records

SLICE = 16384  # rows applied at once, so that a window bounds memory within a batch too
FIXED_COPY_BYTES = 24 << 20  # so much of the cells' copies, in all shards, is among a process's fixed needs


class Counters(msgspec.Struct):
    revision: int = 0
    model: int = 0
    published_changes: int = 0
    intake: Intake = Intake()
    newest: float = -np.inf  # event time, in the whole stream


class Stored(msgspec.Struct, eq=False):
    counters: Counters
    progress: PartSeries
    next_uid: int
    arrivals: int
    rows: PartRows
    window_clock: Clock | None = None  # format 1's `clock`, a bare number that a stray could drag, is passed over
    restated: Ints | None = None  # None in format 1
    chronicle: ChroniclePart | None = None  # None before format 3
    pins: PinsPart | None = None  # None if they are as in the parts before


class Shard:
    """Not thread-safe. Properties and `lookup` change nothing."""

    def __init__(self, settings: Settings, dimensions: int, index: int) -> None:
        self.index = index
        self._pager = members.Pager(index)
        self.space = Space(settings, dimensions)
        inner = self.space.inner_dimensions
        self._points = new_points(inner)
        self._learner = Learner(new_cells(inner), settings.shard_leaves(inner), self._widest_leaf(settings))
        self._chronicle, self._pins = Chronicle(), Pins()
        self._window = Window(index, self._chronicle)
        self._window.set_limits(settings, self._points)
        self._journal = Journal(self._cells, PartSeries())
        self._counters, self._saved_counters = Counters(), Counters()
        self._published: Counter[int] = Counter()
        self._tombstones_kept, self._recent = 0, settings.recent
        self._fixed_copy_bytes = FIXED_COPY_BYTES // settings.shards
        self._may_be_restated = False  # saves each checkpoint a pass over the backlog

    @property
    def _cells(self) -> Cells:
        return self._learner.cells

    @property
    def points(self) -> int:
        return int(self._points.counters[LIVE_COUNT])

    @property
    def leaves(self) -> int:
        return int(self._cells.counters[LEAF])

    @property
    def nbytes(self) -> int:
        cells = len(self._cells.records) - int(self._cells.counters[UNUSED])
        dimensions = self.space.inner_dimensions
        cell_bytes = max(16 * cells * dimensions, cells * leaf_bytes(dimensions) - self._fixed_copy_bytes)
        # Dead points are left out: a worker that is paused for memory could not forget them, and so would stay paused.
        live_share = self.points / max(1, int(self._points.counters[NAMED]))
        # One point that needs float64 widens them all, so there must be room for that.
        may_widen = self.space.metric != "cosine" and not len(self._points.vectors.doubles)
        reserve = 4 * dimensions * self.points * may_widen
        return (
            int(bytes_in_use(self._points) * live_share)
            + reserve
            + self._window.nbytes
            + self._chronicle.nbytes
            + cell_bytes
        )

    @property
    def deleted_bytes(self) -> int:
        """What the deletes that it still remembers take, beside `nbytes`."""
        named = int(self._points.counters[NAMED])
        return bytes_in_use(self._points) * (named - self.points) // max(1, named)

    @property
    def clock(self) -> float:
        """The event time that the window is measured from; -inf without one."""
        return self._window.now

    @property
    def newest(self) -> float:
        """The stream's newest event time that it knows of. None counts as later than when it was received."""
        return self._counters.newest

    @property
    def time_sample(self) -> TimeSample | None:
        return self._window.clock.sample_copy() if self._window.clock else None

    @property
    def intake(self) -> Intake:
        return self._counters.intake

    @property
    def pins(self) -> PinsPart:
        return self._pins.state

    @property
    def version(self) -> tuple[int, int, int]:
        """Differs whenever a new summary would."""
        return self._counters.revision, self._counters.model, self._counters.published_changes

    @property
    def published(self) -> Counter[int]:
        """How many points were last published with each label."""
        return +self._published

    @property
    def arrivals(self) -> int:
        return int(self._points.counters[ARRIVALS])

    @property
    def unpublished(self) -> int:
        """At least as many as the points whose label is not published yet."""
        return int(self._points.counters[UNPUBLISHED])

    @property
    def backlog(self) -> int:
        """`unpublished`, once there is a model to label them by. `drain(n)` takes n or more off it."""
        return self.unpublished if self._counters.model else 0

    @property
    def dirty(self) -> bool:
        return bool(self._points.counters[UNSAVED]) or self.version[:2] != self._saved_version

    @property
    def _saved_version(self) -> tuple[int, int]:
        return self._saved_counters.revision, self._saved_counters.model

    def apply(self, batch: Batch) -> Applied:
        overwritten, batch = self._points.counters[OVERWRITES], with_unchanged_fields(self._points, batch)
        for start in range(0, len(batch), SLICE):
            slots, intake = self._store(batch, start, min(start + SLICE, len(batch)))
            rows, stored = slice(start, start + len(slots)), slots != NONE
            times = batch.times[rows][stored]
            self._chronicle.note_upserts(times, self._points.records["label"][slots[stored]])
            self._counters.intake += intake + self._window.admit(self._points, self._cells, batch, start, slots)
            self._pins.enclose(self._points, self._learner, slots)
            self._learner.learn(self._points, slots, self._counters.model > 0)
            self._counters.revision += 1
            self._note_times(times, batch.stamps[rows][stored])
            if self._points.counters[TOMBSTONES] > 2 * self._tombstones_kept + SLICE:
                self._release_tombstones()
        self._pins.note_deletes(self._points, self._cells, batch)
        return Applied(int(self._points.counters[OVERWRITES] - overwritten), {})

    def refusals(self, batch: Batch) -> dict[int, Refusal]:
        return {}

    def report(self, whole: bool = False) -> Report:
        summary = self.summary()
        return Report(self.index, *self.version[:2], self.time_sample, self.intake, {summary.group: summary}, True)

    def follow(self, answer: Answer) -> None:
        for model in answer.models:
            self.adopt(msgspec.structs.replace(model, time=answer.time))

    def preview(self, batch: Batch) -> None:
        """Free what rows that still wait for `apply` will free, by their deletes and times. Stores none of them."""
        if self._window.clock is None and not batch.deleted.any():
            return
        self._window.watch(batch, np.flatnonzero(~batch.deleted))
        deletes = batch.take(batch.deleted)
        deletes = deletes.take(find_slots(self._points, deletes.ids) != NONE)
        self._store(deletes, 0, len(deletes))
        self._window.expire(self._points, self._cells)
        self._counters.revision += 1

    def set_limits(self, settings: Settings) -> None:
        """Take up another window, `max_points`, `max_leaves`, `max_gap` or `recent`."""
        self._counters.revision += settings.recent != self._recent
        self._recent = settings.recent
        before, self._learner.limit = self.points, settings.shard_leaves(self.space.inner_dimensions)
        self._learner.widest = self._widest_leaf(settings)
        self._window.set_limits(settings, self._points)
        self._window.expire(self._points, self._cells)
        self._note_expiry(before)

    def advance_clock(self, time: StreamTime) -> None:
        """Follow the whole stream's time, so that a shard which gets few records still expires its points."""
        before = self.points
        self._counters.intake += self._window.follow(self._points, self._cells, time)
        self._note_expiry(before)

    def note_newest(self, time: float) -> None:
        self._counters.newest = max(self._counters.newest, time)

    def forget_deletes(self, stamp: int) -> None:
        """Forget the deletes held now that are stamped up to `stamp`: no record that they overtook is still to come."""
        tombstones = queued(self._points, TOMBSTONES)
        records = self._points.records
        records["stamp"][
            tombstones[(records["stamp"][tombstones] <= stamp) & (records["state"][tombstones] == DEAD)]
        ] = UNSTAMPED
        self._release_tombstones()

    def summary(self) -> Summary:
        """Reviews the leaves first, so that the merge sees all the structure that the points show."""
        self._counters.revision += self._learner.review(self._points)
        self._learner.summarised = next_uid = int(self._cells.counters[NEXT_UID])
        cells, activity = summarise(self._points, self._cells, self.newest, self._recent)
        return Summary(
            shard=self.index,
            revision=self._counters.revision,
            model=self._counters.model,
            next_uid=next_uid,
            cells=cells,
            published=dict(self.published),
            leaves=self.leaves,
            limited=self._learner.limited,
            time_sample=self.time_sample,
            intake=self.intake,
            activity=activity,
            reply=self._pins.reply,
        )

    def adopt(self, model: Model) -> None:
        """Apply a model, unless it is no newer than the last."""
        if model.version > self._counters.model:
            self._counters.model = model.version
            self._learner.cells = with_listed_cells(self._cells, model)
            self._may_be_restated |= labels.apply_model(self._points, self._cells, model)
            self.note_newest(model.newest)
            self.advance_clock(model.time)
            if model.orders is not None:
                self.obey(model.orders)

    def obey(self, orders: Orders) -> None:
        """Make the cells that corrections need, unless it has carried out these orders or later ones."""
        if orders.revision > self.pins.orders.revision:
            self._pins.obey(self._points, self._learner, orders, self._counters.model > 0)
            self._counters.revision += 1

    def drain(self, limit: int) -> LabelChanges:
        """Up to `limit` label changes, which now count as published. There are none before the first model."""
        model = self._counters.model
        changes = labels.take_changes(self._points, self._cells, limit if model else 0, model)
        if len(changes):
            self._published.update(_count_labels(changes.cluster))
            self._published.subtract(_count_labels(changes.previous))
            self._published = +self._published
            self._counters.published_changes += len(changes)
            self._chronicle.note_labels(changes)
            self._release_tombstones()
        return changes

    def lookup(self, ids: Texts, published: bool = True, scored: bool = True) -> LabelChanges:
        """Each id's label as last published, or else as it stands; NO_LABEL if it has none."""
        return labels.look_up(self._points, self._cells, ids, published, self._counters.model, scored)

    def presence(self, ids: Texts) -> tuple[list[str], list[str]]:
        """Those of these ids that are live, and those that have only just expired."""
        is_live = self.lookup(ids, published=False, scored=False).cluster != NO_LABEL
        has_expired = ~is_live & np.isin(ids.hashes(), self._window.lately_expired)
        return ids.take(is_live).to_strings(), ids.take(has_expired).to_strings()

    def page(self, cluster: int, after: Place | None, count: int, newest_first: bool = False) -> Members:
        """Of the points whose published label this is."""
        return self._pager.page(self._points, self._cells, cluster, after, count, newest_first)

    def members(self, cluster: int) -> tuple[Texts, Floats]:
        """The ids and scores of all points that have this label as it stands."""
        slots = members.labelled(self._points, self._cells, cluster, published=False)
        return texts_of(self._points, slots, with_kept=False)[0], scores_of(self._points, self._cells, slots)

    def counts(self, periods: Periods, selection: Selection, published: bool = True) -> Counted:
        """Of the live and the expired points. The live count by their labels as last published, or as they stand."""
        live = live_points(self._points, self._cells, published)
        return Counted.of_shard(periods, selection, live, self._chronicle.expired.timeline())

    def settled_arrivals(self) -> Arrivals | None:
        """None while labels wait: a relabelling that is half published would look like a spike."""
        return None if self.unpublished else self._chronicle.arrivals(self.arrivals, self._counters.model, self.newest)

    def past(self) -> ChroniclePart:
        """What it has counted besides its live points, for the shards that take those over."""
        return self._chronicle.without(live_points(self._points, self._cells, published=True))

    def ids(self) -> Texts:
        return texts_of(self._points, slots_in(self._points, LIVE), with_kept=False)[0]

    @property
    def sampler(self) -> Sampler:
        return Sampler(self._points, self._cells)

    def judged_cells(self) -> tuple[Floats, Records]:
        """The means and records of the cells that a model has seen, from which a predictor can be made."""
        used = np.flatnonzero((self._cells.records["kind"] != UNUSED) & (self._cells.records["halo"] > 0))
        return self._cells.moments.mean[used], self._cells.records[used]

    def rows_for(self, index: int, shards: int, most_bytes: int) -> Iterator[PartRows]:
        """The points and remembered deletes that belong to one of so many shards, in one run or more, with cells."""
        records = self._points.records[: self._points.counters[USED]]
        slots = np.flatnonzero(
            (records["state"] == LIVE) | ((records["state"] == DEAD) & (records["stamp"] != UNSTAMPED))
        )
        slots = slots[texts_of(self._points, slots, with_kept=False)[0].partitions(shards) == index]
        run = max(1, most_bytes * int(self._points.counters[NAMED]) // max(1, bytes_in_use(self._points)))
        for start in range(0, max(1, len(slots)), run):
            cells = np.unique(records["cell"][slots[start : start + run]]).astype(np.int64)
            yield checkpoint.gather_rows(
                self._points, self._cells, slots[start : start + run], slots[:0], cells[cells != NONE]
            )

    def checkpoint(self) -> Part:
        """What changed since the last one. The caller must store it, or drop this shard."""
        rows = self._journal.next_rows(self._points, self._cells, bytes_in_use(self._points) + self._chronicle.nbytes)
        progress = self._journal.progress
        is_first = progress.sweep_start == progress.number
        chronicle, pins = self._chronicle.save(whole=is_first), self._pins.save(whole=is_first)
        number = self._journal.record(self._points, rows, chronicle.nbytes + (pins.nbytes if pins else 0))
        self._saved_counters = msgspec.structs.replace(self._counters)
        return Part(number, self._encode(progress, rows, chronicle, pins), progress.first_needed)

    def snapshot(self) -> bytes:
        """The whole shard as one part, for `restore`."""
        slots, cells = np.arange(self._points.counters[USED]), np.flatnonzero(self._cells.records["kind"] != UNUSED)
        rows = checkpoint.gather_rows(self._points, self._cells, slots, slots[:0], cells)
        return self._encode(PartSeries(), rows, self._chronicle.whole(), self.pins)

    @classmethod
    def restore(cls, settings: Settings, dimensions: int, index: int, data: Iterable[bytes]) -> "Shard":
        """From the parts `first_needed` to the last, in order. Raises FormatError."""
        return Restorer(settings, dimensions, index).finish(data)

    def _resume(self, stored: Stored) -> None:
        self._points = checkpoint.rebuild(self._points, self._cells)
        self._counters, self._saved_counters = stored.counters, msgspec.structs.replace(stored.counters)
        self._journal = Journal(self._cells, stored.progress, stored.arrivals)
        self._cells.counters[NEXT_UID] = self._learner.summarised = stored.next_uid
        self._points.counters[ARRIVALS] = stored.arrivals
        records = self._points.records[: self._points.counters[USED]]
        self._published = Counter(_count_labels(records["label"]))
        self._window.clock = stored.window_clock
        if stored.restated is None:
            records["time"] = epoch_seconds(records["time"])  # Python stored them in the caller's unit
        else:
            labels.restate(self._points, stored.restated)
            self._may_be_restated = len(stored.restated) > 0
        if stored.chronicle is None:
            for times, published in live_points(self._points, self._cells, published=True):
                self._chronicle.note_upserts(times, published)
        if self.newest == -np.inf:  # an earlier release did not store it
            live = records["state"] == LIVE
            self._note_times(records["time"][live], records["stamp"][live])

    def _widest_leaf(self, settings: Settings) -> float:
        """As a variance in the inner space."""
        if settings.max_gap is None:
            return np.inf
        return self.space.squared_step(settings.max_gap) * (GAP_SHARE / float(self.space.axis_units.max())) ** 2

    def _note_times(self, times: Floats, stamps: Ints) -> None:
        if times.max(initial=-np.inf) > self.newest:
            received = np.where(stamps > 0, np.minimum(stamps / 1000, wall_time()), np.inf)
            self.note_newest(float(np.minimum(times, received).max()))

    def _encode(self, progress: PartSeries, rows: PartRows, chronicle: ChroniclePart, pins: PinsPart | None) -> bytes:
        restated = labels.restated_slots(self._points) if self._may_be_restated else np.zeros(0, np.int64)
        self._may_be_restated = len(restated) > 0
        stored = Stored(
            counters=self._counters,
            progress=progress,
            next_uid=int(self._cells.counters[NEXT_UID]),
            arrivals=self.arrivals,
            rows=rows,
            window_clock=self._window.clock,
            restated=restated,
            chronicle=chronicle,
            pins=pins,
        )
        return codec.encode(stored)

    def _store(self, batch: Batch, start: int, stop: int) -> tuple[Ints, Intake]:
        all_texts = batch.ids, batch.kept, batch.captions or Texts.blank(stop)
        text_bytes = int(sum(each.bounds[stop] - each.bounds[start] for each in all_texts))
        self._points = with_room(self._points, stop - start, text_bytes)
        rows, slots = slice(start, stop), np.empty(stop - start, np.int64)
        inner = embed_as_held(self.space, self._points, self._cells, batch.vectors[rows], batch.deleted[rows])
        self._points, vectors = with_precision(self._points, inner)
        ids, kept, captions = ((each.data, each.bounds[start : stop + 1]) for each in all_texts)
        texts = *ids, *kept, *captions
        columns = batch.deleted[rows], batch.times[rows], batch.stamps[rows], batch.sources[rows]
        overtaken, unknown, restated = apply_revisions(
            self._points, self._cells, *(*texts, as_vectors(vectors), *columns, slots)
        )
        self._may_be_restated |= restated > 0
        tombstones = int(np.count_nonzero(batch.deleted[rows]))
        truncated = 0 if batch.truncated is None else int(np.count_nonzero(batch.truncated[rows]))
        causes = {"overtaken": overtaken, "unknown_tombstones": unknown, "truncated": truncated}
        return slots, Intake(len(slots) - tombstones, tombstones, **causes)

    def _note_expiry(self, points_before: int) -> None:
        if self.points < points_before:
            self._counters.revision += 1

    def _release_tombstones(self) -> None:
        release_tombstones(self._points)
        self._tombstones_kept = int(self._points.counters[TOMBSTONES])


class Restorer:
    """Takes a shard's parts one at a time, oldest first. Parts before `first_needed` do no harm. Raises FormatError."""

    def __init__(self, settings: Settings, dimensions: int, index: int) -> None:
        self._settings, self._new_shard = settings, partial(Shard, settings, dimensions, index)
        self._shard: Shard | None = None
        self._last: Stored | None = None

    def add(self, part: bytes) -> None:
        stored = codec.decode(part, Stored)
        shard = self._shard = self._shard or self._new_shard()
        shard._points, shard._learner.cells = checkpoint.scatter_rows(shard._points, shard._cells, stored.rows)
        if stored.chronicle is not None:
            shard._chronicle.restore(stored.chronicle)
        if stored.pins is not None:
            shard._pins = Pins(stored.pins)
        self._last = stored

    def finish(self, remaining: Iterable[bytes]) -> Shard:
        for part in remaining:
            self.add(part)
        if self._shard is None or self._last is None:
            return self._new_shard()
        self._shard._resume(self._last)
        self._shard.set_limits(self._settings)
        return self._shard


def _count_labels(labels: Int32s) -> dict[int, int]:
    values, counts = np.unique(labels[labels != NO_LABEL], return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))
