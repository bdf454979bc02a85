"""When rounds happen."""

import pytest

from streamproc.engine.merge import coordinator
from streamproc.engine.messages import deletes
from streamproc.engine.settings import leaf_bytes
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.schedule import Schedule
from tests.pipeline.tasks.support import Wired, blobs, config_with


def report(wired, *shards):
    for shard in shards:
        wired.checkpoint(wired.shards[shard])


def has_round(wired, now):
    is_due = wired.merge.due(now)
    if is_due:
        wired.deliver(wired.merge.writes(wired.merge.merge(now), now, 0))
    return is_due


def test_there_is_no_model_before_the_first_point():
    wired = Wired(config_with(shards=2))
    wired.settle()
    assert wired.merge.coordinator.version == 0


def test_a_round_starts_when_all_have_reported_or_on_a_timeout():
    wired = Wired(config_with(shards=2))
    wired.feed(blobs(range(100)))
    wired.settle()
    wired.now += 10
    wired.feed(blobs(range(100)))
    report(wired, 0, 1)
    assert has_round(wired, wired.now)

    wired.now += 10
    wired.feed(blobs(range(100, 200)))
    report(wired, 0)
    assert not wired.merge.due(wired.now + 0.9)
    assert has_round(wired, wired.now + 1.1)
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
    assert has_round(wired, wired.now)


def test_a_slow_round_holds_back_the_next_model_but_not_the_sizes():
    wired = Wired(config_with())
    wired.feed(blobs(range(100)))
    wired.turn()
    wired.now += 10
    wired.merge.rest(wired.now, busy=0.2)
    report(wired, 0)
    assert has_round(wired, wired.now)

    wired.now += 2
    wired.feed(blobs(range(100, 200)))
    report(wired, 0)
    assert not wired.merge.due(wired.now + 1.7) and wired.merge.due(wired.now + 1.9)


@pytest.mark.parametrize(("busy", "period"), [(0.01, 0.31), (0.5, 4), (0.9, 4.95), (3, 16.5)])
def test_merging_takes_under_a_fifth_of_the_time_and_comes_within_5_seconds_if_it_can(busy, period):
    schedule = Schedule()
    schedule.rest({"": busy}, busy)
    assert [list(schedule.turns({"": 1}, period + late, lambda _: True)) for late in (-0.001, 0.001)] == [[], [""]]


def test_the_summaries_of_other_workers_shards_count_as_memory(monkeypatch):
    monkeypatch.setattr(coordinator, "FIXED_COPY_BYTES", 0)
    wired = Wired(config_with(shards=4))
    wired.feed(points := blobs(range(400)))
    wired.settle()
    cells = sum(len(task.shard.summary().cells.uids) for task in wired.shards)
    quarter = cells * leaf_bytes(2) // 4
    assert quarter and [wired.merge.foreign_bytes(owned) for owned in (4, 3, 1)] == [0, quarter, 3 * quarter]

    wired.feed(deletes(points.ids, 2))
    wired.settle()
    assert wired.merge.foreign_bytes(1) == 0


def test_a_full_merge_holds_up_no_cheap_one_but_two_in_a_row_take_both_their_rests():
    def next_turn(start):
        return next(now for now in range(start, 1000) if list(schedule.turns({"": 1}, now, lambda _: True)))

    schedule = Schedule()
    schedule.rest({"": 20}, 20, surveyed={""})
    assert next_turn(20) == 24
    schedule.rest({"": 0.5}, 24.5)
    assert next_turn(25) == 28
    schedule.rest({"": 20}, 48, surveyed={""})
    assert next_turn(48) == 2 * 20 * 5.5
