"""The bytes behind a file name: readable more than once, and unpacked if gzipped."""

import gzip
import io
import json
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from streamproc.errors import UserError

MAX_LINE_CHARACTERS = 4_000_000

OnProgress = Callable[[float], None]  # called with the share of the file that has been read


class FileError(UserError):
    """The file cannot be read as asked. The message names the cause and, where there is one, the cure."""


class Source:
    """`name` is a path, or `-` for standard input. Copies go into `scratch`, which the caller removes."""

    def __init__(self, name: str, scratch: Path, progress: OnProgress) -> None:
        self.scratch = scratch
        self.progress = progress
        self.name, self.path = "standard input" if name == "-" else name, Path(name)
        if name == "-":
            self.path = self._copy(sys.stdin.buffer, "input")
        elif not self.path.is_file():  # a pipe can be read only once
            with self.path.open("rb") as pipe:
                self.path = self._copy(pipe, "input")
        with self.path.open("rb") as raw:
            self.gzipped = raw.read(2) == b"\x1f\x8b"
        with self._open() as (stream, _):
            self.magic = stream.read(8)

    def plain_path(self) -> Path:
        """The unpacked file, for formats that are not read from front to back."""
        if not self.gzipped:
            return self.path
        with self._open() as (stream, _):
            return self._copy(stream, "unpacked")

    def lines(self) -> Iterator[str]:
        """Each line with its ending."""
        size = self.path.stat().st_size
        with self._open() as (stream, raw):
            text = io.TextIOWrapper(stream, json.detect_encoding(self.magic), newline="")
            number = 0
            try:
                while line := text.readline(MAX_LINE_CHARACTERS):
                    number += 1
                    if len(line) == MAX_LINE_CHARACTERS:
                        raise FileError(f"line {number:,} is too long: the limit is {MAX_LINE_CHARACTERS:,} characters")
                    if number % 1024 == 0:
                        self.progress(raw.tell() / size)
                    yield line
            except UnicodeDecodeError as error:
                number += len((error.object[: error.start] + b".").splitlines())  # decoding runs ahead of the lines
                raise FileError(
                    f"{self.name}: line {number:,} is not {error.encoding.upper()} text. The file has another "
                    "encoding, such as Windows-1252 or Latin-1: save it as UTF-8"
                ) from error

    @contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The unpacked stream, and the file under it."""
        with self.path.open("rb") as raw:
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if self.gzipped else raw, raw
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise FileError(f"the file is damaged or cut short: {error}") from error

    def _copy(self, stream: BinaryIO, name: str) -> Path:
        with (self.scratch / name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return self.scratch / name
