"""What each stage and each rule of the default pays, found by switching it off: python -m benchmarks.rules [SEED]

The sets are generated, so another seed gives data that no rule was written on.
"""

import dataclasses
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Labelled, print_table, timed
from streamproc import StreamClusterer
from streamproc.engine.merge import constants, empty_space, micro_clusters, pool
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.cut import exact_count, outliers
from streamproc.engine.merge.identify import holding
from streamproc.engine.merge.join_tree import tree
from streamproc.engine.merge.rounding import Steps
from streamproc.engine.shard import constants as shard_constants
from streamproc.engine.shard import patches
from streamproc.engine.shard.leaf_index import LeafTree, Search, find_leaf
from streamproc.engine.shard.leaves import LEAF, cells_of
from streamproc.kernels.jit import step
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.methods.cure.agglomeration import agglomerate


@dataclasses.dataclass
class Scene:
    data: Labelled
    settings: dict = dataclasses.field(default_factory=dict)


def scenes(rng):
    def scene(*parts, **settings):
        truth = np.repeat(np.arange(1, len(parts) + 1), [len(part) for part in parts])
        order = rng.permutation(len(truth))
        return Scene(Labelled(np.concatenate(parts)[order], [truth[order]]), settings)

    def blobs(centres, count):
        return [centre + rng.normal(size=(count, len(centre))) for centre in np.array(centres, float)]

    def arc(count, flip):
        angles = rng.uniform(0, np.pi, count)
        return (
            flip * np.c_[np.cos(angles), np.sin(angles)] + (flip < 0) * np.r_[1, 0.5] + rng.normal(0, 0.06, (count, 2))
        )

    def near_copies(points):
        return np.repeat(points, 7, axis=0) + rng.normal(0, 1e-3, (7 * len(points), points.shape[1]))

    def bars(y):
        return np.concatenate([rng.uniform([x, y], [x + 3, y + 1], (150, 2)) for x in range(0, 40, 5)])

    def hours(peak):
        angles = np.floor(peak + rng.normal(0, 1.2, 1000)) * np.pi / 12
        return np.c_[np.sin(angles), np.cos(angles)].round(9)

    def road():
        for start in range(0, 6000, 1500):
            yield np.r_[start, 0] + rng.normal(0, 4, (180, 2))
            yield np.c_[start + np.arange(10, 1500, 10), np.zeros(149)] + rng.normal(0, 4, (149, 2))

    square = [(4.6 * x, 4.6 * y) for x in range(4) for y in range(4)]
    return {
        "touching": scene(*blobs(square, 400)),
        "moons": scene(arc(1200, 1), arc(1200, -1)),
        "a line": scene(*blobs([[0], [6], [12]], 2000)),
        "identities": scene(*blobs(1.7 * rng.normal(size=(400, 64)), 10)),
        "2,500 blobs": scene(*blobs(5 * rng.normal(size=(2500, 12)), 16)),
        "beside a giant": scene(500 + 30 * rng.normal(size=(100_000, 8)), *blobs(12 * rng.normal(size=(1500, 8)), 20)),
        "wide blobs": scene(*blobs(rng.normal(size=(2, 48)), 6000)),
        "close, wide": scene(*blobs(rng.normal(size=(25, 32)), 120)),
        "near copies": scene(*map(near_copies, blobs(2 * rng.normal(size=(5, 16)), 50))),
        "templates": scene(*(np.tile(rng.random(80) < 0.1, (600 // rank, 1)) * 1.0 for rank in range(1, 41))),
        "rounded": scene(*(np.c_[each[:, 0], each[:, 1].round()] for each in blobs([(0, 0), (9, 0)], 2000))),
        "a swarm": scene(rng.uniform(0, 100, (1500, 2)), 50 + 0.05 * rng.normal(size=(600, 2))),
        "a lattice": scene(*blobs([(6 * x, 6 * y) for x in range(32) for y in range(32)], 60)),
        "far eights": scene(*blobs([(100 * x, 0) for x in range(6)], 8)),
        "among singles": scene(3 * rng.normal(size=(600, 64)), *blobs(3 * rng.normal(size=(30, 64)), 15)),
        "five times each": scene(*(each[rng.integers(5000, size=25_000)] for each in blobs([(0, 0), (20, 0)], 5000))),
        "hours": scene(*map(hours, (0, 8, 16))),
        "a road": scene(*road()),
        "few, wide": scene(*blobs(2 * rng.normal(size=(40, 10)), 10)),
        "heavy, wide": scene(*blobs(3 * rng.normal(size=(2, 50)), 40_000)),
        "far noise": scene(*blobs(square[::5], 3000), *rng.uniform(-3000, 3000, (2000, 1, 2))),
        "two rows, k": scene(bars(0), bars(14), n_clusters=2),
    }


def constant(name, value, module=constants):
    return lambda: patch.object(module, name, value)


def replaced(module, name, value):
    return lambda: patch.object(module, name, value)


def by_centroids(points, weights, groups, count, *_):
    return agglomerate(points, weights, groups, count, shrink=1)


def unchanged(_, second, *__):
    return second


def none_of(rows, *_):
    return np.zeros(len(rows), bool)


def no_refining(points, tour, cells, leaves, changed, dimension, survey=patches.survey):
    return survey(points, tour, cells, leaves, changed, dimension)._replace(coarse=none_of(leaves))


def copies_unseen(leaves, shards, of=Cells.of):
    return dataclasses.replace(of(leaves, shards), copies=np.zeros(len(leaves.weights)))


SHARD_VARIANTS = {
    "The priority buffer": constant("BUFFER_SIZE", 8, shard_constants),
    "Splitting for clumps": constant("CLUMPY", np.inf, shard_constants),
    "Refining patches": replaced(patches, "survey", no_refining),
}
MERGE_VARIANTS = {
    "Nothing": nullcontext,
    "Copies in leaves": replaced(Cells, "of", copies_unseen),
    "Fuzzy classes of near copies": constant("NEAR_COPY_VOLUME", 0.0),
    "Undoing rounding": replaced(pool, "feature_steps", lambda *_: Steps(np.zeros(1), np.zeros(1, bool))),
    "Grids that follow no feature": replaced(pool, "oblique_step", lambda _: 0.0),
    "Pooling on a line": replaced(pool, "_coarse_if_thin", unchanged),
    "Ending a kernel at a gap": replaced(empty_space, "horizons", lambda micros: np.full(len(micros), np.inf)),
    "No links into a dense group": replaced(empty_space, "out_of_reach", lambda micros: micros.neighbours < 0),
    "A finer kernel for few points": constant("KERNEL_ROOT", 1e6),
    "Overlap of leaves": constant("OVERLAP", 0.0),
    "Narrowness": constant("NARROWNESS", 0.0),
    "Chance": constant("CHANCE", 0.0),
    "Threads": constant("ROUNDEST", np.inf),
    "Leaky groups": constant("LEAK", np.inf),
    "Swarms": constant("SWARM", np.inf),
    "The share of groups apart": replaced(tree, "shares_apart", lambda groups, *_: np.zeros(len(groups.sums))),
    "Shedding background": replaced(outliers, "shed_background", unchanged),
    "Noise is background": replaced(outliers, "_is_background", lambda graph, groups, levels: none_of(levels)),
    "Lone points": replaced(outliers, "lone_points", none_of),
    "CURE's representatives": replaced(exact_count, "agglomerate", by_centroids),
}
# These prevent false events and wavering labels, which the ARI of one merge does not show.
LONG_STREAM_VARIANTS = {
    "Nothing": nullcontext,
    "Pooling crowded points": replaced(pool, "_coarse_if_crowded", unchanged),
    "Looking past single points": replaced(micro_clusters, "_look_past_points", lambda *_: None),
    "Holding valleys": constant("HOLDING", 0.0),
    "Wearing margins down": constant("PATIENCE", 1e9),
    "Less holding in many dimensions": constant("BULK_RELIEF", 0.0),
    "Holding the share of groups apart": constant("PRIOR_HOLDING", 0.0),
    "Larger births from old outliers": constant("OLD_BIRTH", 1.0),
    "Holding borders": replaced(holding, "_settle_borders", unchanged),
    "Holding the fence": constant("FENCE_MARGIN", 0.0),
    "Holding forced cuts": replaced(holding, "keep_forced_borders", unchanged),
}


def learn(sets, folder):
    """Stream each set into 1 shard and into 4, and save the models before any merge."""
    for name, scene in sets.items():
        for shards in 1, 4:
            model, points = StreamClusterer(shards=shards, **scene.settings), scene.data.points
            for start in range(0, len(points), 1000):
                model.upsert(np.arange(start, min(start + 1000, len(points))), points[start : start + 1000])
            model.save(folder / f"{name} {shards}")


def scores(sets, folder):
    """The lower of each set's ARI on 1 shard and on 4."""

    def score(name, shards):
        model, data = StreamClusterer.load(folder / f"{name} {shards}"), sets[name].data
        model.refresh()
        return data.ari(model.labels(np.arange(len(data.points))))

    return {name: min(score(name, 1), score(name, 4)) for name in sets}


def scores_by_rule(sets):
    with TemporaryDirectory() as folder:
        for name, variant in (SHARD_VARIANTS | MERGE_VARIANTS).items():
            with variant():
                if name in SHARD_VARIANTS or name == "Nothing":
                    learn(sets, Path(folder))
                yield name, scores(sets, Path(folder))


def losses(sets):
    found = dict(scores_by_rule(sets))
    usual = found["Nothing"]
    for name, each in sorted(found.items(), key=lambda row: row[0] != "Nothing"):
        worst = min(each, key=lambda scene: each[scene] - usual[scene])
        loss = f"{worst}: {usual[worst]:.2f} to {each[worst]:.2f}" if each[worst] < usual[worst] - 0.005 else "none"
        yield [name, f"{np.mean(list(each.values())):.3f}", loss]


def six_blobs(rng, count):
    return 8.0 * rng.integers([3, 2], size=(count, 2)) + rng.normal(size=(count, 2))


def even_square(rng, count):
    return rng.random((count, 2))


def close_blobs(rng, count):
    return 4.2 * rng.integers([5, 5], size=(count, 2)) + rng.normal(size=(count, 2))


def unrest(seed, draw, batch, **settings):
    """Events and changed labels after the tenth of 40 merges, in a steady stream on 1 shard and another on 4."""
    events = changes = 0
    for shards in 1, 4:
        rng, model = np.random.default_rng([seed, shards]), StreamClusterer(shards=shards, **settings)
        for merge in range(40):
            model.upsert(merge * batch + np.arange(batch), draw(rng, batch))
            update = model.refresh()
            if merge >= 10:
                events += len(update.events)
                changes += int(((update.changes.previous >= -1) & (update.changes.cluster >= -1)).sum())
    return f"{events}; {changes:,}"


def long_stream_rows(seed):
    for name, variant in LONG_STREAM_VARIANTS.items():
        with variant():
            long = [unrest(seed, draw, 25_000) for draw in (six_blobs, even_square)]
            windowed, forced = {"max_points": 4000}, {"n_clusters": 3}
            yield [name, *long, unrest(seed, close_blobs, 500, **windowed), unrest(seed, even_square, 500, **forced)]


@step
def descend(index, cells, points):
    total = 0.0
    for row in range(len(points)):
        total += find_leaf(index, cells, points, row)[1]
    return total


def tree_rows(rng):
    for dimensions in 2, 16:
        points = 500 ** (1 / dimensions) * 5 * rng.normal(size=(2500, dimensions))[rng.integers(2500, size=50_000)]
        points += rng.normal(size=points.shape)
        cells = StreamClusterer().fit(points)._shards[0]._groups.cells(0)
        index, means = (
            LeafTree().index(cells, Search(False, shard_constants.CLOSE, 2.0, np.inf)),
            cells.moments.mean[cells_of(cells, LEAF)],
        )
        descend(index, cells, points[:1])
        flat = timed(nearest_neighbours, points, means, 1)[1]
        yield [dimensions, len(means), f"{flat / timed(descend, index, cells, points)[1]:.1f}"]


def main():
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
    rng = np.random.default_rng(seed)
    print_table(["Switched off", "Mean ARI", "Largest loss"], losses(scenes(rng)))
    print_table(
        ["Events; changed labels, without", "Six blobs", "A square", "Close blobs", "A square, k = 3"],
        long_stream_rows(seed),
    )
    print_table(["Dimensions", "Leaves", "The tree's speed over a flat search's"], tree_rows(rng))


if __name__ == "__main__":
    main()
