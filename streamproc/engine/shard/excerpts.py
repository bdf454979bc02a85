"""Taking some points and cells out of the parts of a whole shard, without restoring it.

The parts are those of `Shard.parts`, whose first holds all cells, groups, pins and counts.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.messages import Intake
from streamproc.engine.shard.checkpoint import PartRows, PartSeries
from streamproc.engine.shard.chronicle import ChroniclePart
from streamproc.engine.shard.groups import GroupRows
from streamproc.engine.shard.leaves import VACATED
from streamproc.engine.shard.points import FREE, LIVE, NONE
from streamproc.engine.shard.stored import Stored
from streamproc.kernels.arrays import Bools, Ints

NO_ROWS = np.zeros(0, np.int64)


def with_points(rows: PartRows, chosen: Bools, first_slot: int) -> PartRows:
    """Only these points, in slots that follow each other."""
    return replace(
        rows,
        slots=np.arange(first_slot, first_slot + np.count_nonzero(chosen), dtype=np.int32),
        columns={name: column[chosen] for name, column in rows.columns.items()},
        ids=rows.ids.take(chosen),
        kept=rows.kept.take(chosen),
        captions=rows.captions and rows.captions.take(chosen),
        vectors=rows.vectors if chosen.all() else rows.vectors[chosen[rows.columns["state"] == LIVE]],
    )


def with_cells(rows: PartRows, source: PartRows, chosen: Ints) -> PartRows:
    """With these of the source's cells in place of its own."""
    assert source.cell_groups is not None and source.vacated_means is not None
    vacated = np.flatnonzero(source.cell_columns["kind"] == VACATED)
    return replace(
        rows,
        cells=source.cells[chosen],
        cell_groups=source.cell_groups[chosen],
        cell_columns={name: column[chosen] for name, column in source.cell_columns.items()},
        vacated_means=source.vacated_means[np.searchsorted(vacated, chosen[np.isin(chosen, vacated)])],
    )


def some_groups(groups: GroupRows, chosen: Ints) -> GroupRows:
    """Numbered from 0."""
    names, columns = [groups.names[at] for at in chosen], {name: own[chosen] for name, own in groups.columns.items()}
    return GroupRows(np.arange(len(chosen)), names, groups.next_uids[chosen], columns)


def of_group(parts: Iterable[bytes], group: str) -> Iterator[bytes]:
    """The parts of a shard that has this group as it stands, and no trace of another."""
    number, slots, counters = NONE - 1, 0, None
    for part in parts:
        stored = codec.decode(part, Stored)
        rows = stored.rows
        assert rows.groups is not None and rows.cell_groups is not None
        found = np.flatnonzero([name == group for name in rows.groups.names])
        groups = some_groups(rows.groups, found)
        if counters is None:
            number = int(rows.groups.numbers[found].max(initial=number))
            intake = Intake(*(int(groups.columns[cause].sum()) for cause in Intake.__struct_fields__))
            newest = float(groups.columns["newest"].max(initial=-np.inf))
            counters = replace(stored.counters, published_changes=0, intake=intake, newest=newest)
        rows = with_points(rows, (rows.columns["group"] == number) & (rows.columns["state"] != FREE), slots)
        rows = with_cells(rows, rows, cells := np.flatnonzero(stored.rows.cell_groups == number))
        rows.columns["group"][:], rows.cell_groups, rows.groups = 0, np.zeros_like(cells), groups
        slots += len(rows.slots)
        chronicle = (stored.chronicle or ChroniclePart()).of_group(group)
        pins = {name: state for name, state in stored.group_pins.items() if name == group}
        yield codec.encode(Stored(counters, PartSeries(), rows, None, NO_ROWS, chronicle, pins))
