"""The decorators that every numba kernel uses."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from streamproc.kernels.arrays import Function
from streamproc.kernels.numba_internals import compiled_with

# In a kernel, widens an int32 or a literal before a call. numba would else compile the callee once more for each.
as_int = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Releases the GIL, so that a worker's heartbeats go on."""
    return compiled_with(function, counts_references=True)


def step(function: Function) -> Function:
    """A kernel that neither makes nor returns arrays. It skips reference counting, which outweighs a small body."""
    return compiled_with(function, counts_references=False)


def inlined(function: Function) -> Function:
    """A step that is compiled into its callers: a call would copy each array's descriptor."""
    return compiled_with(function, counts_references=False, forceinline=True)
