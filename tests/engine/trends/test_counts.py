"""`model.counts`, against a plain account of the label changes."""

from collections import Counter
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine.saved import Saved
from streamproc.engine.shard import chronicle
from streamproc.engine.shard.dealing import deal
from streamproc.engine.shard.shard import Shard
from streamproc.engine.trends.counts import Counted, Lineage, Periods, Selection
from tests.engine.trends.arrivals import DAY, HOUR, START


def blobs(rng, count, places=4):
    """In pairs that lie far apart."""
    place = rng.integers(places, size=count)
    return np.c_[20 * (place % 2), 200 * (place // 2)] + rng.normal(size=(count, 2))


def table(rows):
    return Counter({(label, start): count for label, start, count in rows})


def by_start(rows):
    return Counter(start for _, start, count in rows for _ in range(count))


def days_of_points(days, start=START, places=4, **settings):
    rng, model = np.random.default_rng(0), StreamClusterer(window=2 * DAY, **settings)
    times = np.sort(rng.uniform(start, start + days * DAY, 500 * days))
    for rows in np.split(np.arange(len(times)), days):
        model.upsert(rows, blobs(rng, len(rows), places), times[rows]), model.refresh()
    return model, times


@pytest.mark.parametrize("settings", [{"window": 5 * HOUR, "shards": 3}, {"max_points": 900}], ids=str)
def test_a_point_counts_once_under_its_last_label_through_moves_deletes_expiry_and_saves(settings, tmp_path):
    rng, model, times, labels = np.random.default_rng(0), StreamClusterer(**settings), {}, {}
    for hour in range(20):
        newest = sorted(times, key=times.get)[-200:]
        moved, deleted = np.split(rng.permutation(newest)[:40], 2)
        model.delete(deleted)
        ids = [*moved, *(f"{hour} {row}" for row in range(200))]
        model.upsert(ids, blobs(rng, len(ids)), now := START + HOUR * (hour + rng.random(len(ids))))
        times = {name: time for name, time in times.items() if name not in set(deleted)} | dict(
            zip(ids, now, strict=True)
        )
        labels |= {change.id: change.cluster for change in model.refresh().changes if change.cluster is not None}
        if hour % 7 == 6:
            model.save(tmp_path / "model")
            model = StreamClusterer.load(tmp_path / "model")
    assert model.n_points < len(times) / 3
    assert table(model.counts(900)) == Counter((labels[name], time // 900 * 900) for name, time in times.items())


def test_each_group_has_its_own_outliers_and_its_counts_outlast_its_points(tmp_path):
    rng, model, wanted = np.random.default_rng(0), StreamClusterer(window=DAY, shards=3), Counter()
    for day, groups in enumerate(["ab", "cb", "de", "af"]):  # so a shard's numbers for groups are used again
        for group in groups:
            ids, vectors = [f"{group}{day} {row}" for row in range(201)], np.r_[blobs(rng, 200, 2), [[900, 900]]]
            model.upsert(ids, vectors, np.full(201, START + 2 * day * DAY), groups=[group] * 201)
        model.refresh()
        labels = dict(zip(model.ids, model.labels(model.ids).tolist(), strict=True))
        wanted.update((label, START + 2 * day * DAY, name[0]) for name, label in labels.items())
        model.refresh(), model.save(tmp_path / "model")
        model = StreamClusterer.load(tmp_path / "model") if day == 2 else model
    rows = model.counts()
    assert set(model.groups) == {"a", "f"} and wanted.total() == 8 * 201
    assert {(row.cluster, row.start, row.group): row.count for row in rows} == wanted
    assert [row.group for row in model.counts(cluster=-1)] == list("abbcdeaf")
    for group in "abz":
        assert model.counts(group=group) == [row for row in rows if row.group == group]

    saved, sources, _ = Saved.read(tmp_path / "model")  # each has given the groups' outliers keys of its own
    parts = deal([partial(shard.parts, 4000) for shard in sources], 0, 1, True)
    dealt, periods = Shard.restore(saved.settings, 2, 0, [part.data for part in parts]), Periods.of(DAY)
    assert dealt.counts(periods, Selection.of(Lineage()), published=False).rows(periods) == rows


def test_points_that_expire_before_they_have_a_label_count_as_outliers():
    rng, model = np.random.default_rng(0), StreamClusterer(window=DAY)
    times = START + np.arange(40_000) * 10.0
    model.upsert(range(40_000), blobs(rng, 40_000), times), model.refresh()
    assert by_start(model.counts(DAY)) == Counter(times // DAY * DAY)
    assert {row.cluster for row in model.counts(DAY, until=START + 3 * DAY)} == {-1}


def test_expired_counts_follow_merges():
    model, _ = days_of_points(6, shards=2)
    before, ids = model.counts(DAY), set(model.clusters)
    merges = [event for event in model.set_params(n_clusters=2).refresh().events if event.type == "merged"]
    survivors, wanted = {parent: event.cluster for event in merges for parent in event.parents}, Counter()
    for row in before:
        wanted[survivors.get(row.cluster, row.cluster), row.start] += row.count
    assert len(merges) == 2 and table(model.counts(DAY, until=START + 3 * DAY)) == +Counter(
        {key: count * (key[1] < START + 3 * DAY) for key, count in wanted.items()}
    )
    ended = min(ids - set(model.clusters))
    assert model.counts(DAY, cluster=ended) == [row for row in model.counts(DAY) if row.cluster == survivors[ended]]


def test_counts_of_one_theme_and_by_theme():
    model, _ = days_of_points(4, places=12)
    rows, wanted = model.counts(timedelta(days=1)), Counter()
    for row in rows:
        if row.cluster in model.clusters:
            wanted[model.clusters[row.cluster].theme, row.start] += row.count
    assert len(model.themes) > 1 and table(model.counts(by="theme")) == wanted
    for theme in model.themes.values():
        assert model.counts(theme=theme.id) == [row for row in rows if row.cluster in theme.clusters]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "America/Santiago"])
@pytest.mark.parametrize("start", ["2024-03-27", "2024-09-04", "2024-10-23"])
def test_days_weeks_and_hours_are_the_zones_also_when_its_clocks_change(zone, start):
    model, times = days_of_points(8, datetime.fromisoformat(f"{start}T00:00Z").timestamp())
    moments = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    hours = [moment.replace(minute=0, second=0, microsecond=0) for moment in moments]
    days = [hour.replace(hour=0, fold=0) for hour in hours]
    weeks = [day - timedelta(days=day.weekday()) for day in days]
    for every, starts in (HOUR, hours), (DAY, days), (7 * DAY, weeks):
        assert by_start(model.counts(every, time_zone=zone)) == Counter(each.timestamp() for each in starts)
    third = days[1200]
    chosen = model.counts(time_zone=zone, since=f"{third.date()}T15:00", until=f"{third.date() + timedelta(days=1)}")
    assert by_start(chosen) == {third.timestamp(): days.count(third)}


def test_old_counts_grow_coarser_keep_utc_days_exact_and_say_when_they_are_not(monkeypatch, recwarn):
    monkeypatch.setattr(chronicle, "EXPIRED", chronicle.EXPIRED._replace(rows=(100, 100, 100)))
    model, times = days_of_points(10)
    assert by_start(model.counts(DAY)) == Counter(times // DAY * DAY)
    assert by_start(model.counts(HOUR, since=START + 7.5 * DAY)) == Counter(
        times[times >= START + 7.5 * DAY] // HOUR * HOUR
    )
    assert not recwarn
    for options in {"every": HOUR}, {"time_zone": "America/New_York"}:
        with pytest.warns(UserWarning, match="expired before 2024-10-"):
            assert sum(row.count for row in model.counts(**options)) == len(times)


@pytest.mark.parametrize("shards", [1, 2, 7])
def test_counts_and_arrivals_are_the_same_on_another_number_of_shards(shards, tmp_path):
    model, times = days_of_points(5, shards=3)
    model.delete(model.ids[3:])  # so that some shards get no point
    model.refresh(), model.save(tmp_path / "model")
    saved, sources, coordinator = Saved.read(tmp_path / "model")
    sources = [partial(shard.parts, 4000) for shard in sources]
    dealt = [
        Shard.restore(saved.settings, 2, at, [part.data for part in deal(sources, at, shards, True)])
        for at in range(shards)
    ]
    for shard in dealt:
        shard.drain(100)
    periods, selection = Periods.of(HOUR), Selection.of(coordinator.overview.lineage if coordinator else Lineage())
    assert Counted.total([shard.counts(periods, selection) for shard in dealt]).rows(periods) == model.counts(HOUR)
    assert sum(int(shard.settled_arrivals().timeline.tally.counts.sum()) for shard in dealt) == len(times)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"every": every}, "every must be whole seconds") for every in (0, 0.5, -60, np.nan, np.inf, "day")),
        *(({"time_zone": zone}, "Europe/Berlin") for zone in ("Mars/Olympus", "../etc/passwd", "Europe", "", 2)),
        ({"since": "yesterday"}, "since must be a time"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "since must be before until"),
        ({"by": "day"}, "by must be cluster or theme"),
    ],
)
def test_bad_options_are_named(options, message):
    assert StreamClusterer().counts() == []
    with pytest.raises(ValueError, match=message):
        StreamClusterer().counts(**options)
