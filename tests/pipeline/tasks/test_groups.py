"""The merge of many groups: whose turn it is, what a round stores, and what a new owner or a late shard gets."""

from itertools import count

import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import Answer, deletes
from streamproc.engine.texts import Texts
from streamproc.pipeline.tasks import reporter
from streamproc.pipeline.tasks.merge import ROUND_SECONDS, MergeTask
from streamproc.pipeline.tasks.schedule import Schedule
from streamproc.pipeline.wire import chunks
from tests.pipeline.tasks.support import Wired, blobs, config_with

NAMES = ["a", "a/part/0", "é"]


def feed(wired, group, numbers):
    wired.feed(replace(blobs(numbers), groups=Texts.from_strings([group] * len(numbers))))


def tenants():
    wired = Wired(config_with(shards=2))
    for number, group in enumerate(NAMES):
        feed(wired, group, range(100 * number, 100 * number + 90))
    wired.settle()
    return wired


def merge_table(wired):
    return wired.tables[wired.config.topics.merge_state]


def test_a_round_stores_only_the_groups_that_changed_and_one_that_is_gone_leaves_nothing():
    wired = tenants()
    before = dict(merge_table(wired))
    feed(wired, "a", [1000])
    wired.settle()
    changed = {key for key, _ in before.items() ^ merge_table(wired).items()}
    assert changed > {b"0/head"} and all(key.startswith(b"0/group/a/") for key in changed - {b"0/head"})

    wired.feed(deletes(blobs([*range(90), 1000]).ids, 2))
    wired.settle()
    assert not any(key.startswith(b"0/group/a/") for key in merge_table(wired))
    assert all(sorted(task.shard.groups) == NAMES[1:] for task in wired.shards)
    running, restored = wired.merge.coordinator, MergeTask(wired.config, dict(merge_table(wired))).coordinator
    assert restored.overview.clusters == running.overview.clusters and restored.head == running.head


def test_a_new_owner_brings_back_every_predictor_and_first_one_that_is_asked_for():
    wired = tenants()
    clusters = wired.merge.coordinator.overview.clusters
    wired.merge = MergeTask(wired.config, dict(merge_table(wired)), count(step=ROUND_SECONDS).__next__)
    wired.deliver(wired.merge.requests(wired.now))
    feed(wired, NAMES[1], [1000])
    wired.merge.hurry(NAMES[2])
    for awaiting in (NAMES[:2], NAMES[:1]):
        wired.turn()
        assert list(filter(wired.merge.coordinator.overview.awaits_predictor, NAMES)) == awaiting
    wired.settle(), wired.turn()
    coordinator = wired.merge.coordinator
    found = coordinator.overview.predictor_of("a").predict(coordinator.space, np.zeros((1, 2))).cluster
    assert clusters[found[0]].group == "a" and coordinator.overview.clusters.keys() == clusters.keys()


def test_a_shard_that_misses_an_answer_is_told_again():
    wired = tenants()
    feed(wired, "new", range(1000, 1090))
    wired.feed(deletes(blobs(range(90)).ids, 2))
    wired.turn(merge=False)
    assert wired.merge.due(wired.now + 100)
    writes = wired.merge.writes(wired.merge.merge(wired.now), wired.now, 0)
    wired.deliver([write for write in writes if write.topic != wired.config.topics.models])  # compacted away
    feed(wired, NAMES[1], [2000])
    wired.settle()
    summaries = [each for task in wired.shards for each in task.shard.report(whole=True).groups.values()]
    assert sum(sum(each.published.values()) for each in summaries) == 271
    assert not any("a" in task.shard.groups for task in wired.shards)


def test_bounded_reports_reach_every_group_and_none_is_merged_twice_for_it(monkeypatch):
    wired, merged, merge = tenants(), [], Merger.merge
    monkeypatch.setattr(reporter, "MOST_GROUPS", 1)

    def noted(merger, *given):
        result = merge(merger, *given)
        merged.extend([merger.group] * bool(result.models))
        return result

    monkeypatch.setattr(Merger, "merge", noted)
    for number, group in enumerate(NAMES):
        feed(wired, group, [1000 + number])
    for _ in NAMES:
        wired.turn(merge=False)
    wired.settle()
    assert sorted(merged) == NAMES and wired.merge.coordinator.statistics.points == 273


def test_what_a_release_without_groups_left_on_the_topics_does_no_harm():
    wired = Wired(config_with())
    wired.feed(blobs(range(90)))
    wired.turn(merge=False)
    assert wired.merge.due(wired.now + 100)
    answer: Answer = wired.merge.merge(wired.now).answers[0]
    [piece] = chunks.cut(codec.encode(answer.models[0]))
    wired.shards[0].take_model(0, b"0", piece)
    assert wired.shards[0].shard.backlog == 90

    old = {"serial": 0, "summary": wired.shards[0].shard.summary(), "next_block": 1, "epoch": 0}
    wired.merge.take_summary(b"0", chunks.cut(codec.encode(old))[0], wired.now)
    assert not wired.merge.due(wired.now + 100) and wired.merge.requests(wired.now)


def test_a_small_group_does_not_wait_out_the_rest_of_a_huge_one():
    schedule, waiting = Schedule(), {"huge": 50_000, "small": 1}
    schedule.rest({"huge": 3.0, "small": 0.005}, 0)
    assert [list(schedule.turns(waiting, now, lambda _: True)) for now in (0.1, 0.5, 13)] == [[], ["small"], ["small"]]
    assert set(schedule.turns(waiting, 14, lambda _: True)) == set(waiting)


def test_no_group_waits_behind_thousands_or_for_ever():
    schedule, waiting, served = Schedule(), dict.fromkeys(map(str, range(2000)), 5), {}
    for now in range(60):
        waiting |= ({"steady": 1} if now else {}) | {f"{now}-{number}": 100 for number in range(10)}
        for group in list(schedule.turns(waiting, now, lambda _: True))[:50]:
            del waiting[group]
            schedule.served(group)
            served.setdefault(group, []).append(now)
    assert served["steady"] == list(range(1, 60)) and not waiting
