"""Lifting the vector out of a JSON record, so that the general parser reads the rest and makes no float of it.

A kernel looks for the vector's name before an array of numbers, reads that, and leaves a token in its place. It knows
nothing of strings or nesting. The parser does: a vector counts only if its token turns up where the vector belongs.
"""

import secrets

import numpy as np

from streamproc.engine.texts import Texts, copy_bytes
from streamproc.kernels.arrays import Bools, Bytes, Floats, Ints
from streamproc.kernels.jit import step
from streamproc.pipeline.records.documents import Documents, Parser, or_else
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.rows import ITEM_BITS, Faults, where
from streamproc.pipeline.records.scanning import UNSURE, past_name, read_array

_TOKEN = 10**17 + secrets.randbits(59)  # unforeseeable, so that no record holds it by itself
_TOKEN_TEXT = b"%d " % _TOKEN  # the space keeps it from joining what follows
_QUOTE, _OPEN_ARRAY = b'"['


class VectorLifter:
    """For a layout that it `suits`."""

    def __init__(self, layout: Layout, parser: Parser) -> None:
        self._paths, self._dimensions, self._parser = _vector_paths(layout), layout.dimensions, parser
        self._names = Texts.from_strings([f'"{path.rpartition(".")[2]}"' for path in self._paths])
        self._token = np.frombuffer(bytearray(_TOKEN_TEXT), np.uint8)

    @staticmethod
    def suits(layout: Layout) -> bool:
        """Whether one field holds the whole vector, and nothing else is read from that field or from around it."""
        others = list(layout.paths)
        for path in layout.features:
            others.remove(path)
        return len(layout.features) <= 1 and not any(
            f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
            for one in _vector_paths(layout)
            for other in (*others, *layout.beside_vector, "id", "time")
        )

    def read(self, values: Texts, candidates: Bools) -> tuple[Bools, Documents, Floats]:
        """Which of the candidates were read, with a document and a vector for each of their points.

        A record that is in any way unusual is left whole to the general parser, which words the rejects.
        """
        counts, rests, vectors = self._lift(values, candidates)
        lifted, faults = np.flatnonzero(counts), Faults()
        documents = self._parser.parse(rests.take(lifted).to_bytes(), lifted << ITEM_BITS, faults)
        records = documents.places >> ITEM_BITS
        taken = (counts > 0) & (np.bincount(records, minlength=len(counts)) == counts)
        taken[np.fromiter(faults, np.int64) >> ITEM_BITS] = False
        taken[records[documents.marked_deleted()]] = False
        found = or_else(documents.column(self._paths[0]), documents.column(self._paths[-1]))
        if found.count(_TOKEN) < len(found):
            taken[where(records.tolist(), np.array([value != _TOKEN for value in found]))] = False
        if taken[lifted].all():
            return taken, documents, vectors
        return taken, documents.with_changes({}, {}, taken[records]), vectors[np.repeat(taken, counts)]

    def _lift(self, values: Texts, candidates: Bools) -> tuple[Ints, Texts, Floats]:
        """How many arrays each record had, the records without them, and the arrays."""
        data, names = values.data, self._names
        most = min(_count_arrays(data), len(data) // (2 * self._dimensions))
        counts, vectors = np.zeros(len(values), np.int64), np.empty((most + 1, self._dimensions))
        rests = Texts(np.empty(len(data) + most * len(self._token), np.uint8), np.zeros(len(values) + 1, np.int64))
        _lift_all(
            data,
            values.bounds,
            candidates,
            names.data,
            names.bounds,
            self._token,
            counts,
            rests.data,
            rests.bounds,
            vectors,
        )
        return counts, rests, vectors[: counts.sum()]


def _vector_paths(layout: Layout) -> tuple[str, ...]:
    """The standard form's field stands in for a feature that a record lacks."""
    return (
        layout.features if any(path.startswith("vector.") for path in layout.features) else (*layout.features, "vector")
    )


@step
def _count_arrays(data: Bytes) -> int:
    count = 0
    for at in range(len(data)):
        count += data[at] == _OPEN_ARRAY
    return count


@step
def _lift_all(
    data: Bytes,
    bounds: Ints,
    candidates: Bools,
    names: Bytes,
    name_bounds: Ints,
    token: Bytes,
    counts: Ints,
    rests: Bytes,
    rest_bounds: Ints,
    vectors: Floats,
) -> None:
    """`vectors` needs a spare row, for an array that turns out to be of another length."""
    lifted = written = 0
    for row in range(len(counts)):
        at, stop = bounds[row], bounds[row + 1]
        while candidates[row] and at < stop:
            start = end = UNSURE
            if data[at] == _QUOTE:
                for name in range(len(name_bounds) - 1):
                    start = max(start, past_name(data, at, stop, names[name_bounds[name] : name_bounds[name + 1]]))
            if start != UNSURE:
                end = read_array(data, start, stop, vectors[lifted])
            if end == UNSURE:
                rests[written] = data[at]
                at, written = at + 1, written + 1
                continue
            copy_bytes(data, at, rests, written, start - at)
            copy_bytes(token, 0, rests, written + start - at, len(token))
            at, written, lifted = end, written + start - at + len(token), lifted + 1
            counts[row] += 1
        rest_bounds[row + 1] = written
