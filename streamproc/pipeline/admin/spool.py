"""A state partition's entries, held on disk."""

import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from tempfile import TemporaryFile


class Spool(MutableMapping[bytes, bytes]):
    """The values lie in a file that has no name, and so goes with the process however that ends."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._extents: dict[bytes, tuple[int, int]] = {}

    def __getitem__(self, key: bytes) -> bytes:
        place, length = self._extents[key]
        self._file.seek(place)
        return self._file.read(length)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._extents[key] = self._file.seek(0, os.SEEK_END), len(value)
        self._file.write(value)

    def __delitem__(self, key: bytes) -> None:
        del self._extents[key]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._extents)

    def __len__(self) -> int:
        return len(self._extents)

    def clear(self) -> None:
        """Gives the disk space back."""
        self._extents.clear()
        self._file.truncate(0)

    def close(self) -> None:
        self._file.close()
