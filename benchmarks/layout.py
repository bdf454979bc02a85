"""How the live view draws real embeddings: python -m benchmarks.layout DATA

Needs `uv sync --group benchmarks`. Half of a set is there at the start, and the rest arrives over 20 frames.
"""

import argparse
import asyncio
import json
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from benchmarks.harness import print_table
from benchmarks.workloads import banking, texts
from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.pipeline.web.view.plot import Plot, PlotRequest
from streamproc.pipeline.web.view.sampling import sample
from streamproc.pipeline.wire.outputs import cluster_value

SETS = {"Banking77": banking, "CLINC150": partial(texts, "clinc150")}
SETTINGS = Settings(metric="cosine", shards=4)
FRAMES = 20
NEIGHBOURS = 6


async def frames(points):
    """Each frame's dots by row, and the last one's islands with their clusters' centroids."""
    shards = [Shard(SETTINGS, points.shape[1], index) for index in range(SETTINGS.shards)]
    merger, dots = Merger(SETTINGS, points.shape[1]), []

    async def ask(question):
        return [sample(question, shard) for shard in shards]

    plot = Plot(merger.space, len(shards), ask)
    for rows in np.split(np.arange(len(points)), np.linspace(len(points) / 2, len(points), FRAMES + 1, dtype=int)[:-1]):
        for shard in shards:
            own = rows[rows % len(shards) == shard.index]
            shard.apply(upserts(Texts.from_strings(list(map(str, own))), points[own]))
        models = merger.merge([shard.summary() for shard in shards], 0).models
        for shard in shards:
            shard.adopt(models[shard.index])
            shard.drain(len(points))
        records = [json.loads(cluster_value(cluster)) for cluster in merger.clusters.values()]
        frame = await plot.frame(records, PlotRequest())
        dots.append({int(name): dot for name, *dot in frame["points"]})
    centres = {cluster: (x, y) for cluster, x, y, _ in frame["islands"]}
    places = np.array([centres[record["cluster"]] for record in records])
    return dots, places, np.array([record["centroid"] for record in records])


def mixed(places, labels):
    return f"{np.mean(labels[KDTree(places).query(places, 2)[1][:, 1]] != labels):.1%}"


def measure(points):
    dots, centres, centroids = asyncio.run(frames(points))
    last = {row: dot for row, dot in dots[-1].items() if dot[0] >= 0}
    drawn, centred = np.array(list(last.values())), points[list(last)] - points[list(last)].mean(axis=0)
    projected = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    moves = [
        np.hypot(*np.subtract(after[row][1:], before[row][1:]))
        for before, after in pairwise(dots)
        for row in before.keys() & after.keys()
    ]
    median, high = np.quantile(moves, [0.5, 0.95]) / np.ptp(drawn[:, 1])
    most_alike, around = cdist(centroids, centroids).argsort()[:, 1:2], cdist(centres, centres).argsort()
    beside = (around[:, 1 : NEIGHBOURS + 1] == most_alike).any(axis=1).mean()
    shares = mixed(drawn[:, 1:], drawn[:, 0]), mixed(projected, drawn[:, 0])
    return len(centres), *shares, f"{median:.2%}, {high:.1%}", f"{beside:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    header = ["", "Clusters", "Mixed dots", "With two principal components", "Move", "Most alike is beside it"]
    print_table(header, ([name, *measure(load(data)[0].points)] for name, load in SETS.items()))


if __name__ == "__main__":
    main()
