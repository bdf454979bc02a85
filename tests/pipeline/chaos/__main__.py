"""The full chaos run: python -m tests.pipeline.chaos"""

import argparse
import sys
import tempfile
from pathlib import Path

from streamproc.pipeline.local.broker import LocalBroker
from tests.pipeline.chaos.cluster import Cluster
from tests.pipeline.chaos.failover import broker_faults
from tests.pipeline.chaos.faults import run, worker_faults

LIMITS = {"kill": 15, "clean stop": 5}  # seconds until labels flow again

parser = argparse.ArgumentParser(description="Break workers and Kafka in every way, then audit the result.")
parser.add_argument("--kills", type=int, default=25, help="of workers, on one broker; 0 leaves that run out")
parser.add_argument("--failovers", type=int, default=16, help="among three brokers; 0 leaves that run out")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

gaps = {}
if options.kills:
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        gaps |= run(broker, "chaos", worker_faults(options.kills), options.seed, quick=False)
if options.failovers:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        found = run(cluster, "failover", broker_faults(options.failovers), options.seed, quick=False)
        gaps |= {cause: seconds for cause, seconds in found.items() if cause not in LIMITS}
for cause, seconds in gaps.items():
    print(
        f"After a {cause} ({len(seconds)} times), labels flowed in a median of "
        f"{sorted(seconds)[len(seconds) // 2]:.1f} s and at most {max(seconds):.1f} s"
        + (f"; the limit is {LIMITS[cause]} s." if cause in LIMITS else ".")
    )
sys.exit(any(max(gaps[cause]) > LIMITS[cause] for cause in gaps.keys() & LIMITS))
