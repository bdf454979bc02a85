"""Every use of numba's private parts: compiler options, the cache of compiled kernels, and code generation.

numba's own cache ignores a folder that it cannot write to, turns to the home directory, and fails the import if that is
read-only too. This one reads NUMBA_CACHE_DIR, or else the package's folder, whether or not it can write there. What it
cannot save there goes to a private temporary folder, or stays in memory.
"""

import contextlib
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
from numba.core import caching, config, cpu
from numba.core import cgutils as cgutils
from numba.core.extending import _Intrinsic
from numba.extending import is_jitted

from streamproc.errors import require_attributes
from streamproc.kernels.arrays import Function

require_attributes(cpu.CPUTargetOptions, "_nrt", "no_cfunc_wrapper", "forceinline")
require_attributes(caching.IndexDataCacheFile, "_load_index")
require_attributes(caching.FunctionCache, "_impl_class")
require_attributes(caching.CompileResultCacheImpl, "_locator_classes")
require_attributes(numba.core.dispatcher.Dispatcher.__init__, "_cache")
require_attributes(caching.Cache.__init__, "_impl", "_cache_file")
require_attributes(caching.InTreeCacheLocator.__init__, "_py_file", "_cache_path")
require_attributes(_Intrinsic.__init__, "_defn")
require_attributes(cgutils, "alloca_once_value", "for_range_slice", "get_or_insert_function")


def compiled_with(function: Function, counts_references: bool, **options: Any) -> Function:
    # Reordered sums let loops vectorise. The rest of fastmath would remove checks for NaN and infinity.
    options |= {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["_nrt"] = counts_references
    compiled = numba.njit(nogil=True, **options)(function)
    if is_jitted(compiled):
        # numba keys its cache on one file, and would miss an upgrade of a callee in another.
        cast(Any, compiled)._cache = _KernelCache(function, _source_digest(inspect.getmodule(function)))
    return cast(Function, compiled)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel can be loaded from disk, or needs no compiling."""
    return not is_jitted(function) or bool(cast(Any, function)._cache.holds_code())


@cache
def _source_digest(module: ModuleType) -> str:
    """A hash of a module's source, and of every module that it imports kernels, intrinsics or array tuples from.

    Kernels are compiled with the values of the `constants` that they name, so those count too.
    """
    shared = [
        value
        for value in vars(module).values()
        if is_jitted(value) or hasattr(value, "_defn") or (inspect.isclass(value) and issubclass(value, tuple))
    ]
    homes = {inspect.getmodule(value) for value in shared} - {module, None}
    digests = sorted(_source_digest(home) for home in homes)
    source = Path(inspect.getfile(module)).read_text(encoding="utf-8")
    values = [getattr(module.constants, name) for name in re.findall(r"\bconstants\.([A-Z_]+)", source)]
    return hashlib.sha256(repr((source, values, digests)).encode()).hexdigest()


class _Locator(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        root = config.CACHE_DIR  # type: ignore[attr-defined]
        return self.under(root) if root else self._cache_path

    def under(self, root: str | Path) -> str:
        return str(Path(root, caching.InTreeCacheLocator.get_suitable_cache_subpath(self._py_file)))

    def ensure_cache_path(self) -> None:
        """Left to the moment of saving."""


class _Files:
    """Stands in for numba's index and data files of one function."""

    def __init__(self, locator: _Locator, name: str, stamp: str) -> None:
        # With the stamp in the name, an index that names classes of an earlier release is never opened.
        self._locator, self._name, self._stamp = locator, f"{name}-{stamp[:12]}", stamp

    def holds_code(self) -> bool:
        return bool(self._find(lambda files: files._load_index()))

    def load(self, key: object) -> Any:
        return self._find(lambda files: files.load(key))

    def save(self, key: object, code: object) -> None:
        for folder in self._folders(create=True):
            with contextlib.suppress(OSError):
                Path(folder).mkdir(parents=True, exist_ok=True)
                caching.IndexDataCacheFile(folder, self._name, self._stamp).save(key, code)
                return

    def _find(self, read: Callable[[Any], Any]) -> Any:
        for folder in self._folders(create=False):
            with contextlib.suppress(OSError):
                if found := read(caching.IndexDataCacheFile(folder, self._name, self._stamp)):
                    return found
        return None

    def _folders(self, create: bool) -> Iterator[str]:
        yield self._locator.get_cache_path()
        if spare := _private_folder(create):
            yield self._locator.under(spare)


class _KernelCache(caching.FunctionCache):
    """Code that was saved with another `stamp` is out of date."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (_Locator,)  # type: ignore[assignment]

    def __init__(self, function: Callable[..., Any], stamp: str) -> None:
        caching.FunctionCache.__init__(self, function)
        self._cache_file = self.files = _Files(self._impl.locator, self._impl.filename_base, stamp)  # type: ignore[assignment]

    def holds_code(self) -> bool:
        return self.files.holds_code()


def _private_folder(create: bool) -> Path | None:
    if sys.platform == "win32":
        return None
    # Not `tempfile`, whose last resort is the working directory.
    folder = Path(os.environ.get("TMPDIR") or "/tmp", f"streamproc-kernels-{os.getuid()}")
    try:
        if create:
            folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    # What is loaded from here is run, so nobody else may have put it there.
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o077 else None
