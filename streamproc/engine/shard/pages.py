"""Large arrays in pages of their own, so that room not yet used takes no memory, and growing never holds two copies."""

import contextlib
import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

from streamproc.kernels.arrays import Records

_MAPPED_FROM = 1 << 16  # bytes, as are the next two
_HUGE_PAGES_FROM = 8 << 20  # they are quicker, but the first touch of one takes 2 MB
_MOVED_AT_ONCE = 4 << 20


def reserve(shape: tuple[int, ...], dtype: DTypeLike, filled: int = 0) -> Records:
    """Zeros, of which about `filled` bytes in a row are about to be written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _MAPPED_FROM:
        return np.zeros(shape, dtype)
    array: Records = np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
    small = 0 if filled >= _HUGE_PAGES_FROM else _HUGE_PAGES_FROM
    _advise(array, "MADV_NOHUGEPAGE", 0, small)
    _advise(array, "MADV_HUGEPAGE", small, size)
    return array


def moved(array: Records, length: int, used: int, dtype: DTypeLike | None = None) -> Records:
    """An array of `length` rows that begins with the first `used` of this one, whose contents are lost."""
    filled = array[:used].nbytes
    longer = reserve((length, *array.shape[1:]), dtype or array.dtype, filled)
    # As bytes, because numpy copies records field by field.
    source, target = (each[:used].reshape(-1).view(each.dtype if dtype else np.uint8) for each in (array, longer))
    run = _MOVED_AT_ONCE // source.itemsize
    for start in range(0, len(source), run):
        target[start : start + run] = source[start : start + run]
        release(array, start * source.itemsize, (start + run) * source.itemsize)
    return longer


def release(array: Records, start: int, stop: int) -> None:
    """Give the system back these bytes of a reserved array. Their contents are lost."""
    _advise(array, "MADV_DONTNEED", start, stop)


def _advise(array: Records, advice: str, start: int, stop: int) -> None:
    """Applies to the whole pages in the range. Not every system knows every advice, and no result depends on one."""
    start, stop = start + -start % mmap.PAGESIZE, min(stop, array.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
    pages = array.base.base if isinstance(array.base, np.ndarray) else array.base  # a view starts where it does
    if isinstance(pages, mmap.mmap) and hasattr(mmap, advice) and start < stop:
        with contextlib.suppress(OSError):
            pages.madvise(getattr(mmap, advice), start, stop - start)
