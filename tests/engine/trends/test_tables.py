"""Tallies and timelines, against plain counters."""

from collections import Counter

import numpy as np
import pytest

from streamproc.engine import codec
from streamproc.engine.trends.counts import final_survivors
from streamproc.engine.trends.recorder import Recorded, Recorder
from streamproc.engine.trends.tally import Tally
from streamproc.engine.trends.timeline import EXPIRED, Tiers, Timeline

SMALL = Tiers(60, (1, 15, 60, 1440), (40, 40, 40))


def plain(tally):
    return dict(zip(zip(tally.steps.tolist(), tally.labels.tolist(), strict=True), tally.counts.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_a_tally_sums_as_a_counter_does(seed):
    rng = np.random.default_rng(seed)
    steps, labels = rng.uniform(-20, 20, 3000), rng.choice([-1, 0, 1, 7, 2**31 - 2], 3000).astype(np.int32)
    counts, wanted = rng.integers(-3, 4, 3000) * 1000**seed, Counter()
    for step, label, count in zip(steps // 1, labels.tolist(), counts.tolist(), strict=True):
        wanted[step, label] += count
    halves = [Tally.of(steps[half::2], labels[half::2], counts[half::2]) for half in (0, 1)]
    for tally in Tally.of(steps, labels, counts), codec.decode(codec.encode(Tally.total(halves)), Tally):
        assert list(plain(tally).items()) == sorted(item for item in wanted.items() if item[1])


@pytest.mark.parametrize("seed", range(5))
def test_a_timeline_stays_small_and_keeps_every_point_in_its_period_through_saves(seed):
    rng, recorder, restored, points = np.random.default_rng(seed), Recorder(SMALL), Recorder(SMALL), []
    for hour in range(-100, 200):
        times = 3600 * (hour + rng.uniform(size=20) - rng.exponential(50, 20) * (rng.random(20) < 0.1))  # some are late
        labels = rng.integers(-1, 3, 20).astype(np.int32)
        recorder.add(times, labels)
        points += zip((times // 60).astype(int).tolist(), labels.tolist(), strict=True)
        whole = hour % 70 == 0 or hour == -100
        restored = Recorder(SMALL) if whole else restored
        restored.restore(recorder.save(whole))
    for timeline in recorder.timeline(), restored.timeline(), Timeline.total(SMALL, [recorder.timeline()]):
        widths = timeline.widths(SMALL, np.array([step for step, _ in points])).tolist()
        floored = ((step - step % width, label) for (step, label), width in zip(points, widths, strict=True))
        assert plain(timeline.tally) == Counter(floored)
        assert widths[-20:].count(1) > 10
        assert np.count_nonzero(timeline.widths(SMALL, timeline.tally.steps) < 1440) <= 3 * 40 + 4 * (15 + 4 + 24)


@pytest.mark.parametrize("seed", range(3))
def test_each_groups_timeline_is_as_it_would_be_alone_through_saves_and_forgetting(seed):
    rng, names = np.random.default_rng(seed), ["a", "b", "c", "d"]
    together, restored, alone = Recorder(EXPIRED), Recorder(EXPIRED), {name: Recorder(EXPIRED) for name in names}
    for hour in range(40):
        names = rng.permutation(names).tolist()  # a shard uses its numbers again
        times, labels = 3600 * (hour + rng.random(30)), rng.integers(-2, 3, 30).astype(np.int32)
        groups = rng.choice(4, 30, p=[0.7, 0.2, 0.08, 0.02])
        together.add(times, labels, groups, names)
        for number, name in enumerate(names):
            alone[name].add(times[groups == number], labels[groups == number])
        if hour % 11 == 5:
            together.forget({names[0]})
            alone[names[0]] = Recorder(EXPIRED)
        if hour % 3 == 0:
            restored.restore(codec.decode(codec.encode(together.save(whole=hour == 0)), Recorded))
    for name, own in alone.items():
        wanted = plain(own.timeline().tally)
        assert wanted == plain(together.timeline(name).tally) == plain(restored.timeline(name).tally)


def test_chains_of_merges_end_at_their_survivors():
    assert final_survivors({3: 1, 5: 3, 1: 0, 9: 8}) == {3: 0, 5: 0, 1: 0, 9: 8}
