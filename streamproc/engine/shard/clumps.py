"""What the distances within a sample of points show: clumps, copies, and how many dimensions they vary in."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.engine.shard import constants
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.vectors import load, stored
from streamproc.kernels.arrays import Floats, Ints, Singles
from streamproc.kernels.jit import as_int, inlined, kernel, step
from streamproc.kernels.neighbours import squared_distance
from streamproc.kernels.products import BLOCK_CELLS
from streamproc.kernels.simd import LANES, TILE, measure_tile

RESOLVED = 1e-8  # of a sample's squared radius: float32 measures a longer squared distance well
TIED = 1e-9  # the step between equal distances, so that it has a log


class Shapes(NamedTuple):
    """One entry a sample."""

    clumpiness: Floats
    dimensions: Floats
    equal_pairs: Floats  # the share of its pairs that are copies of each other
    apart: Ints  # the slot of a point that should leave with its copies, as they are many or it is a stray; or NONE


def judge_samples(points: Points, samples: Ints) -> Shapes:
    """Each row of `samples` holds slots, and then NONE."""
    count, size = samples.shape
    shapes = Shapes(np.zeros(count), np.zeros(count), np.zeros(count), np.full(count, NONE))
    pairs, loaded = size * (size - 1) // 2, np.empty((size + 1, stored(points.vectors).shape[1]))
    height = BLOCK_CELLS // pairs
    scratch = np.empty((2, min(height, count), pairs), np.float32)
    for start in range(0, count, height):
        run = slice(start, start + height)
        distances, logs = (each[: len(samples[run])] for each in scratch)
        _measure_pairs(points, samples[run], loaded, distances, shapes.equal_pairs[run], shapes.apart[run])
        distances.sort()  # numpy sorts and takes logs with SIMD, and numba does not
        _judge(distances, np.log(distances, out=logs), shapes.clumpiness[run], shapes.dimensions[run])
    return shapes


@kernel
def _measure_pairs(
    points: Points, samples: Ints, loaded: Floats, distances: Singles, equal_pairs: Floats, apart: Ints
) -> None:
    """The squared distances between each sample's distinct points, in a unit of its own, and then infinity."""
    size, dimensions = samples.shape[1], loaded.shape[1]
    offsets, starts = np.zeros((size + TILE, dimensions), np.float32), np.empty(TILE, np.int64)
    blocks = np.zeros((size // LANES + 1, dimensions, LANES), np.float32)
    packed = np.empty((size + TILE) ** 2 // 2 + LANES, np.float32)
    for row in range(len(samples)):
        count = 0
        while count < size and samples[row, count] != NONE:
            load(points.vectors, samples[row, count], loaded, count)
            count += 1
        farthest, radius, scatter = _centre(loaded, count)
        filled, doubtful, lengths = count * (count - 1) // 2, np.int32(not 0 < radius < np.inf), distances[row]
        _measure_in_singles(loaded, count, 1 / math.sqrt(radius), offsets, blocks, starts, packed)
        for place in range(filled):
            lengths[place] = packed[place]
            doubtful = np.int32(doubtful + (packed[place] < np.float32(RESOLVED)))
        if doubtful:
            filled, equal_pairs[row], copied = _measure_in_doubles(loaded, count, 1 / radius, lengths)
            apart[row] = NONE if copied == NONE else samples[row, copied]
        rest = lengths[filled:]
        for place in range(len(rest)):
            rest[place] = np.inf
        if apart[row] == NONE and radius * count / (count - 1) > constants.STRAY_SHARE * scatter:
            apart[row] = samples[row, farthest]


@inlined
def _centre(loaded: Floats, count: int) -> tuple[int, float, float]:
    """Puts the first rows' mean after them. Returns the farthest row, its squared distance, and their scatter."""
    centre = loaded[count]
    for axis in range(len(centre)):
        centre[axis] = 0.0
    for row in range(count):
        for axis in range(len(centre)):
            centre[axis] += loaded[row, axis] - loaded[0, axis]
    for axis in range(len(centre)):
        centre[axis] = loaded[0, axis] + centre[axis] / count
    farthest, radius, scatter = 0, 0.0, 0.0
    for row in range(count):
        distance = squared_distance(loaded, row, loaded, count)
        farthest, radius, scatter = row if distance > radius else farthest, max(radius, distance), scatter + distance
    return farthest, radius, scatter


@inlined
def _measure_in_singles(
    loaded: Floats, count: int, per_unit: float, offsets: Singles, blocks: Singles, starts: Ints, packed: Singles
) -> None:
    """`packed` gets each row's distances to the rows before it, one row after another."""
    for row in range(count):
        for axis in range(loaded.shape[1]):
            offsets[row, axis] = (loaded[row, axis] - loaded[count, axis]) * per_unit
        block, lane = row // LANES, row % LANES
        for axis in range(loaded.shape[1]):
            blocks[block, axis, lane] = offsets[row, axis]
    # A row's last block spills into the next row's first, which is therefore written later.
    for first in range(0, count, TILE):
        for block in range(first // LANES, -1, -1):
            for row in range(first, first + TILE):
                starts[row - first] = row * (row - 1) // 2 + block * LANES
            measure_tile(blocks, block, offsets[first:], packed, starts)


@step
def _measure_in_doubles(loaded: Floats, count: int, per_unit: float, lengths: Singles) -> tuple[int, float, int]:
    """Leaves copies out. Returns the number of distances, the share of equal pairs, and a much copied row or NONE."""
    filled, equal_pairs, copied = 0, 0.0, NONE
    for first in range(count):
        copies = 0
        for second in range(first):
            distance = squared_distance(loaded, first, loaded, second)
            lengths[filled + second] = max(distance * per_unit, 1e-30)
            copies += distance == 0
        filled += 0 if copies else first
        equal_pairs += 2 * copies / (count * (count - 1))
        copied = first if copies + 1 >= constants.MANY_COPIES else copied
    return filled, equal_pairs, copied


@inlined
def _log_ratio(sums: Floats, start: int, middle: int, stop: int) -> float:
    """Of the likelihood that the steps before `middle` have a greater mean than those after, to that of one mean."""
    before = max(sums[middle] - sums[start], 0.0) / (middle - start) + TIED
    after = max(sums[stop] - sums[middle], 0.0) / (stop - middle) + TIED
    if not before > after:
        return 0.0
    joint = (before * (middle - start) + after * (stop - middle)) / (stop - start)
    return (middle - start) * math.log(joint / before) + (stop - middle) * math.log(joint / after)


@kernel
def _judge(distances: Singles, logs: Singles, clumpiness: Floats, dimensions: Floats) -> None:
    """From each row of ascending squared distances.

    Among evenly spread points the number of pairs grows as a power of their distance, so the steps between the logs,
    times their rank, are exponential with one mean, or a rising one. Clumps show as long steps followed by short ones.
    Clumpiness is the root of twice the log likelihood ratio for two such means, at the rank where that is largest.
    """
    sums = np.zeros(distances.shape[1])
    for row in range(len(distances)):
        count, total, squares, earlier = int(np.searchsorted(distances[row], np.float32(np.inf))), 0.0, 0.0, 0.0
        for rank in range(count):
            total, squares = total + np.float64(distances[row, rank]), squares + np.float64(distances[row, rank]) ** 2
        for rank in range(count):  # of the steps up to each rank, which telescope
            sums[rank] = np.float64(logs[row, rank]) * rank - earlier
            earlier += logs[row, rank]
        if 2 * count < constants.LIGHTEST_REVIEW * (constants.LIGHTEST_REVIEW - 1):
            continue
        # As for a chi-squared variable.
        dimensions[row] = 2 / max(squares * count / total**2 - 1, 1e-3)
        best, rank = 0.0, int(constants.RANK_STEP * count)
        last = (rank + count) // 2  # the longest distances always thin out
        while rank >= 1:
            # A short window after the rank ends before a second gap.
            for stop in (int((rank + 1) / constants.RANK_STEP), constants.RANK_WINDOW * (rank + 1)):
                for start in (as_int(0), rank // 2):
                    best = max(best, _log_ratio(sums, start, rank, min(stop, last)))
            rank = int(constants.RANK_STEP * rank)
        clumpiness[row] = math.sqrt(2 * best)
