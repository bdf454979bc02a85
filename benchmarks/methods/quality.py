"""Mean ARI on the battery, with every contender's defaults."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from river.cluster import DBSTREAM
from sklearn.cluster import HDBSCAN, Birch, MiniBatchKMeans

from benchmarks.harness import Labelled, battery, print_table
from streamproc import StreamClusterer, methods
from streamproc.engine.settings import MERGES

ROWS = 2500


class RiverDBSTREAM:
    def fit_predict(self, points: np.ndarray) -> np.ndarray:
        model, records = DBSTREAM(), [dict(enumerate(row)) for row in points.tolist()]
        for record in records:
            model.learn_one(record)
        return np.array([model.predict_one(record) for record in records])


Maker = Callable[[int | None], object]
UNAIDED, GIVEN, BOTH = (False,), (True,), (False, True)

# Each with whether it runs without k, with k, or both ways.
CONTENDERS: dict[str, tuple[Maker, tuple[bool, ...]]] = {
    **{f"`--merge {name}`": (lambda k, name=name: StreamClusterer(k, merge=name, shards=4), BOTH) for name in MERGES},
    "`PriorityClustering`": (lambda _: methods.PriorityClustering(), UNAIDED),
    "`GMMTree`": (methods.GMMTree, BOTH),
    "`FuzzyClustering`": (lambda _: methods.FuzzyClustering(), UNAIDED),
    "`DCNDA`": (methods.DCNDA, BOTH),
    "`CURE`": (methods.CURE, GIVEN),
    "`LandmarkAP`": (lambda _: methods.LandmarkAP(), UNAIDED),
    "River `DBSTREAM`": (lambda _: RiverDBSTREAM(), UNAIDED),
    "scikit-learn `Birch`": (lambda k: Birch(n_clusters=k), BOTH),
    "scikit-learn `MiniBatchKMeans`": (lambda k: MiniBatchKMeans(k, random_state=0), GIVEN),
    "scikit-learn `HDBSCAN`": (lambda _: HDBSCAN(copy=True), UNAIDED),
}


def mean_ari(make: Maker, sets: list[Labelled], given: bool) -> str:
    scores = [
        each.ari(make(int(each.references[0].max()) if given else None).fit_predict(each.points)) for each in sets
    ]
    return f"{np.mean(scores):.2f}"


def report(data: Path) -> None:
    # Birch and DBSTREAM have a default radius near 1, so each set is shrunk evenly to a mean variance of 1.
    sets = [each._replace(points=each.points / np.sqrt(each.points.var(axis=0).mean())) for each in battery(data, ROWS)]
    print(f"Mean ARI on {len(sets)} sets of up to {ROWS:,} rows.\n")
    rows = (
        [name, *(mean_ari(make, sets, given) if given in ways else "" for given in BOTH)]
        for name, (make, ways) in CONTENDERS.items()
    )
    print_table(["Method", "Without k", "With k"], rows)
