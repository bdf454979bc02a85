"""Corrections in one merge: taken off the last labels before the cut is held to those, and then laid on the groups.

So holding sees the clusters as they would be with no correction, and an undo finds them as they were.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace as replace_fields
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from streamproc.engine.merge import constants
from streamproc.engine.merge.identify.corrections.halves import halve
from streamproc.engine.merge.identify.corrections.ledger import Entry, Ledger
from streamproc.engine.merge.identify.corrections.reaches import reaches_of
from streamproc.engine.merge.identify.corrections.regions import Placing, chart
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.engine.messages import OUTLIER
from streamproc.engine.neighbourhoods import Balls
from streamproc.engine.orders import Reply
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, renumber, sum_by
from streamproc.kernels.neighbours import nearest_neighbours


class Corrector:
    """For one merge, whose steps call its methods in the order in which they stand here."""

    def __init__(
        self,
        ledger: Ledger,
        present: Present,
        replies: Sequence[Reply],
        live: Collection[int],
        merged_into: Mapping[int, int],
    ) -> None:
        self._present, self._cells, self._current = present, present.cells, present.clusters.astype(np.int64)
        self._live, self._merged_into = live, merged_into
        self._shown = sorted(_in_force(ledger.entries) + ledger.undone, key=lambda entry: entry.record.id)
        self._ledger = ledger.without_deleted(replies)
        self._entries, self._obeyed = self._ledger.entries, min(reply.revision for reply in replies)
        self._places = {point: place for reply in replies for point, place in reply.places.items()}
        self._placings: dict[int, Placing] = {}
        self._homes: dict[int, int] = {}  # a cell of the group that each assignment gives its points to

    def uncorrected(self) -> Present:
        """With the labels as they would be with no correction."""
        if not self._shown:
            return self._present
        return replace_fields(self._present, clusters=self._uncorrected.astype(np.int32))

    def corrected(self, groups: Ints, tree: JoinTree) -> Ints:
        """Each correction in turn works on what the earlier ones left, so the later wins."""
        self._entries = [self._begun(at, tree) if _can_begin(at, self._obeyed) else at for at in self._entries]
        if not (entries := _in_force(self._entries)):
            return groups
        groups, weights = groups.copy(), self._cells.weights
        for entry in entries:
            if entry.region is None:
                self._assign(entry, groups)
                continue
            placing, merged = self._placing(entry), entry.record.merge or ()
            made = [at.record.id for at in entries if at.made in merged and at.record.id < entry.record.id]
            covered = _covered(groups, placing.within | np.isin(self._taken, made), weights, self._current)
            if entry.record.merge:
                groups[covered] = groups[covered].min(initial=len(groups) + groups.max())
            elif covered.any():
                least = 1 if any(entry.region.members) else constants.SMALLEST_CLUSTER
                _part(groups, covered, placing.sides, weights, least)
        return renumber(groups)

    def for_matching(self) -> Int32s:
        """The current labels, where assigned cells count for their new cluster, and so take no id along."""
        return self._claiming

    def giving_way(self, named: Collection[int]) -> set[int]:
        """The clusters of corrections that have just ended, which leave the id to the one that they came from."""
        numbers, clusters = {entry.record.id for entry in _in_force(self._entries)}, set[int | None]()
        for entry in (entry for entry in self._shown if entry.record.id not in numbers):
            if entry.is_alone:
                clusters.add(self._target(entry))
            elif entry.record.split is not None:
                original, halves = self._survivor(entry.record.split), self._halves(entry, self._current)[1]
                if original in halves:
                    clusters |= {at for at in halves if at != original and (original in named or at not in named)}
        return {cluster for cluster in clusters if cluster is not None}

    def lasting(self) -> dict[int, Floats]:
        """The middle of each live cluster that assignments made. It lasts as they do, also with no point in it."""
        entries = _in_force(self._entries)
        balls, made = Balls.concatenate([at.balls for at in entries]), {at.made for at in entries}
        targets = np.array([_named_target(at) for at in entries for _ in range(len(at.balls))])
        places = {}
        for cluster in (cluster for cluster in self._live if cluster in made):
            centres = balls.centres[targets == cluster]
            if (is_own := targets[balls.holding(centres)] == cluster).any():  # a later one may have taken them all
                places[cluster] = centres[is_own].mean(axis=0)
        return places

    def wanted_ids(self, groups: Ints) -> dict[int, int]:
        """By group, the cluster that its points were assigned to, which may be too small to be known by its shape."""
        targets = ((entry.record.id, _named_target(entry)) for entry in self._entries if entry.record.id in self._homes)
        return {int(groups[self._homes[number]]): target for number, target in targets if target is not None}

    def ledger(self, clusters: Int32s) -> Ledger:
        """After the model that gives the cells these clusters."""
        entries = list(self._entries)
        rows = [row for row, entry in enumerate(entries) if len(entry.balls)]
        unassigned = set(np.unique(clusters[self._taken == 0]).tolist()) if rows else set()
        for row in rows:
            entry, home = entries[row], self._homes.get(entries[row].record.id)
            cluster = self._target(entry) if home is None else int(clusters[home])
            made = cluster if entry.record.to == "new" and entry.made is None else entry.made
            if (made, cluster not in unassigned) != (entry.made, entry.is_alone):
                entries[row] = replace(entry, made=made, is_alone=cluster not in unassigned)
        return self._ledger.with_entries(entries)

    def assigned(self, clusters: Int32s, live: Collection[int]) -> tuple[Balls, Int32s] | None:
        """The assignments' balls, and the cluster that a point in each would join; OUTLIER while there is none."""
        entries = [entry for entry in self._entries if len(entry.balls)]
        if not entries:
            return None
        homes = [self._homes.get(entry.record.id, -1) for entry in entries]
        joined = np.append(clusters, np.int32(OUTLIER))[homes]
        for row, entry in enumerate(entries):
            target = self._target(entry)
            if homes[row] < 0 and entry.is_alone and target is not None and target in live:
                joined[row] = target
        return Balls.concatenate([at.balls for at in entries]), np.repeat(joined, [len(at.balls) for at in entries])

    def concerned(self, nearest: Int32s) -> list[int]:
        """The clusters that it must be shown next time, if no correction is new. `nearest` has each cell's."""
        if not (entries := _in_force(self._entries)):
            return []
        is_concerned = self._holders(entries) >= 0
        is_concerned[list(self._homes.values())] = True
        for entry in (entry for entry in entries if entry.region is not None):
            is_concerned |= self._placing(entry).within
        named = {at for entry in entries for at in (_named_target(entry), *entry.sources) if at is not None}
        return [*np.unique(nearest[is_concerned]).tolist(), *map(self._survivor, named)]

    @cached_property
    def _confined(self) -> Ints:
        """The current labels, where a cluster that is only assigned points has no cell beyond their balls.

        A new cell is first labelled as its nearest neighbour is, even if that was assigned.
        """
        labels = self._current.copy()
        if alone := [entry for entry in self._shown if entry.is_alone]:
            is_free = self._holders(self._shown) < 0
            for entry in alone:
                rows = np.flatnonzero(is_free & (labels == self._target(entry)))
                if len(rows):
                    balls = nearest_neighbours(self._cells.means[rows], entry.balls.centres, 1)[0][:, 0]
                    sources = np.array([self._survivor(source) for source in entry.sources])[balls]
                    otherwise = labels[rows] if entry.made is None else OUTLIER
                    labels[rows] = np.where(np.isin(sources, list(self._live)), sources, otherwise)
        return labels

    @cached_property
    def _uncorrected(self) -> Ints:
        labels = self._confined.copy()
        for entry in reversed(self._shown):
            if entry.region is None:
                continue
            if entry.record.merge:
                placing = self._placing(entry)
                covered = _covered(labels, placing.within, self._cells.weights)
                labels[covered] = np.array(entry.record.merge)[placing.sides[covered]]
            else:
                covered, halves = self._halves(entry, labels)
                labels[covered & np.isin(labels, halves)] = max(halves) if min(halves) < 0 else min(halves)
        sources, holders = [at for entry in self._shown for at in entry.sources], self._holders(self._shown)
        return np.where(holders >= 0, np.array([*sources, -1])[holders], labels)

    @cached_property
    def _members(self) -> list[str]:
        return self._present.leaves.member_ids.to_strings()

    @cached_property
    def _lone_members(self) -> dict[str, int]:
        """The cell of each point that has one to itself."""
        return {self._members[row]: row for row in np.flatnonzero(self._cells.weights == 1).tolist()}

    @cached_property
    def _taken(self) -> Ints:
        """The assignment that has each cell, or 0."""
        entries = _in_force(self._entries)
        return np.concatenate([*(entry.balls.corrections for entry in entries), [0]])[self._holders(entries)]

    @cached_property
    def _claiming(self) -> Int32s:
        labels, shown = self._confined.astype(np.int32), {entry.record.id for entry in self._shown}
        for entry in _in_force(self._entries):
            if entry.region is None and (entry.is_alone or entry.record.id not in shown):
                target = self._target(entry)
                labels[self._taken == entry.record.id] = target if target is not None and target in self._live else -1
        return labels

    def _begun(self, entry: Entry, tree: JoinTree) -> Entry:
        """With the places that its clusters or points have now."""
        record, cells, micros = replace(entry.record, pending=False), self._cells, tree.graph.micros
        if record.assign:
            points, balls = [at for at in record.assign if at in self._places], entry.balls  # the rest had just gone
            if points:
                centres = np.array([self._places[point] for point in points])
                reaches = reaches_of(cells, centres, self._current, self._target(entry), max(1.0, micros.dimension))
                balls = Balls(centres, reaches, np.full(len(points), record.id))
                entry = replace(
                    entry, sources=self._uncorrected[nearest_neighbours(centres, cells.means, 1)[0][:, 0]].tolist()
                )
            return replace(entry, record=replace(record, assign=points), balls=balls)
        sides = np.full(len(cells), -1)
        for side, cluster in enumerate(record.clusters):
            sides[self._current == cluster] = side
        if record.split is not None and (sides == 0).any():
            rows, of_cell = np.unique(micros.of_cell[sides == 0], return_inverse=True)
            sides[sides == 0] = halve(tree, rows)[of_cell]
        return replace(entry, record=record, region=chart(cells, micros, sides, self._current, self._members))

    def _placing(self, entry: Entry) -> Placing:
        assert entry.region is not None
        if entry.record.id not in self._placings:
            self._placings[entry.record.id] = entry.region.place(self._cells)
        return self._placings[entry.record.id]

    def _halves(self, entry: Entry, labels: Ints) -> tuple[Bools, list[int]]:
        """The cells that a split is about, and the label that leads on each side."""
        placing, weights = self._placing(entry), self._cells.weights
        covered = _covered(labels, placing.within, weights)
        return covered, [_leader(labels, covered & (placing.sides == side), weights) for side in (0, 1)]

    def _holders(self, entries: Sequence[Entry]) -> Ints:
        """Which of these entries' balls has each cell, or -1. A point that was itself assigned heeds no other's."""
        balls = Balls.concatenate([entry.balls for entry in entries])
        holders = balls.holding(self._cells.means, self._cells.spreads)
        for ball, point in enumerate(point for entry in entries for point in entry.record.assign or ()):
            row = self._lone_members.get(point)
            if row is not None and np.array_equal(self._cells.means[row], balls.centres[ball]):
                holders[row] = ball
        return holders

    def _target(self, entry: Entry) -> int | None:
        target = _named_target(entry)
        return None if target is None else self._survivor(target)

    def _survivor(self, cluster: int) -> int:
        while cluster in self._merged_into:
            cluster = self._merged_into[cluster]
        return cluster

    def _assign(self, entry: Entry, groups: Ints) -> None:
        """To the group in which the target goes on. While there is none, they are a group by themselves."""
        taken, weights, home = self._taken == entry.record.id, self._cells.weights, -1
        if entry.record.to != "new":
            # Cells that a later assignment will take still lie in the group that they are to be taken from.
            is_settled = self._taken < entry.record.id
            theirs = (self._claiming == self._target(entry)) & is_settled
            home = _leader(groups, theirs, weights)
            there = (groups == home) & is_settled
            if weights[theirs & there].sum() < min(constants.SMALLEST_CLUSTER, weights[there].sum() / 2):
                home = -1
        if taken.any():
            groups[taken] = home if home >= 0 else groups.max() + 1
            self._homes[entry.record.id] = int(taken.argmax())
        elif home >= 0:
            self._homes[entry.record.id] = int((groups == home).argmax())


