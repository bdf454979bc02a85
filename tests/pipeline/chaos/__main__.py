"""The full chaos run: python -m tests.pipeline.chaos"""

import argparse
import sys
import tempfile
from pathlib import Path

from streamproc.pipeline.local.broker import LocalBroker
from tests.pipeline.chaos.faults import run

LIMITS = {"kill": 15, "clean stop": 5}  # seconds until labels flow again

parser = argparse.ArgumentParser(description="Break workers and Kafka in every way, then audit the result.")
parser.add_argument("--kills", type=int, default=25)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
    gaps = run(broker, "chaos", options.kills, options.seed, quick=False)
for cause, limit in LIMITS.items():
    seconds = sorted(gaps[cause])
    print(
        f"After a {cause} ({len(seconds)} times), labels flowed in a median of {seconds[len(seconds) // 2]:.1f} s "
        f"and at most {seconds[-1]:.1f} s; the limit is {limit} s."
    )
sys.exit(any(max(gaps[cause]) > limit for cause, limit in LIMITS.items()))
