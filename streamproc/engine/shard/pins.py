"""A shard's part in corrections. A point has its cell's label, so those that must be told apart get cells apart.

An assigned point is *pinned* in a cell that takes in no other. Points that arrive within its ball share an *enclosure*.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamproc.engine.messages import Batch
from streamproc.engine.orders import Orders, Reply
from streamproc.engine.shard.id_index import find_slots, texts_of
from streamproc.engine.shard.labels import give_first_label
from streamproc.engine.shard.learner import Learner
from streamproc.engine.shard.leaves import (
    ENCLOSURE,
    PINNED,
    Cells,
    add_member,
    cells_of,
    copy_label,
    open_cell,
    remove_member,
)
from streamproc.engine.shard.points import LIVE, NONE, USED, Points
from streamproc.engine.shard.vectors import load, take
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, step


class PinsPart(msgspec.Struct, frozen=True, eq=False):
    orders: Orders = msgspec.field(default_factory=Orders)
    deleted: dict[str, int] = {}  # as in `Reply`, as is the next
    places: dict[str, Floats] = {}

    @property
    def nbytes(self) -> int:
        return self.orders.balls.centres.nbytes + sum(map(len, self.orders.watched))

    @classmethod
    def dealt(cls, parts: Sequence["PinsPart"], index: int, shards: int) -> "PinsPart":
        """For one of other shards, which thus misses no delete while it waits for orders of its own."""
        watched = {point: last for part in parts for point, last in part.orders.watched.items()}
        orders = Orders(watched=watched, balls=parts[0].orders.balls).for_shard(index, shards)
        return cls(orders, {at: last for part in parts for at, last in part.deleted.items() if at in orders.watched})


class Pins:
    def __init__(self, state: PinsPart | None = None) -> None:
        self.state = self._saved = state or PinsPart()
        self._watched_hashes = Texts.from_strings(list(self.state.orders.watched)).hashes()
        self._enclosures: Ints | None = None  # by ball; found again from the cells when first needed
        self._enclosure_uids = np.zeros(0, np.int64)

    @property
    def reply(self) -> Reply:
        return Reply(self.state.orders.revision, self.state.deleted, self.state.places)

    def save(self, whole: bool) -> PinsPart | None:
        """None if an earlier part has it."""
        is_needed = self.state is not self._saved or whole
        self._saved = self.state
        return self.state if is_needed else None

    def obey(self, points: Points, learner: Learner, orders: Orders, labelled: bool) -> None:
        before = self.state
        deleted = {point: last for point, last in before.deleted.items() if point in orders.watched}
        known = [at for at in orders.to_pin if at in before.places and before.orders.watched[at] == orders.watched[at]]
        places = {point: before.places[point] for point in known}
        ids = Texts.from_strings([point for point in dict.fromkeys(orders.to_pin) if point not in places])
        slots = find_slots(points, ids)
        is_live = _cells_of(points, learner.group, slots) != NONE
        ids, slots = ids.take(is_live), slots[is_live]
        places |= zip(ids.to_strings(), take(points.vectors, slots), strict=True)
        self.state = PinsPart(orders, deleted, places)
        self._watched_hashes, self._enclosures = Texts.from_strings(list(orders.watched)).hashes(), None
        self._release(points, learner, labelled)
        learner.reserve(len(slots))
        _pin(points, learner.cells, slots)
        for cluster in orders.to_divide:
            learner.divide(points, cluster)

    def note_deletes(self, points: Points, learner: Learner, batch: Batch) -> bool:
        """After the batch was applied. Says whether it deleted a watched point.

        A point that is still pinned has outlived its delete, which was overtaken.
        """
        if not (len(self._watched_hashes) and batch.deleted.any()):
            return False
        ids, watched = batch.ids.take(batch.deleted), self.state.orders.watched
        ids = ids.take(np.isin(ids.hashes(), self._watched_hashes))
        homes = _cells_of(points, learner.group, find_slots(points, ids))
        gone = ids.take(~np.isin(homes, cells_of(learner.cells, PINNED))).to_strings()
        if deleted := {point: watched[point] for point in gone if point in watched}:
            self.state = msgspec.structs.replace(self.state, deleted=self.state.deleted | deleted)
        return bool(deleted)

    def enclose(self, points: Points, learner: Learner, slots: Ints) -> None:
        """Of its group's points that have no cell yet, put those that lie in a ball in its enclosure."""
        balls = self.state.orders.balls
        if not len(balls):
            return
        slots = np.unique(slots)
        slots = slots[(points.records["cell"][slots] == NONE) & (points.records["state"][slots] == LIVE)]
        holders = balls.holding(take(points.vectors, slots))
        slots, holders = slots[holders >= 0], holders[holders >= 0]
        enclosures = self._standing_enclosures(learner.cells)
        learner.reserve(len(np.unique(holders[enclosures[holders] == NONE])))
        _enclose(points, learner.cells, slots, holders, enclosures, np.empty((1, balls.centres.shape[1])))
        self._enclosure_uids = np.append(learner.cells.records["uid"], NONE)[enclosures]

    def _standing_enclosures(self, cells: Cells) -> Ints:
        if self._enclosures is None:
            found, holders = self._find_enclosures(cells)
            self._enclosures = np.full(len(self.state.orders.balls), NONE)
            self._enclosures[holders[holders >= 0]] = found[holders >= 0]
        else:
            standing = cells.records["uid"][cells_of(cells, ENCLOSURE)]
            self._enclosures[~np.isin(self._enclosure_uids, standing)] = NONE
        return self._enclosures

    def _find_enclosures(self, cells: Cells) -> tuple[Ints, Ints]:
        """The cells, and the ball that holds each now, as the merge judges it."""
        found, moments = cells_of(cells, ENCLOSURE), cells.moments
        spreads = moments.spread[found] / moments.weight[found]
        return found, self.state.orders.balls.holding(moments.mean[found], spreads)

    def _release(self, points: Points, learner: Learner, labelled: bool) -> None:
        """Give the points that no correction holds any more to the leaves."""
        pinned = cells_of(learner.cells, PINNED)
        ids = texts_of(points, learner.cells.records["head"][pinned].astype(np.int64), with_kept=False)[0]
        is_free = np.array([point not in self.state.orders.watched for point in ids.to_strings()], np.bool_)
        enclosures, holders = self._find_enclosures(learner.cells)
        if len(freed := np.concatenate([pinned[is_free], enclosures[holders < 0]])):
            used = points.records[: points.counters[USED]]
            slots = np.flatnonzero(np.isin(used["cell"], freed) & (used["group"] == learner.group))
            _take_out(points, learner.cells, slots)
            learner.learn(points, slots, labelled)


