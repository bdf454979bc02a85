"""Merges, splits and assignments that users ask for."""

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine.merge.identify.corrections import ledger
from tests.engine.late import Late

PLACES = np.array([[0.0, 0], [30, 0], [0, 30], [60, 60]])


class Scene:
    """Points at PLACES, whose ids count up. The newest 1,200 are live."""

    def __init__(self, driver, rng, shards=4, **settings):
        self.model, self.rng, self.sent = driver(shards=shards, max_points=1200, **settings), rng, 0
        self.ids = self.renew()
        self.settle()
        self.clusters = self.found()

    def add(self, points):
        ids = np.arange(self.sent, self.sent + len(points))
        self.model.upsert(ids, points)
        self.sent += len(points)
        return ids

    def renew(self, places=(0, 1, 2, 3), count=1000):
        self.points = PLACES[np.resize(places, count)] + self.rng.normal(size=(count, 2))
        return self.add(self.points)

    def turn_over(self, places=(0, 1, 2, 3)):
        events = []
        for _ in range(4):
            self.renew(places, 400)
            events += self.model.refresh().events
        return [event.type for event in events if event.type != "spiked"]

    def settle(self):
        return [event for _ in range(2) for event in self.model.refresh().events]

    def found(self):
        return self.model.predict(PLACES).tolist()


def agreement(labels, sides):
    same = np.mean((labels == np.bincount(labels[sides] + 1).argmax() - 1) == sides)
    return same if len(set(labels.tolist()) - {-1}) == 2 else 0


def test_a_merge_outlasts_its_points_and_an_undo_gives_the_ids_back(driver):
    scene = Scene(driver, np.random.default_rng(0))
    model, (first, second, *others) = scene.model, scene.clusters
    model.rename(second, "kept")
    number = model.merge_clusters([first, second])
    assert model.corrections[number].pending
    assert [(event.type, event.cluster) for event in scene.settle()] == [("merged", second)]
    assert not model.corrections[number].pending
    assert scene.turn_over() == [] and scene.found() == [second, second, *others]
    model.undo(number)
    assert [(event.type, event.cluster) for event in scene.settle()] == [("returned", first)]
    assert scene.found() == scene.clusters and not model.corrections


def test_a_merge_holds_when_its_clusters_come_back_and_takes_no_other(driver):
    scene = Scene(driver, np.random.default_rng(1))
    scene.model.merge_clusters(scene.clusters[:2])
    scene.settle()
    scene.turn_over(places=(2, 3))
    assert sorted(scene.model.clusters) == sorted(scene.clusters[2:])
    scene.turn_over()
    first, second, *others = scene.found()
    assert first == second >= 0 and others == scene.clusters[2:]


@pytest.mark.parametrize("correction", ["split", "assign", "both sides"])
def test_a_border_with_no_valley_holds_for_later_points_until_it_is_undone(driver, correction):
    rng, model = np.random.default_rng(2), driver(shards=2, max_points=2000)
    cloud = rng.uniform(size=(5000, 2)) * [2, 1]
    model.upsert(range(2000), cloud[:2000])
    model.refresh()
    [whole], right = model.clusters, cloud[:, 0] > 1
    number = model.split_cluster(whole) if correction == "split" else model.assign(np.flatnonzero(right)[:200], "new")
    if correction == "both sides":
        model.assign(np.flatnonzero(~right)[:200], whole)
    model.refresh(), model.refresh()
    both = set(model.clusters)
    for rows in np.split(np.arange(2000, 5000), 6):
        model.upsert(rows, cloud[rows])
        model.refresh()
    live = np.array(model.ids, int)
    assert agreement(model.labels(live), right[live]) > 0.92 and set(model.clusters) == both
    assert correction == "split" or model.predict([[0.2, 0.5]]) == whole
    model.undo(number)
    assert [event.type for event in model.refresh().events] == ["merged"] and len(model.clusters) == 1


def is_split_at_the_valley(rng, shards, density):
    long, blob = rng.uniform(size=(2400, 2)) * [12, 2], rng.uniform(size=(600, 2)) * [3, 2] + [13, 0]
    bridge = rng.uniform(size=(int(200 * density), 2)) * [1, 2] + [12, 0]
    model = StreamClusterer(shards=shards, detail=0.2).fit(np.r_[long, blob, bridge])
    [whole] = model.clusters
    model.split_cluster(whole)
    model.refresh()
    return agreement(model.labels(range(3000)), np.arange(3000) >= 2400) > 0.97


