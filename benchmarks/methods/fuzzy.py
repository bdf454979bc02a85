"""The claim of incremental fuzzy clustering: the spanning tree's classes, without clustering everything again."""

from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import gaussians, print_table, timed
from streamproc.methods import FuzzyClustering

ROWS, RADIUS = 8000, 0.5


def spanning_tree_cut(points: np.ndarray) -> np.ndarray:
    return fcluster(linkage(points, "single"), RADIUS, "distance")


def report(data: Path) -> None:
    points = gaussians(ROWS, 2, 20).points
    expected, whole = timed(spanning_tree_cut, points)
    rows = []
    for new in 80, 800, ROWS - 1:
        model = FuzzyClustering(1 - RADIUS, scale=1).fit(points[:-new])
        _, seconds = timed(model.partial_fit, points[-new:])
        same = adjusted_rand_score(expected, model.labels_) == 1
        rows.append([f"{new:,} of {ROWS:,}", "yes" if same else "no", f"{whole / seconds:.1f}"])
    print_table(["New rows", "Same classes", "Speed over a new spanning tree's (SciPy)"], rows)
