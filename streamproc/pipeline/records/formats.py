"""A first look at every value: which format it has, and whether it is within the limits."""

from collections.abc import Sequence

import numpy as np

from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Bytes, Ints
from streamproc.kernels.jit import inlined, step
from streamproc.pipeline.records.binary import MAGIC
from streamproc.pipeline.records.layout import MAX_NESTING, MAX_RECORD_BYTES

JSON, BINARY, FRAMED, EMPTY, TOO_LARGE, TOO_DEEP = range(6)  # FRAMED: by a Schema Registry serializer

_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\{}'
_CURL = 0x20  # the bit that turns square brackets into curly ones
_LONG_BYTES = 1000  # from here, copying a binary value costs more than leaving it out


def classify(values: Sequence[bytes]) -> tuple[Bytes, Texts]:
    """The kind of each value, and the values end to end, of which only the JSON ones are sure to be whole."""
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    too_large = lengths > MAX_RECORD_BYTES
    if lengths.sum() > _LONG_BYTES * len(values):
        values = [value[:1] if value.startswith(MAGIC) else value for value in values]
        lengths = np.fromiter(map(len, values), np.int64, len(values))
    texts = Texts(np.frombuffer(bytearray().join(values), np.uint8), np.concatenate(([0], lengths.cumsum())))
    kinds = np.empty(len(values), np.uint8)
    _classify(texts.data, texts.bounds, too_large, MAGIC[0], MAX_NESTING, kinds)
    return kinds, texts


@step
def _classify(data: Bytes, bounds: Ints, too_large: Bools, binary_mark: int, max_depth: int, kinds: Bytes) -> None:
    for row in range(len(kinds)):
        value = data[bounds[row] : bounds[row + 1]]
        if len(value) == 0:
            kinds[row] = EMPTY
        elif too_large[row]:
            kinds[row] = TOO_LARGE
        elif value[0] == binary_mark:
            kinds[row] = BINARY
        elif value[0] == 0:
            kinds[row] = FRAMED
        else:
            # Counting vectorises, and spares nearly every record the exact scan.
            kinds[row] = TOO_DEEP if _openings(value) > max_depth and _depth(value) > max_depth else JSON


@inlined
def _openings(value: Bytes) -> int:
    count = 0
    for at in range(len(value)):
        count += value[at] | _CURL == _OPEN
    return count


@step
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
