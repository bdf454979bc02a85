"""A merge that visits only what changed, against one that visits everything."""

from collections import Counter

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine.merge import constants, merger
from streamproc.engine.merge.buckets import Buckets
from streamproc.engine.merge.merger import Merger
from streamproc.engine.merge.pool import pool
from streamproc.kernels.neighbours import nearest_neighbours
from tests.engine.crowds import Crowd, full_merges, scattered
from tests.engine.streams import agreement

CLUSTERS = 800


@pytest.fixture
def visits(monkeypatch):
    """The points that each merge clusters."""
    points = []

    def counted(cells, *others):
        points.append(cells.weights.sum())
        return pool(cells, *others)

    monkeypatch.setattr(merger, "pool", counted)
    return points


def cluster_of(model, crowd, blob):
    return Counter(model.labels(np.flatnonzero(crowd.homes == blob)).tolist()).most_common(1)[0][0]


def assert_consistent(model, ids):
    sizes = Counter(model.labels(ids).tolist())
    assert sizes.pop(-1, 0) == model._coordinator.statistics.outliers
    assert sizes == {cluster: record.size for cluster, record in model.clusters.items() if record.size}
    assert sorted(sizes) == sorted(cluster for theme in model.themes.values() for cluster in theme.clusters)
    assert set(model.details(ids).nearest.tolist()) <= sizes.keys()


@pytest.mark.slow
@pytest.mark.parametrize(("dimensions", "shards"), [(2, 1), (12, 4)])
def test_it_finds_what_full_merges_find(rng, visits, dimensions, shards):
    ours, full = StreamClusterer(shards=shards), StreamClusterer(shards=shards)
    crowd = Crowd(rng, scattered(rng, CLUSTERS, dimensions), ours, full)
    ours.refresh(), full.refresh()
    named = {blob: cluster_of(ours, crowd, blob) for blob in crowd.plain[::10]}
    for blob, cluster in named.items():
        ours.rename(cluster, f"blob {blob}")
    events, full_events, shares = Counter(), Counter(), []
    for _ in range(10):
        crowd.change(0.01)
        events.update(event.type for event in ours.refresh().events)
        shares.append(visits[-1] / len(crowd.ids))
        with full_merges():
            full_events.update(event.type for event in full.refresh().events)
        assert visits[-1] == len(crowd.ids)
        assert agreement(ours.labels(crowd.ids), full.labels(crowd.ids)) > 0.99
        assert_consistent(ours, crowd.ids)

    assert np.median(shares) < 0.1
    assert events["born"] == events["died"] == 10
    for kinds in ["merged"], ["split", "returned"]:
        own, wanted = (sum(counts[kind] for kind in kinds) for counts in (events, full_events))
        assert own == pytest.approx(wanted, abs=1) and wanted > 1
    for blob in named.keys() & set(crowd.plain):
        assert ours.clusters[cluster_of(ours, crowd, blob)].name == f"blob {blob}"
    assert np.median(np.abs(ours.details(crowd.ids).score - full.details(crowd.ids).score)) < 0.02
    assert ours._coordinator.statistics.cq == pytest.approx(full._coordinator.statistics.cq, rel=0.05)


def test_clusters_that_touch_are_not_disturbed_by_a_change_beside_them(rng, visits):
    model = StreamClusterer()
    crowd = Crowd(rng, 7 * np.argwhere(np.ones((30, 30))), model)
    model.refresh()
    ids, before = crowd.ids, model.labels(crowd.ids)
    for _ in range(10):
        crowd.feed(rng.choice(crowd.plain, 9), 5)
        model.refresh()
        assert visits[-1] < len(ids) / 5
    assert np.mean(model.labels(ids) == before) > 0.999


def test_corrections_hold_and_their_clusters_are_visited(rng, visits):
    model = StreamClusterer()
    crowd = Crowd(rng, scattered(rng, CLUSTERS, 2), model)
    model.refresh()
    first, second, source, target = blobs = crowd.plain[:4]
    crowd.plain = crowd.plain[4:]
    point = int(np.flatnonzero(crowd.homes == source)[0])
    model.merge_clusters([cluster_of(model, crowd, first), cluster_of(model, crowd, second)])
    model.assign([point], cluster_of(model, crowd, target))
    model.refresh(), model.refresh()
    for blob in blobs:
        crowd.change(0.01)
        crowd.feed([blob], 5)
        model.refresh()
        assert cluster_of(model, crowd, first) == cluster_of(model, crowd, second)
        assert model.labels([point])[0] == cluster_of(model, crowd, target) != cluster_of(model, crowd, source)
        assert_consistent(model, crowd.ids)
    assert visits[-1] < len(crowd.ids) / 10


def test_a_new_cluster_gets_keywords_a_theme_and_a_title_of_its_own(rng, visits):
    model, centres, homes = StreamClusterer(), scattered(rng, CLUSTERS + 1, 2), np.arange(20 * CLUSTERS) % CLUSTERS
    texts = [f"ticket about item{home} now" for home in homes]
    model.upsert(np.arange(len(homes)), centres[homes] + rng.normal(size=(len(homes), 2)), texts=texts)
    model.refresh()
    before = dict(model.clusters)
    model.upsert(len(homes) + np.arange(20), centres[-1] + rng.normal(size=(20, 2)), texts=[texts[0]] * 20)
    (birth,) = model.refresh().events
    assert visits[-1] < len(homes) / 10
    record = model.clusters[birth.cluster]
    nearest = min(before.values(), key=lambda each: np.linalg.norm(each.centroid - centres[-1]))
    assert record.keywords == ["item0"]
    assert record.title not in {each.title for each in before.values()}
    assert (record.theme, record.theme_title) == (nearest.theme, nearest.theme_title)
    assert model.clusters == before | {record.id: record}


def test_norms_are_measured_again_once_half_of_the_points_are_new(rng, visits, monkeypatch):
    monkeypatch.setattr(constants, "LARGEST_SCOPE", 1.0)  # which is the other cause of a full merge
    model = StreamClusterer()
    crowd = Crowd(rng, scattered(rng, CLUSTERS, 2), model)
    model.refresh()
    for is_full in False, True, False:
        crowd.feed([5], 24 * CLUSTERS)
        model.refresh()
        assert (visits[-1] == len(crowd.ids)) == is_full


def test_the_stored_changes_add_up_to_the_whole_state(rng, monkeypatch):
    model, parts, merge = StreamClusterer(), [], Merger.merge

    def stored(self, *arguments):
        result = merge(self, *arguments)
        parts.append(self.state(since=result if parts else None))
        return result

    monkeypatch.setattr(Merger, "merge", stored)
    crowd = Crowd(rng, scattered(rng, CLUSTERS, 2), model)
    for _ in range(6):
        model.refresh()
        crowd.change(0.01)
    own = model._coordinator.mergers[""]
    (restored := Merger(own.settings, 2)).resume(parts)
    assert (restored.clusters, restored.ended) == (own.clusters, own.ended)
    assert restored._memory.formed == own._memory.formed
    assert restored.last_model(0).successors == own.last_model(0).successors
    assert len(parts[-1]) < len(own.state()) / 5


def test_buckets_find_the_nearest_of_some_cells(rng):
    means, places, among = rng.normal(size=(5000, 3)), rng.normal(size=(200, 3)), np.arange(0, 5000, 2)
    rows, distances = Buckets.of(means).around(places, means, among, 8)
    assert np.mean(rows == among[nearest_neighbours(places, means[among], 8)[0]]) > 0.98
    assert distances == pytest.approx(np.square(means[rows] - places[:, None]).sum(axis=2))
