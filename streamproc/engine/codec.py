"""The stored form of everything: a format version, a checksum, and MessagePack with raw arrays."""

import struct
import zlib
from typing import Any, TypeVar

import msgspec
import numpy as np

from streamproc.kernels.arrays import Reals

FORMAT_VERSION = 3  # earlier formats differ by fields that now have defaults

_MAGIC = b"SPRC"
_HEADER = struct.Struct("<4sHI")  # magic, format version, CRC-32 of the body
_DTYPES = frozenset(np.dtype(name).str for name in ("?", "u1", "u2", "i2", "i4", "i8", "u8", "f2", "f4", "f8"))

Value = TypeVar("Value")


class FormatError(ValueError):
    """The bytes are damaged, foreign, or from a newer release."""


def encode(value: object) -> bytes:
    """Encode a Struct, dataclass or container, which may hold numpy arrays."""
    body = msgspec.msgpack.encode(value, enc_hook=_pack_array)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body


def decode(data: bytes, kind: type[Value]) -> Value:
    """The reverse of `encode`. Arrays come back writable. Raises FormatError."""
    format_of(data)
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != _HEADER.unpack_from(data)[2]:
        raise FormatError("the data is damaged: its checksum does not match")
    try:
        return msgspec.msgpack.decode(body, type=kind, dec_hook=_unpack_array)
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"the data is malformed: {error}") from error


def format_of(data: bytes) -> int:
    """From the data's beginning. Raises FormatError unless it is a known one."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise FormatError("this is not streamproc data")
    version = int(_HEADER.unpack_from(data)[1])
    if not 1 <= version <= FORMAT_VERSION:
        raise FormatError(
            f"the data has format {version}, and the newest known is {FORMAT_VERSION}: upgrade streamproc"
        )
    return version


def narrowed(vectors: Reals) -> Reals:
    """The vectors as float32 if that loses nothing, which halves what is stored."""
    if vectors.dtype == np.float32:
        return vectors
    with np.errstate(over="ignore"):
        if (vectors[:1].astype(np.float32) != vectors[:1]).any():
            return vectors
        narrow = vectors.astype(np.float32)
    return narrow if (narrow == vectors).all() else vectors


def _pack_array(value: Any) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"cannot store a {type(value).__name__}")
    return value.dtype.str, value.shape, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data


def _unpack_array(kind: Any, packed: Any) -> object:
    dtype, shape, data = packed
    if dtype not in _DTYPES:
        raise ValueError(f"unknown array type {dtype!r}")
    return np.frombuffer(data, dtype).reshape(shape).copy()
