"""Labelling points that are in no shard, from the items of one model."""

from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Int32s
from streamproc.kernels.neighbours import nearest_neighbours


class Prediction(NamedTuple):
    cluster: Int32s
    nearest: Int32s
    membership: Floats


class Predictor(msgspec.Struct, frozen=True, eq=False):
    """Never changed once made, so any thread may use it."""

    model: int
    means: Floats
    halos: Floats
    clusters: Int32s
    nearest: Int32s
    membership: Floats

    def predict(self, space: Space, vectors: Floats) -> Prediction:
        """A point takes the label of the nearest item, if it lies in that item's halo. `vectors` have no faults."""
        if not len(self.means):
            nowhere = np.full(len(vectors), OUTLIER, np.int32)
            return Prediction(nowhere, nowhere, np.zeros(len(vectors)))
        rows, gaps = nearest_neighbours(space.embed(vectors).astype(np.float64), self.means, 1)
        items = rows[:, 0]
        covered = gaps[:, 0] <= self.halos[items]
        cluster = np.where(covered, self.clusters[items], OUTLIER).astype(np.int32)
        return Prediction(cluster, self.nearest[items], np.where(covered, self.membership[items], 0.0))
