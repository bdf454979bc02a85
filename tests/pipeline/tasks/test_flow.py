"""Back-pressure, lag, and how a shard with no memory left makes room."""

import numpy as np

from streamproc.engine.messages import deletes
from streamproc.engine.settings import Settings
from streamproc.engine.texts import Texts
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.fetch import Decoded
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.flow_control import MAX_BYTES_AHEAD, MIN_BYTES_AHEAD, Credit, SentBlock, Watermarks
from streamproc.pipeline.tasks.lookahead import LookAhead
from streamproc.pipeline.tasks.positions import InputLog, Position
from streamproc.pipeline.tasks.shard import MAX_LABELS_WITH_FIELDS
from tests.pipeline.tasks.support import Wired, blobs, config_with

BLOCK = MIN_BYTES_AHEAD // 4


def test_a_router_is_ahead_of_a_shard_by_no_more_than_its_pace_earns():
    credit, sent = Credit(shards=2), 0

    def send_all(taken, now):
        nonlocal sent
        while credit.is_left({0: 10**6, 1: taken}, now):
            credit.spend([SentBlock(1, sent, BLOCK)])
            sent += 1
        return sent - taken

    assert send_all(0, now=0) == send_all(0, now=100) == 4
    assert [send_all(sent, now=101) for _ in range(6)] == [8, 16, 32, 64, 64, 64]
    assert 64 * BLOCK == MAX_BYTES_AHEAD // 2
    credit.is_left({1: sent}, 300)
    assert send_all(sent, now=302) == 4


def test_input_counts_as_labelled_only_once_every_shard_has_labelled_its_blocks():
    def at(offset):
        return {0: Position("id", 0, offset)}

    watermarks = Watermarks(at(100), {0: 5, 1: 3})
    watermarks.add(at(200), [SentBlock(0, 5, 1), SentBlock(1, 7, 1)])
    watermarks.add(at(300), [SentBlock(0, 6, 1)])
    assert watermarks.labelled({0: 7, 1: 2}) == {}
    assert watermarks.labelled({0: 7, 1: 7}) == at(100)
    assert watermarks.labelled({0: 6, 1: 8}) == at(200)
    assert watermarks.labelled({0: 7, 1: 8}) == at(300)


def test_blocks_count_as_labelled_only_with_their_last_label():
    wired = Wired(WorkerConfig("app", Layout(2, keep=("tag",)), Settings()))
    wired.feed(blobs(range(25_000)))
    published = 0
    for checkpoint in wired.settle():
        published += len(checkpoint.labels)
        assert (checkpoint.progress.labelled > 0) == (published >= 25_000)
    assert checkpoint.progress.labelled == checkpoint.progress.next_block


def test_with_kept_fields_a_shard_takes_in_no_more_than_it_can_label():
    wired, fed = Wired(WorkerConfig("app", Layout(2, keep=("tag",)), Settings(max_points=20_000))), 0
    wired.feed(blobs(range(100)))
    wired.settle()
    [task] = wired.shards
    for _ in range(12):
        while not task.needs_checkpoint:
            wired.feed(blobs(range(fed, fed := fed + 6000)))
        wired.turn(merge=False)
        assert task.shard.backlog < MAX_LABELS_WITH_FIELDS
    assert fed > 30_000


def test_looking_ahead_takes_only_deletes_that_still_wait_and_goes_back_for_those_it_passed():
    wired, log = Wired(config_with()), InputLog("points", "id", {0: range(5)})
    [task] = wired.shards
    gone = [deletes(Texts.from_strings([name]), 2) for name in "12"]
    records = [gone[0], blobs([1]), blobs([2]), blobs([3]), gone[1]]

    def look():
        for offset in range(look_ahead.begin(log, {})[0].offset, 5):
            look_ahead.show(0, Decoded(records[offset], np.array([offset]), []))
            look_ahead.reached = {0: Position("id", 0, offset + 1)}
        return task.shard.points

    wired.feed(records[0])
    wired.feed(records[1])
    look_ahead = LookAhead(wired.shards, 1)
    assert look() == 1 and look_ahead.at_end and not look_ahead.must_go_back
    wired.feed(records[2])
    assert look_ahead.must_go_back and look() == 1 and not look_ahead.must_go_back
    wired.feed(records[3])
    wired.feed(records[4])
    assert task.shard.points == 2
    assert task.shard.intake.unknown_tombstones == 1  # the very first record
