"""Dealing a model's points out to another number of shards, part by part.

Each point takes a copy of its cell along, and so keeps its label. None counts as published yet. Each old
shard's expired counts go whole to one new shard, as only their sums matter.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from math import gcd

import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.messages import NO_LABEL, UNSTAMPED
from streamproc.engine.shard.checkpoint import PART_OVERHEAD, Part, PartRows, PartSeries
from streamproc.engine.shard.chronicle import Chronicle, ChroniclePart
from streamproc.engine.shard.excerpts import NO_ROWS, some_groups, with_cells, with_points
from streamproc.engine.shard.groups import GroupRows
from streamproc.engine.shard.pins import PinsPart
from streamproc.engine.shard.points import DEAD, LIVE, NONE
from streamproc.engine.shard.stored import Counters, Stored
from streamproc.kernels.arrays import Bools, Ints, Records

Source = Callable[[], Iterable[bytes]]  # gives an old shard's `parts`, each time from the first


def deal(sources: Sequence[Source], index: int, shards: int, same_input: bool) -> Iterator[Part]:
    """The parts of one new shard. Unless it reads the `same_input`, no stored revision can overtake a new one."""
    target, series = _Target(sources, index, shards, same_input), PartSeries()
    for rows, past, pins in target.contents():
        series.number += 1
        data = codec.encode(Stored(target.counters, series, rows, None, NO_ROWS, past, pins))
        series.needed_bytes += PART_OVERHEAD + len(data)
        yield Part(series.number - 1, data, 0)


class _Target:
    """Numbers the groups, slots and cells of a new shard."""

    def __init__(self, sources: Sequence[Source], index: int, shards: int, same_input: bool) -> None:
        self._sources, self._index, self._shards, self._same_input = sources, index, shards, same_input
        self.counters, self._slots = Counters(revision=1), 0
        groups, pins = [], defaultdict(list)
        for source in sources:
            first = next(_decoded(source))
            self.counters.model = max(self.counters.model, first.counters.model)
            self.counters.newest = max(self.counters.newest, first.counters.newest)
            groups.append(_groups_of(first.rows))
            for group, state in first.group_pins.items():
                pins[group].append(state)
        self._pins = {group: PinsPart.dealt(states, index, shards) for group, states in pins.items()}
        self._numbers = {name: at for at, name in enumerate(dict.fromkeys(chain(*(own.names for own in groups))))}
        self._groups = self._joined(groups)
        self._no_groups = some_groups(self._groups, NO_ROWS)
        blank = with_points(first.rows, np.zeros(len(first.rows.slots), np.bool_), 0)
        self._blank = replace(with_cells(blank, blank, NO_ROWS), groups=self._no_groups)

    def contents(self) -> Iterator[tuple[PartRows, ChroniclePart, dict[str, PinsPart]]]:
        """The groups come first, as the cells need them, and last, when their cells have been counted."""
        yield replace(self._blank, groups=self._groups), ChroniclePart(), self._pins
        # An id's shard is its hash modulo their number, so some old shards have nothing for this one.
        step = gcd(len(self._sources), self._shards)
        for old in range(self._index % step, len(self._sources), step):
            yield from ((rows, past, {}) for rows, past in self._taken_from(old))
        yield replace(self._blank, groups=self._groups), ChroniclePart(), {}

    def _taken_from(self, old: int) -> Iterator[tuple[PartRows, ChroniclePart]]:
        parts = _decoded(self._sources[old])
        first = next(parts)
        giver, past = _Giver(first.rows, self._find(_groups_of(first.rows))), None
        if old % self._shards == self._index:
            (past := Chronicle()).restore(first.chronicle or ChroniclePart())
        for rows in (part.rows for part in chain([first], parts)):
            columns, live = rows.columns, rows.columns["state"] == LIVE
            if past is not None:  # the points are going to be published again
                past.retract(columns["time"][live], columns["label"][live], columns["group"][live], giver.names)
            if (chosen := self._share_of(rows)).any():
                yield self._moved(with_points(rows, chosen, self._slots), giver), ChroniclePart()
        if past is not None:
            yield self._blank, replace(past.whole(), is_whole=False)

    def _share_of(self, rows: PartRows) -> Bools:
        """Its live points and remembered deletes."""
        states = rows.columns["state"]
        is_held = (states == LIVE) | ((states == DEAD) & (rows.columns["stamp"] != UNSTAMPED))
        return np.asarray(is_held & (rows.ids.partitions(self._shards) == self._index))

    def _moved(self, rows: PartRows, giver: "_Giver") -> PartRows:
        columns, live = rows.columns, rows.columns["state"] == LIVE
        old = columns["group"][live]
        groups, homes = giver.renumbered[old], giver.find_cells(old, columns["cell"][live])
        rows = with_cells(rows, giver.first, fresh := np.unique(homes[giver.copies[homes] == NONE]))
        assert rows.cell_groups is not None
        rows.cell_groups, rows.groups = giver.renumbered[rows.cell_groups], self._no_groups
        giver.copies[fresh] = rows.cells = self._new_cells(rows.cell_groups)
        rows.cell_columns |= {"uid": rows.cells, "origin": rows.cells}
        # Each keeps its place in the stream, which tells newcomers apart and breaks ties in a window.
        ages = (giver.arrivals[old] - columns["arrival"][live]) & 0xFFFFFFFF
        columns["arrival"][live] = self._groups.columns["arrivals"][groups] - ages * len(self._sources) // self._shards
        columns["label"][:], columns["group"][:] = NO_LABEL, NONE
        columns["group"][live], columns["cell"][live] = groups, giver.copies[homes]
        if not self._same_input:
            columns["stamp"][:] = UNSTAMPED
        self._slots += len(rows.slots)
        return rows

    def _new_cells(self, groups: Ints) -> Ints:
        """The next free cell of each of these groups in turn."""
        order, cells = np.argsort(groups, kind="stable"), self._groups.next_uids[groups]
        cells[order] += np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
        np.add.at(self._groups.next_uids, groups, 1)
        return cells

    def _joined(self, sources: Sequence[GroupRows]) -> GroupRows:
        count = len(self._numbers)
        (arrivals, models, next_uids), newest = np.zeros((3, count), np.int64), np.full(count, -np.inf)
        for source in sources:
            own = self._find(source)
            arrivals[own] += source.columns["arrivals"]
            models[own] = np.maximum(models[own], source.columns["model"])
            newest[own] = np.maximum(newest[own], source.columns["newest"])
        columns: dict[str, Records] = {"arrivals": arrivals // self._shards + 1, "model": models, "newest": newest}
        columns["revision"] = np.ones(count, np.int64)
        return GroupRows(np.arange(count), list(self._numbers), next_uids, columns)

    def _find(self, source: GroupRows) -> Ints:
        return np.array([self._numbers[name] for name in source.names], np.int64)


class _Giver:
    """What an old shard's first part says, by its own numbers of groups and its rows of cells."""

    def __init__(self, first: PartRows, renumbered: Ints) -> None:
        assert first.cell_groups is not None
        groups = _groups_of(first)
        names = dict(zip(groups.numbers.tolist(), groups.names, strict=True))
        self.first, self.names = first, [names.get(number) or "" for number in range(max(names, default=0) + 1)]
        self.renumbered, self.arrivals = np.full((2, len(self.names)), NONE)
        self.renumbered[groups.numbers], self.arrivals[groups.numbers] = renumbered, groups.columns["arrivals"]
        self.copies = np.full(len(first.cells), NONE)  # each cell's in the new shard
        keys = first.cell_groups << 32 | first.cells
        self._order, self._keys = np.argsort(keys), np.sort(keys)

    def find_cells(self, groups: Records, cells: Records) -> Ints:
        return np.asarray(self._order[np.searchsorted(self._keys, groups.astype(np.int64) << 32 | cells)])


def _decoded(source: Source) -> Iterator[Stored]:
    return (codec.decode(part, Stored) for part in source())


def _groups_of(rows: PartRows) -> GroupRows:
    assert rows.groups is not None
    return rows.groups
