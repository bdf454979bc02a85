"""Compiling the engine's kernels ahead of the first point."""

import numpy as np

from streamproc.engine.intake import apply_revisions
from streamproc.engine.merger import Merger
from streamproc.engine.messages import deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.methods.arrays import Floats, is_cached
from streamproc.methods.neighbours import PRODUCTS_FROM


def is_warm() -> bool:
    """Whether an earlier run left its compiled kernels on disk."""
    return is_cached(apply_revisions)


def warm_up(merge: str = "cure") -> None:
    """Run a small stream through every stage, which compiles the kernels or loads them from the cache."""
    count, dimensions = 1500, PRODUCTS_FROM
    settings = Settings(shards=8, n_clusters=3, merge=merge, window=count)
    vectors = np.random.default_rng(0).normal(size=(count, dimensions)) + 20 * (np.arange(count) % 4)[:, None]
    ids = Texts.from_strings(list(map(str, range(count))))
    ids.partitions(settings.shards)
    shard, merger = Shard(settings, dimensions, 0, budget=32), Merger(settings, dimensions)
    shard.apply(upserts(ids, vectors, np.arange(count, dtype=np.float64)))
    shard.adopt(merger.merge([shard.summary()], 0.0).models[0])
    shard.drain(count)
    shard.apply(deletes(ids.take(np.arange(10)), dimensions))
    Shard.restore(settings, dimensions, 0, [shard.checkpoint().data]).lookup(ids)
    Merger(Settings(merge=merge), 2).merge([_flat_shard(ids, vectors).summary()], 0.0)


def _flat_shard(ids: Texts, vectors: Floats) -> Shard:
    shard = Shard(Settings(), 2, 0, budget=32)
    shard.apply(upserts(ids, vectors[:, :2]))
    return shard
