"""python -m benchmarks.methods DATA [SECTION ...]"""

import argparse
import time
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.methods import affinity, fuzzy, growth, outliers, quality

SECTIONS = {
    "quality": quality.report,
    "growth": growth.report,
    "outliers": outliers.report,
    "partitioned": affinity.report_partitioned,
    "landmark": affinity.report_landmark,
    "fuzzy": fuzzy.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.methods")
    parser.add_argument("data", type=Path, help="a folder with battery/ and argo_floats.csv.gz")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # Birch's, when it has fewer than k subclusters
    with threadpool_limits(1):
        for name in args.sections or SECTIONS:
            print(f"## {name}\n", flush=True)
            start = time.perf_counter()
            SECTIONS[name](args.data)
            print(f"({time.perf_counter() - start:.0f} s)\n")


if __name__ == "__main__":
    main()
