"""The default clustering on public data, streamed and unscaled: python -m benchmarks.quality DATA"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fast_hdbscan import HDBSCAN
from sklearn import cluster

from benchmarks.harness import Labelled, battery, print_table
from streamproc import StreamClusterer
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space

ORDERS = 8
MAGNA, SWARM_START = [40.75, -112.08], "2020-03-18T13:09"


def stream(points, merges=1, **settings):
    model, ids = StreamClusterer(**{"shards": 4} | settings), np.arange(len(points)).astype(str)
    for part in np.array_split(np.arange(len(points)), merges):
        for rows in np.array_split(part, len(part) // 1000 + 1):
            model.upsert(ids[rows].tolist(), points[rows])
        model.refresh()
    return model.labels(ids.tolist())


def hdbscan(points):
    # Above 30 dimensions the fast one turns to an approximate search from another package.
    return (HDBSCAN() if points.shape[1] <= 30 else cluster.HDBSCAN(copy=True)).fit_predict(points)


def reordered(each, rows):
    return Labelled(each.points[rows], [truth[rows] for truth in each.references])


def with_k(each):
    return max(each.ari(stream(each.points, n_clusters=int(truth.max()))) for truth in each.references)


def by_cluster(each):
    each = reordered(each, np.argsort(each.references[0], kind="stable"))
    return each.ari(stream(each.points))


WAYS = {
    "streamproc": lambda each: each.ari(stream(each.points)),
    "with k given": with_k,
    "one cluster after another": by_cluster,
    "merged 20 times on the way": lambda each: each.ari(stream(each.points, merges=20)),
    "on 1 shard": lambda each: each.ari(stream(each.points, shards=1)),
    "on 8 shards": lambda each: each.ari(stream(each.points, shards=8)),
    "Offline HDBSCAN": lambda each: each.ari(hdbscan(each.points)),
}


def real_sets(data):
    intents = pd.read_csv(data / "banking77_labels.csv.gz")["label"]
    yield "Banking77 (`cosine`)", np.load(data / "banking77_minilm_f16.npy"), intents, "cosine"
    for name in "Pendigits", "Shuttle":
        table = pd.read_csv(data / f"{name.lower()}.csv.gz")
        yield name, table.drop(columns=["label", "split"]).to_numpy(), table["label"], "euclidean"


def real_rows(data):
    for name, points, classes, metric in real_sets(data):
        whole = Labelled(points.astype(float), [classes.factorize()[0] + 1])
        orders = (reordered(whole, np.random.default_rng(seed).permutation(len(points))) for seed in range(ORDERS))
        scores = [each.ari(stream(each.points, metric=metric)) for each in orders]
        yield [name, *(f"{figure:.2f}" for figure in np.percentile(scores, [0, 50, 100]))]


def swarm_size_when_found(data):
    """How many of its earthquakes the swarm had when it got the cluster that it kept to the end."""
    quakes = pd.read_csv(data / "usgs_all_month_2020-03-21.csv.gz").sort_values("time", ignore_index=True)
    places, ids = quakes[["latitude", "longitude"]].to_numpy(), quakes["id"].tolist()
    globe = Space(Settings(metric="haversine"), 2)
    km = np.linalg.norm(globe.embed(places) - globe.embed(np.array([MAGNA])), axis=1)
    swarm = (km < 15) & (quakes["time"] >= SWARM_START).to_numpy()
    model, owner, found_at = StreamClusterer(metric="haversine", shards=4), None, None
    for stop in range(20, len(ids) + 20, 20):
        model.upsert(ids[stop - 20 : stop], places[stop - 20 : stop])
        model.refresh()
        if swarm[:stop].any():
            labels = model.labels(ids[:stop])
            members = labels == (home := np.bincount(labels[swarm[:stop]] + 1).argmax() - 1)
            if home < 0 or min(members[swarm[:stop]].mean(), (km[:stop][members] < 50).mean()) < 0.7:
                owner = found_at = None
            elif home != owner:
                owner, found_at = home, swarm[:stop].sum()
    return found_at


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    sets = battery(data, most=10**9)
    means = ([name, f"{np.mean([score(each) for each in sets]):.3f}"] for name, score in WAYS.items())
    print_table([f"Battery of {len(sets)} sets", "Mean ARI"], means)
    print_table([f"ARI over {ORDERS} orders of arrival", "Lowest", "Median", "Highest"], real_rows(data))
    print(f"The swarm near Magna had a cluster of its own from its earthquake number {swarm_size_when_found(data)}.")


if __name__ == "__main__":
    main()
