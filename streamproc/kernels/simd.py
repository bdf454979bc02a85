"""What numba's own loops cannot do: keep many sums in vector registers, and read float16."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamproc.kernels.numba_internals import cgutils

LANES = 32
TILE = 4  # points measured at once, whose sums do not wait for each other
PLACE_BITS = 0x7FF  # the low bits of a distance are given over to its place, so that one minimum finds both
INFINITE = 0x7F800000  # float32 infinity, as an integer

Numbers = NDArray[np.floating] | NDArray[np.uint16]  # to be read through `as_real`

_INT32 = ir.IntType(32)
_SINGLES, _KEYS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT32, LANES)


def _measure_block(typing_context: Any, blocks: Any, block: Any, point: Any, gaps: Any, start: Any) -> Any:
    """`measure_block(blocks, block, point, gaps, start)`, inside a kernel, on C-contiguous float32 arrays.

    Sets `gaps[start:start + LANES]` to the squared distances from `point` to the columns of `blocks[block]`.
    Returns the least as a key: its bits, with `PLACE_BITS` replaced by the lane. Keys sort like distances.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, coordinates, output = _arrays(context, builder, signature, values, (0, 2, 3))
        (sums,) = _distances(builder, columns, values[1], [coordinates.data])
        _store(builder, sums, output, values[4])
        bits = builder.and_(builder.bitcast(sums, _KEYS), ir.Constant(_KEYS, [0x7FFFFFFF ^ PLACE_BITS] * LANES))
        least = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_INT32, [_KEYS]), f"llvm.vector.reduce.smin.v{LANES}i32"
        )
        return builder.call(least, [builder.or_(bits, ir.Constant(_KEYS, list(range(LANES))))])

    return types.int32(blocks, types.intp, point, gaps, types.intp), generate


def _measure_tile(typing_context: Any, blocks: Any, block: Any, points: Any, gaps: Any, starts: Any) -> Any:
    """`measure_tile(blocks, block, points, gaps, starts)` is `measure_block` for TILE points in turn, with no key."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, rows, output, places = _arrays(context, builder, signature, values, (0, 2, 3, 4))
        axes = builder.extract_value(rows.shape, 1)
        firsts = [builder.gep(rows.data, [builder.mul(axes, axes.type(row))]) for row in range(TILE)]
        for row, sums in enumerate(_distances(builder, columns, values[1], firsts)):
            _store(builder, sums, output, builder.load(builder.gep(places.data, [axes.type(row)])))
        return context.get_dummy_value()

    return types.none(blocks, types.intp, points, gaps, starts), generate


def _as_real(typing_context: Any, value: Any) -> Any:
    """`as_real(value)`, inside a kernel: a float as it is, and a uint16 as the finite float16 that has its bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if value != types.uint16:
            return values[0]
        # By its bits, as only some processors have an instruction for it.
        bits = builder.and_(builder.shl(builder.sext(values[0], _INT32), _INT32(13)), _INT32(0x8FFFE000))
        return builder.fmul(builder.bitcast(bits, ir.FloatType()), ir.FloatType()(2.0**112))

    return (types.float32 if value == types.uint16 else value)(value), generate


def _arrays(context: Any, builder: Any, signature: Any, values: Any, places: Sequence[int]) -> list[Any]:
    return [context.make_array(signature.args[at])(context, builder, values[at]) for at in places]


def _distances(builder: Any, blocks: Any, block: Any, points: Sequence[Any]) -> list[Any]:
    """For each pointer to a point, a vector of its squared distances to a block's columns."""
    axes = builder.extract_value(blocks.shape, 1)
    first = builder.gep(builder.bitcast(blocks.data, _SINGLES.as_pointer()), [builder.mul(block, axes)])
    ways = TILE // len(points)  # one point's axes take turns among several sums, or each would wait for the last
    totals = [[cgutils.alloca_once_value(builder, ir.Constant(_SINGLES, None)) for _ in range(ways)] for _ in points]

    def add(axis: Any, way: int) -> None:
        columns = builder.load(builder.gep(first, [axis]), align=4)
        for point, sums in zip(points, totals, strict=True):
            gap = builder.fsub(columns, _spread(builder, builder.load(builder.gep(point, [axis]))))
            square = builder.fmul(gap, gap, flags=("contract",))
            builder.store(builder.fadd(builder.load(sums[way]), square, flags=("contract",)), sums[way])

    whole = builder.and_(axes, axes.type(-ways))
    with cgutils.for_range_slice(builder, axes.type(0), whole, axes.type(ways)) as (axis, _):
        for way in range(ways):
            add(builder.add(axis, axes.type(way)), way)
    with cgutils.for_range_slice(builder, whole, axes, axes.type(1)) as (axis, _):
        add(axis, 0)
    return [reduce(builder.fadd, map(builder.load, sums)) for sums in totals]


def _store(builder: Any, sums: Any, output: Any, start: Any) -> None:
    builder.store(sums, builder.bitcast(builder.gep(output.data, [start]), _SINGLES.as_pointer()), align=4)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_SINGLES, None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.Constant(_KEYS, None))


measure_block: Any = intrinsic(_measure_block)
measure_tile: Any = intrinsic(_measure_tile)
as_real: Any = intrinsic(_as_real)
