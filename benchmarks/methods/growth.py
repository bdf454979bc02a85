"""Zi's claim: the GMM tree's time and memory grow linearly, and stay below those of k-means and EM."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from benchmarks.harness import gaussians, peak_megabytes, print_table, timed
from streamproc.methods import GMMTree

BASE = {"count": 40_000, "dimensions": 16, "clusters": 10}
SWEEPS = {"count": (20_000, 80_000, 320_000), "dimensions": (16, 48, 144), "clusters": (5, 20, 80)}
CONTENDERS = {
    "`GMMTree`": GMMTree,
    "k-means": lambda k: KMeans(k, random_state=0),
    "EM": lambda k: GaussianMixture(k, covariance_type="diag", random_state=0),  # as the tree's at these dimensions
}


def rows() -> Iterator[list[object]]:
    GMMTree().fit(gaussians(1000, 16, 3).points)
    for varied, values in SWEEPS.items():
        shapes = [BASE | {varied: value} for value in values]
        sets = [gaussians(**shape) for shape in shapes]
        for name, make in CONTENDERS.items():
            seconds, megabytes = [], []
            for shape, labelled in zip(shapes, sets, strict=True):
                labels, spent = timed(make(shape["clusters"]).fit_predict, labelled.points)
                seconds.append(spent)
                megabytes.append(peak_megabytes(make(shape["clusters"]).fit_predict, labelled.points))
            time_power, memory_power = np.polyfit(np.log(values), np.log([seconds, megabytes]).T, 1)[0]
            figures = f"{time_power:.1f}", f"{memory_power:.1f}", f"{seconds[-1]:.2f}", f"{megabytes[-1]:.0f}"
            yield [f"{varied}, {values[0]:,} to {values[-1]:,}", name, *figures, f"{sets[-1].ari(labels):.2f}"]


def report(data: Path) -> None:
    print(f"Around {BASE}. A power of 1 is linear; the last three columns are at the largest size.\n")
    print_table(["Varied", "Method", "Power of time", "Power of memory", "CPU seconds", "MB", "ARI"], rows())
