"""The event `spiked`, from points."""

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine.merge.spikes import Watch, Watches, look
from streamproc.engine.trends.tally import Tally
from streamproc.engine.trends.timeline import ARRIVALS, Arrivals, Timeline
from tests.engine.trends.arrivals import HOUR, START

PLACES = np.array([[0, 0], [30, 0], [60, 0], [0, 100], [100, 100], [200, 0], [200, 200], [300, 300]])
USUAL = [40] * 7 + [0]


class Hours:
    """Feeds a model an hour at a time, with so many points at each place."""

    def __init__(self, **settings):
        self.model, self._rng, self.hour, self.sent = StreamClusterer(**settings), np.random.default_rng(0), 0, 0

    def spikes(self, hours, rates=USUAL, then=lambda ids, places: None):
        events = []
        for self.hour in range(self.hour + 1, self.hour + hours + 1):  # noqa: B020
            places = np.repeat(np.arange(len(rates)), self._rng.poisson(rates))
            ids, self.sent = self.sent + np.arange(len(places)), self.sent + len(places)
            times = START + HOUR * (self.hour + self._rng.random(len(ids)))
            self.model.upsert(ids, PLACES[places] + self._rng.normal(size=(len(ids), 2)), times)
            events += self.model.refresh().events
            then(ids, places)
        return [event for event in events if event.type == "spiked"]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"shards": 4, "window": 12 * HOUR}, {"max_points": 600}], ids=str)
def test_a_spike_is_announced_once_even_across_a_save(settings, tmp_path):
    stream, rates = Hours(**settings), [40, 40, 40, 300, 40, 40, 40]
    assert stream.spikes(24) == []
    stream.model.rename(cluster := int(stream.model.predict(PLACES[3:4])[0]), "refunds")
    [spike] = stream.spikes(1, rates)
    assert (spike.cluster, spike.name, spike.parents, spike.initial) == (cluster, "refunds", [], False)
    assert (spike.count, spike.expected, spike.seconds) == pytest.approx((300, 540 / 7, HOUR), rel=0.25)
    assert spike.start == pytest.approx(START + 25 * HOUR, abs=900)
    stream.model.save(tmp_path / "model")
    stream.model = StreamClusterer.load(tmp_path / "model")
    assert stream.spikes(2, rates) + stream.spikes(12) == []
    assert [spike.cluster for spike in stream.spikes(2, rates)] == [cluster]


def test_neither_a_merge_nor_a_split_nor_a_birth_is_a_spike():
    stream = Hours(shards=2, window=6 * HOUR)
    assert stream.spikes(24) == []
    stream.model.set_params(n_clusters=3)
    assert stream.spikes(12) == [] and max(cluster.size for cluster in stream.model.clusters.values()) > 650
    stream.model.set_params(n_clusters=None)
    assert stream.spikes(12) + stream.spikes(12, [40] * 7 + [300]) == []
    assert len(stream.model.clusters) == 8


def test_a_cluster_whose_points_are_soon_deleted_is_not_rising():
    stream, open_tickets = Hours(), []

    def resolve(ids, places):
        stream.model.delete(open_tickets)
        open_tickets[:] = ids[places == 3][5:]

    assert stream.spikes(30, then=resolve) == []


def test_the_first_model_tells_of_the_backlogs_spike_as_part_of_the_warm_up():
    rng = np.random.default_rng(0)
    places, hours = (
        np.r_[rng.integers(7, size=9000), [3] * 300],
        np.r_[rng.uniform(0, 48, 9000), rng.uniform(30, 31, 300)],
    )
    model = StreamClusterer(shards=2)
    model.upsert(range(9300), PLACES[places] + rng.normal(size=(9300, 2)), START + HOUR * hours)
    [spike] = [event for event in model.refresh().events if event.type == "spiked"]
    assert (spike.cluster, spike.initial) == (model.labels([9299])[0], True)
    assert spike.start == pytest.approx(START + 30 * HOUR, abs=900)


@pytest.mark.parametrize(("an_hour", "spikes"), [(0.4, 0), (2.5, 1)])
def test_a_cluster_that_is_born_in_a_rise_spikes_only_if_it_has_a_past(an_hour, spikes):
    stream = Hours(min_cluster_size=100)
    assert stream.spikes(30, [40] * 7 + [an_hour]) == [] and len(stream.model.clusters) == 7
    assert len(stream.spikes(1, [40] * 7 + [120]) + stream.spikes(2, [40] * 7 + [120])) == spikes
    assert len(stream.model.clusters) == 8


@pytest.mark.parametrize(("outliers_after", "spikes"), [(0, 0), (80, 1)])
def test_points_that_were_outliers_while_models_lagged_are_no_rise(outliers_after, spikes):
    def arrivals(seconds):
        counts = np.array([[80, 20, 200]] * 30 + [[outliers_after, 100, 200]] * 10)[:seconds]
        times = 1.0 * START + np.repeat(np.arange(seconds), counts.sum(axis=1))
        timeline = Timeline.of(ARRIVALS, Tally.of(times, np.repeat(np.tile([-1, 0, 1], seconds), counts.ravel()), 1))
        return [Arrivals(timeline=timeline, newest=times[-1], upserts=len(times), model=1)]

    watches = Watches(clusters={0: Watch(), 1: Watch()})
    assert not look(watches, arrivals(30), 900).spikes
    assert len(look(watches, arrivals(40), 900).spikes) == spikes


@pytest.mark.parametrize(("present", "absent"), [(1, 4), (1, 10), (3, 20)])
@pytest.mark.parametrize(("rate", "spikes"), [(100, 0), (1500, 1)])
def test_a_cluster_that_returns_spikes_only_above_the_rate_that_it_had(present, absent, rate, spikes):
    model, rng, events = StreamClusterer(window=100), np.random.default_rng(0), []
    for minute, own in enumerate([100] * present + [0] * absent + [100] * 2 + [rate] * 2 + [100] * 4):
        places = np.repeat(np.arange(7), [own] + [100] * 6)
        ids = 10_000 * minute + np.arange(len(places))
        model.upsert(ids, PLACES[places] + rng.normal(size=(len(ids), 2)), np.full(len(ids), START + 60 * minute))
        events += [event.type for event in model.refresh().events]
    assert (events.count("returned"), events.count("spiked")) == (1, spikes)


def test_a_spike_is_a_share_of_its_own_group_as_if_that_were_alone():
    rng, together, alone, found = np.random.default_rng(0), StreamClusterer(shards=2), StreamClusterer(shards=2), {}
    for hour in range(20):
        # When the small group spikes, the large one floods, which would hide it. Later the flood alone is no spike.
        rates = {"small": [20, 150 if hour == 14 else 20, 20, 20], "large": [3000 if hour in (14, 18) else 100] * 3}
        for group, own in rates.items():
            places = np.repeat(np.arange(len(own)), rng.poisson(own))
            ids = [f"{group} {hour} {row}" for row in range(len(places))]
            points = ids, PLACES[places] + rng.normal(size=(len(ids), 2)), START + HOUR * (hour + rng.random(len(ids)))
            together.upsert(*points, groups=[group] * len(ids))
            if group == "small":
                alone.upsert(*points)
        for model in together, alone:
            found.setdefault(model, []).extend(event for event in model.refresh().events if event.type == "spiked")
    [spike], [wanted] = found[together], found[alone]
    assert (spike.group, spike.cluster) == ("small", together.predict(PLACES[1:2], groups=["small"])[0])
    assert (spike.count, spike.expected, spike.start) == (wanted.count, wanted.expected, wanted.start)
