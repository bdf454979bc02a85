"""A shard's groups. Each has a number, a record, and cells of its own, so that no leaf or label crosses to another."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamproc.engine.messages import UNGROUPED, Intake
from streamproc.engine.shard.leaves import CELL, NEXT_UID, UNUSED, Cells, new_cells
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.runs import Runs
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Int32s, Ints, Records
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.moments import Gaussians

GROUP = np.dtype(
    [
        ("live", "i8"),
        ("arrivals", "i8"),  # upserts stored
        ("saved_arrivals", "i8"),  # as of the last checkpoint
        ("revision", "i8"),  # rises whenever a point or a leaf changes
        ("model", "i8"),  # the last one applied; its labels wait while this is 0
        ("newest", "f8"),  # event time, in all shards as far as this one knows
        ("began", "i8"),  # the shard's revision before its first point
        ("summarised", "i8"),  # cells from this uid on have been in no summary
        ("unseen", "i8"),  # points placed without its learner, since that last had a turn
        *((cause, "i8") for cause in Intake.__struct_fields__),
        ("flags", "i8"),
    ]
)
UNREPORTED, UNSTORED = 1, 2  # flags
GROUP_COLUMNS = ("arrivals", "revision", "model", "newest", *Intake.__struct_fields__)


class CellStore(NamedTuple):
    """All groups' cells. A point's `cell` counts from the start of its group's run."""

    records: Records
    moments: Gaussians
    unused: Ints
    counters: Ints  # one row a group, from here on
    starts: Ints
    sizes: Ints
    groups: Records

    def places(self, points: Points, slots: Ints) -> Ints:
        """Where the cells of these live points are."""
        return np.asarray(self.starts[points.records["group"][slots]] + points.records["cell"][slots])


class GroupRows(msgspec.Struct, eq=False):
    """The stored form of some groups."""

    numbers: Ints
    names: list[str | None]  # None for a number that is free
    next_uids: Ints
    columns: dict[str, Records]

    @property
    def nbytes(self) -> int:
        return sum(len(name or "") + 8 * (2 + len(self.columns)) for name in self.names)


