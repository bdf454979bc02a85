"""What it costs the engine to move, delete and keep points: python -m benchmarks.revisions"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table, spread, timed
from benchmarks.streams import batches, feed, mixture
from streamproc import StreamClusterer
from streamproc.engine.warmup import warm_up

POINTS, RUNS = 1_000_000, 3


def delete(model, ids):
    for rows in batches(len(ids)):
        model.delete(ids[rows])
    model.refresh()


def rates():
    """At 16 dimensions. Moves and deletes come in random order."""
    ids, points, _ = mixture(POINTS, 16)
    inserts = [timed(feed, StreamClusterer(), ids, points)[1] for _ in range(RUNS)]
    # Made afresh, as a caller's would be: shuffled references would time Python's cache misses.
    shuffled = [f"p{row}" for row in np.random.default_rng(0).permutation(POINTS).tolist()]
    others, fresh = mixture(POINTS, 16, seed=1).points, [f"q{row}" for row in range(POINTS)]
    changes = {
        "Moves": ({}, lambda model: feed(model, shuffled, others)),
        "Deletes": ({}, lambda model: delete(model, shuffled)),
        "Inserts into a full window": ({"max_points": POINTS // 10}, lambda model: feed(model, fresh, others)),
    }
    for name, (settings, change) in changes.items():
        ratios = [insert / timed(change, feed(StreamClusterer(**settings), ids, points))[1] for insert in inserts]
        yield [name, spread(ratios)]


def resident_bytes(dimensions, precision, metric):
    """What the process grew by for each of the first `POINTS`, and for as many again."""
    warm_up()
    ids, points, _ = mixture(2 * POINTS, dimensions, precision=precision)
    model, sizes, stride = StreamClusterer(metric=metric), [psutil.Process().memory_info().rss], POINTS // 10
    for start in range(0, 20 * stride, stride):
        feed(model, ids[start : start + stride], points[start : start + stride])
        sizes.append(psutil.Process().memory_info().rss)
    return np.diff(sizes[::10]) / POINTS


def memory():
    plain = (2, np.float64), (16, np.float64), (128, np.float64), (128, np.float32)
    for dimensions, precision, metric in *((*case, "euclidean") for case in plain), (384, np.float32, "cosine"):
        # A new process has no freed memory to hide growth in.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            first, second = pool.submit(resident_bytes, dimensions, precision, metric).result()
        yield [f"{dimensions} in {precision.__name__}, {metric}", f"{first:,.0f}", f"{second:,.0f}"]


def main():
    warm_up()
    with threadpool_limits(1):
        print_table(["Change", "Over the insert rate"], rates())
    print_table(["Dimensions", "Resident bytes a point, first million", "Second million"], memory())


if __name__ == "__main__":
    main()
