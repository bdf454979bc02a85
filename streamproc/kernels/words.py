"""The processor's instructions on 64-bit words that numba has no name for. Inside kernels only, and all on uint64."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD, _DOUBLE_WORD, _FLAG = ir.IntType(64), ir.IntType(128), ir.IntType(1)


def _load_word(typing_context: Any, data: Any, at: Any) -> Any:
    """`load_word(data, at)`: the eight bytes from `at` of a contiguous array, which must have that many."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(first, _WORD.as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


def _high_product(typing_context: Any, first: Any, second: Any) -> Any:
    """`high_product(first, second)`: the upper 64 bits of the product, of which `*` gives the lower."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in values))
        return builder.trunc(builder.lshr(product, _DOUBLE_WORD(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


def _leading_zeros(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctlz(values[0], _FLAG(0))


def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.cttz(values[0], _FLAG(0))


load_word: Any = intrinsic(_load_word)
high_product: Any = intrinsic(_high_product)
leading_zeros: Any = intrinsic(_leading_zeros)
trailing_zeros: Any = intrinsic(_trailing_zeros)
