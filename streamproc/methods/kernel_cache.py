"""Where compiled kernels are kept.

numba's own cache ignores a folder that it cannot write to, turns to the home directory, and fails the import if that is
read-only too. This one reads NUMBA_CACHE_DIR, or else the package's folder, whether or not it can write there. What it
cannot save there goes to a private temporary folder, or stays in memory.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core import caching, config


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
        self._locator, self._name, self._stamp = locator, name, stamp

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


class KernelCache(caching.FunctionCache):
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