def _cells_of(points: Points, group: int, slots: Ints) -> Ints:
    """NONE where there is no live point of this group."""
    cells, found = np.full(len(slots), NONE), points.records[slots[slots != NONE]]
    cells[slots != NONE] = np.where(found["group"] == group, found["cell"], NONE)
    return cells


@step
def _pin(points: Points, cells: Cells, slots: Ints) -> None:
    for slot in slots:
        old = as_int(points.records[slot]["cell"])
        if cells.records[old]["kind"] != PINNED:
            cell = open_cell(cells, PINNED)
            copy_label(cells, cell, old)
            remove_member(points, cells, slot)
            add_member(points, cells, slot, cell)


@step
def _enclose(points: Points, cells: Cells, slots: Ints, balls: Ints, enclosures: Ints, point: Floats) -> None:
    for row in range(len(slots)):
        if enclosures[balls[row]] == NONE:
            enclosures[balls[row]] = open_cell(cells, ENCLOSURE)
            load(points.vectors, slots[row], point, as_int(0))
            give_first_label(cells, enclosures[balls[row]], point, as_int(0), cells.unused[:0])
        add_member(points, cells, slots[row], enclosures[balls[row]])


@step
def _take_out(points: Points, cells: Cells, slots: Ints) -> None:
    for slot in slots:
        remove_member(points, cells, slot)
