"""What keeps a shard's resident memory close to its `nbytes`."""

import mmap
import sys

import msgspec
import numpy as np
import psutil
import pytest

from streamproc.engine import codec
from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard import pages
from streamproc.engine.shard.checkpoint import PART_OVERHEAD
from streamproc.engine.shard.points import POINT, TEXT_LIVE, TEXT_USED, bytes_in_use
from streamproc.engine.shard.shard import Shard
from streamproc.engine.shard.stored import Stored
from streamproc.engine.texts import Texts


def with_kept(numbers, kept):
    ids, vectors = Texts.from_strings(list(map(str, numbers))), np.random.default_rng(0).normal(size=(len(kept), 2))
    return msgspec.structs.replace(upserts(ids, vectors), kept=Texts.from_bytes(kept))


@pytest.mark.parametrize("dtype, row", [(np.uint8, ()), (np.float64, (3,)), (POINT, ())])
@pytest.mark.parametrize("used", [0, 5, 200_001])
def test_a_moved_array_keeps_its_rows_and_has_zeros_after_them(dtype, row, used):
    array = pages.reserve((used + 7, *row), dtype)
    array.reshape(-1).view(np.uint8)[:] = np.random.default_rng(0).integers(1, 256, array.nbytes, np.uint8)
    before = array[:used].tobytes()
    longer = pages.moved(array, 2 * used + 9, used)
    assert longer.shape == (2 * used + 9, *row)
    assert longer.tobytes() == before.ljust(longer.nbytes, b"\0")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take pages back when they choose")
def test_growing_takes_no_memory_for_the_old_array_or_the_new_room():
    array = pages.reserve((40 << 20,), np.uint8)
    array[:: mmap.PAGESIZE] = 1
    before = psutil.Process().memory_info().rss
    longer = pages.moved(array, 8 * len(array), len(array))
    assert psutil.Process().memory_info().rss - before < 8 << 20
    assert longer[: len(array) : mmap.PAGESIZE].all()


def test_replaced_text_stays_a_small_share_and_live_text_stays_whole(rng):
    shard, latest = Shard(Settings(max_leaves=128), 2, 0), {}
    for _ in range(80):
        numbers = rng.integers(1000, size=50).tolist()
        kept = [rng.bytes(length) for length in rng.integers(1, 900, size=50)]
        shard.apply(with_kept(numbers, kept))
        latest |= zip(map(str, numbers), kept, strict=True)
        counters = shard._points.counters
        assert counters[TEXT_USED] - counters[TEXT_LIVE] < 0.2 * bytes_in_use(shard._points) + 50 * 900
    assert shard.lookup(Texts.from_strings(list(latest))).kept.to_bytes() == list(latest.values())


def test_a_sweep_counts_kept_fields_toward_its_length():
    shard, sizes = Shard(Settings(max_leaves=128), 2, 0), []
    shard.apply(with_kept(range(2000), [b"k" * 900] * 2000))
    shard.checkpoint()
    for turn in range(300):
        shard.apply(with_kept(range(10), [bytes([turn % 256]) * 900] * 10))
        sizes.append(len((part := shard.checkpoint()).data))
    assert part.first_needed > 0
    assert max(sizes) < 0.15 * shard.nbytes


def test_expired_points_are_stored_without_their_kept_fields():
    shard = Shard(Settings(max_points=10, shards=1), 2, 0)
    shard.apply(with_kept(range(1000), [b"k" * 900] * 1000))
    assert len(codec.decode(shard.checkpoint().data, Stored).rows.kept.data) == 10 * 900


def test_only_cells_in_use_count_and_wide_ones_count_with_their_copies():
    shard = Shard(Settings(shards=64, max_leaves=64 * 256), 4096, 0)
    assert shard.nbytes == 0
    ids, vectors = Texts.from_strings(list(map(str, range(100)))), np.random.default_rng(0).normal(size=(100, 4096))
    shard.apply(upserts(ids, vectors))
    assert shard.nbytes > 8 * vectors.nbytes
    shard.apply(deletes(ids, 4096))
    assert shard.nbytes == 0


def test_points_that_expire_together_take_few_bytes_each_and_stay_expired():
    settings = Settings(max_leaves=128)
    shard = Shard(settings, 2, 0)
    shard.apply(with_kept(range(5000), [b"kept"] * 5000))
    shard.adopt(Merger(settings, 2).merge([shard.summary()], 0).models[0])
    shard.drain(5000)
    first = shard.checkpoint().data
    shard = Shard.restore(Settings(max_leaves=128, max_points=100), 2, 0, [first])
    shard.apply(with_kept(range(5000, 5200), [b"kept"] * 200))
    second = shard.checkpoint().data
    assert len(second) < 12 * 5000 + 20_000 + PART_OVERHEAD

    restored = Shard.restore(settings, 2, 0, [first, second])
    assert restored.points == 100
    assert {change.id for change in restored.drain(10_000) if change.cluster is None} == set(map(str, range(5000)))
