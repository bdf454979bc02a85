"""What each HTTP request costs a worker that holds many real log lines: python -m benchmarks.queries DATA

With --groups N the lines are dealt to N tenants, and the largest has about a tenth of them.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.harness import print_table
from benchmarks.pipeline.harness import PATIENCE, new_app
from benchmarks.workloads import read_table
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.producer import PointProducer
from tests.pipeline.workers import Workers, wait_for
from tests.support import call

RUNS = 3
DAY = 86_400


def send(broker, app, data, repeats, groups):
    """Each system's lines, with other digits each time, at 30 days' times. Returns how many there are."""
    paths, rng = sorted(data.glob("raw-logs/*.csv.gz")), np.random.default_rng(0)
    lines = [(path.name.split(".")[0], line) for path in paths for line in read_table(path)["text"]]
    shares, start = 1 / np.arange(1, groups + 1), time.time() - 30 * DAY
    with PointProducer(broker, app) as producer:
        for repeat in range(repeats):
            digits = str.maketrans("0123456789", "".join(rng.permutation(list("0123456789"))))
            times = start + 30 * DAY * (repeat + np.sort(rng.random(len(lines)))) / repeats
            tenants = rng.choice(groups, len(lines), p=shares / shares.sum())
            records = [
                {"text": lines[row][1].translate(digits), "system": lines[row][0], "time": at, "tenant": f"t{tenant}"}
                for row, at, tenant in zip(rng.permutation(len(lines)), times.tolist(), tenants, strict=True)
            ]
            producer.upsert_records([f"{repeat}-{row}" for row in range(len(lines))], records)
    return repeats * len(lines)


def cost(worker, path, body=None):
    """The worker's CPU and the wait for a whole answer, in milliseconds. `{run}` makes each search a new one."""
    process, runs = psutil.Process(worker.pid), []
    for run in range(RUNS):
        time.sleep(0.5)  # while the live view's answers are shared
        cpu, began = sum(process.cpu_times()[:2]), time.perf_counter()
        while True:
            reply = call(worker.url, path.format(run=("", "+e", "+i")[run]), body)
            assert reply.status == 200, reply.text
            if not ("search=" in path and "/view/list" in path and reply.json()["search"] is None):
                break
            time.sleep(0.05)
        runs.append((sum(process.cpu_times()[:2]) - cpu, time.perf_counter() - began))
    return [f"{1000 * median(column):,.0f}" for column in zip(*runs, strict=True)]


def requests(url, group):
    own = f"group={group}&" if group else ""
    largest = max(call(url, f"/clusters?{own}").json(), key=lambda cluster: cluster["size"])["cluster"]
    return {
        "Search for a rare word": (f"/view/list?{own}search=exception{{run}}",),
        "Search for a common word": (f"/view/list?{own}search=block{{run}}",),
        "Counts by day": (f"/counts?{own}",),
        "Counts by hour": (f"/counts?{own}every=1h",),
        "Counts of one cluster": (f"/counts?{own}cluster={largest}",),
        "Trends": (f"/trends?{own}",),
        "Breakdown of the largest cluster": (f"/clusters/{largest}/breakdown?{own}by=system",),
        "Its newest members": (f"/clusters/{largest}/members?{own}order=newest",),
        "Outliers": (f"/outliers?{own}",),
        "Clusters": (f"/clusters?{own}",),
        "Plot": (f"/view/plot?{own}",),
        "Predict": (f"/predict?{own}", {"text": "Deleting block blk_1 file /a/b"}),
        "Corrections": (f"/corrections?{own}",),
        "A correction": ("/corrections", {"assign": ["0-0"], "to": "new"}),
    } | ({"Search the groups": ("/view/groups?search=t1",)} if group else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=30, help="of the 16,000 lines")
    parser.add_argument("--groups", type=int)
    args = parser.parse_args()
    options = ["--embedder", "log", "--text", "text", "--keep", "text,system"]
    options += ["--group-by", "tenant"] if args.groups else []
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        app = new_app(broker.address).app
        points = send(broker.address, app, args.data, args.repeats, args.groups or 1)
        with Workers(broker.address, app, *options, quick=False) as workers:
            worker = workers.start().wait_ready()
            wait_for(lambda: time.sleep(1) or worker.series("points") == [points], "every point", PATIENCE)
            wait_for(lambda: time.sleep(3) or not any(worker.series("shard_label_backlog")), "the labels", PATIENCE)
            time.sleep(10)  # for the last merges
            rows = [[name, *cost(worker, *asked)] for name, asked in requests(worker.url, args.groups and "t0").items()]
    print_table([f"{points:,} lines", "The worker's CPU, ms", "Wait, ms"], rows)


if __name__ == "__main__":
    main()
