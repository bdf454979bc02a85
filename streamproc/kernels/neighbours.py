"""Euclidean distances and nearest neighbours."""

import numpy as np

from streamproc.kernels.arrays import Floats, Ints, Reals
from streamproc.kernels.jit import as_int, inlined, kernel, step
from streamproc.kernels.products import BLOCK_CELLS, Products, are_resolved
from streamproc.kernels.simd import Numbers, as_real

PRODUCTS_FROM = 24  # dimensions from which a matrix product beats taking differences
FEW_PRODUCTS_FROM, FEW_POINTS = 8, 4096  # the same among so few points, where skipping far ones saves little
NEAREST_BUCKETS = 4
PIVOTS_FROM = 1024  # points from which it pays to skip the far ones in bulk
SPARE = 2  # further neighbours taken, since products may rank a near tie wrongly
RUN = 32  # distances that are ruled out in one go
STRIDE = 4 * RUN  # a long row's entries so far apart are ruled out together, by the least of them


@inlined
def squared_distance(first: Numbers, row: int, second: Floats, other: int) -> float:
    total = 0.0
    for axis in range(first.shape[1]):
        offset = as_real(first[row, axis]) - second[other, axis]
        total += offset * offset
    return total


def nearest_neighbours(queries: Floats, points: Floats, count: int) -> tuple[Ints, Floats]:
    """Each query's `count` nearest points, nearest first, and the squared distances. A point finds itself."""
    count = min(count, len(points))
    rows, distances = np.zeros((len(queries), count), np.int64), np.empty((len(queries), count))
    by_products = points.shape[1] >= (FEW_PRODUCTS_FROM if RUN < len(points) <= FEW_POINTS else PRODUCTS_FROM)
    if not by_products and min(len(queries), len(points)) >= PIVOTS_FROM:
        _search_buckets(np.ascontiguousarray(queries), *_pivot_buckets(points), rows, distances)
        return rows, distances
    if not by_products:
        _search_differences(queries, points, rows, distances)
    elif len(queries) and count:
        more_rows = candidates(queries, points, count + SPARE)
        distances[:] = measure_again(queries, points, more_rows)[:, :count]
        rows[:] = more_rows[:, :count]
    return rows, distances


def candidates(
    queries: Floats, points: Floats, count: int, among: Ints | None = None, handicaps: Floats | float = 0.0
) -> Ints:
    """Each query's `count` nearest points, of all or `among` some, as products rank them with their `handicaps`.

    In float32; and in float64 for each query whose neighbours that cannot tell apart.
    """
    among = np.arange(len(points)) if among is None else among
    rows, doubtful = np.zeros((len(queries), min(count, len(among))), np.int64), np.ones(len(queries), np.bool_)
    singles, distances = Products(points, np.float32, handicaps, among), np.empty(rows.shape)
    for run, block, sizes in singles.blocks(queries) if singles.are_in_range else ():
        _keep_nearest(block, rows[run], distances[run])
        doubtful[run] = ~are_resolved(distances[run, -1], sizes)
    again = np.flatnonzero(doubtful)
    for run, block, _ in Products(points, np.float64, handicaps, among).blocks(queries[again]) if len(again) else ():
        nearest = np.zeros((len(block), rows.shape[1]), np.int64)
        _keep_nearest(block, nearest, np.empty(nearest.shape))
        rows[again[run]] = nearest
    return among[rows]


def measure_again(queries: Floats, points: Floats, rows: Ints) -> Floats:
    """Put each query's row of points in order of their exact squared distances, and return those."""
    distances = np.empty(rows.shape)
    _measure_again(queries, points, rows, distances)
    return distances


def _search_differences(queries: Floats, points: Floats, rows: Ints, distances: Floats) -> None:
    height = BLOCK_CELLS // max(1, len(points)) + 1
    scratch, columns = np.empty((min(height, len(queries)), len(points))), np.ascontiguousarray(points.T)
    for start in range(0, len(queries), height):
        run = np.ascontiguousarray(queries[start : start + height], np.float64)
        _differences(run, columns, scratch[: len(run)])
        _keep_nearest(scratch[: len(run)], rows[start:], distances[start:])


@inlined
def _column_distances(queries: Floats, row: int, columns: Floats, start: int, count: int, scratch: Floats) -> None:
    for point in range(count):
        scratch[point] = 0.0
    for axis in range(len(columns)):
        value, values = queries[row, axis], columns[axis, start:]
        for point in range(count):
            scratch[point] += (values[point] - value) ** 2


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


