"""python -m benchmarks.pipeline [--data FOLDER] [--points N] [--runs N] [--json FILE] [NAME ...]"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.harness import print_table, spread
from benchmarks.pipeline import operation, scaling, start, throughput
from streamproc.pipeline.local.broker import LocalBroker

# Each is the first contender's cost over the second's, in the same run.
RATIOS = [
    ("Rate over Faust with River", "faust", "worker"),
    ("Rate over Quix Streams with River", "quix", "worker"),
    ("Share of the bare loop's rate, on a backlog", "bare", "worker"),
    ("Share of the bare loop's rate, while the producer sends", "bare-live", "worker-live"),
    ("Share of the bare loop's rate, on CLINC150's vectors with a kept text", "bare-clinc", "clinc"),
    ("CPU on those, over the engine's with a worker's 4 shards", "clinc", "engine-clinc"),
    ("Share of MiniLM's own rate, on CLINC150's texts", "embedding", "minilm"),
    ("CPU of two workers over one", "two-workers", "worker"),
    ("Binary rate over JSON at 384 dimensions", "json-384", "binary-384"),
    ("CPU at 384 dimensions, binary, over the engine's", "binary-384", "engine-384"),
    ("The same, over the engine's with a worker's 4 shards", "binary-384", "engine-384-4-shards"),
]
SUITES = {
    "operation": operation.measure,
    "failover": operation.failover,
    "scaling": scaling.measure,
    "start": start.measure,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipeline")
    parser.add_argument("names", nargs="*", help=f"contenders to run, or {', '.join(SUITES)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder with texts/clinc150.csv.gz, for the contenders on it")
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path, help="write every run's figures here too")
    args = parser.parse_args()
    rows, figures = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        contenders = throughput.contenders(broker.address, args.points)
        contenders |= throughput.text_contenders(broker.address, args.data) if args.data else {}
        known = contenders | {name: partial(suite, broker.address, args.points) for name, suite in SUITES.items()}
        if unknown := set(args.names) - known.keys():
            parser.error(f"{min(unknown)!r} is none of {', '.join(known)}")
        # In turns, so that a change in the machine's load meets all alike.
        for _ in range(args.runs):
            results = {name: reported(name, known[name]()) for name in args.names or known}
            for name in contenders.keys() & results:
                rows[name].append(results[name])
            for found in ratios(results), *(results[name] for name in SUITES if name in results):
                for title, value in found.items():
                    figures[title].append(value)
    header = ["Contender", "Points", "CPU µs a point", "ARI"]
    print_table(header, (table_row(name, rows[name]) for name in contenders if name in rows))
    print_table(
        ["Figure", f"Median and range of {args.runs}"], ([name, spread(each)] for name, each in figures.items())
    )
    if args.json:
        args.json.write_text(json.dumps({"contenders": rows, "figures": figures}, indent=2))


def reported(name, result):
    print(name, result, file=sys.stderr, flush=True)
    return result


def ratios(results):
    return {
        title: results[top]["cpu_us_a_point"] / results[bottom]["cpu_us_a_point"]
        for title, top, bottom in RATIOS
        if {top, bottom} <= results.keys()
    }


def table_row(name, runs):
    aris = [run["ari"] for run in runs if run["ari"] is not None]
    return [name, f"{runs[0]['points']:,}", spread([run["cpu_us_a_point"] for run in runs]), spread(aris, 3)]


if __name__ == "__main__":
    main()
