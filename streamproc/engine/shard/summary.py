"""Condensing some groups' cells into the cells of the summaries that the merge works from."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamproc.engine.messages import NO_WITNESS, Activity, CellRows
from streamproc.engine.shard.caption_sample import sample_captions
from streamproc.engine.shard.groups import CellStore, Groups
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.tour import Tour, stop_at, tour_of
from streamproc.engine.shard.vectors import distance_to
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.moments import Gaussians, axis_variances

CANDIDATES = 8  # newest members from which a cell's typical one is picked


class Condensed(NamedTuple):
    cells: CellRows
    activity: Activity
    published: dict[int, int]  # as in a `Summary`


def summarise(points: Points, groups: Groups, chosen: Ints, recent: float) -> Iterator[Condensed]:
    """For each of these groups, which ascend. A point is recent within `recent` seconds of its group's newest."""
    store, places = groups.store, groups.places(chosen)
    owners = np.repeat(chosen, store.sizes[chosen])
    rows = np.flatnonzero(store.moments.weight[places] > 0)
    rows = rows[np.lexsort((store.records["uid"][places[rows]], owners[rows]))]
    used, tour = places[rows], tour_of(points, groups, chosen)
    leaves = _describe(points, store, used, tour, rows)

    tallies = np.tile([np.inf, -np.inf, 0.0, 0.0, NO_WITNESS, 0.0], (len(places), 1))
    _tally(points, store, tour, recent, tallies)
    earliest, latest, counts, numbers, witnesses, published = tallies[rows].T.copy()
    columns = earliest, latest, counts.astype(np.int64), numbers / leaves.weights, witnesses.astype(np.int64)
    bounds = pairwise([*np.searchsorted(owners[rows], chosen).tolist(), len(rows)])
    for record, (start, stop) in zip(groups.records[chosen], bounds, strict=True):
        own = np.arange(start, stop)
        cells = leaves if len(chosen) == 1 else leaves.take(own)
        activity = Activity(float(record["newest"]), int(record["arrivals"]), *(column[own] for column in columns))
        labels, kinds = np.unique(cells.clusters, return_inverse=True)
        sizes = np.bincount(kinds, published[own]).astype(np.int64).tolist()
        yield Condensed(cells, activity, {at: size for at, size in zip(labels.tolist(), sizes, strict=True) if size})


def _describe(points: Points, store: CellStore, used: Ints, tour: Tour, rows: Ints) -> CellRows:
    moments, records = Gaussians(*(column[used] for column in store.moments)), store.records
    members = np.empty(len(used), np.int64)
    _pick_typical_members(points, store, used, members)
    shapes = moments.weight, moments.mean, axis_variances(moments), records["dimension"][used], records["copies"][used]
    has_captions = points.records["caption_length"][members].any()
    captions = sample_captions(points, tour, rows) if has_captions else Texts.blank(len(used))
    return CellRows(records["uid"][used], *shapes, records["label"][used], *texts_of(points, members), captions)


@step
def _tally(points: Points, store: CellStore, tour: Tour, recent: float, tallies: Floats) -> None:
    """For each cell: its earliest and latest time, how many are recent, the sum of its members' arrivals, the least
    hash of their ids, and how many have its label published.
    """
    for turn in range(tour.length):
        slot, row = stop_at(points, tour, turn)
        if row != NONE:
            point, cell = points.records[slot], np.uint64(row)
            time, group = point["time"], store.groups[point["group"]]
            tallies[cell, 0], tallies[cell, 1] = min(tallies[cell, 0], time), max(tallies[cell, 1], time)
            tallies[cell, 2] += time >= group["newest"] - recent
            # The mask undoes the wrapping.
            tallies[cell, 3] += group["arrivals"] - ((group["arrivals"] - point["arrival"]) & 0xFFFFFFFF)
            tallies[cell, 4] = min(tallies[cell, 4], point["hash"])
            tallies[cell, 5] += point["label"] == store.records[store.starts[point["group"]] + point["cell"]]["label"]


@step
def _pick_typical_members(points: Points, store: CellStore, used: Ints, members: Ints) -> None:
    for row in range(len(used)):
        slot, best = as_int(store.records[used[row]]["head"]), np.inf
        for _ in range(CANDIDATES):
            if slot != NONE:
                distance = distance_to(points.vectors, slot, store.moments.mean, used[row])
                if distance < best:
                    members[row], best = slot, distance
                slot = points.records[slot]["next"]
