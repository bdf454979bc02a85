"""A whole model in one file, as `StreamClusterer.save` and `streamproc export` write it.

The file is a series of records: a header, each shard's parts, the merge's state, and what `predict` needs.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.merge.coordinator import Coordinator, Head
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.messages import UNGROUPED, Answer, Intake, StreamTime
from streamproc.engine.record_file import Record, RecordReader, has_records, replace_file, write_records
from streamproc.engine.settings import Settings
from streamproc.engine.shard.excerpts import of_group
from streamproc.engine.shard.shard import SLICE, Shard
from streamproc.engine.shard.stored import Stored
from streamproc.kernels.arrays import Floats, Records

PART_BYTES = 8 << 20
_HEADER, _MERGE, _PREDICTOR = -1, -2, -3  # the sections besides the shards', which go by their index


class Header(msgspec.Struct):
    settings: Settings
    dimensions: int | None  # None if the model never held a point, and so has neither shards nor a merge
    rows: int = 0
    latest: float = 0.0
    feature_names: list[str] | None = None
    origin: bytes | None = None  # the app that it was exported from, which the engine only carries along


class Saved(NamedTuple):
    """The shards may be made on demand. Go through them once, and only then use the rest."""

    header: Header
    shards: Iterable[Shard]
    coordinator: Coordinator | None

    @classmethod
    def of_running(
        cls, shards: Iterable[Shard], coordinator: Coordinator, feature_names: list[str] | None, origin: bytes
    ) -> "Saved":
        """From restored tasks, which it brings to one model. No shard may be ahead of the merge."""
        header = Header(coordinator.settings, coordinator.space.dimensions, feature_names=feature_names, origin=origin)
        return cls(header, _settled(shards, coordinator, header), coordinator)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Saved":
        """Raises FormatError."""
        with Path(path).open("rb") as file:
            stored = SavedFile(file)
            return cls(stored.header, list(map(stored.shard, stored.shard_indexes)), stored.coordinator())

    def write(self, path: str | PathLike[str]) -> None:
        """The file is replaced in one step, so a crash leaves the old one."""
        replace_file(path, self.records())

    def records(self) -> Iterator[Record]:
        for shard in self.shards:
            for part in shard.parts(PART_BYTES):
                yield shard.index, part
            del shard  # before the next one is made
        if self.coordinator is not None:
            yield _MERGE, self.coordinator.state()
            for group, merger in self.coordinator.mergers.items():
                if merger.predictor is not None:
                    yield _PREDICTOR, codec.encode((group, merger.predictor))
        yield _HEADER, codec.encode(self.header)


class SavedFile:
    """Reads the pieces of an open file on demand. Threads may share it. Raises FormatError."""

    def __init__(self, file: BinaryIO) -> None:
        if not has_records(file):
            file.seek(0)
            records, file = _OneValue.upgraded(file.read()).records(), io.BytesIO()
            write_records(file, records)
        self._reader = RecordReader(file)
        self.header = codec.decode(b"".join(self._reader.values(_HEADER)), Header)
        self.shard_indexes = range(0 if self.header.dimensions is None else self.header.settings.shards)

    def parts(self, index: int) -> Iterator[bytes]:
        return self._reader.values(index)

    def census(self) -> tuple[int, bool]:
        """How many points it has, and whether they are in groups. Reads and checks every part."""
        points, has_groups = 0, False
        for index in self.shard_indexes:
            for rows in (codec.decode(part, Stored).rows for part in self.parts(index)):
                points += len(rows.vectors)
                has_groups |= bool(rows.groups and any(rows.groups.names))
        return points, has_groups

    def shard(self, index: int) -> Shard:
        return Shard.restore(self.header.settings, self.header.dimensions or 0, index, self.parts(index))

    def coordinator(self) -> Coordinator | None:
        if self.header.dimensions is None:
            return None
        state = b"".join(self._reader.values(_MERGE))
        coordinator = Coordinator.restore(self.header.settings, self.header.dimensions, state)
        for value in self._reader.values(_PREDICTOR):
            coordinator.set_predictor(*codec.decode(value, tuple[str, Predictor]))
        return coordinator


class _OneValue(Header, kw_only=True):
    """A file from before there were records."""

    shards: list[bytes]
    merger: bytes | None
    predictor: Predictor | None

    @classmethod
    def upgraded(cls, data: bytes) -> Saved:
        old = codec.decode(data, cls)
        settings, latest = old.settings, float(epoch_seconds(np.array(old.latest)))
        if codec.format_of(data) == 1 and settings.merge == "cure":  # which was the default's name
            settings = replace(settings, merge=Settings.merge)
        header, dimensions = (
            Header(settings, old.dimensions, old.rows, latest, old.feature_names, old.origin),
            old.dimensions,
        )
        if dimensions is None or old.merger is None:
            return Saved(header, [], None)
        if len(old.shards) != settings.shards:
            raise codec.FormatError(f"the data has {len(old.shards)} of its {settings.shards} shards")
        coordinator = Coordinator.restore(settings, dimensions, old.merger)
        if old.predictor is not None:
            coordinator.set_predictor(UNGROUPED, old.predictor)
        shards = (Shard.restore(settings, dimensions, at, [part]) for at, part in enumerate(old.shards))
        return Saved(header, shards, coordinator)


def only_group(shards: Iterable[Shard], coordinator: Coordinator, group: str) -> tuple[Iterator[Shard], Coordinator]:
    """Of an app that has this group and never had another. The ids of its clusters stay."""
    shape, merger = (coordinator.settings, coordinator.space.dimensions), coordinator.mergers.get(group)
    head = Head(coordinator.head.numbers, merger.statistics.intake if merger else Intake())

    def excerpt(shard: Shard) -> Shard:
        return Shard.restore(*shape, shard.index, of_group(shard.parts(PART_BYTES), group))

    return map(excerpt, shards), Coordinator.of_parts(*shape, head, {group: [merger.state()]} if merger else {})


def _settled(shards: Iterable[Shard], coordinator: Coordinator, header: Header) -> Iterator[Shard]:
    """Each shard with the labels of the last model. After the last, the merge has their counts and their cells."""
    sizes, judged = defaultdict[str, Counter[int]](Counter), defaultdict(list)
    for shard in shards:
        shard.follow(Answer(coordinator.version, StreamTime(), coordinator.last_models(shard.index)))
        while shard.backlog:
            shard.drain(SLICE)
        for group in shard.groups:
            sizes[group].update(shard.standing_sizes(group))
            judged[group].append(shard.judged_cells(group))
        header.latest = max(header.latest, shard.newest)
        yield shard
        del shard  # before the next one is made
    for group, merger in coordinator.mergers.items():
        if merger.version and group in judged:
            coordinator.count(group, sizes[group])
            coordinator.set_predictor(group, _predictor(merger.version, judged.pop(group)))


def _predictor(model: int, judged: list[tuple[Floats, Records]]) -> Predictor:
    means, cells = map(np.concatenate, zip(*judged, strict=True))
    return Predictor(
        model=model,
        means=means,
        halos=cells["halo"].copy(),
        clusters=cells["label"].copy(),
        membership=cells["membership"].copy(),
        scores=cells["score"].copy(),
        steepness=cells["steepness"].astype(float),
    )
