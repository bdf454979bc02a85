"""What the last model says of the cells that are about to be clustered."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.messages import OUTLIER, Model, Summary
from streamproc.kernels.arrays import Bools, Floats, Int32s


class LastModel(NamedTuple):
    models: Mapping[int, Model]  # by shard
    predictor: Predictor | None  # None just after a restore

    def labels_of(self, summary: Summary) -> tuple[Int32s, Bools]:
        """Also says which cells came after its summary, where the shard has not applied it."""
        model, cells = self.models.get(summary.shard), summary.cells
        if model is None or summary.model >= model.version:
            return cells.clusters, np.zeros(len(cells.uids), np.bool_)
        rows, clusters = model.rows_of(cells.uids), model.successors_of(cells.clusters)
        clusters[rows >= 0] = model.clusters[rows[rows >= 0]]
        return clusters, cells.uids >= model.next_uid


def current_clusters(summaries: Sequence[Summary], means: Floats, last: LastModel, live: Collection[int]) -> Int32s:
    """The labels of the cells, which have these means, as they will be once every shard has applied the last model."""
    clusters, unseen = map(np.concatenate, zip(*map(last.labels_of, summaries), strict=True))
    # The unseen may be all that is left, and have an older model's labels, or none.
    if last.predictor is not None and unseen.any():
        by_place = last.predictor.labels_at(means[unseen])
        clusters[unseen] = np.where(by_place == OUTLIER, clusters[unseen], by_place)
    return np.where(np.isin(clusters, list(live)), clusters, OUTLIER).astype(np.int32)
