"""Labels: a new cell's first one, a model's corrections, and the changes that wait to be published."""

import msgspec
import numpy as np

from streamproc.engine.halos import label_within
from streamproc.engine.messages import NO_LABEL, OUTLIER, LabelChanges, Model
from streamproc.engine.shard import constants
from streamproc.engine.shard.groups import UNREPORTED, CellStore, Groups, place_of
from streamproc.engine.shard.id_index import find_slots, texts_of
from streamproc.engine.shard.leaves import UNUSED, VACATED, Cells, cells_of, copy_label, free_cells, republish
from streamproc.engine.shard.points import LIVE, NONE, UNPUBLISHED, UNSAVED, USED, Points, enqueue, queued
from streamproc.engine.shard.revisions import RESTATED, restate_point
from streamproc.engine.shard.scores import scores_of
from streamproc.engine.shard.sketch import Sketch, is_wide
from streamproc.engine.shard.tour import SCAN_ADVANTAGE, members_of
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s, Ints
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import nearest_neighbours, squared_distance


@inlined
def lies_in_halo(cells: Cells, cell: int, distance: float) -> bool:
    """Whether a point at this squared distance takes a cluster's label from the cell."""
    return label_within(distance, cells.records[cell]["halo"], cells.records[cell]["label"]) != OUTLIER


@step
def give_first_label(cells: Cells, cell: int, vectors: Floats, row: int, among: Ints) -> None:
    """Label a cell that no model has seen, at `vectors[row]`, by the rule in `engine/halos.py`.

    The nearest cells are `among` these, unless none is given. Every point has its cell's label, and a split leaf's
    parts keep the leaf's, so only halos spread labels between merges.
    """
    records, source, least, to_outlier = cells.records, NONE, np.inf, np.inf
    for turn in range(len(among) or len(records)):
        other = among[turn] if len(among) else turn
        if records[other]["halo"] > 0 and records[other]["kind"] != UNUSED:
            distance = squared_distance(vectors, row, cells.moments.mean, other)
            if records[other]["label"] == OUTLIER:
                to_outlier = min(to_outlier, distance)
            elif distance < least:
                source, least = other, distance
    if source == NONE:
        return
    if least <= to_outlier and lies_in_halo(cells, source, least):
        copy_label(cells, cell, source)
    elif records[cell]["label"] == OUTLIER:
        records[cell]["nearest"] = records[source]["label"]


def give_first_labels(points: Points, cells: Cells, unseen: Ints, sketch: Sketch | None = None) -> None:
    """The same for cells that have their members already."""
    among, records = np.zeros((len(unseen), 0), np.int64), cells.records
    if len(unseen) * len(records) >= constants.SEARCHED_FROM:
        judged, is_outlier = (records["halo"] > 0) & (records["kind"] != UNUSED), records["label"] == OUTLIER
        choices, means = (np.flatnonzero(judged & kind) for kind in (is_outlier, ~is_outlier)), cells.moments.mean
        if is_wide(cells):
            found = (sketch or Sketch()).candidates(cells, means[unseen], *choices, own=unseen)
        else:
            found = [own[nearest_neighbours(means[unseen], means[own], 1)[0]] for own in choices if len(own)]
        if not (among := np.hstack([among, *found])).size:
            return
    _give_first_labels(points, cells, unseen, among)


@step
def _give_first_labels(points: Points, cells: Cells, unseen: Ints, among: Ints) -> None:
    for row, cell in enumerate(unseen):
        before = cells.records[cell]["label"]
        give_first_label(cells, cell, cells.moments.mean, cell, among[row])
        if cells.records[cell]["label"] != before:
            republish(points, cells, cell)


def apply_model(points: Points, groups: Groups, group: int, model: Model) -> bool:
    """Costs in proportion to the cells, and to the points whose label changes. Says whether it restated any."""
    cells, store = groups.cells(group), groups.store
    records, is_first = cells.records, groups.records["model"][group] == 0
    groups.records["model"][group] = model.version
    used = np.flatnonzero(records["kind"] != UNUSED)
    before, uids, unjudged = records["label"][used], records["uid"][used], records["nearest"][used] == OUTLIER
    rows = model.rows_of(uids)
    uids = np.where((rows == NONE) & (uids >= model.next_uid), records["origin"][used], uids)
    rows = model.rows_of(uids)
    listed, others = used[rows != NONE], used[rows == NONE]
    unseen = used[(rows == NONE) & (uids >= model.next_uid) & (cells.moments.weight[used] > 0)]
    rows = rows[rows != NONE]
    records["label"][listed], records["nearest"][listed] = model.clusters[rows], model.nearest[rows]
    records["membership"][listed], records["halo"][listed] = model.membership[rows], model.halos[rows]
    records["score"][listed] = 0.0 if model.scores is None else model.scores[rows]
    records["steepness"][listed] = 0.0 if model.steepness is None else model.steepness[rows]
    for field in ("label", "nearest"):
        records[field][others] = model.successors_of(records[field][others])
    records["halo"][unseen] = 0
    give_first_labels(points, cells, unseen)
    if model.means is not None:  # then those that it lists stand for every place where its points were
        vacated = cells_of(cells, VACATED)
        free_cells(cells, vacated[model.rows_of(records["uid"][vacated]) == NONE])

    if is_first and groups.are_named:  # `_publish` has passed them over, and some may have come from another group
        slots = members_of(points, store, store.starts[group] + used)
        _queue(points, slots)
        return restate(points, slots) > 0
    changed = used[records["label"][used] != before]
    if cells.moments.weight[changed].sum() * SCAN_ADVANTAGE > points.counters[USED]:
        _republish_by_scan(points, cells, group)
    else:
        _republish_all(points, cells, changed)
    # An outlier that was published with no cluster to judge it by has a score only now.
    judged = used[unjudged & (records["nearest"][used] != OUTLIER) & (records["label"][used] == OUTLIER)]
    return _restate_members(points, cells, judged) > 0


