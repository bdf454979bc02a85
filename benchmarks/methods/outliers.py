"""Jiang et al.'s claim: on Argo readings with added outliers, DCNDA finds 91 to 95% of them and CURE 80 to 85%."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import f1_score

from benchmarks.harness import print_table
from streamproc import StreamClusterer
from streamproc.methods import CURE, DCNDA

READINGS, ADDED, CLUSTERS = 30_000, 300, 10
CLEARANCE = 0.5  # standard deviations between an added point and any reading
FEATURES = ["pres", "temp", "psal"]

CONTENDERS = {
    "`DCNDA`": DCNDA(CLUSTERS),
    **{f"`DCNDA`, {parts} partitions": DCNDA(CLUSTERS, partitions=parts) for parts in (2, 100)},
    "`CURE`": CURE(CLUSTERS),
    "`StreamClusterer`, no k": StreamClusterer(shards=4),
}


def readings_with_outliers(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Standardised readings that passed Argo's checks, mixed with points from a box around them."""
    flags = [f"{feature}_qc" for feature in FEATURES]
    table = pd.read_csv(path, usecols=FEATURES + flags).dropna()
    readings = table[table[flags].eq(1).all(axis=1)][FEATURES].sample(READINGS, random_state=0)
    readings = ((readings - readings.mean()) / readings.std()).to_numpy()
    rng = np.random.default_rng(0)
    box = rng.uniform(readings.min(axis=0) - 1, readings.max(axis=0) + 1, (10 * ADDED, len(FEATURES)))
    points = np.vstack([readings, box[KDTree(readings).query(box)[0] >= CLEARANCE][:ADDED]])
    order = rng.permutation(len(points))
    return points[order], order >= READINGS


def report(data: Path) -> None:
    points, added = readings_with_outliers(data / "argo_floats.csv.gz")
    rows = []
    for name, model in CONTENDERS.items():
        flagged = model.fit_predict(points) < 0
        shares = f"{flagged[added].mean():.1%}", f"{flagged[~added].mean():.1%}"
        rows.append([name, *shares, f"{f1_score(added, flagged):.2f}"])
    print_table(["Method", "Added outliers found", "Readings flagged", "F-measure of the outlier class"], rows)
