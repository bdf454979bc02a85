"""Distances from one point to LANES others in vector registers. numba's own loops keep such sums in memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamproc.kernels.numba_internals import cgutils

LANES = 32
PLACE_BITS = 0x7FF  # the low bits of a distance are given over to its place, so that one minimum finds both
INFINITE = 0x7F800000  # float32 infinity, as an integer

_SINGLES, _KEYS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


def _measure_block(typing_context: Any, blocks: Any, block: Any, point: Any, gaps: Any, start: Any) -> Any:
    """`measure_block(blocks, block, point, gaps, start)`, inside a kernel, on C-contiguous float32 arrays.

    Sets `gaps[start:start + LANES]` to the squared distances from `point` to the columns of `blocks[block]`.
    Returns the least as a key: its bits, with `PLACE_BITS` replaced by the lane. Keys sort like distances.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, coordinates, output = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2, 3)
        )
        axes = builder.extract_value(columns.shape, 1)
        first = builder.gep(builder.bitcast(columns.data, _SINGLES.as_pointer()), [builder.mul(values[1], axes)])
        total = cgutils.alloca_once_value(builder, ir.Constant(_SINGLES, None))
        with cgutils.for_range(builder, axes) as loop:
            coordinate = _spread(builder, builder.load(builder.gep(coordinates.data, [loop.index])))
            gap = builder.fsub(builder.load(builder.gep(first, [loop.index]), align=4), coordinate)
            square = builder.fmul(gap, gap, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), square, flags=("contract",)), total)
        sums = builder.load(total)
        builder.store(sums, builder.bitcast(builder.gep(output.data, [values[4]]), _SINGLES.as_pointer()), align=4)
        bits = builder.and_(builder.bitcast(sums, _KEYS), ir.Constant(_KEYS, [0x7FFFFFFF ^ PLACE_BITS] * LANES))
        least = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_KEYS.element, [_KEYS]), f"llvm.vector.reduce.smin.v{LANES}i32"
        )
        return builder.call(least, [builder.or_(bits, ir.Constant(_KEYS, list(range(LANES))))])

    return types.int32(blocks, types.intp, point, gaps, types.intp), generate


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_SINGLES, None), value, ir.Constant(ir.IntType(32), 0))
    return builder.shuffle_vector(first, first, ir.Constant(_KEYS, None))


measure_block: Any = intrinsic(_measure_block)
