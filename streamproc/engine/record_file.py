"""A file of records that is written and read one record at a time.

After an opening mark, each record is a frame and a value from `codec`, which has its own checksum. The frame gives the
record's section and length, and its checksum covers its place too, so that no record can be lost or moved unnoticed.
A last frame without a value shows that the file is whole.
"""

import os
import struct
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from streamproc.engine import codec

Record = tuple[int, bytes]  # a section, and a value

_MARK = b"records"
_OPENING = codec.encode(_MARK)  # so any release can tell the format, and one that is too old says so
_FRAME = struct.Struct("<iQI")  # section, length, checksum


def write_records(file: BinaryIO, records: Iterable[Record]) -> None:
    file.write(_OPENING)
    for section, value in records:
        file.write(_frame(file.tell(), section, len(value)))
        file.write(value)
    file.write(_frame(file.tell(), 0, 0))


def replace_file(path: str | PathLike[str], records: Iterable[Record]) -> None:
    """Write the file in one step, so that a crash or an error leaves the old one."""
    with TemporaryDirectory(dir=Path(path).parent) as folder:
        with (draft := Path(folder) / "model").open("wb") as file:
            write_records(file, records)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def has_records(file: BinaryIO) -> bool:
    """Else it is one value, as earlier files are. Raises FormatError if it is foreign or too new."""
    file.seek(0)
    opening = file.read(len(_OPENING))
    codec.format_of(opening)
    return opening.endswith(_MARK) and codec.decode(opening, bytes) == _MARK


class RecordReader:
    """Checks every frame at once, and reads the values on demand. Threads may share it. Raises FormatError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)
        place, size = len(_OPENING), file.seek(0, os.SEEK_END)
        while place + _FRAME.size <= size:
            frame = self._read(place, _FRAME.size)
            section, length, _ = _FRAME.unpack(frame)
            if frame != _frame(place, section, length):
                raise codec.FormatError(f"the file is damaged at byte {place:,}: a checksum does not match")
            place += _FRAME.size
            if not length:
                if place < size:
                    raise codec.FormatError(f"the file is damaged: {size - place:,} bytes follow its end")
                return
            self._extents[section].append((place, length))
            place += length
        raise codec.FormatError(f"the file is damaged: it is cut short after {size:,} bytes")

    def values(self, section: int) -> Iterator[bytes]:
        return (self._read(*extent) for extent in self._extents.get(section, ()))

    def _read(self, place: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(place)
            return self._file.read(length)


def _frame(place: int, section: int, length: int) -> bytes:
    return _FRAME.pack(section, length, zlib.crc32(struct.pack("<QiQ", place, section, length)))
