"""The search among wide cells, against a plain scan."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamproc import StreamClusterer
from streamproc.engine.shard import constants
from streamproc.engine.shard.leaves import LEAF, WAITING, cells_of, variances_of
from streamproc.engine.shard.sketch import Sketch
from tests.engine.streams import cluster, mixture, names, topics


def share_nearest(sketch, model, queries):
    cells = model._shards[0]._groups.cells(0)
    among = np.r_[cells_of(cells, LEAF), cells_of(cells, WAITING)]
    distances = cdist(queries, cells.moments.mean, "sqeuclidean") + constants.VARIANCE_SHARE * variances_of(cells)
    [found] = sketch.nearest(cells, queries, among)
    assert found.distances == pytest.approx(distances[np.arange(len(queries)), found.cells])
    return (found.distances <= 1.001 * distances[:, among].min(axis=1)).mean()


@pytest.mark.parametrize("apart", [1, 1e6])
def test_the_nearest_cell_is_found_however_far_the_clusters_lie(rng, apart):
    centres = 1e9 + apart * rng.normal(size=(12, 80))
    model = cluster(mixture(rng, centres, 3000)[0])[0]
    assert share_nearest(Sketch(), model, mixture(rng, centres, 100)[0]) > 0.95


def test_the_sketch_follows_new_topics_and_moving_means(rng):
    model, sketch = StreamClusterer(), Sketch()
    for turn in range(3):
        points = topics(rng, 20, 1100, 256)
        for start in range(0, 1000, 500):
            model.upsert(names(f"{turn}-", 500, start), points[start : start + 500])
            assert share_nearest(sketch, model, points[1000:]) > 0.9
    assert sketch._projection is not None


def test_first_labels_of_wide_points_are_those_that_are_predicted(rng):
    points = np.r_[topics(rng, 20, 2300, 256), topics(rng, 5, 100, 256)]
    model, ids = cluster(points[:2000], metric="cosine")[0], names("new", 400)
    expected = model.predict(points[2000:])
    model.upsert(ids, points[2000:])
    assert (expected[:300] >= 0).mean() > 0.8 and (expected[300:] < 0).mean() > 0.5
    assert (model.labels(ids) == expected).mean() > 0.95
