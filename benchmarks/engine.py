"""The engine on one thread, beside its peers: python -m benchmarks.engine [--runs N] [--data DATA] [RACE ...]"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from betula_cluster import Betula
from river.cluster import DBSTREAM
from sklearn.cluster import Birch, MiniBatchKMeans
from threadpoolctl import threadpool_limits

from benchmarks import workloads
from benchmarks.harness import Labelled, print_table, spread, timed
from benchmarks.streams import Stream, batches, learn_and_label, mixture
from streamproc.engine.warmup import warm_up

RIVER_POINTS = 20_000  # it would take minutes on the whole stream


def in_batches(model, points):
    for rows in batches(len(points)):
        model.partial_fit(points[rows])
    return model


def streamproc(stream, **settings):
    return learn_and_label(stream.ids, stream.points, **settings)


def birch(stream):
    # Tuned: at this radius it keeps about one subcluster for each Gaussian, which is its fastest.
    model = Birch(threshold=1.5 * np.sqrt(stream.points.shape[1]), n_clusters=None, compute_labels=False)
    return in_batches(model, stream.points).predict(stream.points)


def minibatch_kmeans(stream):
    model = MiniBatchKMeans(stream.truth.max() + 1, compute_labels=False, random_state=0)
    return in_batches(model, stream.points).predict(stream.points)


def betula(stream):
    model = in_batches(Betula(int(stream.truth.max()) + 1, method="kmeans"), stream.points)
    return model.partial_fit().predict(stream.points)  # a call with no points clusters the leaves


def river(stream):
    radius = 2.5 * np.sqrt(stream.points.shape[1])
    model = DBSTREAM(clustering_threshold=radius, fading_factor=1e-5, cleanup_interval=1000)
    records = [dict(enumerate(row)) for row in stream.points[:RIVER_POINTS].tolist()]
    for record in records:
        model.learn_one(record)
    return np.array([model.predict_one(record) for record in records])


def evoc(stream):
    return workloads.evoc(stream.points, None)


def intents(data):
    ((points, (truth,)),) = workloads.texts("clinc150", data)
    stream = Stream([f"p{row}" for row in range(len(truth))], points.astype(np.float32), truth - 1)
    evoc(stream.first(3000))  # compiles its kernels
    return stream


class Race(NamedTuple):
    title: str
    stream: Callable[[], Stream]
    peers: dict[str, Callable[[Stream], np.ndarray]]
    metric: str = "euclidean"
    is_real: bool = False


def races(data):
    def blobs(clusters, dimensions, count, precision, peers):
        title = f"{clusters:,} blobs, {dimensions} dimensions, {count:,} points"
        return f"{clusters}x{dimensions}", Race(title, partial(mixture, count, dimensions, clusters, precision), peers)

    kmeans = {"MiniBatchKMeans": minibatch_kmeans}
    yield blobs(1000, 16, 500_000, np.float32, kmeans)
    yield blobs(1000, 128, 300_000, np.float32, kmeans | {"betula-cluster": betula})
    yield blobs(20, 384, 200_000, np.float32, kmeans)
    for dimensions in 2, 16, 128:
        yield blobs(20, dimensions, 1_000_000, np.float64, {"Birch": birch} | kmeans | {"River DBSTREAM": river})
    if data:
        yield "clinc", Race("CLINC150", partial(intents, data), {"EVoC": evoc}, "cosine", is_real=True)


def run(race, runs):
    """Each contender's CPU µs a point in each run, the system's part of that, and its ARIs.

    They take turns, so that other load meets all alike. Real data comes in another order each time.
    """
    stream, costs, system, aris = race.stream(), defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(runs):
        if race.is_real:
            rows = np.random.default_rng(seed).permutation(len(stream.ids))
            stream = Stream(stream.ids, stream.points[rows], stream.truth[rows])
        for name, contender in ({"streamproc": partial(streamproc, metric=race.metric)} | race.peers).items():
            before = os.times().system
            labels, seconds = timed(contender, stream)
            system[name].append(1e6 * (os.times().system - before) / len(labels))
            costs[name].append(1e6 * seconds / len(labels))
            aris[name].append(Labelled(stream.points, [stream.truth[: len(labels)] + 1]).ari(labels))
    return costs, system, aris


def table_rows(chosen, runs):
    for race in chosen:
        costs, system, aris = run(race, runs)
        for name, cost in costs.items():
            ratios = [] if name == "streamproc" else list(np.divide(cost, costs["streamproc"]))
            figures = spread(cost), f"{np.median(system[name]):.2f}", spread(ratios), spread(aris[name])
            yield ["" if ratios else race.title, name, *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="races to run, such as 1000x16 or clinc; all by default")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, help="a folder with texts/clinc150.csv.gz, for the race against EVoC")
    args = parser.parse_args()
    known = dict(races(args.data))
    if unknown := set(args.names) - known.keys():
        parser.error(f"{min(unknown)!r} is none of {', '.join(known)}")
    warm_up()
    with threadpool_limits(1):
        rows = table_rows([known[name] for name in args.names or known], args.runs)
        print_table(["Work", "Contender", "CPU µs a point", "The system's", "streamproc's rate over it", "ARI"], rows)


if __name__ == "__main__":
    main()
