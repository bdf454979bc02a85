"""The scores of stored points. Each is measured from the point itself to a cell that a model has put in a cluster."""

import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.scores import score
from streamproc.engine.shard.groups import CellStore, cells_in
from streamproc.engine.shard.leaves import UNUSED, WAITING, Cells
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.engine.shard.vectors import distance_to
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import PIVOTS_FROM, nearest_neighbours, squared_distance

_NOT_SOUGHT, _PUT_OFF = -2, -3
MANY_CELLS = 16_384  # in one group, among which the outliers' judges are sought together


def scores_of(points: Points, store: CellStore, slots: Ints) -> Floats:
    """NaN where there is no live point."""
    scores, (judging, judges) = np.empty(len(slots)), np.zeros((2, len(store.records)), np.int32)
    is_begun = np.zeros(len(store.groups), np.bool_)
    if _score_all(points, store, slots, is_begun, judging, judges, MANY_CELLS, scores):
        for group in np.flatnonzero(is_begun & (store.sizes > MANY_CELLS)).tolist():
            own = slice(store.starts[group], store.starts[group] + store.sizes[group])
            _find_judges(store.moments.mean[own], store.records["nearest"][own], judging[own], judges[own])
        _score_all(points, store, slots, is_begun, judging, judges, len(store.records), scores)
    return scores


def _find_judges(means: Floats, nearest: Int32s, judging: Int32s, judges: Int32s) -> None:
    """For the cells that were put off. Those whose nearest judge is of another cluster are left to a scan."""
    wanting, able = np.flatnonzero(judges == _PUT_OFF), np.flatnonzero(judging != OUTLIER)
    judges[wanting] = _NOT_SOUGHT
    if min(len(wanting), len(able)) >= PIVOTS_FROM:
        found = able[nearest_neighbours(means[wanting], means[able], 1)[0][:, 0]]
        judges[wanting] = np.where(judging[found] == nearest[wanting], found, _NOT_SOUGHT)


@inlined
def _find_judge(cells: Cells, judging: Int32s, index: int, most_scanned: int) -> int:
    """The cell itself or the nearest of its nearest cluster; or NONE, where the model's score of it must do."""
    cell, means = cells.records[index], cells.moments.mean
    if cell["kind"] == WAITING and cell["halo"] > 0 and cell["score"] > 0:  # the merge has judged this very point
        return NONE
    if judging[index] != OUTLIER:
        return index
    if len(judging) > most_scanned:
        return _PUT_OFF
    judge, least, cluster = NONE, np.inf, cell["nearest"]
    for other in range(len(judging) if cluster != OUTLIER else 0):
        if judging[other] == cluster:
            distance = squared_distance(means, index, means, other)
            if distance < least:
                judge, least = other, distance
    return judge


@step
def _score_all(
    points: Points,
    store: CellStore,
    slots: Ints,
    is_begun: Bools,
    judging: Int32s,
    judges: Int32s,
    most_scanned: int,
    scores: Floats,
) -> bool:
    """For the groups begun, `judging` has the cluster that each cell may judge for, and `judges` who judges each.

    Says whether it put off any cell, whose points then have no score yet.
    """
    records, has_put_off = store.records, False
    for row in range(len(slots)):
        scores[row] = np.nan
        if slots[row] == NONE or points.records[slots[row]]["state"] != LIVE:
            continue
        group, index = as_int(points.records[slots[row]]["group"]), as_int(points.records[slots[row]]["cell"])
        start, stop = store.starts[group], store.starts[group] + store.sizes[group]
        for place in range(start, start if is_begun[group] else stop):
            may_judge = records[place]["halo"] > 0 and records[place]["kind"] != UNUSED
            judging[place], judges[place] = records[place]["label"] if may_judge else OUTLIER, _NOT_SOUGHT
        is_begun[group], place = True, start + index
        if judges[place] == _NOT_SOUGHT:
            judges[place] = _find_judge(cells_in(store, group), judging[start:stop], index, most_scanned)
        if judges[place] == _PUT_OFF:
            has_put_off = True
            continue
        found = records[place]["score"]
        if judges[place] != NONE:
            judge = records[start + judges[place]]
            distance = distance_to(points.vectors, slots[row], store.moments.mean, start + judges[place])
            found = score(distance, judge["halo"], judge["score"], float(judge["steepness"]))
        scores[row] = max(found, 1.0) if records[place]["label"] == OUTLIER else min(found, 1.0)
    return has_put_off
