"""The engine on one thread, beside its peers: python -m benchmarks.engine [--points N] [--json FILE]"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from river.cluster import DBSTREAM
from sklearn.cluster import Birch, MiniBatchKMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table, timed
from streamproc import StreamClusterer
from streamproc.engine.merge.merger import Merger
from streamproc.engine.warmup import warm_up

CLUSTERS, BATCH, RUNS = 20, 10_000, 3
RIVER_POINTS = 20_000  # it would take minutes on the whole stream


def mixture(count, dimensions, seed=0):
    """Unit Gaussians whose centres are at least 8 apart."""
    rng, centres = np.random.default_rng(0), []
    while len(centres) < CLUSTERS:
        centre = rng.uniform(-30, 30, dimensions)
        centres += [centre] if all(np.linalg.norm(centre - other) >= 8 for other in centres) else []
    rng = np.random.default_rng(seed + 1)
    truth, points = rng.integers(CLUSTERS, size=count), rng.normal(size=(count, dimensions))
    for rows in batches(count):
        points[rows] += np.array(centres)[truth[rows]]
    return [f"p{row}" for row in range(count)], points, truth


def batches(count):
    return (slice(start, start + BATCH) for start in range(0, count, BATCH))


def feed(model, ids, points):
    for rows in batches(len(ids)):
        model.upsert(ids[rows], points[rows])
    model.refresh()
    return model


def streamproc(ids, points):
    return feed(StreamClusterer(), ids, points).labels(ids)


def in_batches(model, points):
    for rows in batches(len(points)):
        model.partial_fit(points[rows])
    return model.predict(points)


def birch(ids, points):
    # Tuned: at this radius it keeps about one subcluster for each Gaussian, which is its fastest.
    return in_batches(Birch(threshold=1.5 * np.sqrt(points.shape[1]), n_clusters=None, compute_labels=False), points)


def minibatch_kmeans(ids, points):
    return in_batches(MiniBatchKMeans(CLUSTERS, n_init=3, compute_labels=False, random_state=0), points)


def river(ids, points):
    model = DBSTREAM(clustering_threshold=2.5 * np.sqrt(points.shape[1]), fading_factor=1e-5, cleanup_interval=1000)
    records = [dict(enumerate(row)) for row in points.tolist()]
    for record in records:
        model.learn_one(record)
    return [model.predict_one(record) for record in records]


CONTENDERS = {"streamproc": streamproc, "Birch": birch, "MiniBatchKMeans": minibatch_kmeans, "River DBSTREAM": river}


def best(function, *args, runs=RUNS):
    return min((timed(function, *args) for _ in range(runs)), key=lambda run: run[1])


def race(count):
    for dimensions in 2, 16, 128:
        ids, points, truth = mixture(count, dimensions)
        for name, contender in CONTENDERS.items():
            used = min(count, RIVER_POINTS) if contender is river else count
            labels, seconds = best(contender, ids[:used], points[:used], runs=1 if contender is river else RUNS)
            labels = np.where(np.asarray(labels) < 0, -1 - np.arange(used), labels)
            ari = adjusted_rand_score(truth[:used], labels)
            yield {"dimensions": dimensions, "name": name, "rate": used / seconds, "ari": ari}


def delete(model, ids):
    for rows in batches(len(ids)):
        model.delete(ids[rows])
    model.refresh()


def revision_rates(count):
    """Each as a share of the insert rate, at 16 dimensions. Moves and deletes come in random order."""
    ids, points, _ = mixture(count, 16)
    insert = best(lambda: feed(StreamClusterer(), ids, points))[1]
    # Made afresh, as a caller's would be: shuffled references would time Python's cache misses.
    shuffled = [f"p{row}" for row in np.random.default_rng(0).permutation(count).tolist()]
    others, fresh = mixture(count, 16, seed=1)[1], [f"q{row}" for row in range(count)]
    changes = {
        "Moves": ({}, lambda model: feed(model, shuffled, others)),
        "Deletes": ({}, lambda model: delete(model, shuffled)),
        "A full window of a tenth of the points": (
            {"max_points": count // 10},
            lambda model: feed(model, fresh, others),
        ),
    }
    for name, (settings, change) in changes.items():
        seconds = min(timed(change, feed(StreamClusterer(**settings), ids, points))[1] for _ in range(RUNS))
        yield f"{name}, over the insert rate", insert / seconds


def growth(count):
    small, large = (best(streamproc, *mixture(size, 16)[:2], runs=2)[1] / size for size in (count, 10 * count))
    yield f"Time a point at {10 * count:,} points, over that at {count:,}", large / small


def resident_bytes(count, dimensions):
    """What the process grew by for the first `count` points, and for as many again."""
    warm_up()
    ids, points, _ = mixture(2 * count, dimensions)
    model, sizes, stride = StreamClusterer(), [psutil.Process().memory_info().rss], count // 10
    for start in range(0, 20 * stride, stride):
        feed(model, ids[start : start + stride], points[start : start + stride])
        sizes.append(psutil.Process().memory_info().rss)
    return np.diff(sizes[::10]) / count


def memory(count):
    for dimensions in 2, 16, 128:
        # A new process has no freed memory to hide growth in.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            first, further = pool.submit(resident_bytes, count, dimensions).result() - 8 * dimensions
        yield f"Bytes a further point beyond 8 a dimension, at {dimensions} dimensions", further
        yield f"The same for the first {count:,} points, with the engine's fixed needs", first


def merges(count):
    ids, points, _ = mixture(count, 16)
    ingest = best(lambda: feed(StreamClusterer(), ids, points))[1] / count * 250_000
    for shards in 16, 64:
        model = feed(StreamClusterer(shards=shards), ids, points)
        summaries = [shard.summary() for shard in model._shards]
        seconds = best(lambda model=model, summaries=summaries: Merger(model._settings, 16).merge(summaries, 0))[1]
        leaves = sum(summary.leaves for summary in summaries)
        yield f"A merge of {leaves:,} leaves from {shards} shards, over ingesting 250,000 points", seconds / ingest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--json", type=Path, help="write the race here too")
    args = parser.parse_args()
    warm_up()
    with threadpool_limits(1):
        rows = list(race(args.points))
        birch_rates = {row["dimensions"]: row["rate"] for row in rows if row["name"] == "Birch"}
        cells = [
            [dimensions, name, f"{rate:,.0f}", f"{rate / birch_rates[dimensions]:.2f}", f"{ari:.3f}"]
            for dimensions, name, rate, ari in (row.values() for row in rows)
        ]
        print_table(["Dimensions", "Contender", "Points a CPU-second", "Over Birch", "ARI"], cells)
        figures = (figure for part in (revision_rates, growth, memory, merges) for figure in part(args.points))
        print_table(["Figure", "Measured"], ([name, f"{value:.2f}"] for name, value in figures))
    if args.json:
        args.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
