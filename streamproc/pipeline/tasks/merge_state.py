"""The merge's state as table entries. Each group has a changelog of its own, so a round writes only those it merged."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from streamproc.engine import codec
from streamproc.engine.merge.coordinator import Coordinator, Head
from streamproc.engine.merge.identify.corrections.ledger import Ledger
from streamproc.engine.messages import UNGROUPED, Round
from streamproc.engine.settings import Settings
from streamproc.pipeline.kafka.transactions import Write
from streamproc.pipeline.tasks.changelog import Changelog, Entries, Manifest

_HEAD = b"0/head"
_GROUPS = b"0/group/"


class _GroupLog:
    def __init__(self, topic: str, group: str) -> None:
        # An app without groups has the keys that it had before there were any.
        self.changelog = Changelog(topic, 0, "" if group == UNGROUPED else f"group/{quote(group, safe='')}/")
        self.ledger: Ledger | None = None  # as stored
        self._whole_part, self._whole_bytes, self._change_bytes = 0, 0, 0  # the first part, and the rest

    def writes(self, coordinator: Coordinator, group: str, result: Round) -> list[Write]:
        """What the round changed; or the whole state, once its changes outweigh it or the corrections differ."""
        merger, number = coordinator.mergers.get(group), self.changelog.stop
        if merger and self._change_bytes < self._whole_bytes and self.ledger is merger.ledger:
            data = merger.state(since=result)
            self._change_bytes += len(data)
        else:
            data = merger.state() if merger else coordinator.remains_of(group) or b""
            self.ledger = merger.ledger if merger else None
            self._whole_part, self._whole_bytes, self._change_bytes = number, len(data), 0
        if not data:
            return [self.changelog.delete()]
        return [self.changelog.add(number, data, self._whole_part), self.changelog.write_manifest(None)]


class MergeState:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._logs: dict[str, _GroupLog] = {}
        self._head: Head | None = None  # as stored

    @property
    def is_empty(self) -> bool:
        return self._head is None and not self._logs

    def restore(self, settings: Settings, dimensions: int, entries: Entries) -> Coordinator:
        """Raises FormatError."""
        tables: dict[str, Entries] = defaultdict(dict)
        for key in [key for key in entries if key.startswith((_GROUPS, b"0/part/"))]:
            group = unquote(key.split(b"/")[2]) if key.startswith(_GROUPS) else UNGROUPED
            tables[group][key] = entries.pop(key)
        tables[UNGROUPED].update(entries)
        parts: dict[str, Iterator[bytes]] = {}
        for group, table in tables.items():
            log = _GroupLog(self._topic, group)
            if manifest := log.changelog.manifest(table, Manifest[None]):
                self._logs[group], parts[group] = log, log.changelog.parts(table, manifest)
        if _HEAD in entries:
            self._head = codec.decode(entries[_HEAD], Head)
        elif parts.keys() - {UNGROUPED}:
            raise codec.FormatError("the merge's numbers are missing")
        return Coordinator.of_parts(settings, dimensions, self._head, parts)

    def writes(self, coordinator: Coordinator, rounds: Mapping[str, Round]) -> Write:
        """Commit it, or drop this state."""
        self._head = coordinator.head
        keys: list[bytes | None] = [_HEAD]
        values: list[bytes | None] = [codec.encode(self._head)]
        for group, result in rounds.items():
            log = self._logs.pop(group, None)
            if group in coordinator.mergers or coordinator.remains_of(group):
                log = self._logs[group] = log or _GroupLog(self._topic, group)
            for write in log.writes(coordinator, group, result) if log else ():
                keys += write.keys
                values += write.values
        return Write(self._topic, 0, keys, values)
