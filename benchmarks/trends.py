"""The counts' memory over a year, and false spikes over a month: python -m benchmarks.trends"""

import numpy as np

from benchmarks.harness import peak_megabytes, print_table, timed
from streamproc import StreamClusterer
from streamproc.engine.shard.chronicle import Chronicle
from streamproc.engine.trends.counts import DAY, HOUR, Counted, Lineage, Periods, Selection

START = 1_728_000_000


def fill(chronicle, clusters, a_day):
    """One shard's points of a year, with given labels. They expire as they come."""
    rng, unpublished = np.random.default_rng(0), np.full(a_day // 4, -2, np.int32)
    for start in range(START, START + 365 * DAY, 6 * HOUR):
        times, labels = start + 6 * HOUR * rng.random(len(unpublished)), rng.integers(clusters, size=len(unpublished))
        chronicle.note_expired(times, unpublished, labels.astype(np.int32), np.zeros_like(labels), [""])
        chronicle.arrivals(0, 0, start)


def year(clusters, a_day):
    chronicle = Chronicle()
    peak = peak_megabytes(fill, chronicle, clusters, a_day)
    expired, everything = chronicle.expired.timeline(), Selection.of(Lineage())
    counted, seconds = timed(Counted.of_shard, Periods.of(DAY), everything, [], expired)
    assert counted.tally.counts.sum() == 365 * a_day
    by_hour = (START + 365 * DAY - max(START, 60 * expired.borders[-1])) / DAY
    megabytes = (f"{size:.1f}" for size in (chronicle.nbytes / 1e6, peak))
    return [f"{clusters:,}", f"{a_day:,}", *megabytes, f"{by_hour:.0f}", f"{seconds:.2f}"]


def month(seed, shards, clusters=1000, a_day=20_000):
    """Steady blobs that are busier by day, through a window of three days."""
    rng, model, spikes = np.random.default_rng(seed), StreamClusterer(shards=shards, window=3 * DAY), 0
    times = START + DAY * np.sort(rng.integers(30, size=30 * a_day) + rng.beta(3, 3, 30 * a_day))
    for rows in np.split(np.arange(len(times)), np.searchsorted(times, START + np.arange(6, 720, 6) * HOUR)):
        places = rng.integers(clusters, size=len(rows))
        model.upsert(rows, 10 * np.c_[places % 32, places // 32] + rng.normal(size=(len(rows), 2)), times[rows])
        spikes += sum(event.type == "spiked" for event in model.refresh().events)
    return [shards, f"{len(model.clusters):,}", spikes]


if __name__ == "__main__":
    print_table(
        ["Clusters", "Points a day", "MB kept", "Peak MB", "Days kept by the hour", "Seconds to read by day"],
        (year(*case) for case in ((60, 1000), (5000, 10_000), (5000, 120_000))),
    )
    print_table(["Shards", "Clusters found", "False spikes"], (month(*case) for case in ((0, 1), (1, 4))))
