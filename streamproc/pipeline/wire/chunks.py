"""Messages of any size as records within `MAX_RECORD_BYTES`."""

import struct
import zlib

from streamproc.engine.codec import FormatError
from streamproc.pipeline.kafka.client_settings import MAX_RECORD_BYTES

PAYLOAD_BYTES = MAX_RECORD_BYTES - 4096  # the rest is for the key, headers and framing

_HEADER = struct.Struct("<III")  # a tag of the message, this chunk's index, the number of chunks
HEADER_BYTES = _HEADER.size


def cut(message: bytes) -> list[bytes]:
    starts = range(0, max(1, len(message)), PAYLOAD_BYTES)
    tag, view = zlib.crc32(message[:64]), memoryview(message)  # an encoded message begins with its checksum
    return [
        _HEADER.pack(tag, index, len(starts)) + view[start : start + PAYLOAD_BYTES]
        for index, start in enumerate(starts)
    ]


def is_last(chunk: bytes) -> bool:
    _, index, count = _header(chunk)
    return index + 1 == count


def _header(chunk: bytes) -> tuple[int, int, int]:
    if len(chunk) < HEADER_BYTES:
        raise FormatError("a chunk is too short to be streamproc data")
    return _HEADER.unpack_from(chunk)


class Assembler:
    """Joins one sender's chunks. A message whose beginning was never seen, or was compacted away, is skipped."""

    def __init__(self) -> None:
        self._tag = 0
        self._pieces: list[memoryview] = []

    def add(self, chunk: bytes) -> bytes | None:
        """The message, if this chunk completes it."""
        tag, index, count = _header(chunk)
        if index == 0:
            self._tag, self._pieces = tag, []
        if (tag, index) != (self._tag, len(self._pieces)):
            return None
        self._pieces.append(memoryview(chunk)[_HEADER.size :])
        if len(self._pieces) < count:
            return None
        message, self._pieces = b"".join(self._pieces), []
        return message