@pytest.mark.parametrize(("density", "least"), [(0.3, 6), (0.5, 4)])
def test_a_split_prefers_a_valley_to_the_middle(density, least):
    """A dip to half the density is not much deeper than chance makes them, and is found only more often than not."""
    runs = [(np.random.default_rng(seed), shards) for seed in range(3) for shards in (1, 4)]
    assert sum(is_split_at_the_valley(*run, density) for run in runs) >= least


def test_a_cluster_of_few_leaves_can_be_split(rng):
    centres = 50.0 * np.c_[np.arange(900) % 30, np.arange(900) // 30]
    points = np.tile(centres, (60, 1)) + rng.uniform(size=(54_000, 2)) * [3, 1]
    model = StreamClusterer().fit(points)
    model.split_cluster(model.labels([0])[0])
    model.refresh()
    rows = np.arange(0, 54_000, 900)
    assert agreement(model.labels(rows), points[rows, 0] > 1.5) > 0.8


def test_assigned_points_stay_until_moved_and_take_only_their_neighbourhood(driver):
    scene = Scene(driver, np.random.default_rng(3))
    model, (source, target, third, _) = scene.model, scene.clusters
    chosen, places = scene.ids[:12:4], scene.points[:12:4]
    twin = scene.add(places[:1])
    model.assign(chosen, target), model.assign(twin, third)
    assert scene.settle() == []
    assert model.labels([*chosen, *twin]).tolist() == [target] * 3 + [third]
    assert model.clusters[source].size > 230
    model.upsert(chosen[:2], [places[0], PLACES[3]])
    scene.settle()
    assert model.labels(chosen).tolist() == [target, scene.clusters[3], target]
    scene.turn_over()
    assert model.predict(places[2:] + 1e-3) == target
    later = scene.add(places[2:] + 1e-3)
    scene.settle()
    assert model.labels(later) == target and scene.found()[1:] == scene.clusters[1:]


def test_points_in_heavy_leaves_are_assigned_exactly(tmp_path):
    rng, model = np.random.default_rng(4), StreamClusterer(shards=2)
    points = rng.normal(size=(60_000, 2))
    [whole] = model.fit(points).clusters
    number = model.assign([5, 6], "new")
    model.refresh()
    model.save(tmp_path / "model")
    model = StreamClusterer.load(tmp_path / "model")
    model.partial_fit(np.r_[points[5:7] + 1e-5, rng.normal(size=(60_000, 2))])
    [new] = set(model.clusters) - {whole}
    assert set(model.labels([5, 6, 60_000, 60_001])) == {new} and model.clusters[new].size < 600
    model.undo(number)
    model.refresh()
    assert list(model.clusters) == [whole] and model.clusters[whole].size > 119_000


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_delete_takes_a_point_out_of_its_corrections(driver, has_expired):
    scene = Scene(driver, np.random.default_rng(5))
    model, ids = scene.model, scene.add(places := PLACES[:1] + np.array([[0.4321, 0.1234], [-1, -1]]))
    number = model.assign(ids, scene.clusters[1])
    scene.settle(), scene.settle()
    if has_expired:
        scene.turn_over()
    if driver is Late:
        model.crash()

    def is_stored(place):
        return place.tobytes() in model._coordinator.state() + b"".join(
            part for shard in model._shards for part in shard.parts(1 << 20)
        )

    assert is_stored(places[0]) and model.corrections[number].assign == list(map(str, ids))
    model.delete(ids[:1])
    scene.settle(), scene.settle()
    assert not is_stored(places[0]) and model.corrections[number].assign == [str(ids[1])]
    later = scene.add(places)
    scene.settle()
    assert model.labels(later).tolist() == scene.clusters[:2]
    model.delete(ids[1:])
    scene.settle()
    assert not model.corrections


def test_the_later_of_two_corrections_wins(driver):
    scene = Scene(driver, np.random.default_rng(6))
    model, (first, second, third, fourth) = scene.model, scene.clusters
    model.merge_clusters([first, second]), scene.settle()
    split = model.split_cluster(scene.found()[0])
    scene.settle()
    assert scene.found() == scene.clusters
    model.undo(split), scene.settle()
    assert len(set(scene.found())) == 3

    model.split_cluster(third), scene.settle()
    halves = set(model.labels(scene.ids[2::4]).tolist()) - {-1}
    model.merge_clusters(halves), scene.settle()
    assert len(halves) == 2 and len(model.clusters) == 3

    model.assign([0], fourth)
    again = model.assign([0], scene.found()[2])
    scene.settle()
    assert model.labels([0]) == scene.found()[2]
    model.undo(again), scene.settle()
    assert model.labels([0]) == fourth


def test_points_assigned_to_a_cluster_follow_it_and_never_take_an_id_along(driver):
    scene = Scene(driver, np.random.default_rng(7))
    model, (first, second, third, _) = scene.model, scene.clusters
    most = scene.ids[::4][scene.points[::4, 0] > -0.6]
    model.assign(most, "new"), scene.settle()
    [new] = set(model.labels(most).tolist())
    assert new not in scene.clusters and model.predict([[-1.5, 0]]) == first
    model.assign([1], new), model.assign([2], second), scene.settle()
    model.rename(third, "kept"), model.merge_clusters([second, third]), scene.settle()
    assert model.labels([most[0], 1, 2]).tolist() == [new, new, third]


@pytest.mark.parametrize("settings", [{"n_clusters": 4}, {"max_gap": 3.0}, {"max_gap": 3.0, "merge": "fuzzy"}])
def test_corrections_outrank_settings(driver, settings):
    scene = Scene(driver, np.random.default_rng(8), **settings)
    model, stray = scene.model, scene.add(np.array([[200.0, -200]]))
    model.merge_clusters(scene.clusters[:3]), model.split_cluster(scene.clusters[3])
    model.assign(stray, scene.clusters[0]), scene.settle(), scene.settle()
    assert len(model.clusters) == 3 and len(set(model.labels([0, 1, 2, *stray]))) == 1
    assert scene.turn_over() == []


def test_corrections_of_clusters_that_go_before_the_next_merge_do_no_harm():
    scene = Scene(StreamClusterer, np.random.default_rng(10))
    model, (first, second, third, fourth) = scene.model, scene.clusters
    model.merge_clusters([first, second]), model.split_cluster(third), model.assign([0], fourth)
    model.delete(scene.ids[scene.ids % 4 < 3])
    scene.settle()
    assert list(model.clusters) == [fourth] and list(model.corrections) == [1, 2]
    model.delete(model.ids), model.undo(1)
    scene.settle()
    assert not model.clusters and list(model.corrections) == [2]


def test_an_assignment_holds_though_its_points_expire_before_the_next_merge():
    scene = Scene(StreamClusterer, np.random.default_rng(11))
    place = scene.points[:1]
    scene.model.assign([0], scene.clusters[1])
    scene.renew(count=1600), scene.settle()
    later = scene.add(place)
    scene.settle()
    assert "0" not in scene.model.ids and scene.model.labels(later) == scene.clusters[1]


def test_points_that_have_just_expired_are_left_out_and_deleted_ones_refused():
    model = StreamClusterer(max_points=100).fit(np.random.default_rng(0).normal(size=(110, 2)))
    model.delete([50])
    for ids in [3], [50, 60]:
        with pytest.raises(KeyError, match=f"the id '{ids[0]}'"):
            model.assign(ids, "new")
    number = model.assign([3, 60], "new")
    assert model.corrections[number].assign == ["60"]


def test_bad_corrections_are_refused_by_name(monkeypatch):
    model = StreamClusterer(min_cluster_size=5)
    for call in (lambda: model.merge_clusters([0, 1]), lambda: model.assign(["a"], 0), lambda: model.undo(1)):
        with pytest.raises(KeyError):
            call()
    model.fit(np.r_[np.random.default_rng(9).normal(size=(200, 2)), np.full((20, 2), 50.0)])
    cloud, copies = model.labels([0, 200])
    for call, error, words in [
        (lambda: model.merge_clusters([cloud, 99]), KeyError, "no live cluster has the id 99"),
        (lambda: model.merge_clusters([cloud, cloud]), ValueError, "2 to 100 different clusters, not 1"),
        (lambda: model.merge_clusters(range(101)), ValueError, "not 101"),
        (lambda: model.merge_clusters(3), ValueError, "a list of clusters"),
        (lambda: model.split_cluster(-1), KeyError, "the id -1"),
        (lambda: model.split_cluster(0.5), ValueError, "a whole number"),
        (lambda: model.split_cluster(copies), ValueError, "in one place"),
        (lambda: model.assign([0, "x", "y"], cloud), KeyError, "the id 'x', nor 1 more"),
        (lambda: model.assign([0], "old"), ValueError, "not 'old'"),
        (lambda: model.assign([], "new"), ValueError, "not 0"),
        (lambda: model.assign(range(1001), "new"), ValueError, "1,000 points, not 1,001"),
        (lambda: model.undo(7), KeyError, "the number 7"),
        (lambda: model.undo("1"), ValueError, r"a whole number, not .1. \(str\)"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not model.corrections
    model.assign([0, 1], copies)
    for limit, most, words in ("MAX_PLACES", 2, "2 places"), ("MAX_CORRECTIONS", 1, "the limit"):
        monkeypatch.setattr(ledger, limit, most)
        with pytest.raises(ValueError, match=words):
            model.assign([2], copies)
    assert list(model.corrections) == [1]


class Devices:
    """Twelve steady groups, whose hundred devices each keep reporting."""

    def __init__(self, driver=StreamClusterer, seed=0, shards=1):
        self.model, self._rng = driver(shards=shards), np.random.default_rng(seed)
        self.report(2)

    def report(self, times):
        groups, events = np.arange(1200) % 12, []
        for _ in range(times):
            self.model.upsert(range(1200), np.c_[groups % 4, groups // 4] * 15.0 + self._rng.normal(size=(1200, 2)))
            events += self.model.refresh().events
        return events

    def carve(self):
        [source] = self.model.labels([1]).tolist()
        self.model.assign([1], "new")
        self.model.refresh(), self.model.refresh()
        return source, int(self.model.labels([1])[0])


@pytest.mark.parametrize(("seed", "shards", "names"), [(0, 1, 0), (0, 1, 1), (1, 4, 1), (2, 4, 2)])
def test_an_assigned_cluster_keeps_its_id_and_its_place_as_points_pass_through(driver, seed, shards, names):
    devices = Devices(driver, seed, shards)
    model, (source, new) = devices.model, devices.carve()
    for cluster in (new, source)[:names]:
        model.rename(cluster, f"name {cluster}")
    for _ in range(12):
        assert devices.report(1) == []
        assert model.clusters[source].size > 80 and model.clusters[new].size < 20
    model.undo(1)
    model.refresh(), model.refresh()
    assert new not in model.clusters and model.clusters[source].size > 95


def test_an_assigned_cluster_outlasts_its_points_and_ends_with_its_correction(tmp_path):
    scene = Scene(StreamClusterer, np.random.default_rng(12))
    place = scene.points[:1]
    scene.model.assign([0], "new"), scene.settle()
    [new] = scene.model.labels([0]).tolist()
    scene.model.rename(new, "Watch")
    assert scene.turn_over(places=(1, 2, 3)) == ["died"]
    scene.model.save(tmp_path / "model")
    model = scene.model = StreamClusterer.load(tmp_path / "model")
    record = model.clusters[new]
    assert (record.size, record.name, record.exemplars) == (0, "Watch", [])
    assert record.centroid == pytest.approx(place[0], abs=1e-5) and model.predict(place) == new
    later = scene.add(place)
    assert scene.settle() == [] and model.labels(later) == new
    model.delete([0, *later])
    assert [(event.type, event.cluster) for event in scene.settle()] == [("died", new)]


def test_an_assigned_cluster_that_is_merged_stays_merged():
    devices = Devices()
    model, (source, new) = devices.model, devices.carve()
    model.merge_clusters([new, *model.labels([5])])
    assert [event.type for event in model.refresh().events] == ["merged"]
    assert devices.report(12) == [] and source in model.clusters


@pytest.mark.parametrize("named", ["neither", "both", "other"])
def test_an_undone_split_leaves_the_original_id_unless_only_the_other_part_is_named(named):
    devices = Devices()
    model, originals = devices.model, set(devices.model.clusters)
    numbers = [model.split_cluster(cluster) for cluster in sorted(originals)]
    model.refresh()
    others = set(model.clusters) - originals
    for cluster in {"neither": (), "both": originals | others, "other": others}[named]:
        model.rename(cluster, f"name {cluster}")
    devices.report(5)
    for number in numbers:
        model.undo(number)
    model.refresh()
    assert set(model.clusters) == (others if named == "other" else originals)


def test_advice_names_the_corrections_that_outrank_a_number_of_clusters():
    model = StreamClusterer(n_clusters=4).fit(
        PLACES[np.arange(400) % 4] + np.random.default_rng(0).normal(size=(400, 2))
    )
    model.merge_clusters(model.labels([0, 1]))
    model.refresh()
    assert [advice.partition(":")[0] for advice in model.advice] == [
        "corrections come before n_clusters (--clusters), and leave 3 clusters"
    ]
