"""A merge of what changed, beside a full one: python -m benchmarks.scope [--clusters 100000] [--dimensions 2]

In each round 1% of the blobs get points, one is born, one dies, and pairs are bridged or parted. Two models get the
same points, and one is made to merge all its cells. The times are those of the merge alone, in CPU seconds.
"""

import argparse
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Labelled, print_table, spread, timed
from streamproc import StreamClusterer
from streamproc.engine.merge.coordinator import Coordinator
from streamproc.engine.warmup import warm_up
from tests.engine.crowds import Crowd, full_merges, scattered


def refresh(model):
    """The seconds of its merge."""
    seconds, merge = [], Coordinator.merge

    def watched(*arguments):
        outcome, spent = timed(merge, *arguments)
        seconds.append(spent)
        return outcome

    with patch.object(Coordinator, "merge", watched):
        model.refresh()
    return sum(seconds)


def measure(clusters, dimensions, shards, rounds, seed):
    rng, ours, full = np.random.default_rng(seed), StreamClusterer(shards=shards), StreamClusterer(shards=shards)
    crowd, seconds = Crowd(rng, scattered(rng, clusters, dimensions), ours, full), []
    ours.refresh(), full.refresh()
    for _ in range(rounds):
        crowd.change(0.01)
        own = refresh(ours)
        with full_merges():
            seconds.append((own, refresh(full)))
    (own, whole), truth = np.transpose(seconds), Labelled(None, [crowd.homes[crowd.ids] + 1])
    yield "Clusters, and with full merges", f"{len(ours.clusters):,}, {len(full.clusters):,}"
    yield "Seconds a merge", spread(list(own))
    yield "Seconds a full merge", spread(list(whole))
    yield "Their ratio", spread(list(own / whole), 3)
    yield "ARI, and with full merges", ", ".join(f"{truth.ari(model.labels(crowd.ids)):.4f}" for model in (ours, full))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clusters": 100_000, "dimensions": 2, "shards": 4, "rounds": 5, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    warm_up()
    print_table(["Figure", "Measured"], measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
