"""The clusters and the latest totals, as any consumer of the output topics would see them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from confluent_kafka import Message

from streamproc.engine.themes import themes_of
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import Topics

Record = dict[str, Any]


def theme_records(clusters: list[Record]) -> list[Record]:
    return [msgspec.to_builtins(theme) for theme in themes_of(clusters).values()]


def _own_record(value: bytes | None, *fields: str) -> Record | None:
    """None unless it is a JSON object with these fields: anyone may write to a topic."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        record = msgspec.json.decode(value or b"", type=Record)
        return record if record.keys() >= set(fields) else None
    return None


def _group_of(record: Record) -> str | None:
    return group if isinstance(group := record.get("group"), str) else None


class Outputs:
    """Not thread-safe, and blocks. Each call reads only what was committed since the last."""

    def __init__(self, reader: Reader, topics: Topics) -> None:
        self.reader, self._topics = reader, topics
        self._positions: dict[tuple[str, int], int] = {}
        self._clusters: dict[int, Record] = {}
        self._by_group: dict[str | None, dict[int, Record]] = {}
        self._totals: Record | None = None

    def clusters(self, group: str | None = None) -> list[Record]:
        """The live clusters, by id: of one group, or else of all."""
        self._catch_up()
        records = self._clusters if group is None else self._by_group.get(group, {})
        return [records[cluster] for cluster in sorted(records)]

    def find(self, clusters: Iterable[int]) -> dict[int, Record]:
        """Those of these clusters that are live."""
        self._catch_up()
        return {cluster: self._clusters[cluster] for cluster in clusters if cluster in self._clusters}

    def themes(self, group: str | None = None) -> list[Record]:
        """The live themes, likewise."""
        return theme_records(self.clusters(group))

    def totals(self) -> Record | None:
        """The last merge's record on the metrics topic; None before the first."""
        # Transaction markers and aborted records take up offsets too.
        for rows in self._unread(self._topics.metrics, offsets=34):
            for row in rows:
                self._totals = _own_record(row.value(), "model") or self._totals
        return self._totals

    def _catch_up(self) -> None:
        changes = {row.key() or b"": row.value() for rows in self._unread(self._topics.clusters) for row in rows}
        for key, value in changes.items():
            if key.isdigit() and value is None:
                self._drop(int(key))
            elif key.isdigit() and (record := _own_record(value, "cluster", "size", "centroid")):
                self._drop(int(key))
                self._clusters[int(key)] = self._by_group.setdefault(_group_of(record), {})[int(key)] = record

    def _drop(self, cluster: int) -> None:
        if record := self._clusters.pop(cluster, None):
            del self._by_group[group := _group_of(record)][cluster]
            if not self._by_group[group]:
                del self._by_group[group]

    def _unread(self, topic: str, offsets: int | None = None) -> Iterator[Iterator[Message]]:
        """Each partition's new records, within `offsets` of its end."""
        for partition, (first, end) in enumerate(self.reader.bounds(topic)):
            start = max(first, self._positions.get((topic, partition), 0), end - (offsets or end))
            self._positions[topic, partition] = end
            yield self.reader.read(topic, partition, start, end)
