"""Array types, and the decorator that every numba kernel uses."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from streamproc.methods.kernel_cache import KernelCache

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array

# In a kernel, widens an int32 or a literal before a call. numba would else compile the callee once more for each.
as_int = cast(Callable[[Any], int], np.int64)

Function = TypeVar("Function", bound=Callable[..., Any])


def sum_by(groups: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group from 0; at least `count` sums."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Releases the GIL, so that a worker's heartbeats go on."""
    return _compiled(function, _nrt=True)


def step(function: Function) -> Function:
    """A kernel that neither makes nor returns arrays. It skips reference counting, which outweighs a small body."""
    return _compiled(function, _nrt=False)


def _compiled(function: Function, **options: Any) -> Function:
    # Reordered sums let loops vectorise. The rest of fastmath would remove checks for NaN and infinity.
    options |= {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(nogil=True, **options)(function)
    if is_jitted(compiled):
        # numba keys its cache on one file, and would miss an upgrade of a callee in another.
        cast(Any, compiled)._cache = KernelCache(function, source_digest(inspect.getmodule(function)))
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A step that is compiled into its callers: a call would copy each array's descriptor."""
    return _compiled(function, _nrt=False, forceinline=True)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel can be loaded from disk, or needs no compiling."""
    return not is_jitted(function) or bool(cast(Any, function)._cache.holds_code())


@cache
def source_digest(module: ModuleType) -> str:
    """A hash of a module's source, and of every module that it imports kernels, intrinsics or array tuples from."""
    shared = [
        value
        for value in vars(module).values()
        if is_jitted(value) or hasattr(value, "_defn") or (inspect.isclass(value) and issubclass(value, tuple))
    ]
    homes = {inspect.getmodule(value) for value in shared} - {module, None}
    digests = sorted(source_digest(home) for home in homes)
    return hashlib.sha256(Path(inspect.getfile(module)).read_bytes() + "".join(digests).encode()).hexdigest()
