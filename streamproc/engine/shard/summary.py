"""Condensing a shard's cells into the summary that the merge works from."""

import numpy as np

from streamproc.engine.messages import Intake, Summary, TimeSample
from streamproc.engine.shard.cells import LEAF, UNUSED, Cells
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.points import NONE, Points
from streamproc.kernels.arrays import Ints
from streamproc.kernels.fuzzy_classes import NO_CLASS
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.moments import Gaussians, axis_variances
from streamproc.kernels.neighbours import squared_distance

AXES_UP_TO = 64  # dimensions; above it a summary carries one variance an item, which halves its size
CANDIDATES = 8  # newest members from which a cell's typical one is picked


def summarise(
    points: Points,
    cells: Cells,
    shard: int,
    revision: int,
    model: int,
    published: dict[int, int],
    time_sample: TimeSample | None,
    intake: Intake,
) -> Summary:
    used = np.flatnonzero(cells.records["kind"] != UNUSED)
    used = used[np.argsort(cells.records["uid"][used])]
    items = Gaussians(*(column[used] for column in cells.tree.nodes))
    variances = axis_variances(items)
    if variances.shape[1] > AXES_UP_TO:
        variances = variances.mean(axis=1, keepdims=True)
    members = np.empty(len(used), np.int64)
    _pick_typical_members(points, cells, used, members)
    # A waiting point is a class of its own.
    names = np.where(cells.classes[used] == NO_CLASS, -1 - used, cells.classes[used])
    _, first_rows, classes = np.unique(names, return_index=True, return_inverse=True)
    return Summary(
        shard,
        revision,
        model,
        cells.records["uid"][used],
        items.weight,
        items.mean,
        variances,
        cells.records["label"][used],
        first_rows[classes].astype(np.int32),
        *texts_of(points, members),
        published,
        int(cells.counters[LEAF]),
        time_sample,
        intake,
    )


@step
def _pick_typical_members(points: Points, cells: Cells, used: Ints, members: Ints) -> None:
    for row in range(len(used)):
        slot, best = as_int(cells.records[used[row]]["head"]), np.inf
        for _ in range(CANDIDATES):
            if slot != NONE:
                gap = squared_distance(points.vectors, slot, cells.tree.nodes.mean, used[row])
                if gap < best:
                    members[row], best = slot, gap
                slot = points.records[slot]["next"]
