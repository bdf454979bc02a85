"""When rounds happen."""

import pytest

from streamproc.pipeline.tasks.merge import MergeTask
from tests.pipeline.tasks.support import Wired, blobs, config_with


def report(wired, *shards):
    for shard in shards:
        wired.checkpoint(wired.shards[shard])


def test_there_is_no_model_before_the_first_point():
    wired = Wired(config_with(shards=2))
    wired.settle()
    assert wired.merge.merger.version == 0


def test_a_round_starts_when_all_have_reported_or_on_a_timeout():
    wired = Wired(config_with(shards=2))
    wired.feed(blobs(range(100)))
    wired.settle()
    wired.now += 10
    wired.feed(blobs(range(100)))
    report(wired, 0, 1)
    assert len(wired.merge.due(wired.now)) == 2

    wired.now += 10
    wired.feed(blobs(range(100, 200)))
    report(wired, 0)
    assert not wired.merge.due(wired.now + 0.9)
    assert len(wired.merge.due(wired.now + 1.1)) == 2
    assert not wired.merge.due(wired.now + 1000)


def test_a_new_owner_asks_for_summaries_and_waits_for_them_all():
    wired = Wired(config_with(shards=2))
    wired.feed(blobs(range(100)))
    wired.settle()
    wired.merge = MergeTask(wired.config, wired.tables[wired.config.topics.merge_state])
    wired.deliver(wired.merge.requests(wired.now)[:1])
    report(wired, 0)
    assert not wired.merge.due(wired.now + 1000) and not wired.merge.requests(wired.now + 1)

    wired.deliver(wired.merge.requests(wired.now + 31))
    report(wired, 1)
    assert len(wired.merge.due(wired.now)) == 2


def test_a_slow_round_holds_back_the_next_model_but_not_the_sizes():
    wired = Wired(config_with())
    wired.feed(blobs(range(100)))
    wired.turn()
    wired.now += 10
    wired.merge.rest(wired.now, busy=0.2)
    report(wired, 0)
    assert wired.merge.due(wired.now)

    wired.now += 2
    wired.feed(blobs(range(100, 200)))
    report(wired, 0)
    assert not wired.merge.due(wired.now + 1.7) and wired.merge.due(wired.now + 1.9)


@pytest.mark.parametrize(("busy", "period"), [(0.01, 0.31), (0.5, 4), (0.9, 4.95), (3, 16.5)])
def test_merging_takes_under_a_fifth_of_the_time_and_comes_within_5_seconds_if_it_can(busy, period):
    wired = Wired(config_with())
    wired.merge.rest(wired.now + busy, busy)
    assert wired.merge._rested_at == pytest.approx(wired.now + period)
