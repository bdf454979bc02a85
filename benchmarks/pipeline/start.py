"""How long a worker with warm kernels takes to be ready, against importing its dependencies."""

import sys
import time

from benchmarks.pipeline.harness import Bench
from benchmarks.startup import measure as clock_and_cpu
from streamproc.pipeline.warmup import warm_up

# Only what a worker needs. DuckDB and matplotlib would flatter the ratio.
DEPENDENCIES = (
    "import aiohttp.web, confluent_kafka.admin, faust, faust.transport.drivers.aiokafka, msgspec, numba, numpy, "
    "prometheus_client, psutil, scipy.linalg, scipy.sparse.csgraph, typer"
)


def measure(broker, _points):
    warm_up()
    figures = {}
    with Bench(broker, 8) as bench:
        for kind in ("First start", "Restart"):
            import_clock, import_cpu = clock_and_cpu([sys.executable, "-c", DEPENDENCIES])
            began = time.perf_counter()
            worker = bench.start().wait_ready()
            clock, cpu = time.perf_counter() - began, bench.cpu_seconds()
            worker.stop()
            figures |= {
                f"{kind}: seconds until ready": clock,
                f"{kind}: over the import, on the clock": clock / import_clock,
                f"{kind}: over the import, in CPU time": cpu / import_cpu,
            }
    return figures
