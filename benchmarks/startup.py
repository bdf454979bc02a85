"""How long `streamproc cluster` takes on a small file, against importing its dependencies.

python benchmarks/startup.py
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

TARGET = 2.0
# Only what this very command needs. Faust, DuckDB and matplotlib would flatter the ratio.
DEPENDENCIES = "import msgspec, numba, numpy, scipy.linalg, typer"


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    with TemporaryDirectory() as folder:
        path = Path(folder) / "blobs.csv"
        points = np.random.default_rng(0).normal(size=(600, 2)) + 20 * (np.arange(600) % 3)[:, None]
        np.savetxt(path, points, "%.4f", ",", header="x,y", comments="")
        commands = {
            DEPENDENCIES: [sys.executable, "-c", DEPENDENCIES],
            "streamproc cluster, 600 rows": [sys.executable, "-m", "streamproc", "cluster", str(path)],
        }
        # In turns, so that both meet the same load. The first turn warms the caches.
        turns = [[measure(command) for command in commands.values()] for _ in range(runs + 1)][1:]
    medians = np.median(turns, axis=0)
    for name, (clock, cpu) in zip(commands, medians, strict=True):
        print(f"{name:60} {clock:5.2f} s, {cpu:5.2f} s of CPU")
    clock, cpu = medians[1] / medians[0]
    print(f"ratio: {clock:.2f} on the clock, {cpu:.2f} of CPU (median of {runs}; the target is at most {TARGET})")


if __name__ == "__main__":
    main()
