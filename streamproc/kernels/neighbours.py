"""Euclidean distances and nearest neighbours."""

from collections.abc import Iterator

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, inlined, kernel, step

PRODUCTS_FROM = 24  # dimensions from which a matrix product beats taking differences
NEAREST_BUCKETS = 4
PIVOTS_FROM = 1024  # points from which it pays to skip the far ones in bulk
BLOCK_CELLS = 1 << 18  # distances held at once


@inlined
def squared_distance(first: Floats, row: int, second: Floats, other: int) -> float:
    total = 0.0
    for axis in range(first.shape[1]):
        gap = first[row, axis] - second[other, axis]
        total += gap * gap
    return total


def nearest_neighbours(queries: Floats, points: Floats, count: int) -> tuple[Ints, Floats]:
    """Each query's `count` nearest points, nearest first, and the squared distances. A point finds itself."""
    count = min(count, len(points))
    rows, distances = np.zeros((len(queries), count), np.int64), np.empty((len(queries), count))
    if points.shape[1] < PRODUCTS_FROM and min(len(queries), len(points)) >= PIVOTS_FROM:
        _search_buckets(np.ascontiguousarray(queries), *_pivot_buckets(points), rows, distances)
        return rows, distances
    for start, block in distance_blocks(queries, points):
        _keep_nearest(block, rows[start:], distances[start:])
    if points.shape[1] >= PRODUCTS_FROM:
        _measure_again(queries, points, rows, distances)
    return rows, distances


def distance_blocks(queries: Floats, points: Floats) -> Iterator[tuple[int, Floats]]:
    """Squared distances from each run of queries to all points, with the run's first row. The block is reused."""
    by_products = points.shape[1] >= PRODUCTS_FROM
    height = max(256 if by_products else 8, BLOCK_CELLS // max(1, len(points)))
    scratch = np.empty((min(height, len(queries)), len(points)))
    # Products cancel badly far from the origin. The median is not dragged there by an outlier.
    centre = np.median(points[:: len(points) // 64 + 1], axis=0) if by_products and len(points) else 0.0
    columns = np.ascontiguousarray((points - centre).T)
    norms = np.einsum("ij,ij->j", columns, columns)
    for start in range(0, len(queries), height):
        run = queries[start : start + height] - centre
        block = scratch[: len(run)]
        if by_products:
            np.matmul(-2 * run, columns, out=block)
            block += norms
            block += np.einsum("ij,ij->i", run, run)[:, None]
            np.maximum(block, 0, out=block)
        else:
            _differences(run, columns, block)
        yield start, block


@inlined
def _column_distances(queries: Floats, row: int, columns: Floats, start: int, count: int, gaps: Floats) -> None:
    for point in range(count):
        gaps[point] = 0.0
    for axis in range(len(columns)):
        value, values = queries[row, axis], columns[axis, start:]
        for point in range(count):
            gaps[point] += (values[point] - value) ** 2


@step
def _differences(queries: Floats, columns: Floats, block: Floats) -> None:
    for row in range(len(queries)):
        _column_distances(queries, row, columns, as_int(0), columns.shape[1], block[row])


@inlined
def insert_sorted(rows: Ints, distances: Floats, query: int, place: int, row: int, distance: float) -> None:
    """Put a neighbour at `place` in a query's list, or as far before it as its distance earns."""
    while place > 0 and distances[query, place - 1] > distance:
        rows[query, place], distances[query, place] = rows[query, place - 1], distances[query, place - 1]
        place -= 1
    rows[query, place], distances[query, place] = row, distance


@step
def _keep_nearest(block: Floats, rows: Ints, distances: Floats) -> None:
    count = rows.shape[1]
    for query in range(len(block)):
        worst = np.inf
        for point in range(block.shape[1]):
            if point < count or block[query, point] < worst:
                insert_sorted(rows, distances, query, min(point, count - 1), point, block[query, point])
                worst = distances[query, min(point, count - 1)]


def _pivot_buckets(points: Floats) -> tuple[Floats, Floats, Floats, Ints, Ints]:
    """Pivots, their buckets' radii, the points as columns in bucket order, their rows, and each bucket's start."""
    pivots = np.ascontiguousarray(points[:: int(np.sqrt(len(points))) + 1])
    nearest, gaps = nearest_neighbours(points, pivots[: PIVOTS_FROM - 1], 1)
    buckets = nearest[:, 0]
    radii, order = np.zeros(len(pivots)), np.argsort(buckets, kind="stable")
    np.maximum.at(radii, buckets, np.sqrt(gaps[:, 0]) * (1 + 1e-9))
    starts = np.searchsorted(buckets[order], np.arange(len(pivots) + 1))
    return pivots, radii, np.ascontiguousarray(points[order].T), order, starts


@kernel
def _search_buckets(
    queries: Floats,
    pivots: Floats,
    radii: Floats,
    columns: Floats,
    order: Ints,
    starts: Ints,
    rows: Ints,
    distances: Floats,
) -> None:
    """Takes the nearest buckets first, so that the triangle inequality soon rules out the rest."""
    count, to_pivots, gaps = rows.shape[1], np.empty(len(pivots)), np.empty(len(order))
    for query in range(len(queries)):
        for bucket in range(len(pivots)):
            to_pivots[bucket] = np.sqrt(squared_distance(queries, query, pivots, bucket))
        found, worst = 0, np.inf
        for turn in range(-NEAREST_BUCKETS, len(pivots)):
            bucket = as_int(to_pivots.argmin()) if turn < 0 else turn
            if to_pivots[bucket] < np.inf and to_pivots[bucket] - radii[bucket] <= np.sqrt(worst):
                size = starts[bucket + 1] - starts[bucket]
                _column_distances(queries, query, columns, starts[bucket], size, gaps)
                for member in range(size):
                    if found < count or gaps[member] < worst:
                        place, found = min(found, count - 1), found + 1
                        insert_sorted(rows, distances, query, place, order[starts[bucket] + member], gaps[member])
                        worst = distances[query, count - 1] if found >= count else np.inf
            to_pivots[bucket] = np.inf


@step
def _measure_again(queries: Floats, points: Floats, rows: Ints, distances: Floats) -> None:
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            row = rows[query, place]
            insert_sorted(rows, distances, query, place, row, squared_distance(queries, query, points, row))
