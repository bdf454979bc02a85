"""A task's state as table entries: numbered parts in chunks, under a manifest that says which ones count."""

import contextlib
from collections.abc import Callable, Iterator, MutableMapping
from itertools import count
from typing import Generic, TypeVar

import msgspec

from streamproc.engine import codec
from streamproc.engine.shard.shard import Restorer
from streamproc.pipeline.kafka.transactions import Write
from streamproc.pipeline.wire import chunks

ProgressT = TypeVar("ProgressT")
Entries = MutableMapping[bytes, bytes]


class Manifest(msgspec.Struct, Generic[ProgressT], frozen=True):
    first: int
    stop: int  # parts `first` to `stop - 1` make up the state
    progress: ProgressT  # how far the task had read when the state was this


def store(entries: Entries, key: bytes, value: bytes | None) -> None:
    if value is None:
        entries.pop(key, None)
    else:
        entries[key] = value


class Changelog:
    """One partition of a state topic. Keys begin with the partition, as a Faust table holds all in one mapping."""

    def __init__(self, topic: str, partition: int, prefix: str = "") -> None:
        self.topic, self.partition, self._prefix = topic, partition, prefix  # which tells several in one apart
        self.stop = 0
        self._chunk_counts: dict[int, int] = {}  # by part, in order
        self._outdated: list[bytes] = []

    def barrier(self) -> Write:
        return Write(self.topic, self.partition, [self._key("barrier")], [b"."])

    def manifest(self, entries: Entries, kind: type[Manifest[ProgressT]]) -> Manifest[ProgressT] | None:
        """None if nothing was ever stored. Raises FormatError."""
        stored = entries.get(self._key("manifest"))
        if stored is None and any(key.startswith(self._key("part/")) for key in entries):
            raise codec.FormatError("the manifest is missing")
        return None if stored is None else codec.decode(stored, kind)

    def parts(self, entries: Entries, manifest: Manifest[ProgressT]) -> Iterator[bytes]:
        """Yield the stored parts that no `Replay` has applied, and free each one's entries. Raises FormatError."""
        self.stop, yielded = manifest.stop, False
        if manifest.stop and self._part_key(manifest.stop, 0) in entries:
            raise codec.FormatError(f"part {manifest.stop} is newer than the manifest")
        for number in range(manifest.first, manifest.stop):
            assembler = chunks.Assembler()
            for index in count():
                chunk = entries.pop(self._part_key(number, index), None)
                if chunk is None:
                    raise codec.FormatError(f"part {number} is missing or incomplete")
                if (part := assembler.add(chunk)) is not None:
                    self._chunk_counts[number] = index + 1
                    break
            if part:
                yielded = True
                yield part
            elif yielded:
                raise codec.FormatError(f"part {number} came out of order")

    def last_part(self, entries: Entries, manifest: Manifest[ProgressT]) -> bytes | None:
        """Leaves the entries as they are. Raises FormatError."""
        first = max(manifest.first, manifest.stop - 1)
        own = {key: entries[key] for key in entries if key.startswith(self._key(f"part/{first}/"))}
        return next(self.parts(own, Manifest(first, manifest.stop, None)), None)

    def outdate(self, entries: Entries) -> None:
        """None of the stored parts counts any more."""
        self._outdated = [key for key in entries if key.startswith(self._key("part/"))]

    def discard_outdated(self) -> list[Write]:
        keys, self._outdated = self._outdated, []
        return [Write(self.topic, self.partition, keys, [None] * len(keys))] if keys else []

    def add(self, number: int, data: bytes, first_needed: int) -> Write:
        """The records that store a part, and the tombstones of those that it makes needless."""
        pieces = chunks.cut(data)
        self._chunk_counts[number], self.stop = len(pieces), number + 1
        keys = [self._part_key(number, index) for index in range(len(pieces))]
        for old in range(self._first, first_needed):
            keys += [self._part_key(old, index) for index in range(self._chunk_counts.pop(old))]
        return Write(self.topic, self.partition, keys, [*pieces, *[None] * (len(keys) - len(pieces))])

    def delete(self) -> Write:
        """The tombstones of all that is stored."""
        keys = [self._part_key(part, index) for part, size in self._chunk_counts.items() for index in range(size)]
        return Write(self.topic, self.partition, [*keys, self._key("manifest")], [None] * (len(keys) + 1))

    def write_manifest(self, progress: object) -> Write:
        manifest = codec.encode(Manifest(self._first, self.stop, progress))
        return Write(self.topic, self.partition, [self._key("manifest")], [manifest])

    @property
    def _first(self) -> int:
        return self.stop - len(self._chunk_counts)

    def _part_key(self, number: int, index: int) -> bytes:
        return self._key(f"part/{number}/{index}")

    def _key(self, name: str) -> bytes:
        return f"{self.partition}/{self._prefix}{name}".encode()


class Replay:
    """Applies a shard's parts while its partition is still being read, as together they can be several times its size.

    An applied part leaves only its chunks' headers among the entries, so `Changelog.parts` can tell a gap.
    """

    def __init__(self, partition: int, new_restorer: Callable[[], Restorer]) -> None:
        self._prefix, self._new_restorer = b"%d/part/" % partition, new_restorer
        self._restorer = new_restorer()
        self._last = -1

    def take(self, entries: Entries, key: bytes, value: bytes | None) -> None:
        """Put a record among the entries, and `note` it."""
        store(entries, key, value)
        self.note(entries, key)

    def note(self, entries: Entries, key: bytes) -> None:
        """Call it for each record, in log order, once the record is among the entries."""
        if not key.startswith(self._prefix) or key not in entries:
            return
        number, index = map(int, key.removeprefix(self._prefix).split(b"/"))
        # A damaged part stays as it is. It may be out of date, and otherwise raises again at the end.
        with contextlib.suppress(codec.FormatError):
            if chunks.is_last(entries[key]):
                self._apply(entries, number, [b"%b%d/%d" % (self._prefix, number, at) for at in range(index + 1)])

    def restorer(self, entries: Entries) -> Restorer | None:
        """What was applied; None if all of it has been deleted since."""
        return self._restorer if self._applied(entries) else None

    def _apply(self, entries: Entries, number: int, keys: list[bytes]) -> None:
        assembler = chunks.Assembler()
        *_, part = [None, *(assembler.add(entries[key]) for key in keys if key in entries)]
        if not part:
            return
        if number <= self._last:  # the state was begun anew
            self._restorer = self._new_restorer()
            for key in self._applied(entries):
                del entries[key]
        self._last = number
        self._restorer.add(part)
        entries.update({key: entries[key][: chunks.HEADER_BYTES] for key in keys})

    def _applied(self, entries: Entries) -> list[bytes]:
        return [key for key in entries if key.startswith(self._prefix) and len(entries[key]) == chunks.HEADER_BYTES]
