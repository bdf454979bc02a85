"""First labels for cells that no model has seen, from where the last model's items lay."""

import numpy as np

from streamproc.engine.messages import OUTLIER, Model
from streamproc.engine.shard.cells import LANDMARKS, UNUSED, Cells, copy_label
from streamproc.engine.shard.points import NONE
from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import step
from streamproc.kernels.neighbours import squared_distance

SETTLED_WEIGHT = 8  # where leaves are this heavy, the nearest one speaks for a point beside it


def mark_model(cells: Cells, model: Model) -> None:
    cells.counters[LANDMARKS] = count = len(model.uids)
    marks, cells.landmark_means[:count] = cells.landmarks[:count], model.means
    marks["label"], marks["nearest"] = model.clusters, model.nearest
    marks["membership"], marks["halo"] = model.membership, model.halos


def mark_cells(cells: Cells) -> None:
    """Where the model's own means are not at hand, the cells that it labelled stand in."""
    labelled = np.flatnonzero((cells.records["kind"] != UNUSED) & (cells.records["halo"] > 0))
    cells.counters[LANDMARKS] = count = len(labelled)
    cells.landmarks[:count], cells.landmark_means[:count] = cells.records[labelled], cells.tree.nodes.mean[labelled]


@step
def _follow_landmark(cells: Cells, index: int) -> None:
    """Take the label of the nearest landmark if the cell lies in its halo, and else only learn the nearest cluster."""
    nearest, nearest_gap = NONE, np.inf
    for mark in range(cells.counters[LANDMARKS]):
        gap = squared_distance(cells.tree.nodes.mean, index, cells.landmark_means, mark)
        if gap < nearest_gap:
            nearest, nearest_gap = mark, gap
    if nearest != NONE:
        mark, cell = cells.landmarks[nearest], cells.records[index]
        if mark["label"] != OUTLIER and nearest_gap <= mark["halo"]:
            copy_label(cells, index, cells.landmarks, nearest)
        elif cell["label"] == OUTLIER:
            cell["nearest"] = mark["nearest"]


@step
def label_by_landmarks(cells: Cells, unseen: Ints) -> None:
    for index in unseen:
        _follow_landmark(cells, index)


@step
def label_newcomer(cells: Cells, index: int, leaf: int, gap: float) -> None:
    """Label a point that waits in the buffer, given its nearest leaf, if any, and the squared distance to it."""
    if leaf != NONE and cells.tree.nodes.weight[leaf] >= SETTLED_WEIGHT and gap <= cells.records[leaf]["halo"]:
        copy_label(cells, index, cells.records, leaf)
    if cells.records[index]["label"] == OUTLIER:
        _follow_landmark(cells, index)
