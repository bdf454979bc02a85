"""When each cell's points came, over all shards, and what follows for each cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamproc.engine.messages import Summary
from streamproc.kernels.arrays import Bools, Floats, Ints, sum_by


class Seen(NamedTuple):
    """One entry a group. One with no points has infinite times."""

    first: list[float]
    last: list[float]
    recent: list[int]


class StreamActivity(NamedTuple):
    newest: float
    shard_arrivals: list[int]  # upserts that each has stored so far
    earliest: Floats  # one entry a cell, from here on
    latest: Floats
    recent: Floats
    ages: Floats  # how many upserts have come since its members did
    witnesses: Ints
    shards: Ints
    numbers: Floats  # the mean of its members' numbers among their shard's arrivals

    @classmethod
    def of(cls, summaries: Sequence[Summary]) -> "StreamActivity":
        shards = [summary.activity for summary in summaries]
        arrivals = sum(shard.arrivals for shard in shards)
        # Ids are dealt out by their hash, so every shard has about the same share of any stretch of the stream.
        ages = [(1 - shard.arrival / max(1, shard.arrivals)) * arrivals for shard in shards]
        columns = map(np.concatenate, zip(*(shard.columns for shard in shards), strict=True))
        earliest, latest, recent, numbers, witnesses = columns
        newest = max(shard.newest for shard in shards)
        owners = np.repeat(np.arange(len(shards)), [len(shard.arrival) for shard in shards])
        counts = [shard.arrivals for shard in shards]
        return cls(newest, counts, earliest, latest, recent, np.concatenate(ages), witnesses, owners, numbers)

    @property
    def arrivals(self) -> int:
        return sum(self.shard_arrivals)

    def take(self, rows: Ints) -> "StreamActivity":
        columns: list[Any] = [column[rows] for column in self[2:]]
        return StreamActivity(self.newest, self.shard_arrivals, *columns)

    def came_after(self, shard_arrivals: Sequence[int]) -> Bools:
        """Whether each cell's members came after so many upserts to its shard. All did, if those were other shards."""
        if len(shard_arrivals) != len(self.shard_arrivals):
            return np.ones(len(self.numbers), np.bool_)
        return np.asarray(self.numbers > np.array(shard_arrivals)[self.shards])

    def by_group(self, groups: Ints, count: int) -> Seen:
        rows, first, last = groups >= 0, np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(first, groups[rows], self.earliest[rows])
        np.maximum.at(last, groups[rows], self.latest[rows])
        recent = sum_by(groups[rows], self.recent[rows], count).astype(np.int64)
        return Seen(first.tolist(), last.tolist(), recent.tolist())
