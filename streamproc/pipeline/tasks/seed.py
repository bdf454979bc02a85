"""A saved model as the first state of an app's tasks, and the input positions that go with an exported one.

Each task is seeded by its own owner, if it has no state yet. A shard may take more transactions than one, and until the
last its manifest is of an earlier epoch. So a kill leaves a task whole or as good as empty, for its next owner to seed.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamproc.engine.shard.checkpoint import Part
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import Write
from streamproc.pipeline.tasks.changelog import Changelog, Entries, Manifest, Replay
from streamproc.pipeline.tasks.positions import InputLog, Position, Trail
from streamproc.pipeline.tasks.shard import ShardProgress
from streamproc.pipeline.wire.blocks import is_outdated


def resume_positions(
    shards: Sequence[ShardProgress], block_ends: Mapping[int, int], labelled: Mapping[int, Position]
) -> dict[int, Position]:
    """Where a copy of these shards must read on, so that it misses nothing that was still on its way in blocks.

    `labelled` is as of before the shards, and `block_ends` as of after. The little that is read twice does no harm,
    as every later revision of the same point is read again too.
    """
    positions = {}
    behind = [progress for index, progress in enumerate(shards) if progress.next_block < block_ends[index]]
    for partition, routed in (item for progress in shards for item in progress.positions.items()):
        marks = [progress.marks.get(partition) for progress in behind]
        applied = [mark.offset if mark and mark.generation == routed.generation else 0 for mark in marks]
        known = labelled.get(partition)
        floor = known.offset if known and known.generation == routed.generation else 0
        offset = min(routed.offset, max(floor, min(applied, default=routed.offset)))
        rewound = replace(routed, offset=offset, trail=replace(routed.trail, after=offset, epoch=-1))
        positions[partition] = routed if offset == routed.offset else rewound
    return positions


def starting_positions(exported: Mapping[int, Position], log: InputLog, same_input: bool) -> dict[int, Position]:
    """Another topic gets a new generation, or its records that are named by offset would replace the saved points."""
    positions = {partition: at for partition, at in exported.items() if partition in log.extents}
    if same_input:
        return positions
    fresh = Trail(caught_up=log.seen_at)
    return {
        partition: Position(log.topic_id, at.generation + 1, log.extents[partition].start, trail=fresh)
        for partition, at in positions.items()
    }


def is_unseeded(config: WorkerConfig, index: int, entries: Entries) -> bool:
    """Of a shard. Raises FormatError."""
    manifest = Changelog(config.topics.state, index).manifest(entries, Manifest[ShardProgress])
    return manifest is None or is_outdated(manifest.progress.epoch, config.epoch)


def seed_shard(
    config: WorkerConfig,
    index: int,
    entries: Entries,
    replay: Replay,
    parts: Iterable[Part],
    positions: dict[int, Position],
) -> Iterator[list[Write]]:
    """The records of each transaction. `entries` and `replay` follow them, as if they were read back."""
    changelog = Changelog(config.topics.state, index)
    old = changelog.manifest(entries, Manifest[ShardProgress])
    progress = ShardProgress(positions=positions, epoch=config.epoch)
    if old is not None:  # workers ran before, and stored no point
        progress.next_block, progress.next_model = old.progress.next_block, old.progress.next_model

    def transactions() -> Iterator[list[Write]]:
        changelog.outdate(entries)
        yield [*changelog.discard_outdated(), changelog.write_manifest(replace(progress, epoch=config.epoch - 1))]
        for part in parts:
            yield [changelog.add(*part)]
        yield [changelog.write_manifest(progress)]

    for writes in transactions():
        yield writes
        for write in writes:
            for key, value in zip(write.keys, write.values, strict=True):
                replay.take(entries, key or b"", value)