class Groups:
    """A number is given out again once its group is forgotten."""

    def __init__(self, dimensions: int) -> None:
        self.names: list[str] = []  # by number
        self.numbers: dict[str, int] = {}
        self._free: list[int] = []
        self._viewed: tuple[int, Cells] | None = None
        cells = new_cells(dimensions)
        self._runs = Runs(cells.records, *cells.moments, cells.unused, cells.records.copy())
        self._lay(np.zeros((0, len(cells.counters)), np.int64), np.zeros(0, GROUP))

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a view would not be a view."""
        return vars(self) | {"_viewed": None}

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def records(self) -> Records:
        return self.store.groups

    @property
    def saved_cells(self) -> Records:
        """The cells' records as of the last checkpoint."""
        return self._runs.columns[-1]

    @property
    def are_named(self) -> bool:
        return len(self.numbers) > (UNGROUPED in self.numbers)

    @property
    def stored_bytes(self) -> int:
        """Of the groups' rows, and of their cells if they are many: a tiny group's cells outweigh its points."""
        return GROUP.itemsize * len(self) + CELL.itemsize * int(self.store.sizes.sum()) if self.are_named else 0

    def all(self) -> Ints:
        return np.sort(np.fromiter(self.numbers.values(), np.int64, len(self)))

    def flagged(self, flag: int) -> Ints:
        return np.flatnonzero(self.records["flags"] & flag)

    def cells(self, group: int) -> Cells:
        """A view, which holds until any group gets more room."""
        if self._viewed is None or self._viewed[0] != group:
            self._viewed = group, _plain_cells_in(self.store, group)
        return self._viewed[1]

    def places(self, groups: Ints) -> Ints:
        return self._runs.places(groups)

    def owners(self, places: Ints) -> Ints:
        """The groups whose cells lie in these places."""
        held = np.flatnonzero(self.store.sizes)
        held = held[np.argsort(self.store.starts[held])]
        return held[np.searchsorted(self.store.starts[held], places, "right") - 1]

    def intake(self, group: int) -> Intake:
        return Intake(*self.records[list(Intake.__struct_fields__)][group].item())

    def find(self, names: list[str]) -> Int32s:
        """NONE for a name that it does not know."""
        return np.fromiter(map(self.numbers.get, names, repeat(NONE)), np.int32, len(names))

    def names_of(self, groups: Int32s) -> Texts | None:
        """Empty for NONE. None in an app without groups."""
        if not self.are_named:
            return None
        known, rows = np.unique(groups, return_inverse=True)
        return Texts.from_strings([self.names[group] if group != NONE else "" for group in known.tolist()]).take(rows)

    def add(self, name: str, floor: int) -> int:
        """Its revisions and uids start from `floor`."""
        group = self._free.pop() if self._free else len(self.names)
        self._cover(group + 1)
        self.names[group], self.numbers[name] = name, group
        record = self.records[group]
        record["revision"] = record["summarised"] = self.store.counters[group, NEXT_UID] = floor
        record["newest"], record["flags"] = -np.inf, UNSTORED
        return group

    def forget(self, groups: list[int]) -> None:
        for group in groups:
            del self.numbers[self.names[group]]
            self.names[group] = UNGROUPED
        self._free += groups
        self._runs.free(np.array(groups, np.int64))
        self.records[groups], self.store.counters[groups] = 0, 0
        self.records["flags"][groups] = UNSTORED
        self._lay(self.store.counters, self.records)

    def touch(self, groups: Ints | int, revised: bool = False) -> None:
        """Note that these must be reported and stored again."""
        self.records["flags"][groups] = UNREPORTED | UNSTORED
        self.records["revision"][groups] += revised

    def reserve_for(self, group: int, count: int) -> None:
        if count > self.store.counters[group, UNUSED]:
            self.reserve(np.array([group]), np.array([count]))

    def reserve(self, groups: Ints, counts: Ints) -> None:
        """Give each of these groups at least so many unused cells."""
        lacking = counts - self.store.counters[groups, UNUSED]
        if len(groups := groups[lacking > 0]):
            sizes = self._runs.sizes[groups]
            more = np.maximum(lacking[lacking > 0], sizes // 4)
            self._runs.grow(groups, sizes + more)
            self._lay(self.store.counters, self.records)
            _stack_new_cells(self.store, groups, more)

    def rows(self, groups: Ints) -> GroupRows:
        names = [self.names[group] if self._is_in_use(group) else None for group in groups.tolist()]
        columns = {column: self.records[column][groups] for column in GROUP_COLUMNS}
        return GroupRows(groups, names, self.store.counters[groups, NEXT_UID], columns)

    def restore(self, rows: GroupRows) -> None:
        """Take stored rows, the oldest first."""
        self._cover(int(rows.numbers.max(initial=NONE)) + 1)
        pairs = list(zip(rows.numbers.tolist(), rows.names, strict=True))
        if replaced := [group for group, name in pairs if name != self.names[group] and self._is_in_use(group)]:
            self.forget(replaced)
        for group, name in pairs:
            if name is not None:
                self.names[group], self.numbers[name] = name, group
        for column, values in rows.columns.items():
            self.records[column][rows.numbers] = values
        self.store.counters[rows.numbers, NEXT_UID] = rows.next_uids

    def resume(self) -> None:
        """After the last of the stored rows."""
        self._free = [group for group in range(len(self.names)) if not self._is_in_use(group)]
        self.records["summarised"] = self.store.counters[:, NEXT_UID]
        self.records["saved_arrivals"], self.records["flags"] = self.records["arrivals"], 0
        self.records["flags"][self.all()] = UNREPORTED
        self.saved_cells[:] = self.store.records

    def known(self, names: Iterable[str]) -> Ints:
        """The numbers of those that it knows."""
        return np.array([self.numbers[name] for name in names if name in self.numbers], np.int64)

    def _is_in_use(self, group: int) -> bool:
        return self.numbers.get(self.names[group]) == group

    def _cover(self, count: int) -> None:
        self.names += [UNGROUPED] * (count - len(self.names))
        if count > len(self.records):
            more = max(count - len(self.records), len(self.records) // 4)
            self._runs.cover(len(self.records) + more)
            self._lay(np.pad(self.store.counters, ((0, more), (0, 0))), np.append(self.records, np.zeros(more, GROUP)))

    def _lay(self, counters: Ints, groups: Records) -> None:
        records, *moments, unused, _ = self._runs.columns
        runs = self._runs.starts, self._runs.sizes
        self.store = CellStore(records, Gaussians(*moments), unused, counters, *runs, groups)
        self._viewed = None


def _plain_cells_in(store: CellStore, group: int) -> Cells:
    start, moments = store.starts[group], store.moments
    stop = start + store.sizes[group]
    own = Gaussians(
        moments.weight[start:stop], moments.mean[start:stop], moments.scatter[start:stop], moments.spread[start:stop]
    )
    return Cells(store.records[start:stop], own, store.unused[start:stop], store.counters[group])


cells_in = inlined(_plain_cells_in)  # for kernels


@inlined
def place_of(points: Points, store: CellStore, slot: int) -> int:
    """Where in the store the cell of a point that has one is."""
    return as_int(store.starts[points.records[slot]["group"]] + points.records[slot]["cell"])


@inlined
def note_revision(store: CellStore, group: int) -> None:
    store.groups[group]["revision"] += 1
    store.groups[group]["flags"] = UNREPORTED | UNSTORED


@step
def _stack_new_cells(store: CellStore, groups: Ints, counts: Ints) -> None:
    """They go beneath the unused ones, so that no result depends on when room was made."""
    for row in range(len(groups)):
        start, size, more = store.starts[groups[row]], store.sizes[groups[row]], counts[row]
        for place in range(store.counters[groups[row], UNUSED] - 1, -1, -1):
            store.unused[start + more + place] = store.unused[start + place]
        for place in range(more):
            store.unused[start + place] = size - 1 - place
        store.counters[groups[row], UNUSED] += more
