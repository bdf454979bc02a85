"""Condensing a shard's cells into the items of the summary that the merge works from."""

import numpy as np

from streamproc.engine.messages import Leaves
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.leaves import Cells, occupied
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.vectors import distance_to
from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.moments import Gaussians, axis_variances

CANDIDATES = 8  # newest members from which a cell's typical one is picked


def summarise(points: Points, cells: Cells) -> Leaves:
    used = occupied(cells)
    used = used[np.argsort(cells.records["uid"][used])]
    moments, records = Gaussians(*(column[used] for column in cells.moments)), cells.records
    members = np.empty(len(used), np.int64)
    _pick_typical_members(points, cells, used, members)
    shapes = moments.weight, moments.mean, axis_variances(moments), records["dimension"][used]
    return Leaves(records["uid"][used], *shapes, records["label"][used], *texts_of(points, members))


@step
def _pick_typical_members(points: Points, cells: Cells, used: Ints, members: Ints) -> None:
    for row in range(len(used)):
        slot, best = as_int(cells.records[used[row]]["head"]), np.inf
        for _ in range(CANDIDATES):
            if slot != NONE:
                distance = distance_to(points.vectors, slot, cells.moments.mean, used[row])
                if distance < best:
                    members[row], best = slot, distance
                slot = points.records[slot]["next"]
