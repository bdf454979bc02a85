"""One shard: the live points whose ids hash to it, their leaves, and their published labels."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from time import time as wall_time

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.corrections import Presence
from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.messages import (
    NO_LABEL,
    UNGROUPED,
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
from streamproc.engine.orders import Orders, Reply
from streamproc.engine.settings import FIXED_COPY_BYTES, Settings, cell_copy_bytes
from streamproc.engine.shard import admission, checkpoint, labels, members
from streamproc.engine.shard.checkpoint import Journal, Part, PartRows, PartSeries
from streamproc.engine.shard.chronicle import Chronicle, ChroniclePart, live_points
from streamproc.engine.shard.constants import GAP_SHARE
from streamproc.engine.shard.groups import UNREPORTED, Groups
from streamproc.engine.shard.id_index import RowTexts, find_slots, release_tombstones, texts_of, with_room
from streamproc.engine.shard.learners import Learners, by_group
from streamproc.engine.shard.leaves import LEAF, NEXT_UID, UNUSED
from streamproc.engine.shard.pins import Pins, PinsPart
from streamproc.engine.shard.points import (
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
from streamproc.engine.shard.revisions import REFUSED, Revisions, apply_revisions
from streamproc.engine.shard.sampler import Sampler
from streamproc.engine.shard.scores import scores_of
from streamproc.engine.shard.stored import Counters
from streamproc.engine.shard.stored import Stored as Stored
from streamproc.engine.shard.summary import summarise
from streamproc.engine.shard.unchanged_fields import with_unchanged_fields
from streamproc.engine.shard.vacated import reopen_listed_cells
from streamproc.engine.shard.vectors import as_vectors
from streamproc.engine.shard.window import Window
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.engine.trends.counts import Counted, Periods, Selection
from streamproc.engine.trends.timeline import Arrivals
from streamproc.kernels.arrays import Floats, Int32s, Ints, Reals, Records

SLICE = 16384  # rows applied at once, so that a window bounds memory within a batch too
GROUP_BYTES = 2048  # here, and for its summary in the merge


class Shard:
    """Not thread-safe. Properties and `lookup` change nothing."""

    def __init__(self, settings: Settings, dimensions: int, index: int) -> None:
        self.index, self._settings = index, settings
        self._pager = members.Pager(index)
        self.space = Space(settings, dimensions)
        inner = self.space.inner_dimensions
        self._points, self._groups = new_points(inner, self.space.precision), Groups(inner)
        self._learners, self._chronicle = Learners(self._groups), Chronicle()
        self._pins: dict[str, Pins] = {}  # of the groups that have had orders
        self._window = Window(index, self._groups, self._chronicle)
        self._journal = Journal(PartSeries())
        self._counters, self._saved_counters = Counters(), Counters()
        self._tombstones_kept = 0
        self._may_be_restated = False  # saves each checkpoint a pass over the backlog
        self._publishing: tuple[tuple[int, ...], set[int]] = (), set()  # the groups with a backlog, as of a version
        self.set_limits(settings)

    @property
    def points(self) -> int:
        return int(self._points.counters[LIVE_COUNT])

    @property
    def leaves(self) -> int:
        return int(self._groups.store.counters[:, LEAF].sum())

    @property
    def groups(self) -> Collection[str]:
        """All that it knows of, also from the merge."""
        return self._groups.numbers.keys()

    @property
    def nbytes(self) -> int:
        store, dimensions = self._groups.store, self.space.inner_dimensions
        counts = store.sizes - store.counters[:, UNUSED]
        cells = int(counts.sum())
        copies = cell_copy_bytes(cells, int(counts.max(initial=0)), dimensions)
        cell_bytes = max(16 * cells * dimensions, copies - FIXED_COPY_BYTES // self._settings.shards)
        # Dead points are left out: a worker that is paused for memory could not forget them, and so would stay paused.
        live_share = self.points / max(1, int(self._points.counters[NAMED]))
        # One point that needs float64 widens them all, so there must be room for that.
        may_widen = self.space.metric != "cosine" and not len(self._points.vectors.doubles)
        reserve = 4 * dimensions * self.points * may_widen
        group_bytes = GROUP_BYTES * len(self._groups) * self._groups.are_named
        others = reserve + self._window.heaps.nbytes + self._chronicle.nbytes + cell_bytes + group_bytes
        return int(bytes_in_use(self._points) * live_share) + others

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
        records = self._groups.records
        return float(records["newest"].max(initial=self._counters.newest, where=records["arrivals"] > 0))

    @property
    def time_sample(self) -> TimeSample | None:
        return self._window.clock.sample_copy() if self._window.clock else None

    @property
    def intake(self) -> Intake:
        return self._counters.intake

    @property
    def pins(self) -> dict[str, PinsPart]:
        return {group: pins.state for group, pins in self._pins.items()}

    @property
    def version(self) -> tuple[int, int, int]:
        """Differs whenever a new report would."""
        return self._counters.revision, self._counters.model, self._counters.published_changes

    @property
    def backlog(self) -> int:
        """At least as many as the labels that it could publish now. `drain(n)` takes n or more off it."""
        return int(self._points.counters[UNPUBLISHED]) if self._counters.model else 0

    @property
    def awaits_model_since(self) -> int | None:
        """Its revision before the first point whose group has had no model; None if there is no such point."""
        records = self._groups.records
        began = records["began"][(records["model"] == 0) & (records["live"] > 0)]
        return int(began.min()) if len(began) else None

    @property
    def dirty(self) -> bool:
        return bool(self._points.counters[UNSAVED]) or self.version[:2] != self._saved_version

    @property
    def _saved_version(self) -> tuple[int, int]:
        return self._saved_counters.revision, self._saved_counters.model

    def standing_sizes(self, group: str) -> dict[int, int]:
        """How many of a group's points have each label, as it stands."""
        store, places = self._groups.store, self._groups.places(self._groups.known([group]))
        places = places[store.moments.weight[places] > 0]
        found, rows = np.unique(store.records["label"][places], return_inverse=True)
        sizes = np.bincount(rows, store.moments.weight[places]).astype(np.int64)
        return dict(zip(found.tolist(), sizes.tolist(), strict=True))

    def apply(self, batch: Batch) -> Applied:
        overwritten, batch = self._points.counters[OVERWRITES], with_unchanged_fields(self._points, batch)
        groups, refused = self._groups, dict[int, Refusal]()
        asked, made = admission.admit(groups, batch, self._settings.max_groups, self._counters.floor)
        for group in made:
            groups.records[group]["began"] = self._counters.revision
        for start in range(0, len(batch), SLICE):
            slots, intake = self._store(batch, asked, start, min(start + SLICE, len(batch)))
            self._counters.intake += intake
            for row in (start + np.flatnonzero(slots == REFUSED)).tolist() if intake.refused else ():
                refused[row] = admission.refusal(asked[row])
            rows = (slots >= 0).nonzero()[0]
            self._settle(batch, start + rows, slots[rows])
        for name, pins in self._pins.items():
            if pins.note_deletes(self._points, self._learners.of(group := groups.numbers[name]), batch):
                groups.touch(group, revised=True)
        if refused:
            self._forget([group for group in made if not groups.records["arrivals"][group]])
        return Applied(int(self._points.counters[OVERWRITES] - overwritten), refused)

    def refusals(self, batch: Batch) -> dict[int, Refusal]:
        """What `apply` would refuse of a batch of upserts."""
        return admission.foresee(self._points, self._groups, batch, self._settings)

    def preview(self, batch: Batch) -> None:
        """Free what rows that still wait for `apply` will free, by their deletes and times. Stores none of them."""
        if self._window.clock is None and not batch.deleted.any():
            return
        self._window.watch(batch, np.flatnonzero(~batch.deleted))
        deletes = batch.take(batch.deleted)
        deletes = deletes.take(find_slots(self._points, deletes.ids) != NONE)
        self._store(deletes, np.full(len(deletes), NONE, np.int32), 0, len(deletes))
        self._window.expire(self._points)

    def set_limits(self, settings: Settings) -> None:
        """Take up the settings that may change on stored state."""
        if settings != self._settings:
            self._groups.touch(self._groups.all(), revised=settings.recent != self._settings.recent)
            self._counters.revision += settings.recent != self._settings.recent
        before, self._settings = self.points, settings
        self._learners.set_limits(settings.shard_leaves(self.space.inner_dimensions), self._widest_leaf(settings))
        self._window.set_limits(settings, self._points)
        self._window.expire(self._points)
        self._note_expiry(before)

    def advance_clock(self, time: StreamTime) -> None:
        """Follow the whole stream's time, so that a shard which gets few records still expires its points."""
        before = self.points
        self._counters.intake += self._window.follow(self._points, time)
        self._note_expiry(before)

    def note_newest(self, time: float, group: str = UNGROUPED) -> None:
        """Take a group's newest event time in other shards."""
        self._counters.newest = max(self._counters.newest, time)
        number = self._groups.numbers.get(group)
        if number is not None and time > self._groups.records["newest"][number]:
            self._groups.records["newest"][number] = time
            self._groups.touch(number)

    def newest_to_report(self) -> dict[str, float]:
        """The newest event time of each group that its next report will have."""
        changed = self._groups.flagged(UNREPORTED)
        names = map(self._groups.names.__getitem__, changed.tolist())
        return dict(zip(names, self._groups.records["newest"][changed].tolist(), strict=True))

    def forget_deletes(self, stamp: int) -> None:
        """Forget the deletes held now that are stamped up to `stamp`: no record that they overtook is still to come."""
        tombstones = queued(self._points, TOMBSTONES)
        records = self._points.records
        records["stamp"][
            tombstones[(records["stamp"][tombstones] <= stamp) & (records["state"][tombstones] == DEAD)]
        ] = UNSTAMPED
        self._release_tombstones()

    def unreported(self) -> dict[str, int]:
        """The groups that have changed since they were last reported, each with how many upserts it has stored."""
        changed = self._groups.flagged(UNREPORTED)
        names = map(self._groups.names.__getitem__, changed.tolist())
        return dict(zip(names, self._groups.records["arrivals"][changed].tolist(), strict=True))

    def report(self, whole: bool = False, only: Iterable[str] | None = None) -> Report:
        """With the groups that are `unreported`, with `only` some, or with all."""
        chosen = self._groups.all() if whole else self._groups.flagged(UNREPORTED)
        chosen = chosen if only is None else np.sort(self._groups.known(only))
        summaries = {summary.group: summary for summary in self._summarise(chosen)}
        self._groups.records["flags"][chosen] &= ~UNREPORTED
        return Report(self.index, *self.version[:2], self.time_sample, self.intake, summaries, whole)

    def summary(self, group: str = UNGROUPED) -> Summary:
        """Of one group, which it knows from then on."""
        return next(self._summarise(np.array([self._number(group)])))

    def follow(self, answer: Answer) -> None:
        """Apply what a round of the merge says, as far as it is new."""
        groups, gone = self._groups, set(answer.gone)
        held = {group for name in gone if (group := groups.numbers.get(name)) is not None}
        self._forget([group for group in sorted(held) if self._is_spent(group)])
        for model in answer.models:
            if model.group in groups.numbers or model.group not in gone:
                self._take_model(model)
        if answer.version > self._counters.model:
            self._counters.model = answer.version
            self.advance_clock(answer.time)

    def adopt(self, model: Model) -> None:
        """Follow an answer that has just this model, and no news of the time."""
        self.follow(Answer.of(model))

    def obey(self, orders: Orders, group: str = UNGROUPED) -> None:
        """Make the cells that corrections need, unless it has carried out these orders or later ones."""
        if orders.revision > (self._pins[group].state.orders.revision if group in self._pins else 0):
            number, pins = self._number(group), self._pins.setdefault(group, Pins())
            pins.obey(self._points, self._learners.of(number), orders, bool(self._groups.records["model"][number]))
            self._groups.touch(number, revised=True)
            self._counters.revision += 1

    def drain(self, limit: int) -> LabelChanges:
        """Up to `limit` label changes, which now count as published. A group has none before its first model."""
        model = self._counters.model
        changes, owners = labels.take_changes(self._points, self._groups, limit if model else 0, model)
        if len(changes):
            self._counters.published_changes += len(changes)
            self._chronicle.note_labels(changes, np.maximum(owners, 0), self._groups.names)
            self._release_tombstones()
        return changes

    def lookup(self, ids: Texts, published: bool = True, scored: bool = True) -> LabelChanges:
        """Each id's label as last published, or else as it stands; NO_LABEL if it has none."""
        return labels.look_up(self._points, self._groups, ids, published, self._counters.model, scored)

    def presence(self, ids: Texts) -> Presence:
        """Those of these ids that are live, with their groups, and those that have only just expired."""
        found = self.lookup(ids, published=False, scored=False)
        is_live, groups = found.cluster != NO_LABEL, found.groups or Texts.blank(len(ids))
        has_expired = ~is_live & np.isin(ids.hashes(), self._window.lately_expired)
        live = zip(ids.take(is_live).to_strings(), groups.take(is_live).to_strings(), strict=True)
        return dict(live), ids.take(has_expired).to_strings()

    def page(
        self, cluster: int, after: Place | None, count: int, newest_first: bool = False, group: str | None = None
    ) -> Members:
        """Of the points whose published label this is, in one group or in all."""
        slots = members.labelled(self._points, self._groups, cluster, group, published=True)
        return self._pager.page(self._points, self._groups, slots, cluster, after, count, newest_first)

    def members(self, cluster: int, group: str | None = None) -> tuple[Texts, Floats]:
        """The ids and scores of the points that have this label as it stands, in one group or in all."""
        slots = members.labelled(self._points, self._groups, cluster, group, published=False)
        return texts_of(self._points, slots, with_kept=False)[0], scores_of(self._points, self._groups.store, slots)

    def counts(self, periods: Periods, selection: Selection, published: bool = True) -> Counted:
        """Of the live and the expired points. The live count by their labels as last published, or as they stand."""
        live = live_points(self._points, self._groups.store, published)
        return self._chronicle.counted(periods, selection, live, self._groups.names)

    def settled_arrivals(self, group: str = UNGROUPED) -> Arrivals | None:
        """None while the group's labels wait: a relabelling that is half published would look like a spike."""
        if (number := self._groups.numbers.get(group)) is None:
            return self._chronicle.arrivals(0, self._counters.model, -np.inf, group)
        if self._publishing[0] != (version := (*self.version, int(self._points.counters[UNPUBLISHED]))):
            waiting = self._points.records["group"][queued(self._points, UNPUBLISHED)]
            self._publishing = version, set(np.unique(waiting).tolist())
        record = self._groups.records[number]
        if number in self._publishing[1] or (record["live"] and not record["model"]):
            return None
        return self._chronicle.arrivals(int(record["arrivals"]), int(record["model"]), float(record["newest"]), group)

    def ids(self) -> Texts:
        return texts_of(self._points, slots_in(self._points, LIVE), with_kept=False)[0]

    @property
    def sampler(self) -> Sampler:
        return self.sampler_of(None)

    def sampler_of(self, group: str | None) -> Sampler:
        return Sampler(self._points, self._groups, group)

    def judged_cells(self, group: str = UNGROUPED) -> tuple[Floats, Records]:
        """The means and records of a group's cells that a model has seen, from which a predictor can be made."""
        store, places = self._groups.store, self._groups.places(self._groups.known([group]))
        used = places[(store.records["kind"][places] != UNUSED) & (store.records["halo"][places] > 0)]
        return store.moments.mean[used], store.records[used]

    def checkpoint(self) -> Part:
        """What changed since the last one. The caller must store it, or drop this shard."""
        rows = self._journal.next_rows(self._points, self._groups, self._stored_bytes)
        progress = self._journal.progress
        is_first = progress.sweep_start == progress.number
        chronicle = self._chronicle.save(whole=is_first)
        pins = {group: state for group, own in self._pins.items() if (state := own.save(whole=is_first))}
        number = self._journal.record(self._points, rows, chronicle.nbytes + sum(own.nbytes for own in pins.values()))
        self._saved_counters = msgspec.structs.replace(self._counters)
        return Part(number, self._encode(progress, rows, chronicle, pins), progress.first_needed)

    def parts(self, most_bytes: int) -> Iterator[bytes]:
        """The whole shard for `restore`, in parts of about this size. It must not change meanwhile."""
        places, chosen = np.flatnonzero(self._groups.store.records["kind"] != UNUSED), self._groups.all()
        chronicle, pins = self._chronicle.whole(), self.pins
        for slots in self._in_runs(np.arange(self._points.counters[USED]), most_bytes):
            rows = checkpoint.gather_rows(self._points, self._groups, slots, slots[:0], places, chosen)
            yield self._encode(PartSeries(), rows, chronicle, pins)
            places, chosen, chronicle, pins = places[:0], chosen[:0], ChroniclePart(), {}

    @classmethod
    def restore(cls, settings: Settings, dimensions: int, index: int, data: Iterable[bytes]) -> "Shard":
        """From the parts `first_needed` to the last, in order. Raises FormatError."""
        return Restorer(settings, dimensions, index).finish(data)

    @property
    def _stored_bytes(self) -> int:
        """About what all of it takes in parts."""
        return bytes_in_use(self._points) + self._chronicle.nbytes + self._groups.stored_bytes

    def _number(self, group: str) -> int:
        number = self._groups.numbers.get(group)
        return self._groups.add(group, self._counters.floor) if number is None else number

    def _store(self, batch: Batch, groups: Int32s, start: int, stop: int) -> tuple[Ints, Intake]:
        """Returns each row's slot, as `apply_revisions` gives them."""
        texts, rows = RowTexts.of(batch.ids, batch.kept, batch.captions, start, stop), slice(start, stop)
        self._points, slots = with_room(self._points, stop - start, texts.nbytes), np.empty(stop - start, np.int64)
        revisions = Revisions(
            batch.deleted[rows], batch.times[rows], batch.stamps[rows], batch.sources[rows], groups[rows]
        )
        self._points, vectors = with_precision(self._points, self._embed(batch.vectors[rows], revisions))
        store, may_regroup = self._groups.store, self._settings.allow_regrouping
        overtaken, unknown, restated = apply_revisions(
            self._points, store, texts, as_vectors(vectors), revisions, may_regroup, wall_time(), slots
        )
        self._may_be_restated |= restated > 0
        cut = groups[:0] if batch.truncated is None else groups[rows][batch.truncated[rows] & (slots >= 0)]
        if len(cut):
            np.add.at(store.groups["truncated"], cut, 1)
        tombstones, refused = int(np.count_nonzero(revisions.deleted)), int(np.count_nonzero(slots == REFUSED))
        causes = {"overtaken": overtaken, "unknown_tombstones": unknown, "truncated": len(cut), "refused": refused}
        self._counters.revision += 1
        if unknown or not len(slots):  # what concerns no group counts for the only one
            self._groups.touch(self._groups.known([UNGROUPED]), revised=True)
        return slots, Intake(len(slots) - tombstones, tombstones, **causes)

    def _embed(self, vectors: Reals, rows: Revisions) -> Reals:
        owners = rows.groups[~rows.deleted]
        if not len(owners) or owners[0] == NONE or (owners != owners[0]).any():
            return self.space.embed_for_store(vectors)
        return embed_as_held(self.space, self._points, self._groups.cells(int(owners[0])), vectors, rows.deleted)

    def _settle(self, batch: Batch, rows: Ints, slots: Ints) -> None:
        """Count the upserts that went to these slots, expire what they push out, and find them cells."""
        points, groups = self._points, self._groups
        owners = points.records["group"][slots].astype(np.int64)
        self._chronicle.note_upserts(batch.times[rows], points.records["label"][slots], owners, groups.names)
        self._counters.intake += self._window.admit(points, batch, rows, slots, owners)
        for group, own in by_group(slots, owners, groups.known(self._pins)) if self._pins else ():
            self._pins[groups.names[group]].enclose(points, self._learners.of(group), own)
        self._learners.learn(points, slots, owners)
        if points.counters[TOMBSTONES] > 2 * self._tombstones_kept + SLICE:
            self._release_tombstones()

    def _summarise(self, chosen: Ints) -> Iterator[Summary]:
        """Reviews the leaves first, so that the merge sees all the structure that the points show."""
        groups = self._groups
        self._counters.revision += self._learners.review(self._points, chosen)
        groups.records["summarised"][chosen] = groups.store.counters[chosen, NEXT_UID]
        condensed = summarise(self._points, groups, chosen, self._settings.recent)
        for group, (cells, activity, published) in zip(chosen.tolist(), condensed, strict=True):
            name, record = groups.names[group], groups.records[group]
            yield Summary(
                shard=self.index,
                revision=int(record["revision"]),
                model=int(record["model"]),
                next_uid=int(record["summarised"]),
                cells=cells,
                published=published,
                leaves=int(groups.store.counters[group, LEAF]),
                limited=self._learners.is_limited(group),
                intake=self.intake if name == UNGROUPED else groups.intake(group),
                activity=activity,
                reply=self._pins[name].reply if name in self._pins else Reply(),
                group=name,
            )

    def _take_model(self, model: Model) -> None:
        group = self._number(model.group)
        if model.version > self._groups.records["model"][group]:
            reopen_listed_cells(self._groups, group, model)
            self._may_be_restated |= labels.apply_model(self._points, self._groups, group, model)
            self._groups.touch(group)
            self.note_newest(model.newest, model.group)
            if model.orders is not None:
                self.obey(model.orders, model.group)

    def _is_spent(self, group: int) -> bool:
        """Whether the merge has heard that it has no points here, and no correction waits for one's delete."""
        record, pins = self._groups.records[group], self._pins.get(self._groups.names[group])
        return not (record["live"] or record["flags"] & UNREPORTED or (pins and pins.state.orders.watched))

    def _forget(self, spent: list[int]) -> None:
        if not spent:
            return
        groups, counters, names = self._groups, self._counters, [self._groups.names[group] for group in spent]
        numbers = groups.records["revision"][spent], groups.store.counters[spent, NEXT_UID]
        counters.newest = self.newest
        counters.floor, counters.revision = max(counters.floor, int(np.max(numbers)) + 1), counters.revision + 1
        dead = queued(self._points, TOMBSTONES)
        self._points.records["group"][dead[np.isin(self._points.records["group"][dead], spent)]] = NONE
        for group, name in zip(spent, names, strict=True):
            self._learners.forget(group)
            self._pins.pop(name, None)
        self._window.heaps.forget(np.array(spent))
        self._chronicle.forget(names)
        groups.forget(spent)

    def _in_runs(self, slots: Ints, most_bytes: int) -> Iterator[Ints]:
        run = max(1, most_bytes * int(self._points.counters[NAMED]) // max(1, bytes_in_use(self._points)))
        return (slots[start : start + run] for start in range(0, max(1, len(slots)), run))

    def _resume(self, stored: Stored) -> None:
        groups = self._groups
        self._points = checkpoint.rebuild(self._points, groups)
        self._counters, self._saved_counters = stored.counters, msgspec.structs.replace(stored.counters)
        self._journal, self._window.clock = Journal(stored.progress), stored.window_clock
        self._pins = {group: pins for group, pins in self._pins.items() if group in groups.numbers}
        records = self._points.records[: self._points.counters[USED]]
        if stored.restated is None:
            records["time"] = epoch_seconds(records["time"])  # Python stored them in the caller's unit
        else:
            self._may_be_restated = labels.restate(self._points, stored.restated) > 0
        if stored.chronicle is None:
            for run in live_points(self._points, groups.store, published=True):
                self._chronicle.note_upserts(*run, groups.names)
        if self.newest == -np.inf and self.points:  # an earlier release did not store it
            live = records[records["state"] == LIVE]
            received = np.where(live["stamp"] > 0, np.minimum(live["stamp"] / 1000, wall_time()), np.inf)
            self.note_newest(float(np.minimum(live["time"], received).max()))

    def _widest_leaf(self, settings: Settings) -> float:
        """As a variance in the inner space."""
        if settings.max_gap is None:
            return np.inf
        return self.space.squared_step(settings.max_gap) * (GAP_SHARE / float(self.space.axis_units.max())) ** 2

    def _encode(
        self, progress: PartSeries, rows: PartRows, chronicle: ChroniclePart, pins: dict[str, PinsPart]
    ) -> bytes:
        restated = labels.restated_slots(self._points) if self._may_be_restated else np.zeros(0, np.int64)
        self._may_be_restated, self._counters.newest = len(restated) > 0, self.newest
        return codec.encode(Stored(self._counters, progress, rows, self._window.clock, restated, chronicle, pins))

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
        shard._points = checkpoint.scatter_rows(shard._points, shard._groups, stored.rows)
        if stored.chronicle is not None:
            shard._chronicle.restore(stored.chronicle)
        shard._pins |= {group: Pins(state) for group, state in stored.group_pins.items()}
        self._last = stored

    def finish(self, remaining: Iterable[bytes]) -> Shard:
        for part in remaining:
            self.add(part)
        if self._shard is None or self._last is None:
            return self._new_shard()
        self._shard._resume(self._last)
        self._shard.set_limits(self._settings)
        return self._shard
