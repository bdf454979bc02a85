"""Parts applied as their records arrive give the shard that the compacted topic gives."""

from collections import Counter
from functools import partial

import msgspec
import numpy as np
import pytest

from streamproc.engine.codec import FormatError
from streamproc.engine.shard.shard import Restorer
from streamproc.pipeline.tasks.changelog import Replay
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.wire import chunks
from tests.pipeline.tasks.support import Wired, blobs, config_with

CONFIG = config_with(shards=1)


class Logged(Wired):
    def __init__(self):
        super().__init__(CONFIG)
        self.log = []

    def deliver(self, writes):
        super().deliver(writes)
        for write in writes:
            if write.topic == CONFIG.topics.state:
                self.log += zip(write.keys, write.values, strict=True)


def written(turns):
    wired, rng = Logged(), np.random.default_rng(turns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "PAYLOAD_BYTES", 20_000)
        for _ in range(turns):
            batch = blobs(rng.integers(2000, size=600))
            wired.feed(msgspec.structs.replace(batch, deleted=rng.random(600) < 0.2))
            wired.turn()
    return wired


@pytest.fixture(scope="module")
def wired():
    wired = written(40)
    assert b"0/part/10/0" not in wired.tables[CONFIG.topics.state]
    return wired


def replayed(log):
    """The restored task, and the most bytes that the entries ever held."""
    entries, most, replay = {}, 0, Replay(0, partial(Restorer, CONFIG.settings, 2, 0))
    for key, value in log:
        entries.pop(key, None)
        entries |= {} if value is None else {key: value}
        replay.note(entries, key)
        most = max(most, sum(map(len, entries.values())))
    return ShardTask(CONFIG, 0, entries, replay.restorer(entries)), most


def assert_restores(log, wired):
    task, most = replayed(log)
    plain = ShardTask(CONFIG, 0, dict(wired.tables[CONFIG.topics.state]))
    assert task.shard.points == wired.shards[0].shard.points > 0
    assert list(task.shard.parts(1 << 20)) == list(plain.shard.parts(1 << 20))
    assert task.changelog._chunk_counts == plain.changelog._chunk_counts
    return most


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_any_stage_of_compaction_restores_the_same_shard(wired, share):
    rng, last = np.random.default_rng(0), {key: at for at, (key, _) in enumerate(wired.log)}
    log = [record for at, record in enumerate(wired.log) if last[record[0]] == at or rng.random() >= share]
    assert_restores(log, wired)


def test_the_entries_hold_one_part_at_a_time(wired):
    sizes = Counter()
    for key, value in wired.log:
        sizes[key.rpartition(b"/")[0]] += len(value or b"")
    assert assert_restores(wired.log, wired) < 1.1 * max(sizes.values())


def test_state_that_was_begun_anew_keeps_nothing_of_the_old(wired):
    anew = written(2)
    assert_restores([*wired.log, *((key, None) for key, _ in wired.log), *anew.log], anew)


def test_damage_matters_only_in_a_part_that_is_needed(wired):
    def damaged(at):
        return [(key, value[:-4] + b"oops" if key == at and value else value) for key, value in wired.log]

    assert_restores(damaged(b"0/part/10/0"), wired)
    needed = b"0/part/%d/0" % wired.shards[0].changelog._first
    with pytest.raises(FormatError, match="checksum"):
        replayed(damaged(needed))
    with pytest.raises(FormatError, match="missing"):
        replayed([record for record in wired.log if record[0] != needed])
