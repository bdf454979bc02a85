"""The hand-written kernels beside what could replace them: python -m benchmarks.kernels"""

import numba
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness import gaussians, print_table, timed
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.simd import INFINITE, LANES, PLACE_BITS, measure_block

NEIGHBOURS, COUNTS = 32, (4000, 16_000)
BLOCKS, CALLS = 32, 500_000
RUNS = 3


def fastest(function, *args):
    """The least of a few runs, which leaves out the one that compiles."""
    return min((timed(function, *args) for _ in range(RUNS)), key=lambda run: run[1])


def search_ratio(count, dimensions):
    points = gaussians(count, dimensions, clusters=20).points
    (_, squares), ours = fastest(nearest_neighbours, points, points, NEIGHBOURS)
    (distances, _), theirs = fastest(lambda: cKDTree(points).query(points, NEIGHBOURS))
    np.testing.assert_allclose(np.sqrt(squares), distances, atol=1e-3)
    return f"{theirs / ours:.1f}"


@numba.njit
def in_registers(blocks, point, gaps):
    lanes = 0
    for call in range(CALLS):
        lanes += measure_block(blocks, call % BLOCKS, point, gaps, 0) & PLACE_BITS
    return lanes


@numba.njit(fastmath=True)
def in_plain_loops(blocks, point, gaps):
    """The inner loops take their length from the array: with the constant `LANES` they are five times slower."""
    lanes, keys = 0, gaps.view(np.int32)
    for call in range(CALLS):
        for lane in range(len(gaps)):
            gaps[lane] = 0
        for axis in range(len(point)):
            value = point[axis]
            for lane in range(len(gaps)):
                gaps[lane] += (blocks[call % BLOCKS, axis, lane] - value) ** 2
        least = np.int32(INFINITE)
        for lane in range(len(gaps)):
            least = min(least, np.int32(keys[lane] & ~PLACE_BITS | lane))
        lanes += least & PLACE_BITS
    return lanes


def block_ratio(dimensions):
    rng = np.random.default_rng(0)
    blocks, point = rng.random((BLOCKS, dimensions, LANES), np.float32), rng.random(dimensions, np.float32)
    our_lanes, ours = fastest(in_registers, blocks, point, np.empty(LANES, np.float32))
    their_lanes, theirs = fastest(in_plain_loops, blocks, point, np.empty(LANES, np.float32))
    np.testing.assert_equal(our_lanes, their_lanes)
    return f"{theirs / ours:.1f}"


def main():
    print("Each cell is the other's CPU time over ours: above 1, ours is faster.\n")
    searches = ([axes, *(search_ratio(count, axes) for count in COUNTS)] for axes in (2, 3, 8, 16))
    print_table(["Dimensions", *(f"cKDTree over pivot search, {count:,} points" for count in COUNTS)], searches)
    blocks = ([axes, block_ratio(axes)] for axes in (2, 16, 128))
    print_table(["Dimensions", "Plain numba over `measure_block`"], blocks)


if __name__ == "__main__":
    main()
