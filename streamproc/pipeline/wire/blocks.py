"""Blocks carry decoded points from route to the shard that owns them. Route may repeat itself; a shard may not."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.messages import Batch, concatenate_columns
from streamproc.errors import UserError
from streamproc.kernels.arrays import Int32s, Ints
from streamproc.pipeline.kafka.transactions import Write
from streamproc.pipeline.wire.chunks import PAYLOAD_BYTES

_FIXED_ROW_BYTES = 56  # a row's entries in all arrays but the vectors and the texts' data
_FIXED_CAPTION_BYTES = 9
_FIXED_GROUP_BYTES = 8


class Block(msgspec.Struct, frozen=True):
    """Rows of one source are in log order. Generation, offset and rank order them for good."""

    batch: Batch  # with vectors from `Space.narrow`
    generations: Int32s
    offsets: Ints
    ranks: Int32s  # a point's place in its record
    epoch: int = 0

    @classmethod
    def of_records(cls, batch: Batch, generation: int, offsets: Ints) -> "Block":
        """From all rows of some records of one partition."""
        ranks = np.arange(len(offsets)) - np.searchsorted(offsets, offsets)
        return cls(batch, np.full(len(offsets), generation, np.int32), offsets, ranks.astype(np.int32))

    def take(self, rows: Ints) -> "Block":
        return Block(self.batch.take(rows), self.generations[rows], self.offsets[rows], self.ranks[rows])


class Mark(NamedTuple):
    """The last row that a shard took from a source."""

    generation: int
    offset: int
    rank: int


def to_shards(parts: Sequence[Block], topic: str, shards: int, epoch: int = 0) -> list[Write]:
    """Deal the rows out to their owners, in records of bounded size."""
    if not parts:
        return []
    whole = parts[0] if len(parts) == 1 else _concatenate(parts)
    batch = whole.batch
    owners = batch.ids.partitions(shards).astype(np.uint8)
    order = np.argsort(owners, kind="stable")
    sizes = batch.ids.lengths() + batch.kept.lengths() + _FIXED_ROW_BYTES + batch.vectors[:1].nbytes
    sizes += batch.captions.lengths() + _FIXED_CAPTION_BYTES if batch.captions else 0
    sizes += batch.groups.lengths() + _FIXED_GROUP_BYTES if batch.groups else 0
    sizes += 0 if batch.partial is None else batch.partial.itemsize
    writes = []
    for shard, rows in enumerate(np.split(order, np.cumsum(np.bincount(owners))[:-1])):
        if len(rows):
            blocks = (whole.take(rows[start:stop]) for start, stop in pairwise(_cuts(sizes[rows])))
            values = [codec.encode(msgspec.structs.replace(block, epoch=epoch)) for block in blocks]
            writes.append(Write(topic, shard, [None] * len(values), values))
    return writes


def unseen_rows(value: bytes, marks: dict[int, Mark], epoch: int = 0) -> Block:
    """The rows of a block that lie past their source's mark. Moves the marks."""
    block = codec.decode(value, Block)
    if is_outdated(block.epoch, epoch):  # deletes that were read under settings since corrected
        return block.take(np.zeros(0, np.int64))
    unseen = np.ones(len(block.batch), np.bool_)
    for source in np.flatnonzero(np.bincount(block.batch.sources)).tolist():
        rows = np.flatnonzero(block.batch.sources == source)
        first, last = (_mark(block, row) for row in rows[[0, -1]].tolist())
        mark = marks.get(source)
        if mark is not None and first <= mark:
            unseen[rows] = [_mark(block, row) > mark for row in rows.tolist()]
        marks[source] = max(last, mark or last)
    return block if unseen.all() else block.take(np.flatnonzero(unseen))


def is_outdated(written_in: int, epoch: int) -> bool:
    """Whether something is of an epoch before this worker's. Raises UserError if it is of a later one."""
    if written_in > epoch:
        raise UserError("a newer worker started the app over with other settings, so this one stops")
    return written_in < epoch


def _mark(block: Block, row: int) -> Mark:
    return Mark(int(block.generations[row]), int(block.offsets[row]), int(block.ranks[row]))


def _cuts(sizes: Ints) -> list[int]:
    totals = np.cumsum(sizes)
    cuts, used = [0], 0
    while cuts[-1] < len(sizes):
        cuts.append(int(np.searchsorted(totals, used + PAYLOAD_BYTES, side="right")))
        used = totals[cuts[-1] - 1]
    return cuts


def _concatenate(parts: Sequence[Block]) -> Block:
    return Block(
        Batch(*concatenate_columns([part.batch for part in parts])),
        np.concatenate([part.generations for part in parts]),
        np.concatenate([part.offsets for part in parts]),
        np.concatenate([part.ranks for part in parts]),
    )
