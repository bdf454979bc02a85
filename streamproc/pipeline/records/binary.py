"""The binary form: a header, the vectors, and then optionally times, lengths, ids and groups. All little-endian."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Ints
from streamproc.pipeline.records.rows import Fault, Faults, Updates, pick, where
from streamproc.pipeline.wording import counted

MAGIC = b"\xf5SP"  # no UTF-8 text starts with this byte
VERSION = 1
FLOAT64, TIMES, IDS, GROUPS = 1, 2, 4, 8
_TEXTS = {IDS: "ids", GROUPS: "groups"}  # in the order of their lengths, and then of their text

_HEADER = struct.Struct("<3sBHHH")  # magic, version, flags, dimensions, points


def encode_binary(
    vectors: NDArray[Any],
    times: Floats | None = None,
    ids: Sequence[bytes] | None = None,
    groups: Sequence[bytes] | None = None,
) -> bytes:
    """One record. Vectors keep their precision: 32 bits hold float32 and float16, and 64 the rest."""
    wide = vectors.dtype not in (np.float32, np.float16)
    flags = FLOAT64 * wide | TIMES * (times is not None) | IDS * (ids is not None) | GROUPS * (groups is not None)
    count, dimensions = vectors.shape
    parts = [_HEADER.pack(MAGIC, VERSION, flags, dimensions, count), vectors.astype("<f8" if wide else "<f4").tobytes()]
    if times is not None:
        parts.append(times.astype("<f8").tobytes())
    texts = [*(ids or ()), *(groups or ())]
    return b"".join([*parts, struct.pack(f"<{len(texts)}H", *map(len, texts)), *texts])


def read_binary(values: Sequence[bytes], places: Ints, dimensions: int, faults: Faults) -> Iterator[Updates]:
    """Records with the same header have the same shape, so they are read as one array."""
    alike = defaultdict(list)
    for row, value in enumerate(values):
        alike[value[: _HEADER.size]].append(row)
    for header, members in alike.items():
        rows = np.array(members)
        try:
            shape = _fixed_part(header, dimensions)
        except Fault as fault:
            faults.add(places[rows], fault.code, fault.reason)
        else:
            yield _read_alike(pick(values, rows), places[rows], shape, faults)


def _fixed_part(header: bytes, wanted: int) -> np.dtype[np.void]:
    """The type of a record up to the text of its ids and groups."""
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        raise Fault("malformed", "the value is neither JSON nor the binary form")
    _, version, flags, dimensions, count = _HEADER.unpack(header)
    if version != VERSION or flags & ~(FLOAT64 | TIMES | IDS | GROUPS):
        raise Fault("malformed", f"binary version {version} with flags {flags} is not one that this release reads")
    if dimensions != wanted:
        raise Fault("wrong_length", f"the vector has {counted(dimensions, 'number')}, not {wanted}")
    if count * dimensions * 8 >= 2**30:
        raise Fault("malformed", "the header promises more than a record can hold")
    fields: list[Any] = [
        ("header", f"V{_HEADER.size}"),
        ("vectors", "<f8" if flags & FLOAT64 else "<f4", (count, dimensions)),
    ]
    fields += [("times", "<f8", (count,))] * bool(flags & TIMES)
    fields += [(name, "<u2", (count,)) for flag, name in _TEXTS.items() if flags & flag]
    return np.dtype(fields)


def _read_alike(values: list[bytes], places: Ints, shape: np.dtype[np.void], faults: Faults) -> Updates:
    size, fields = shape.itemsize, shape.names or ()
    count, dimensions = shape["vectors"].shape
    spare = np.fromiter(map(len, values), np.int64, len(values)) - size
    whole = spare >= 0
    heads = [memoryview(value)[:size] for value in where(values, whole)]
    records = np.frombuffer(heads[0] if len(heads) == 1 else b"".join(heads), shape)
    named = [name for name in _TEXTS.values() if name in fields]
    exact = spare[whole] == sum(records[name].sum(axis=1, dtype=np.int64) for name in named)
    if not exact.all():
        records = records[exact]
    whole[whole] = exact
    faults.add(places[~whole], "malformed", "the binary record's length does not match its header")

    packed = count != 1 or "ids" in fields
    items = (places[whole, None] + np.arange(1, count + 1) * packed).ravel()
    vectors = records["vectors"].reshape(len(items), dimensions)
    times = records["times"].astype(np.float64).ravel() if "times" in fields else np.full(len(items), np.nan)
    texts: dict[str, Texts] = {}
    if named:
        lengths = np.stack([records[name] for name in named], axis=1).astype(np.int64)
        every = Texts.from_lengths(b"".join([value[size:] for value in where(values, whole)]), lengths.ravel())
        numbers = np.arange(lengths.size).reshape(lengths.shape)
        texts = {name: every.take(numbers[:, at].ravel()) for at, name in enumerate(named)}
    names: Sequence[bytes | None] = texts["ids"].to_bytes() if "ids" in texts else [None] * len(items)
    kept, deleted = Texts.blank(len(items)), np.zeros(len(items), np.bool_)
    return Updates(items, vectors, times, names, kept, deleted, groups=texts.get("groups"))
