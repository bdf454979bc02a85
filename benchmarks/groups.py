"""What groups cost, in one process: python -m benchmarks.groups [--points 1000000] [--shards 4]

The same number of points is dealt evenly to 1, 100 and 10,000 groups, each with three blobs. Then 10,000 tiny groups
lie beside one that has all those points. Times are CPU time. Each case has a process of its own, for its memory.
"""

import argparse
import multiprocessing
from statistics import median

import numpy as np
import psutil

from benchmarks.harness import print_table, timed
from streamproc import StreamClusterer
from streamproc.engine.warmup import warm_up

CORNERS = np.array([(0, 0), (12, 0), (0, 12)], float)
BATCH = 50_000
TINY_GROUPS, TINY_POINTS = 10_000, 20


class Stream:
    def __init__(self, shards):
        warm_up()
        StreamClusterer(shards=shards).fit(np.tile(CORNERS, (400, 1)), groups=np.arange(1200) % 2)
        self.model, self._rng, self._sent = StreamClusterer(shards=shards), np.random.default_rng(0), 0

    def send(self, groups):
        """A new point for each entry; None is no group. Returns the seconds that it took."""
        seconds = 0.0
        for start in range(0, len(groups), BATCH):
            names = groups[start : start + BATCH]
            points = CORNERS[self._rng.integers(3, size=len(names))] + self._rng.normal(size=(len(names), 2))
            ids = list(map(str, range(self._sent, self._sent + len(names))))
            self._sent += len(names)
            named = None if names[0] is None else list(map(str, names))
            seconds += timed(lambda: self.model.upsert(ids, points, groups=named))[1]  # noqa: B023
        return seconds

    def settle(self):
        """Returns the seconds of the first refresh. The later ones count the labels and end the warm-up."""
        seconds = timed(self.model.refresh)[1]
        self.model.refresh(), self.model.refresh()
        return seconds

    def refresh_after(self, groups):
        """The median milliseconds of a refresh after these points."""
        return 1000 * median([self.send(groups), self.settle()][1] for _ in range(5))


def resident_megabytes():
    return psutil.Process().memory_info().rss / 1e6


def even(count, points, shards):
    stream = Stream(shards)
    groups = [None] * points if count is None else (np.arange(points) % count).tolist()
    before, storing, merging = resident_megabytes(), stream.send(groups), stream.settle()
    memory, one = resident_megabytes() - before, stream.refresh_after(groups[:1])
    figures = f"{1e6 * storing / points:.2f}", f"{merging:.2f}", f"{one:.1f}", f"{stream.refresh_after([]):.2f}"
    return ["None" if count is None else f"{count:,}", f"{len(stream.model.clusters):,}", *figures, f"{memory:,.0f}"]


def beside(points, shards):
    stream = Stream(shards)
    stream.send(["huge"] * points), stream.settle()
    before, alone = resident_megabytes(), stream.refresh_after(["huge"])
    stream.send(list(range(TINY_GROUPS)) * TINY_POINTS), stream.settle()
    return [
        [f"kB for a group of {TINY_POINTS} points", f"{1000 * (resident_megabytes() - before) / TINY_GROUPS:.1f}"],
        ["ms to refresh after a point of the huge group, while it is alone", f"{alone:.1f}"],
        [f"The same beside {TINY_GROUPS:,} quiet groups", f"{stream.refresh_after(['huge']):.1f}"],
        ["ms to refresh after a point of a tiny group", f"{stream.refresh_after([0]):.1f}"],
        ["ms to refresh when all are quiet", f"{stream.refresh_after([]):.2f}"],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=4)
    args = parser.parse_args()
    header = ["Groups", "Clusters", "µs a point", "s, first refresh of all", "ms, refresh of one", "ms, of none", "MB"]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print_table(header, (pool.apply(even, (count, args.points, args.shards)) for count in (None, 1, 100, 10_000)))
        print_table(
            [f"Beside a group of {args.points:,} points", "Measured"], pool.apply(beside, (args.points, args.shards))
        )


if __name__ == "__main__":
    main()