def _named_target(entry: Entry) -> int | None:
    return entry.record.to if isinstance(entry.record.to, int) else entry.made


def _in_force(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.record.pending and entry.record.assign != []]


def _can_begin(entry: Entry, obeyed: int) -> bool:
    """A split and an assignment wait until every shard has made the cells for them."""
    return entry.record.pending and (entry.record.merge is not None or obeyed >= entry.revision)


def _leader(groups: Ints, among: Bools, weights: Floats) -> int:
    """The group that has the most of these cells' points; or -1."""
    rows = among & (groups >= 0)
    return int(sum_by(groups[rows], weights[rows]).argmax()) if rows.any() else -1


def _covered(groups: Ints, within: Bools, weights: Floats, current: Ints | None = None) -> Bools:
    """The cells of the groups that lie mostly within a region. Less will do for one that was already counted in."""
    rows = groups >= 0
    inside = weights * within
    if current is not None:
        inside = inside * np.where(current == _leader(current, within, weights), constants.REGION_LOYALTY, 1.0)
    is_covered = 2 * sum_by(groups[rows], inside[rows]) > sum_by(groups[rows], weights[rows])
    return np.asarray(np.append(is_covered, False)[groups])


def _part(groups: Ints, covered: Bools, sides: Ints, weights: Floats, least: int) -> None:
    """Give each covered group's lesser side to that side's main group, which takes `least` points to begin."""
    known, places = np.unique(groups[covered], return_inverse=True)
    masses = sum_by(2 * places + sides[covered], weights[covered], 2 * len(known)).reshape(-1, 2)
    main_sides, is_stray = masses.argmax(axis=1), covered.copy()
    is_stray[covered] = main_sides[places] != sides[covered]
    for side in 0, 1:
        there = masses[:, side] * (main_sides == side)
        if there.any() or masses[:, side].sum() >= least:
            groups[is_stray & (sides == side)] = known[there.argmax()] if there.any() else groups.max() + 1
