"""python -m benchmarks.pipeline [--points N] [--json FILE] [NAME ...]"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.pipeline import operation, throughput
from streamproc.pipeline.local.broker import LocalBroker

# Each is the first contender's cost over the second's.
RATIOS = [
    ("Rate over Faust with River", "faust", "worker"),
    ("Rate over Quix Streams with River", "quix", "worker"),
    ("Share of the bare loop's rate", "bare", "worker"),
    ("CPU of two workers over one", "two-workers", "worker"),
    ("Binary rate over JSON at 384 dimensions", "json-384", "binary-384"),
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipeline")
    parser.add_argument("names", nargs="*", help="contenders to run, or 'operation'; all by default")
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--json", type=Path, help="write the figures here too")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        contenders = throughput.contenders(broker.address, args.points)
        names = args.names or [*contenders, "operation"]
        if unknown := set(names) - {*contenders, "operation"}:
            parser.error(f"{min(unknown)!r} is none of {', '.join(contenders)}, operation")
        rows = race({name: run for name, run in contenders.items() if name in names})
        figures = ratios(rows)
        if "operation" in names:
            figures |= operation.measure(broker.address, args.points)
            figures["Restore rate over consume rate"] = figures["consume_seconds"] / figures["restore_seconds"]
    print("\n| Figure | |\n|---|---:|", *(f"| {name} | {value:,.2f} |" for name, value in figures.items()), sep="\n")
    if args.json:
        args.json.write_text(json.dumps({"contenders": rows, "figures": figures}, indent=2))


def race(contenders):
    print("| Contender | Points | CPU µs a point | Points a CPU-second | ARI |\n|---|---:|---:|---:|---:|")
    rows = {}
    for name, run in contenders.items():
        points, cost, ari = rows.setdefault(name, run()).values()
        print(
            f"| {name} | {points:,} | {cost:.2f} | {1e6 / cost:,.0f} | {'' if ari is None else f'{ari:.3f}'} |",
            flush=True,
        )
    return rows


def ratios(rows):
    costs = {name: row["cpu_us_a_point"] for name, row in rows.items()}
    return {title: costs[top] / costs[bottom] for title, top, bottom in RATIOS if {top, bottom} <= costs.keys()}


if __name__ == "__main__":
    main()