def take_changes(points: Points, groups: Groups, limit: int, model: int) -> tuple[LabelChanges, Int32s]:
    """Up to `limit` changes, now marked as published, and their groups' numbers.

    Half are the oldest, so that none starves, and half the newest, so that a relabelling does not hold up new points.
    """
    room = min(limit, int(points.counters[UNPUBLISHED]))
    slots, previous = np.empty(room, np.int64), np.empty(room, np.int32)
    count = _publish(points, groups.store, slots, previous)
    slots, previous = slots[:count], previous[:count]
    cluster, nearest = np.empty((2, len(slots)), np.int32)
    membership, time = np.empty((2, len(slots)))
    owners = np.empty(len(slots), np.int32)
    _read_labels(points, groups.store, slots, True, cluster, nearest, membership, time, owners)
    (ids, kept), scores = texts_of(points, slots), scores_of(points, groups.store, slots)
    columns = cluster, previous, nearest, membership, scores, time
    return LabelChanges(ids, *columns, kept, model, groups.names_of(owners)), owners


def restated_slots(points: Points) -> Ints:
    """The points whose label waits to be published again, with other kept bytes or another score."""
    slots = queued(points, UNPUBLISHED)
    restated: Ints = slots[points.records["flags"][slots] & RESTATED != 0]
    return restated


def look_up(points: Points, groups: Groups, ids: Texts, published: bool, model: int, scored: bool) -> LabelChanges:
    found, slots, owners = LabelChanges.unknown(ids, model), find_slots(points, ids), np.empty(len(ids), np.int32)
    columns = found.cluster, found.nearest, found.membership, found.time, owners
    _read_labels(points, groups.store, slots, published, *columns)
    if scored:
        found.score[:] = scores_of(points, groups.store, slots)
    kept = texts_of(points, slots)[1] if published else found.kept
    return msgspec.structs.replace(found, kept=kept, groups=groups.names_of(owners))


@step
def restate(points: Points, slots: Ints) -> int:
    restated = 0
    for slot in slots:
        restated += restate_point(points, slot)
    return restated


@step
def _queue(points: Points, slots: Ints) -> None:
    for slot in slots:
        enqueue(points, UNPUBLISHED, slot)


@step
def _restate_members(points: Points, cells: Cells, chosen: Ints) -> int:
    restated = 0
    for index in chosen:
        slot = as_int(cells.records[index]["head"])
        while slot != NONE:
            if points.records[slot]["label"] == OUTLIER:  # any other is published anyway, unless it changes back
                restated += restate_point(points, slot)
            slot = as_int(points.records[slot]["next"])
    return restated


@step
def _republish_all(points: Points, cells: Cells, changed: Ints) -> None:
    for index in changed:
        republish(points, cells, index)


@step
def _republish_by_scan(points: Points, cells: Cells, group: int) -> None:
    for slot in range(points.counters[USED]):
        point = points.records[slot]
        is_own = point["state"] == LIVE and point["group"] == group
        if is_own and point["label"] != cells.records[point["cell"]]["label"]:
            enqueue(points, UNPUBLISHED, slot)


@step
def _publish(points: Points, store: CellStore, slots: Ints, previous: Int32s) -> int:
    """Returns how many rows of the outputs it filled. Points whose group has had no model just leave the queue."""
    queue, front, back, row = points.queues[UNPUBLISHED], 0, points.counters[UNPUBLISHED], 0
    takes_all = back <= len(slots)
    while row < len(slots) and front < back:
        if takes_all or 2 * row < len(slots):
            slot, front = as_int(queue[front]), front + 1
        else:
            slot, back = as_int(queue[back - 1]), back - 1
        point = points.records[slot]
        is_live = point["state"] == LIVE
        label = store.records[place_of(points, store, slot)]["label"] if is_live else NO_LABEL
        is_due = label != point["label"] or (is_live and point["flags"] & RESTATED != 0)
        if is_due and not (is_live and store.groups[point["group"]]["model"] == 0):
            if point["group"] != NONE and store.groups[point["group"]]["arrivals"] > 0:  # else it is forgotten
                store.groups[point["group"]]["flags"] |= UNREPORTED
            slots[row], previous[row], point["label"] = slot, point["label"], label
            row += 1
            enqueue(points, UNSAVED, slot)
        point["flags"] &= ~(RESTATED | 1 << UNPUBLISHED)
    for place in range(front, back):
        queue[place - front] = queue[place]
    points.counters[UNPUBLISHED] = back - front
    return row


@step
def _read_labels(
    points: Points,
    store: CellStore,
    slots: Ints,
    published: bool,
    cluster: Int32s,
    nearest: Int32s,
    membership: Floats,
    time: Floats,
    owners: Int32s,
) -> None:
    for row in range(len(slots)):
        cluster[row], nearest[row], membership[row], time[row], owners[row] = NO_LABEL, OUTLIER, 0.0, np.nan, NONE
        if slots[row] != NONE:
            point = points.records[slots[row]]
            cluster[row] = point["label"] if published else NO_LABEL
            if point["state"] == LIVE:
                cell, owners[row] = store.records[place_of(points, store, slots[row])], point["group"]
                nearest[row], membership[row], time[row] = cell["nearest"], cell["membership"], point["time"]
                cluster[row] = point["label"] if published else cell["label"]
