"""A first look at every value: which format it has, and whether it is within the limits."""

from collections.abc import Sequence

import numpy as np

from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bytes, Ints
from streamproc.kernels.jit import kernel
from streamproc.pipeline.records.binary import MAGIC
from streamproc.pipeline.records.layout import MAX_NESTING, MAX_RECORD_BYTES

JSON, BINARY, FRAMED, EMPTY, TOO_LARGE, TOO_DEEP = range(6)  # FRAMED: by a Schema Registry serializer

_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\{}'
_CURL = 0x20  # the bit that turns square brackets into curly ones


def classify(values: Sequence[bytes]) -> Bytes:
    """The kind of each value."""
    texts = Texts.from_bytes(values)
    kinds = np.empty(len(values), np.uint8)
    _classify(texts.data, texts.bounds, MAGIC[0], MAX_RECORD_BYTES, MAX_NESTING, kinds)
    return kinds


@kernel
def _classify(data: Bytes, bounds: Ints, binary_mark: int, max_bytes: int, max_depth: int, kinds: Bytes) -> None:
    for row in range(len(kinds)):
        value = data[bounds[row] : bounds[row + 1]]
        if len(value) == 0:
            kinds[row] = EMPTY
        elif len(value) > max_bytes:
            kinds[row] = TOO_LARGE
        elif value[0] == binary_mark:
            kinds[row] = BINARY
        elif value[0] == 0:
            kinds[row] = FRAMED
        else:
            # Counting vectorises, and spares nearly every record the exact scan.
            kinds[row] = TOO_DEEP if _openings(value) > max_depth and _depth(value) > max_depth else JSON


@kernel
def _openings(value: Bytes) -> int:
    count = 0
    for at in range(len(value)):
        count += value[at] | _CURL == _OPEN
    return count


@kernel
def _depth(value: Bytes) -> int:
    depth = deepest = 0
    in_string = escaped = False
    for byte in value:
        if escaped:
            escaped = False
        elif byte == _QUOTE:
            in_string = not in_string
        elif in_string:
            escaped = byte == _BACKSLASH
        elif byte | _CURL == _OPEN:
            depth += 1
            deepest = max(deepest, depth)
        elif byte | _CURL == _CLOSE:
            depth -= 1
    return deepest
