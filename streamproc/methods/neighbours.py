"""Euclidean distances and nearest neighbours."""

from collections.abc import Iterator

import numpy as np

from streamproc.methods.arrays import Floats, Ints, inlined, step

PRODUCTS_FROM = 24  # dimensions from which a matrix product beats taking differences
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


@step
def _differences(queries: Floats, columns: Floats, block: Floats) -> None:
    for row in range(len(queries)):
        for point in range(columns.shape[1]):
            block[row, point] = 0.0
        for axis in range(len(columns)):
            value = queries[row, axis]
            for point in range(columns.shape[1]):
                gap = columns[axis, point] - value
                block[row, point] += gap * gap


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


@step
def _measure_again(queries: Floats, points: Floats, rows: Ints, distances: Floats) -> None:
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            row = rows[query, place]
            insert_sorted(rows, distances, query, place, row, squared_distance(queries, query, points, row))
