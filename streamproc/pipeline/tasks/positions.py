"""How far each input partition has been routed, and whether the input can go on from there."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streamproc.pipeline.records.fetch import Fetch


class Trail(msgspec.Struct, frozen=True):
    """What tells later whether the log has changed under a reader. -1 is unknown."""

    after: int = -1  # the offset after the last record read, which markers may follow
    epoch: int = -1  # the leader epoch in which that record was written
    caught_up: int = -1  # a time, in milliseconds: every delete that is unread, and matters, was written since
    waived: int = -1  # the user has accepted whatever is missing below this offset


class Position(msgspec.Struct, frozen=True):
    topic_id: str
    generation: int  # rises when offsets start again, as in a topic that was made anew
    offset: int  # of the next record
    stamp: int = -1  # the lowest Kafka timestamp among the last records read
    trail: Trail = Trail()

    @property
    def untouched(self) -> bool:
        """No record was read, so no delete can have been missed."""
        return self.stamp == self.trail.after == -1

    def past(self, fetch: Fetch, now_ms: int, leader_epoch: int | None = None) -> "Position":
        after, lowest = int(fetch.offsets[-1]) + 1, int(fetch.stamps.min())
        # Deletes are forgotten up to the stamp, so one from a clock that is ahead must not count as reached.
        stamp = lowest if lowest <= now_ms else self.stamp
        trail = replace(self.trail, after=after, epoch=-1 if leader_epoch is None else leader_epoch)
        return replace(self, offset=max(self.offset, after), stamp=stamp, trail=trail)


class InputLog(NamedTuple):
    name: str
    topic_id: str
    extents: Mapping[int, range]  # the offsets that each partition holds
    seen_at: int = -1  # in milliseconds
    diverged: frozenset[int] = frozenset()  # partitions that no longer hold the last record read, and may have regrown
    cleaned: frozenset[int] = frozenset()  # partitions where compaction may have removed unread deletes


def reconcile(stored: Mapping[int, Position], log: InputLog) -> tuple[dict[int, Position], list[str]]:
    """Where reading can go on, and a sentence for each partition where that is not where it stopped."""
    positions, gaps, fresh = dict(stored), [], Trail(caught_up=log.seen_at)
    for partition in sorted(stored.keys() | log.extents.keys()):
        extent, old = log.extents.get(partition, range(0)), stored.get(partition)
        name = f"{log.name} partition {partition}"
        if old is None:
            positions[partition] = Position(log.topic_id, 0, extent.start, trail=fresh)
        elif old.topic_id != log.topic_id or old.offset > extent.stop or partition in log.diverged:
            cause = "was deleted and made again" if old.topic_id != log.topic_id else "was truncated"
            gaps.append(f"{name} {cause}: it was read up to offset {old.offset}, and now ends at offset {extent.stop}")
            positions[partition] = Position(log.topic_id, old.generation + 1, extent.start, trail=fresh)
        elif old.offset < extent.start:
            gaps.append(f"{name} lost offsets {old.offset} to {extent.start - 1} before they were read")
            positions[partition] = replace(old, offset=extent.start, trail=replace(fresh, waived=extent.stop))
        elif partition in log.cleaned:
            gaps.append(
                f"{name} may have lost deletes after offset {old.offset}: it is compacted, offsets are missing there, "
                "and they waited unread for longer than its delete.retention.ms"
            )
            positions[partition] = replace(old, trail=replace(old.trail, caught_up=log.seen_at, waived=extent.stop))
        elif old.untouched:
            positions[partition] = replace(old, trail=fresh)
        elif old.trail.caught_up == -1:  # format 1
            positions[partition] = replace(old, trail=replace(old.trail, caught_up=old.stamp))
        elif 0 <= old.trail.after < extent.start:  # retention has removed the record that the epoch belongs to
            positions[partition] = replace(old, trail=replace(old.trail, after=old.offset, epoch=-1))
    return positions, gaps
