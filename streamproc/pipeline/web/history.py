"""The events topic by cluster. Events with their centroids can be large, so only where they lie is kept of most."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import Topics

MOST_OFFSETS = 100_000  # of each partition, from its end
KEPT_BYTES = 16 << 20  # of the events that were read last
_NEAR = 200  # offsets; reading through so many is quicker than a new fetch


class _Entry(NamedTuple):
    model: int
    partition: int
    offset: int
    clusters: tuple[int, ...]
    group: str | None


class _Event(msgspec.Struct):
    model: int
    cluster: int
    parents: list[int]
    group: str | None = None


_decode = msgspec.json.Decoder(_Event).decode


class History:
    """Not thread-safe, and blocks. Each call reads only what was committed since the last."""

    def __init__(self, reader: Reader, topics: Topics) -> None:
        self.reader, self._topic = reader, topics.events
        self._ends: dict[int, int] = {}
        self._entries: list[_Entry] = []  # oldest first
        self._values: dict[_Entry, bytes] = {}
        self._kept: deque[_Entry] = deque()
        self._kept_bytes = 0

    def events(self, cluster: int | None, limit: int, group: str | None = None) -> list[msgspec.Raw]:
        """The newest first: of one cluster, as itself or as a parent, or else of all or of one group."""
        return self._read(list(islice(self._matching(cluster, group), limit)))

    def page(self, cluster: int | None, first: str | None, limit: int, group: str | None = None) -> dict[str, Any]:
        """Likewise from the event that `first` names, so that new ones move no page but the first.

        `newer` and `older` are the `first` of the pages beside it. They are null for the first page, and for none.
        """
        entries = list(self._matching(cluster, group))
        key = tuple(map(int, first.split("."))) if first else None
        start = sum(entry[:3] > key for entry in entries) if key else 0
        newer, older = (
            ".".join(map(str, entries[at][:3])) if 0 < at < len(entries) else None
            for at in (start - limit, start + limit)
        )
        events = self._read(entries[start : start + limit])
        return {"events": events, "start": start, "total": len(entries), "newer": newer, "older": older}

    def _matching(self, cluster: int | None, group: str | None) -> Iterator[_Entry]:
        self._catch_up()
        own = (entry for entry in reversed(self._entries) if group is None or entry.group == group)
        return (entry for entry in own if cluster is None or cluster in entry.clusters)

    def _read(self, wanted: list[_Entry]) -> list[msgspec.Raw]:
        fetched = self._fetch([entry for entry in wanted if entry not in self._values])
        values = [self._values.get(entry) or fetched.get(entry) for entry in wanted]
        return [msgspec.Raw(value) for value in values if value]

    def _catch_up(self) -> None:
        bounds = self.reader.bounds(self._topic)
        starts = [max(first, end - MOST_OFFSETS) for first, end in bounds]
        for partition, (start, (_, end)) in enumerate(zip(starts, bounds, strict=True)):
            for record in self.reader.read(self._topic, partition, max(start, self._ends.get(partition, 0)), end):
                try:
                    event = _decode(value := record.value() or b"")
                except (msgspec.DecodeError, ValueError, RecursionError):  # someone else's record
                    continue
                clusters = event.cluster, *event.parents
                self._add(_Entry(event.model, partition, record.offset() or 0, clusters, event.group), value)
        if (ends := dict(enumerate(end for _, end in bounds))) != self._ends:
            self._ends = ends
            self._entries = sorted(entry for entry in self._entries if entry.offset >= starts[entry.partition])

    def _add(self, entry: _Entry, value: bytes) -> None:
        self._entries.append(entry)
        self._kept.append(entry)
        self._values[entry], self._kept_bytes = value, self._kept_bytes + len(value)
        while self._kept_bytes > KEPT_BYTES:
            self._kept_bytes -= len(self._values.pop(self._kept.popleft()))

    def _fetch(self, entries: list[_Entry]) -> dict[_Entry, bytes]:
        places, values = {(entry.partition, entry.offset): entry for entry in entries}, {}
        for partition, own in groupby(sorted(places), key=lambda place: place[0]):
            offsets = np.array([offset for _, offset in own])
            for run in np.split(offsets, np.flatnonzero(np.diff(offsets) > _NEAR) + 1):
                for record in self.reader.read(self._topic, partition, int(run[0]), int(run[-1]) + 1):
                    if entry := places.get((partition, record.offset() or 0)):
                        values[entry] = record.value() or b""
        return values
