"""A consistent copy of an app's model, read from its state topics. It writes nothing, and workers may run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from confluent_kafka.admin import AdminClient

from streamproc.engine import codec
from streamproc.engine.merge.overview import Overview
from streamproc.engine.saved import Saved, only_group
from streamproc.engine.shard.shard import Shard
from streamproc.engine.shard.stored import Stored
from streamproc.errors import UserError
from streamproc.pipeline.admin.model_file import Origin
from streamproc.pipeline.admin.spool import Spool
from streamproc.pipeline.admin.stored_settings import StoredSettings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import InputNote, Offsets, partitions_of
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import REQUEST_SECONDS, partition_counts
from streamproc.pipeline.tasks.changelog import Changelog, Entries, Manifest, store
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.positions import Position
from streamproc.pipeline.tasks.seed import is_unseeded, resume_positions
from streamproc.pipeline.tasks.shard import ShardProgress, ShardTask
from streamproc.pipeline.wire.blocks import is_outdated


class _Partition:
    """One partition of a state topic, as far as it has been read."""

    def __init__(self, topic: str, number: int, entries: Entries) -> None:
        self._topic, self.number, self._next = topic, number, 0
        self.entries = entries

    def read_to(self, reader: Reader, bounds: list[tuple[int, int]]) -> None:
        first, end = bounds[self.number]
        for record in reader.read(self._topic, self.number, max(first, self._next), end):
            store(self.entries, record.key() or b"", record.value())
        self._next = end


def export_model(
    connection: Connection, app: str, stored: StoredSettings, path: Path, group: str | None = None
) -> None:
    """Holds one shard at a time, while the others' state waits on disk beside the file. Raises as `read_model` does."""
    if group is not None and not stored.start.layout.group_by:
        raise UserError(f"{app} has no groups, as it runs without --group-by")
    if group is not None and stored.start.all_settings.schema:
        raise UserError("--standardize learns from all groups, so one group's model would tell of the others' values")
    with ExitStack() as spools:

        def new_spool() -> Spool:
            return spools.enter_context(closing(Spool(path.parent)))

        read_model(connection, app, stored, new_spool, group).write(path)


def read_model(
    connection: Connection,
    app: str,
    stored: StoredSettings,
    new_entries: Callable[[], Entries] = dict,
    group: str | None = None,
) -> Saved:
    """Blocks. Raises UserError if the app has no model to copy, as may its shards in turn, and KafkaException."""
    config = stored.config(app)
    inputs = partition_counts(AdminClient(connection.confluent())).get(config.topics.points, 0)
    states = [_Partition(config.topics.state, index, new_entries()) for index in range(config.settings.shards)]
    with (
        _naming_damage(app),
        closing(Reader(connection.confluent({"group.id": config.topics.group}), REQUEST_SECONDS)) as reader,
        closing(Offsets(connection, config.topics)) as offsets,
    ):
        return _copy(reader, offsets, config, stored, inputs, states, group)


def read_merge(connection: Connection, app: str, stored: StoredSettings) -> Overview:
    """The groups and ended clusters, from the merge's state alone. Blocks, and raises as `read_model` does."""
    config = stored.config(app)
    merges = _Partition(config.topics.merge_state, 0, {})
    with closing(Reader(connection.confluent({"group.id": config.topics.group}), REQUEST_SECONDS)) as reader:
        for _ in range(2):  # the second pass has what replaced any record that was compacted during the first
            merges.read_to(reader, reader.bounds(config.topics.merge_state))
    with _naming_damage(app):
        return MergeTask(config, merges.entries).coordinator.overview


@contextmanager
def _naming_damage(app: str) -> Iterator[None]:
    try:
        yield
    except codec.FormatError as error:
        raise UserError(f"cannot read the state of {app}: {error}") from error


def _copy(
    reader: Reader,
    offsets: Offsets,
    config: WorkerConfig,
    stored: StoredSettings,
    inputs: int,
    states: list[_Partition],
    group: str | None,
) -> Saved:
    topics, layout, indexes = config.topics, config.layout, range(config.settings.shards)
    merges = _Partition(topics.merge_state, 0, {})

    def read_on() -> None:
        bounds = reader.bounds(topics.state)
        for state in states:
            state.read_to(reader, bounds)
        merges.read_to(reader, reader.bounds(topics.merge_state))

    # 1. The bulk, which may take long. Compaction may meanwhile remove records that newer ones have replaced.
    read_on()
    # 2. The rest, which is quick, so that all tasks are copied as of nearly one moment.
    labelled = _labelled(offsets, config, inputs)
    read_on()
    block_ends = {at[1]: end for at, end in offsets.end(partitions_of(topics.blocks, len(indexes))).items()}
    if stored.seed and any(is_unseeded(config, index, states[index].entries) for index in indexes):
        raise UserError(f"{config.app} has not finished its --from-model import")
    progress, models = zip(*(_standing(config, index, states[index].entries) for index in indexes), strict=True)

    # 3. A transaction shows in one partition a moment before another, so the merge may have to catch up with a shard.
    deadline = time.monotonic() + REQUEST_SECONDS
    while (coordinator := MergeTask(config, dict(merges.entries)).coordinator).version < max(models):
        if time.monotonic() > deadline:
            raise codec.FormatError("the merge's state is older than the shards'")
        time.sleep(0.1)
        merges.read_to(reader, reader.bounds(topics.merge_state))

    positions = resume_positions(progress, block_ends, labelled)
    names = list(layout.features) if len(layout.features) == layout.dimensions else None
    origin = codec.encode(Origin(stored.start, topics.points, positions))
    shards: Iterator[Shard] = map(partial(_restored, config), states)
    if group is not None:
        shards, coordinator = only_group(shards, coordinator, group)
    lacking = f"{config.app} holds no points" + ("" if group is None else f" in the group {group!r}")
    return Saved.of_running(_with_points(shards, lacking), coordinator, names, origin)


def _standing(config: WorkerConfig, index: int, entries: Entries) -> tuple[ShardProgress, int]:
    """How far a shard has read, and the number of its last model, without restoring it."""
    changelog = Changelog(config.topics.state, index)
    manifest = changelog.manifest(entries, Manifest[ShardProgress])
    if manifest is None or is_outdated(manifest.progress.epoch, config.epoch):
        return ShardTask(config, index, entries).progress, 0  # it counts as empty
    last = changelog.last_part(entries, manifest)
    return manifest.progress, codec.decode(last, Stored).counters.model if last else 0


def _restored(config: WorkerConfig, state: _Partition) -> Shard:
    with _naming_damage(config.app):
        shard = ShardTask(config, state.number, state.entries).shard
    state.entries.clear()
    return shard


def _with_points(shards: Iterator[Shard], lacking: str) -> Iterator[Shard]:
    points = 0
    for shard in shards:
        points += shard.points
        yield shard
        del shard  # before the next one is made
    if not points:
        raise UserError(lacking)


def _labelled(offsets: Offsets, config: WorkerConfig, inputs: int) -> dict[int, Position]:
    """The group's offsets, below which every point is in a checkpoint."""
    commits = offsets.committed(partitions_of(config.topics.points, inputs))
    notes = {at[1]: (InputNote.of(commit), commit.offset) for at, commit in commits.items()}
    return {
        at: Position("", note.generation, offset) for at, (note, offset) in notes.items() if note.epoch == config.epoch
    }
