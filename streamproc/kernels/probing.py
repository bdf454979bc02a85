"""Every point's nearest neighbours, found approximately where an exact search would measure nearly all pairs.

Each point looks in the buckets of its nearest pivots, as in an inverted file, then among its neighbours' neighbours.
"""

import numpy as np

from streamproc.kernels.arrays import Floats, Ints, Reals
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.neighbours import (
    FEW_PRODUCTS_FROM,
    insert_sorted,
    measure_again,
    nearest_neighbours,
    squared_distance,
)
from streamproc.kernels.products import Products
from streamproc.kernels.projection import project

EXACT_UP_TO = 12_000  # points
LONELY_SHARE = 1 / 8  # of the points
PROBES = 10
INTRODUCERS = 10  # of a point's neighbours, each of which offers it as many of its own


def neighbour_lists(points: Floats, count: int) -> tuple[Ints, Floats]:
    """As `nearest_neighbours(points, points, count)`, but that a few of the farther ones may be missed."""
    if len(points) <= EXACT_UP_TO or points.shape[1] < FEW_PRODUCTS_FROM:
        return nearest_neighbours(points, points, count)
    return probed_neighbours(points, count)


def projected_lists(points: Floats, count: int) -> tuple[Ints, Floats]:
    """As `neighbour_lists`, but wide points choose theirs along the leading directions. The distances are exact.

    Among texts that makes better lists, as what lies beyond those directions is mostly each text's own. But the
    loneliest points would all meet near the centre, so theirs are chosen in all dimensions.
    """
    projection = project(points, np.arange(len(points)))
    if projection is None:
        return neighbour_lists(points, count)
    rows = neighbour_lists(projection[1], count)[0]
    distances = measure_again(points, points, rows)
    lonely = np.argsort(-distances[:, : count // 4 + 1].sum(axis=1))[: int(LONELY_SHARE * len(points))]
    rows[lonely], distances[lonely] = nearest_neighbours(points[lonely], points, count)
    return rows, distances


def probed_neighbours(points: Floats, count: int) -> tuple[Ints, Floats]:
    rows, distances = _probe(points, count)
    short = np.flatnonzero(distances[:, -1] == np.inf)  # their buckets were nearly empty
    rows[short] = nearest_neighbours(points[short], points, count)[0]
    _introduce(points, rows.copy(), rows, distances, np.full(len(points), -1))
    return rows, distances


def _probe(points: Floats, count: int) -> tuple[Ints, Floats]:
    pivots = points[:: int(np.sqrt(len(points)) / 2)]
    probed = nearest_neighbours(points, pivots, PROBES)[0]
    rows, distances = np.zeros((len(points), count), np.int64), np.full((len(points), count), np.inf)
    members = _by_bucket(probed[:, :1], len(pivots))
    # Its own bucket comes first for every point, so that few of the others' members get into its list.
    for seekers in members, _by_bucket(probed[:, 1:], len(pivots)):
        for inside, queries in zip(members, seekers, strict=True):
            for run, block, sizes in (
                Products(points[inside], np.float64).blocks(points[queries]) if len(inside) else ()
            ):
                _keep_nearer(block, sizes, queries[run], inside, rows, distances)
    return rows, distances


def _by_bucket(probed: Ints, buckets: int) -> list[Ints]:
    order = np.argsort(probed.ravel().astype(np.int16), kind="stable")
    return np.split(order // probed.shape[1], np.cumsum(np.bincount(probed.ravel(), minlength=buckets))[:-1])


@step
def _keep_nearer(block: Reals, sizes: Reals, queries: Ints, members: Ints, rows: Ints, distances: Floats) -> None:
    last = rows.shape[1] - 1
    for row in range(len(queries)):
        query = queries[row]
        worst = distances[query, last] - sizes[row]
        for place in range(len(members)):
            if block[row, place] < worst:
                insert_sorted(rows, distances, query, last, members[place], block[row, place] + sizes[row])
                worst = distances[query, last] - sizes[row]


@inlined
def _offer(points: Floats, rows: Ints, distances: Floats, point: int, other: int, place: int) -> None:
    distance = squared_distance(points, point, points, other)
    if distance < distances[point, place]:
        insert_sorted(rows, distances, point, place, other, distance)


@step
def _introduce(points: Floats, found: Ints, rows: Ints, distances: Floats, seen_by: Ints) -> None:
    """Measure what was `found` exactly, and try the neighbours' neighbours."""
    count = rows.shape[1]
    for point in range(len(points)):
        for place in range(count):
            distances[point, place], seen_by[found[point, place]] = np.inf, point
            _offer(points, rows, distances, point, as_int(found[point, place]), place)
        for neighbour in found[point, 1 : INTRODUCERS + 1]:
            for other in found[neighbour, 1 : INTRODUCERS + 1]:
                if seen_by[other] != point:
                    seen_by[other] = point
                    _offer(points, rows, distances, point, as_int(other), count - 1)
