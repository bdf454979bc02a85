"""Data, scores, measurement and tables."""

import re
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.metrics import adjusted_rand_score

Result = TypeVar("Result")


class Labelled(NamedTuple):
    points: np.ndarray
    references: list[np.ndarray]  # one or more labellings, from 1; 0 is noise

    def ari(self, labels: np.ndarray) -> float:
        """Against the closest reference, without its noise. Each outlier counts as a cluster of its own."""
        labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
        return max(adjusted_rand_score(truth[truth > 0], labels[truth > 0]) for truth in self.references)


def battery(data: Path, most: int) -> list[Labelled]:
    """Each set shuffled, and cut to `most` rows."""
    sets = []
    for path in sorted(data.glob("battery/*.data.gz")):
        points = np.loadtxt(path, ndmin=2)
        rows = np.random.default_rng(0).permutation(len(points))[:most]
        files = sorted(path.parent.glob(path.name.replace(".data.", ".labels*.")))
        sets.append(Labelled(points[rows], [np.loadtxt(file, dtype=int)[rows] for file in files]))
    return sets or sys.exit(f"no *.data.gz files in {data / 'battery'}")


def gaussians(count: int, dimensions: int, clusters: int, noise: float = 0.0) -> Labelled:
    """Unit Gaussians on a grid with step 12, turned at random. A share `noise` is spread far around them."""
    rng = np.random.default_rng(0)
    side = int(np.ceil(clusters ** (1 / dimensions)))
    cells = np.arange(clusters)[:, None] // float(side) ** np.arange(dimensions) % side
    truth = np.where(rng.random(count) < noise, 0, rng.integers(1, clusters + 1, count))
    points = 12 * cells[truth - 1] + rng.normal(size=(count, dimensions))
    points[truth == 0] = rng.uniform(-1000, 1000, ((truth == 0).sum(), dimensions))
    return Labelled(points @ np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0], [truth])


def timed(function: Callable[..., Result], *args: object) -> tuple[Result, float]:
    """With CPU seconds, which other work on the machine disturbs least."""
    start = time.process_time()
    return function(*args), time.process_time() - start


def peak_megabytes(function: Callable[..., object], *args: object) -> float:
    """The most that the call had allocated at once."""
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def peak_bytes(pid: int) -> int:
    """The most that a process has had resident, on Linux."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def spread(values: list[float], digits: int = 2) -> str:
    """The median, and the range."""
    if not values:
        return ""
    middle, low, high = (f"{value:,.{digits}f}" for value in (median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
