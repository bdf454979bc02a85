"""How a point's cost grows with the stream and with its clusters: python -m benchmarks.growth [--chart FILE]"""

import argparse
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.harness import Labelled, print_table, spread
from benchmarks.streams import learn_and_label, mixture
from streamproc.engine.warmup import warm_up

DIMENSIONS, RUNS = 16, 3
SERIES = {
    "points, in 20 clusters": {count: (count, 20) for count in (1_000_000, 2_000_000, 5_000_000, 10_000_000)},
    "clusters, among a million points": {clusters: (1_000_000, clusters) for clusters in (20, 100, 300, 1000, 5000)},
}


def measure(count, clusters):
    """CPU µs a point in each run, as the program's and the system's, which is mostly for fresh memory. And the ARI."""
    (ids, points, truth), costs = mixture(count, DIMENSIONS, clusters), []
    for _ in range(RUNS):
        before = os.times()[:2]
        labels = learn_and_label(ids, points)
        costs.append(1e6 * np.subtract(os.times()[:2], before) / count)
    return np.array(costs), Labelled(points, [truth + 1]).ari(labels)


def draw(results, path):
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, (title, series) in zip(figure.subplots(1, 2, sharey=True), SERIES.items(), strict=True):
        costs = np.array([results[case][0] for case in series.values()])
        for name, colour, values in ("All", "#1f6feb", costs.sum(axis=2)), ("The system's", "#9aa4b2", costs[..., 1]):
            axes.plot(list(series), np.median(values, axis=1), "o-", color=colour, label=name)
            axes.fill_between(list(series), values.min(axis=1), values.max(axis=1), color=colour, alpha=0.2, lw=0)
        axes.set(xscale="log", xlabel=title)
        axes.set_xticks(list(series), [f"{value:,}" for value in series])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set(ylabel="CPU µs a point", ylim=(0, None))
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path)
    chart = parser.parse_args().chart
    warm_up()
    with threadpool_limits(1):
        cases = dict.fromkeys(case for series in SERIES.values() for case in series.values())
        results = {case: measure(*case) for case in cases}
    rows = (
        [f"{count:,}", f"{clusters:,}", spread(list(costs.sum(axis=1))), spread(list(costs[:, 1])), f"{ari:.2f}"]
        for (count, clusters), (costs, ari) in results.items()
    )
    print_table(["Points", "Clusters", "CPU µs a point", "Of that, the system's", "ARI"], rows)
    if chart:
        draw(results, chart)


if __name__ == "__main__":
    main()
