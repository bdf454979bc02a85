"""What each default stage adds, found by switching it off from outside the engine."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np

from benchmarks.harness import Labelled, battery, gaussians, print_table, timed
from streamproc import StreamClusterer
from streamproc.engine.merge.items import Items
from streamproc.engine.shard import placement as learning
from streamproc.engine.shard.cells import LEAF, WAITING, cells_of
from streamproc.engine.shard.leaf_index import index_leaves, near_leaf
from streamproc.engine.shard.reshaping import Reshaper
from streamproc.kernels.fuzzy_classes import NO_CLASS
from streamproc.kernels.neighbours import squared_distance

MERGES = 4
LARGE = 3000  # rows; smaller sets lie mostly in the buffers


def without_typical_sets():
    """Each point that no leaf absorbs becomes a leaf, however sparse it is."""

    def each_alone(points, cells, leaf_index):
        waiting = cells_of(cells, WAITING)
        return waiting, np.arange(len(waiting) + 1)

    return patch.object(learning, "form_typical_sets", each_alone)


def without_leaf_splits():
    return patch.object(Reshaper, "split", return_value=False)


@contextmanager
def without_fuzzy_classes() -> Iterator[None]:
    """A new leaf finds no class to take its label from, and the merge is told of none."""
    plant, items_of = learning.plant, Items.of

    def plant_unclassed(points, cells, members, bounds):
        for number in range(len(bounds) - 1):
            cells.classes[:] = NO_CLASS
            plant(points, cells, members, bounds[number : number + 2])

    def unclassed_items(*args):
        items = items_of(*args)
        return dataclasses.replace(items, classes=np.arange(len(items)))

    with patch.object(learning, "plant", plant_unclassed), patch.object(Items, "of", unclassed_items):
        yield


VARIANTS = {
    "All stages": nullcontext,
    "No typical sets": without_typical_sets,
    "No leaf splits": without_leaf_splits,
    "No fuzzy classes": without_fuzzy_classes,
}


def stream(labelled: Labelled) -> tuple[float, float]:
    """The final ARI, and the share of new points whose first label the next merge confirms."""
    model, ids, confirmed = StreamClusterer(shards=4), list(map(str, range(len(labelled.points)))), []
    for rows in np.array_split(np.arange(len(ids)), MERGES):
        batch = ids[rows[0] : rows[-1] + 1]
        model.upsert(batch, labelled.points[rows])
        first = model.labels(batch)
        model.refresh()
        confirmed.append((model.labels(batch) == first).mean())
    return labelled.ari(model.labels(ids)), float(np.mean(confirmed[1:]))


def stage_rows(data: Path) -> Iterator[list[object]]:
    sets = [each for each in battery(data, 20_000) if len(each.points) >= LARGE]
    noisy = gaussians(200_000, 2, 20, noise=0.01)
    stream(sets[0])
    for name, variant in VARIANTS.items():
        with variant():
            ari, confirmed = np.mean([stream(each) for each in sets], axis=0)
            (noisy_ari, _), seconds = timed(stream, noisy)
        yield [name, f"{ari:.3f} ({len(sets)} sets)", f"{confirmed:.1%}", f"{noisy_ari:.3f}", f"{seconds:.2f}"]


@numba.njit
def search_tree(leaf_index, means, points):
    total = 0.0
    for row in range(len(points)):
        total += squared_distance(points, row, means, near_leaf(leaf_index, points, row))
    return total


@numba.njit
def scan_leaves(means, points):
    total = 0.0
    for row in range(len(points)):
        least = np.inf
        for leaf in range(len(means)):
            least = min(least, squared_distance(points, row, means, leaf))
        total += least
    return total


def search_rows() -> Iterator[list[object]]:
    for dimensions in 2, 16, 128:
        points = gaussians(30_000, dimensions, 20).points
        cells = StreamClusterer().fit(points)._shards[0]._cells
        means = cells.tree.nodes.mean[cells_of(cells, LEAF)]
        tree = index_leaves(cells.tree), cells.tree.nodes.mean
        search_tree(*tree, points[:1]), scan_leaves(means, points[:1])
        (found, searching), (best, scanning) = timed(search_tree, *tree, points), timed(scan_leaves, means, points)
        yield [dimensions, len(means), f"{scanning / searching:.1f}", f"{found / best - 1:.1%}"]


def report(data: Path) -> None:
    header = ["Engine", "Battery ARI", "First labels confirmed", "ARI under far noise", "CPU seconds there"]
    print_table(header, stage_rows(data))
    print_table(["Dimensions", "Leaves", "Tree's speed over a scan's", "Extra squared distance"], search_rows())
