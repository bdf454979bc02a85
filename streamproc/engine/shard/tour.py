"""A pass over some groups' placed points, in the order of their slots. It costs in proportion to those groups."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.shard.groups import CellStore, Groups
from streamproc.engine.shard.points import LIVE, NONE, USED, Points
from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import as_int, inlined, step

SCAN_ADVANTAGE = 16  # slots read in order in the time of one reached through a member list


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


def members_of(points: Points, store: CellStore, places: Ints) -> Ints:
    """The slots of these cells' points, one cell after another."""
    places = places[store.moments.weight[places] > 0]
    slots = np.empty(int(store.moments.weight[places].sum()), np.int64)
    _list_members(points, store, places, slots)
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
def _list_members(points: Points, store: CellStore, places: Ints, slots: Ints) -> None:
    count = 0
    for place in places:
        slot = as_int(store.records[place]["head"])
        while slot != NONE:
            slots[count], count, slot = slot, count + 1, as_int(points.records[slot]["next"])
