"""Dealing a model's points out to another number of shards.

Each point takes a copy of its cell along, and so keeps its label. None counts as published yet. Each old
shard's expired counts go whole to one new shard, as only their sums matter.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.messages import NO_LABEL, UNSTAMPED
from streamproc.engine.shard.checkpoint import PART_OVERHEAD, Part, PartRows, PartSeries
from streamproc.engine.shard.chronicle import ChroniclePart
from streamproc.engine.shard.groups import GroupRows
from streamproc.engine.shard.pins import PinsPart
from streamproc.engine.shard.points import LIVE, NONE
from streamproc.engine.shard.shard import Shard
from streamproc.engine.shard.stored import Counters, Stored
from streamproc.kernels.arrays import Ints, Records

PART_BYTES = 8 << 20


def deal(sources: Sequence[Shard], index: int, shards: int, same_input: bool) -> Iterator[Part]:
    """The parts of one new shard. Unless it reads the `same_input`, no stored revision can overtake a new one."""
    counters = Counters(1, max(shard.version[1] for shard in sources), newest=max(shard.newest for shard in sources))
    target, series = _Target([source.group_rows() for source in sources], shards), PartSeries()
    pins = {
        group: PinsPart.dealt([shard.pins[group] for shard in sources if group in shard.pins], index, shards)
        for group in {group for shard in sources for group in shard.pins}
    }
    for source in sources:
        past = source.past() if source.index % shards == index else ChroniclePart()
        target.begin(source.group_rows())
        for rows in source.rows_for(index, shards, PART_BYTES):
            rows = target.moved(rows, len(sources) / shards)
            if not same_input:
                rows.columns["stamp"][:] = UNSTAMPED
            series.number += 1
            series.needed_bytes += PART_OVERHEAD + rows.vectors.nbytes + rows.text_bytes + past.nbytes
            stored = Stored(counters, series, rows, restated=np.zeros(0, np.int64), chronicle=past, group_pins=pins)
            yield Part(series.number - 1, codec.encode(stored), 0)
            past, pins = ChroniclePart(), {}


class _Target:
    """Numbers the groups, slots and cells of a new shard."""

    def __init__(self, sources: Sequence[GroupRows], shards: int) -> None:
        names = dict.fromkeys(name for source in sources for name in source.names)
        self._numbers = {name: number for number, name in enumerate(names)}
        arrivals, models, newest = (
            np.zeros(len(names), np.int64),
            np.zeros(len(names), np.int64),
            np.full(len(names), -np.inf),
        )
        for source in sources:
            own = self._find(source)
            arrivals[own] += source.columns["arrivals"]
            models[own] = np.maximum(models[own], source.columns["model"])
            newest[own] = np.maximum(newest[own], source.columns["newest"])
        columns: dict[str, Records] = {"arrivals": arrivals // shards + 1, "model": models, "newest": newest}
        columns["revision"] = np.ones(len(names), np.int64)
        self._groups = GroupRows(np.arange(len(names)), list(names), np.zeros(len(names), np.int64), columns)
        self._slots = 0

    def begin(self, source: GroupRows) -> None:
        """Rows of the shard that has these groups come next."""
        self._renumbered, self._arrivals = np.full((2, source.numbers.max(initial=0) + 1), NONE)
        self._renumbered[source.numbers], self._arrivals[source.numbers] = (
            self._find(source),
            source.columns["arrivals"],
        )
        self._cells: dict[tuple[int, int], int] = {}  # by the source's group and cell

    def moved(self, rows: PartRows, stretch: float) -> PartRows:
        """`stretch` is how many of its arrivals stand for one of a source's."""
        assert rows.cell_groups is not None
        columns, live = rows.columns, rows.columns["state"] == LIVE
        old, cells = columns["group"][live], self._cells_for(rows.cell_groups, rows.cells)
        keys = rows.cell_groups << 32 | rows.cells
        order = np.argsort(keys)
        homes = order[np.searchsorted(keys[order], old.astype(np.int64) << 32 | columns["cell"][live])]
        # Each keeps its place in the stream, which tells newcomers apart and breaks ties in a window.
        ages = (self._arrivals[old] - columns["arrival"][live]) & 0xFFFFFFFF
        columns["arrival"][live] = self._groups.columns["arrivals"][self._renumbered[old]] - (ages * stretch).astype(
            int
        )
        columns["label"][:], columns["group"][:] = NO_LABEL, NONE
        columns["group"][live], columns["cell"][live] = self._renumbered[old], cells[homes]
        slots = np.arange(self._slots, self._slots + len(rows.slots), dtype=np.int32)
        self._slots += len(slots)
        return replace(
            rows,
            slots=slots,
            cells=cells,
            cell_groups=self._renumbered[rows.cell_groups],
            cell_columns=rows.cell_columns | {"uid": cells, "origin": cells},
            groups=self._groups,
        )

    def _cells_for(self, groups: Ints, cells: Ints) -> Ints:
        keys, next_uids = list(zip(groups.tolist(), cells.tolist(), strict=True)), self._groups.next_uids
        for key in keys:
            if key not in self._cells:
                self._cells[key] = int(next_uids[self._renumbered[key[0]]])
                next_uids[self._renumbered[key[0]]] += 1
        return np.array([self._cells[key] for key in keys], np.int64)

    def _find(self, source: GroupRows) -> Ints:
        return np.array([self._numbers[name] for name in source.names], np.int64)
