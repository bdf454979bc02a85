"""A pass over some groups' placed points, in the order of their slots. It costs in proportion to those groups."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.shard.groups import CellStore, Groups
from streamproc.engine.shard.leaves import Cells
from streamproc.engine.shard.points import LIVE, NONE, USED, Points
from streamproc.kernels.arrays import Int32s, Ints
from streamproc.kernels.jit import as_int, inlined, step

SCAN_ADVANTAGE = 16  # slots read in order in the time of one reached through a member list
ABREAST = 16  # lists are walked together, so that their waits for memory overlap


class Tour(NamedTuple):
    length: int
    slots: Ints  # empty where it is quicker to pass all slots in order
    offsets: Ints  # by group: where its cells start among those of the chosen groups, or NONE


def tour_of(points: Points, groups: Groups, chosen: Ints, cells: Ints | None = None) -> Tour:
    """Given some `cells` of the one chosen group, it may leave the others' points out."""
    sizes, offsets = groups.store.sizes[chosen], np.full(len(groups.records), NONE)
    offsets[chosen] = np.cumsum(sizes) - sizes
    places, used = groups.places(chosen)[slice(None) if cells is None else cells], int(points.counters[USED])
    if groups.store.moments.weight[places].sum() * SCAN_ADVANTAGE > used:
        return Tour(used, np.zeros(0, np.int64), offsets)
    slots = np.sort(members_of(points, groups.store, places))
    return Tour(len(slots), slots, offsets)


def members_of(points: Points, cells: CellStore | Cells, places: Ints) -> Ints:
    """The slots of these cells' points, one cell after another, and the newest first."""
    counts = cells.moments.weight[places].astype(np.int64)
    slots = np.empty(counts.sum(), np.int64)
    list_members(points, cells.records["head"][places], np.cumsum(counts) - counts, counts, slots)
    return slots


@inlined
def stop_at(points: Points, tour: Tour, turn: int) -> tuple[int, int]:
    """A slot, and its point's cell among those of the chosen groups; NONE for that if the tour passes it by."""
    slot = tour.slots[turn] if len(tour.slots) else turn
    point = points.records[slot]
    if point["state"] != LIVE or point["cell"] == NONE or tour.offsets[point["group"]] == NONE:
        return slot, as_int(NONE)
    return slot, tour.offsets[point["group"]] + point["cell"]


@step
def list_members(points: Points, heads: Int32s, starts: Ints, counts: Ints, slots: Ints) -> None:
    """Writes the first `counts` of each member list to `slots`, from its start. `heads` is used up."""
    for first in range(0, len(heads), ABREAST):
        last, longest = min(first + ABREAST, len(heads)), 0
        for row in range(first, last):
            longest = max(longest, counts[row])
        for depth in range(longest):
            for row in range(first, last):
                if depth < counts[row]:
                    slots[starts[row] + depth] = heads[row]
                    heads[row] = points.records[heads[row]]["next"]
