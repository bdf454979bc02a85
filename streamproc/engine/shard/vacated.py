"""Cells that stand for where points were. They label new points until a model has seen those."""

import numpy as np

from streamproc.engine.messages import OUTLIER, Model
from streamproc.engine.shard.groups import Groups
from streamproc.engine.shard.leaves import UNUSED, VACATED, cells_of, free_cells
from streamproc.engine.shard.points import NONE


def reopen_listed_cells(groups: Groups, group: int, model: Model) -> None:
    """Open a vacated cell for each of the model's clustered cells that is gone.

    All that the model saw may have been replaced while it was on its way. Its labels then still hold for the places.
    """
    if model.means is None or not len(model.means):
        return
    cells = groups.cells(group)
    present = cells.records["uid"][cells.records["kind"] != UNUSED]
    gone = np.flatnonzero((model.clusters != OUTLIER) & ~np.isin(model.uids, present))
    if not len(gone):
        return
    groups.reserve_for(group, len(gone))
    cells = groups.cells(group)
    opened, records = cells_of(cells, UNUSED)[: len(gone)], cells.records
    records["uid"][opened], cells.moments.mean[opened] = model.uids[gone], model.means[gone]
    records["kind"][opened], records["head"][opened] = VACATED, NONE
    free_cells(cells, opened[:0])
