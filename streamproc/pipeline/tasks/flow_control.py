"""Blocks on their way from one router to the shards: whether more may follow, and which input is labelled."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamproc.pipeline.tasks.positions import Position

MIN_BYTES_AHEAD = 1 << 20  # of one shard
MAX_BYTES_AHEAD = 32 << 20  # of all shards together
_PACE_SECONDS = 1.0
_WATERMARKS = 4096  # each implies those before it, so dropping old ones only makes lag fall in larger steps


class SentBlock(NamedTuple):
    """A block that the broker has."""

    shard: int
    offset: int
    nbytes: int


class Credit:
    """A router may be ahead of a shard by a little, plus what the shard took of its blocks in the last second."""

    def __init__(self, shards: int) -> None:
        self._most = max(MIN_BYTES_AHEAD, MAX_BYTES_AHEAD // shards)
        self._waiting: list[deque[SentBlock]] = [deque() for _ in range(shards)]
        self._taken: list[deque[tuple[float, int]]] = [deque() for _ in range(shards)]  # when, and how many bytes

    def spend(self, blocks: Sequence[SentBlock]) -> None:
        for block in blocks:
            self._waiting[block.shard].append(block)

    def is_left(self, next_blocks: Mapping[int, int], now: float) -> bool:
        """`next_blocks` has the offset that each shard is known to have reached."""
        return min(self._left(shard, next_blocks.get(shard, 0), now) for shard in range(len(self._waiting))) > 0

    def _left(self, shard: int, next_block: int, now: float) -> int:
        waiting, taken = self._waiting[shard], self._taken[shard]
        while waiting and waiting[0].offset < next_block:
            taken.append((now, waiting.popleft().nbytes))
        while taken and taken[0][0] < now - _PACE_SECONDS:
            taken.popleft()
        allowed = min(self._most, MIN_BYTES_AHEAD + sum(nbytes for _, nbytes in taken))
        return allowed - sum(block.nbytes for block in waiting)


class Watermarks:
    """Pairs of input positions and block offsets: all input below the first is in blocks below the second."""

    def __init__(self, positions: Mapping[int, Position], block_ends: Mapping[int, int]) -> None:
        self._last = dict(positions), dict(block_ends)
        self._ahead = deque([self._last], _WATERMARKS)
        self._passed: dict[int, Position] = {}

    @property
    def block_ends(self) -> Mapping[int, int]:
        return self._last[1]

    def add(self, positions: Mapping[int, Position], blocks: Sequence[SentBlock]) -> None:
        latest = dict(positions), self._last[1] | {block.shard: block.offset + 1 for block in blocks}
        if latest != self._last:
            self._last = latest
            self._ahead.append(latest)

    def labelled(self, labelled_blocks: Mapping[int, int]) -> dict[int, Position]:
        """The positions below which every point has a committed label. Empty until the first pair is passed."""
        while self._ahead and all(labelled_blocks.get(shard, 0) >= end for shard, end in self._ahead[0][1].items()):
            self._passed = self._ahead.popleft()[0]
        return self._passed
