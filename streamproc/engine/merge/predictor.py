"""Labelling points that are in no shard, from the cells of one model."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine.halos import label_within
from streamproc.engine.messages import OUTLIER, UNGROUPED
from streamproc.engine.neighbourhoods import Balls
from streamproc.engine.scores import raise_scores
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s
from streamproc.kernels.jit import step
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.projection import nearest_of_many


class Prediction(NamedTuple):
    cluster: Int32s
    nearest: Int32s
    membership: Floats
    score: Floats

    @classmethod
    def unjudged(cls, count: int) -> "Prediction":
        """While there is no cluster."""
        cluster, nearest = np.full((2, count), OUTLIER, np.int32)
        return cls(cluster, nearest, np.zeros(count), np.ones(count))


class Predictor(msgspec.Struct, frozen=True, eq=False):
    """Never changed once made, so any thread may use it."""

    model: int
    means: Floats
    halos: Floats
    clusters: Int32s
    membership: Floats
    scores: Floats | None = None  # None in format 1
    steepness: Floats | None = None  # None before format 3
    assigned: tuple[Balls, Int32s] | None = None  # around assigned points, with the cluster that each leads to

    def predict(self, space: Space, vectors: Floats) -> Prediction:
        """Labels by the rule in `engine/halos.py`, with scores. `vectors` have no faults."""
        points = space.embed(vectors).astype(np.float64)
        found = self._judge(points)
        if self.assigned is not None:
            balls, clusters = self.assigned
            rows = np.flatnonzero((holders := balls.holding(points)) >= 0)
            rows = rows[clusters[holders[rows]] != OUTLIER]
            found.cluster[rows] = found.nearest[rows] = clusters[holders[rows]]
            found.score[rows] = np.minimum(found.score[rows], 1.0)
        return found

    def labels_at(self, means: Floats) -> Int32s:
        """For cells that it has not seen."""
        if not len(self.means):
            return np.full(len(means), OUTLIER, np.int32)
        cells, distances = nearest_of_many(means, self.means)
        labels = self.clusters[cells]
        _label_all(np.ascontiguousarray(distances), self.halos[cells], labels)
        return labels

    def _judge(self, points: Floats) -> Prediction:
        clustered = np.flatnonzero(self.clusters != OUTLIER)
        if not len(clustered):
            return Prediction.unjudged(len(points))
        rows, nearest = nearest_neighbours(points, self.means, 1)
        cells, distances = rows.ravel(), nearest.ravel()
        cluster = self.clusters[cells]
        _label_all(distances, self.halos[cells], cluster)

        # An outlier next to another is no less strange, so scores go by the nearest cell in a cluster.
        if len(again := np.flatnonzero(self.clusters[cells] == OUTLIER)):
            rows, farther = nearest_neighbours(points[again], self.means[clustered], 1)
            cells[again], distances[again] = clustered[rows[:, 0]], farther[:, 0]
        scores = np.zeros(len(cells)) if self.scores is None else self.scores[cells]
        steepness = np.ones(len(cells)) if self.steepness is None else self.steepness[cells]
        raise_scores(distances, self.halos[cells], scores, steepness)
        outside = cluster == OUTLIER
        membership = np.where(outside, 0.0, self.membership[cells])
        return Prediction(cluster, self.clusters[cells], membership, np.maximum(scores, outside))


def predict_by_group(
    predictor_of: Callable[[str], Predictor | None], space: Space, vectors: Floats, groups: Texts | None
) -> Prediction:
    """Each point by its own group's cells. Those of a group that has no model are unjudged."""
    if groups is None:
        predictor = predictor_of(UNGROUPED)
        return predictor.predict(space, vectors) if predictor else Prediction.unjudged(len(vectors))
    found, rows_by_group = Prediction.unjudged(len(vectors)), defaultdict(list)
    for row, group in enumerate(groups.to_strings()):
        rows_by_group[group].append(row)
    for group, rows in rows_by_group.items():
        if predictor := predictor_of(group):
            own = predictor.predict(space, vectors[rows])
            found.cluster[rows], found.nearest[rows], found.membership[rows], found.score[rows] = own
    return found


@step
def _label_all(distances: Floats, halos: Floats, labels: Int32s) -> None:
    """Turns the cells' labels into those of points at these squared distances from them."""
    for row in range(len(labels)):
        labels[row] = label_within(distances[row], halos[row], labels[row])
