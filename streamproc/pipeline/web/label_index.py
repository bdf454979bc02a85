"""Finding an id's last record on the labels topic, in bounded memory.

The search runs from the newest record backwards. It remembers a hash and an offset for the newest records that it has
read, so that a later search reads only what is new, and the record that it wants.
"""

import time
from array import array
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Ints
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.web.errors import Refusal

MAX_REMEMBERED = 4_000_000  # records, at 12 bytes each
MAX_SECONDS = 30
_FIRST_SPAN, _LARGEST_SPAN = 4096, 1 << 20


class _Span(NamedTuple):
    """The records of one partition from offset `start` up to `stop`."""

    start: int
    stop: int
    hashes: NDArray[np.uint32]
    offsets: Ints

    def followed_by(self, newer: "_Span", limit: int) -> "_Span":
        """Both spans as one, cut to its newest `limit` records."""
        hashes, offsets = np.concatenate([self.hashes, newer.hashes]), np.concatenate([self.offsets, newer.offsets])
        if len(offsets) <= limit:
            return _Span(self.start, newer.stop, hashes, offsets)
        return _Span(int(offsets[-limit]), newer.stop, hashes[-limit:].copy(), offsets[-limit:].copy())


class LabelIndex:
    """Not thread-safe, and blocks."""

    def __init__(self, reader: Reader, topic: str, remembered: int = MAX_REMEMBERED) -> None:
        self._reader, self._topic = reader, topic
        self._partitions = reader.partitions(topic)
        self._limit = max(1, remembered // self._partitions)
        self._known: dict[int, _Span] = {}

    def find(self, key: bytes) -> bytes | None:
        """The last value, or None if there is none or it is a tombstone."""
        deadline = time.monotonic() + MAX_SECONDS
        partition = int(Texts.from_bytes([key]).partitions(self._partitions)[0])
        first, end = self._reader.bounds(self._topic, partition)
        span, length = self._catch_up(partition, end), _FIRST_SPAN
        while (record := self._search(partition, span, key)) is None and span.start > first:
            if time.monotonic() > deadline:
                raise Refusal(503, f"no label found in {MAX_SECONDS} s: the labels topic is too long to search")
            span = self._scan(partition, max(first, span.start - length), span.start)
            self._remember_older(partition, span)
            length = min(4 * length, _LARGEST_SPAN)
        return None if record is None else record.value()

    def _catch_up(self, partition: int, end: int) -> _Span:
        known = self._known.get(partition)
        if known is None or not 0 <= end - known.stop <= _LARGEST_SPAN:
            known = self._scan(partition, end, end)
        elif end > known.stop:
            known = known.followed_by(self._scan(partition, known.stop, end), self._limit)
        self._known[partition] = known
        return known

    def _remember_older(self, partition: int, older: _Span) -> None:
        known = self._known[partition]
        if older.stop == known.start and len(known.offsets) < self._limit:
            self._known[partition] = older.followed_by(known, self._limit)

    def _scan(self, partition: int, start: int, stop: int) -> _Span:
        hashes, offsets = array("I"), array("q")
        for record in self._reader.read(self._topic, partition, start, stop):
            hashes.append(_fingerprint(record.key()))
            offsets.append(record.offset() or 0)
        return _Span(start, stop, np.array(hashes, np.uint32), np.array(offsets, np.int64))

    def _search(self, partition: int, span: _Span, key: bytes) -> Message | None:
        # Hashes collide, and compaction removes records, so each candidate is read and checked.
        for offset in span.offsets[span.hashes == _fingerprint(key)][::-1].tolist():
            for record in list(self._reader.read(self._topic, partition, offset, offset + 1)):
                if record.key() == key:
                    return record
        return None


def _fingerprint(key: bytes | None) -> int:
    return hash(key) & 0xFFFFFFFF