@inlined
def _ranked(values: Reals, rank: int) -> float:
    """The value of this rank, from 1. Counting has no branch to mispredict, as sorting would."""
    found = values.dtype.type(np.inf)
    for value in values:
        within = np.int32(0)
        for other in range(len(values)):
            within = np.int32(within + (values[other] <= value))
        found = min(found, value if within >= rank else found)
    return float(found)


@inlined
def _bound(entries: Reals, count: int, least: Reals, folded: Reals) -> float:
    """A value that `count` entries do not exceed. `least` gets, for each start, the least of every STRIDE-th."""
    whole = len(entries) // STRIDE
    for lane in range(STRIDE):
        least[lane] = np.inf
    for turn in range(whole + 1):
        run = entries[min(turn * STRIDE, len(entries)) :]
        for lane in range(STRIDE if turn < whole else len(run)):
            least[lane] = run[lane] if run[lane] < least[lane] else least[lane]
    if 4 * count > RUN:
        return _ranked(least, count)
    for lane in range(RUN):  # a looser bound, which is quicker to find
        folded[lane] = min(min(least[lane], least[lane + RUN]), min(least[lane + 2 * RUN], least[lane + 3 * RUN]))
    return _ranked(folded, count)


@kernel
def _keep_nearest(block: Reals, rows: Ints, distances: Floats) -> None:
    """Of equal entries, the first."""
    count, length = rows.shape[1], block.shape[1]
    least, folded = np.empty(STRIDE, block.dtype), np.empty(RUN, block.dtype)
    lanes, near = np.zeros(STRIDE + 1, np.int64), np.zeros(length + 1, np.int64)
    for query in range(len(block)):
        entries, chosen, found = block[query], 0, 0
        if length > STRIDE >= 2 * count:
            bound = block.dtype.type(_bound(entries, count, least, folded))
            for lane in range(STRIDE):
                lanes[chosen] = lane
                chosen += least[lane] <= bound
            for start in range(0, length, STRIDE):
                for turn in range(chosen):
                    place = np.uint64(min(start + lanes[turn], length - 1))
                    near[np.uint64(found)] = place
                    found += (entries[place] <= bound) & (start + lanes[turn] < length)
        is_sifted = found >= count
        for turn in range(found if is_sifted else length):
            point = near[turn] if is_sifted else turn
            if turn < count or entries[point] < distances[query, count - 1]:
                insert_sorted(rows, distances, query, min(turn, count - 1), point, float(entries[point]))


def _pivot_buckets(points: Floats) -> tuple[Floats, Floats, Floats, Ints, Ints]:
    """Pivots, their buckets' radii, the points as columns in bucket order, their rows, and each bucket's start."""
    pivots = np.ascontiguousarray(points[:: int(np.sqrt(len(points))) + 1])
    nearest, to_pivots = nearest_neighbours(points, pivots[: PIVOTS_FROM - 1], 1)
    buckets = nearest[:, 0]
    radii, order = np.zeros(len(pivots)), np.argsort(buckets, kind="stable")
    np.maximum.at(radii, buckets, np.sqrt(to_pivots[:, 0]) * (1 + 1e-9))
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
    count, to_pivots, scratch = rows.shape[1], np.empty(len(pivots)), np.empty(len(order))
    for query in range(len(queries)):
        for bucket in range(len(pivots)):
            to_pivots[bucket] = np.sqrt(squared_distance(queries, query, pivots, bucket))
        found, worst = 0, np.inf
        for turn in range(-NEAREST_BUCKETS, len(pivots)):
            bucket = as_int(to_pivots.argmin()) if turn < 0 else turn
            if to_pivots[bucket] < np.inf and to_pivots[bucket] - radii[bucket] <= np.sqrt(worst):
                size = starts[bucket + 1] - starts[bucket]
                _column_distances(queries, query, columns, starts[bucket], size, scratch)
                for member in range(size):
                    if found < count or scratch[member] < worst:
                        place, found = min(found, count - 1), found + 1
                        insert_sorted(rows, distances, query, place, order[starts[bucket] + member], scratch[member])
                        worst = distances[query, count - 1] if found >= count else np.inf
            to_pivots[bucket] = np.inf


@step
def _measure_again(queries: Floats, points: Floats, rows: Ints, distances: Floats) -> None:
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            row = rows[query, place]
            insert_sorted(rows, distances, query, place, row, squared_distance(queries, query, points, row))
