"""What a point costs with 1, 4 and 16 workers, when each has one shard and the same moderate load.

Every worker writes blocks to every shard, so routing is the cost that could grow with their number. It is measured with
deletes of unknown ids, which take the whole way from the input to a shard, but are neither clustered nor labelled.
"""

from contextlib import closing

from benchmarks.pipeline.harness import Bench, Data, publish_at
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets, partitions_of

TEAMS = 1, 4, 16
POINTS_A_WORKER_SECOND = 2000  # so that 16 workers fit on two cores
WARM_SECONDS, SECONDS = 2, 10


def measure(broker, _points):
    costs, figures = {count: _costs(broker, count) for count in TEAMS}, {}
    for count, (routing, whole, rows) in costs.items():
        found = {"CPU µs a routed record": routing, "CPU µs a labelled point": whole, "records a block": rows}
        if count > 1:
            found |= {"routing over one worker's": routing / costs[1][0], "all over one worker's": whole / costs[1][1]}
        figures |= {f"Team of {count}: {name}": value for name, value in found.items()}
    return figures


def _costs(broker, count):
    rate = count * POINTS_A_WORKER_SECOND
    with Bench(broker, 8, shards=count, forked=True) as bench:

        def cost(prefix, values):
            keys, before = [b"%b-%d" % (prefix, number) for number in range(len(values))], bench.cpu_seconds()
            publish_at(bench, keys, values, rate)
            bench.catch_up()
            return 1e6 * (bench.cpu_seconds() - before) / len(values)

        def blocks():
            with closing(Offsets(Connection(broker), bench.topics)) as offsets:
                return sum(offsets.end(partitions_of(bench.topics.blocks, count)).values())

        bench.start_team(count)
        cost(b"warm", [None] * (rate * WARM_SECONDS))
        first_block = blocks()
        routing = cost(b"unknown", [None] * (rate * SECONDS))
        rows = rate * SECONDS / (blocks() - first_block)
        return routing, cost(b"point", Data.gaussians(rate * SECONDS, 8).json_values()), rows
