"""How far each input partition has been routed, and whether the input can go on from there."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec


class Position(msgspec.Struct, frozen=True):
    topic_id: str
    generation: int  # rises when offsets start again, as in a topic that was made anew
    offset: int  # of the next record
    stamp: int = -1  # the lowest Kafka timestamp among the last records read


class InputLog(NamedTuple):
    name: str
    topic_id: str
    extents: Mapping[int, range]  # the offsets that each partition holds


def reconcile(stored: Mapping[int, Position], log: InputLog) -> tuple[dict[int, Position], list[str]]:
    """Where reading can go on, and a sentence for each partition where that is not where it stopped."""
    positions, gaps = dict(stored), []
    for partition in sorted(stored.keys() | log.extents.keys()):
        extent, old = log.extents.get(partition, range(0)), stored.get(partition)
        name = f"{log.name} partition {partition}"
        if old is None:
            positions[partition] = Position(log.topic_id, 0, extent.start)
        elif old.topic_id != log.topic_id or old.offset > extent.stop:
            cause = "was deleted and made again" if old.topic_id != log.topic_id else "was truncated"
            gaps.append(f"{name} {cause}: it was read up to offset {old.offset}, and now ends at offset {extent.stop}")
            positions[partition] = Position(log.topic_id, old.generation + 1, extent.start)
        elif old.offset < extent.start:
            gaps.append(f"{name} lost offsets {old.offset} to {extent.start - 1} before they were read")
            positions[partition] = msgspec.structs.replace(old, offset=extent.start)
    return positions, gaps
