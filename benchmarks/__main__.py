"""Every speed figure, and the chart: python -m benchmarks [--points N] [--chart FILE]"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

PIPELINES = {
    "worker": "streamproc",
    "bare": "Bare loop, no clustering",
    "quix": "Quix Streams + River",
    "faust": "Faust + River",
}


def draw(axes, title, rates):
    colours = ["#1f6feb" if name == "streamproc" else "#9aa4b2" for name in rates]
    bars = axes.barh(list(rates), list(rates.values()), color=colours, log=True)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(title=title, xlabel="points a CPU-second", xlim=(500, 3e7))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", default="1000000")
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    results = {}
    with TemporaryDirectory() as folder:
        for part in "engine", "pipeline":
            path = Path(folder) / part
            command = [sys.executable, "-m", f"benchmarks.{part}", "--points", args.points, "--json", path]
            subprocess.run(command, check=True)
            results[part] = json.loads(path.read_text())
    subprocess.run([sys.executable, "-m", "benchmarks.startup"], check=True)
    if args.chart:
        figure = Figure(figsize=(11, 2.8), layout="constrained")
        engine, pipeline = figure.subplots(1, 2)
        rates = {row["name"]: row["rate"] for row in results["engine"] if row["dimensions"] == 16}
        draw(engine, "Engine, 16 dimensions", rates)
        costs = results["pipeline"]["contenders"]
        rates = {title: 1e6 / costs[name]["cpu_us_a_point"] for name, title in PIPELINES.items()}
        draw(pipeline, "On Kafka, 8 dimensions, JSON", rates)
        figure.savefig(args.chart, dpi=100)


if __name__ == "__main__":
    main()
