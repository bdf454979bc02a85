"""Ended clusters are remembered, and come back under their ids and names."""

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine.merge import constants
from streamproc.engine.merge.merger import Merger
from tests.engine.late import Late, Prompt
from tests.engine.streams import Scene, blob, mixture, names, topics


def told(events):
    return [(event.type, event.cluster, event.parents) for event in events]


def named(model):
    return {cluster: record.name for cluster, record in model.clusters.items()}


def test_a_cluster_that_died_returns_with_its_name(driver, rng, shards):
    scene = Scene(driver, shards=shards)
    scene.add(a=blob(rng, 0), b=blob(rng, 30), timestamps=1000)
    b = scene.cluster_of("b")
    scene.model.rename(b, "B")
    last = scene.model.clusters[b]
    scene.remove("b")
    [ended] = scene.model.ended.values()
    assert (ended.id, ended.name, ended.merged_into) == (b, "B", None) and abs(ended.centroid[0] - 30) < 1
    assert told(scene.add(wide=blob(rng, [40, 90]), timestamps=2000).events) == [("born", 2, [])]
    [event] = scene.add(again=blob(rng, 30, 40), timestamps=3000).events
    assert (event.type, event.cluster, event.name) == ("returned", b, "B") and not scene.model.ended
    assert scene.model.clusters[b].first_seen == last.first_seen


def test_a_far_tighter_group_in_its_place_is_another_cluster(rng):
    scene = Scene()
    scene.add(a=blob(rng, 0), b=blob(rng, 30))
    scene.remove("b")
    assert told(scene.add(tight=blob(rng, 30, 100, 0.05)).events) == [("born", 2, [])]


def test_an_id_passes_to_no_other_topic_when_the_window_jumps(rng):
    model, kinds = StreamClusterer(metric="cosine", window=10), []
    first, second = topics(rng, 1, 300), topics(rng, 1, 150)
    for step, points in enumerate([first[:150], second, first[150:]]):
        model.upsert(names(f"{step}-", 150), points, 100 * step)
        kinds.append(sorted((event.type, event.cluster) for event in model.refresh().events))
    assert kinds[1:] == [[("born", 1), ("died", 0)], [("died", 1), ("returned", 0)]]


def test_the_name_goes_with_what_was_named_and_not_with_the_largest_part(driver, rng):
    scene = Scene(driver)
    scene.add(a=blob(rng, 0), far=blob(rng, 100))
    a = scene.cluster_of("a")
    scene.model.rename(a, "A")
    scene.add(more=blob(rng, 12, 500), filling=np.c_[rng.uniform(0, 12, 3000), rng.normal(size=3000)])
    assert scene.cluster_of("more") == a
    scene.remove("filling")
    assert scene.cluster_of("a") == a != scene.cluster_of("more") and named(scene.model)[a] == "A"


@pytest.mark.parametrize("driver", [Prompt, Late])
@pytest.mark.parametrize(("path", "same_ids"), [((14, 0, 14), False), ((14, 0, -14), True)])
def test_two_that_run_together_part_under_their_own_ids(driver, path, same_ids):
    rng, model, events = np.random.default_rng(0), driver(max_points=400), []
    for step, gap in enumerate(np.interp(range(46), [3, 18, 25, 40], [path[0], path[1], path[1], path[2]])):
        ids = names("p", 400, 0 if same_ids else 400 * step)
        model.upsert(ids, np.r_[blob(rng, -gap / 2), blob(rng, gap / 2)])
        events += model.round().events
        if step == 0:
            model.refresh()
            own = [int(np.median(half)) for half in np.split(model.labels(ids), 2)]
            model.rename(own[0], "left"), model.rename(own[1], "right")
    events += model.refresh().events
    assert [event.type for event in events if event.type != "born"] == ["merged", "returned"]
    assert [named(model)[int(np.median(half))] for half in np.split(model.labels(ids), 2)] == ["left", "right"]


@pytest.mark.parametrize("dimensions", [2, 16])
def test_a_named_cluster_that_moves_keeps_its_name_and_returns_where_it_ended(dimensions):
    rng, model = np.random.default_rng(0), StreamClusterer(max_points=300)
    still, place = np.full(dimensions, -20.0), np.zeros(dimensions)
    for step in range(25):
        place[0] = 0.8 * step
        model.upsert(names("p", 300, 300 * step), np.r_[blob(rng, still, 100), blob(rng, place)])
        events = model.refresh().events
        assert not (step and events)
        if not step:
            model.rename(0, "moving")
    model.delete(names("p", 200, 300 * step + 100))
    assert told(model.refresh().events) == [("died", 0, [])]
    model.upsert(names("q", 200), blob(rng, place))
    assert told(model.refresh().events) == [("returned", 0, [])]


CHANGES = [
    {"n_clusters": 3},
    {"n_clusters": 30},
    {"detail": 0.05},
    {"detail": 4},
    {"min_cluster_size": 400},
    {"outlier_sensitivity": 6},
    {"max_gap": 0.3},
    {"merge": "fuzzy", "max_gap": 3},
]


@pytest.mark.parametrize(("driver", "is_live"), [(Prompt, False), (Prompt, True), (Late, True)])
def test_any_setting_changed_and_changed_back_returns_every_id_and_name(driver, is_live, tmp_path):
    rng, model = np.random.default_rng(0), driver(shards=2)
    centres, ids = [(6 * x, 6 * y) for x in range(4) for y in range(4)], names("p", 2400)
    model.upsert(ids, mixture(rng, centres, 2400)[0])
    model.refresh()
    for cluster in list(model.clusters)[::2]:
        model.rename(cluster, f"name {cluster}")
    before, labels, usual = named(model), model.labels(ids), model.get_params()
    for step, change in enumerate(CHANGES):
        model.set_params(**usual | change).refresh()
        assert all(name == before.get(cluster) for cluster, name in named(model).items())
        if is_live:
            model.upsert(names(f"{step}-", 100), mixture(rng, centres, 100)[0])
            model.refresh()
        if step % 3 != 1:  # which goes on to the next setting first
            model.save(tmp_path / "model")
            model = driver.load(tmp_path / "model", **usual)
            model.refresh()
            assert named(model) == before, change
            assert (model.labels(ids) == labels).mean() >= (0.95 if is_live else 1), change
    model.set_params(**usual).refresh()
    assert named(model) == before and not model._coordinator.overview.lineage.merged_into.keys() & before.keys()


def test_all_named_clusters_are_remembered_and_few_others(monkeypatch):
    monkeypatch.setattr(constants, "MOST_ENDED", 2)
    rng, scene = np.random.default_rng(0), Scene()
    scene.add(**{str(at): blob(rng, 30 * at, 100 - at) for at in range(6)})
    ids = [scene.cluster_of(str(at)) for at in range(6)]
    scene.model.rename(ids[0], "first")
    for at in range(5):
        scene.remove(str(at))
    assert scene.model.ended.keys() == {ids[0], ids[3], ids[4]}
    assert scene.model._coordinator.mergers[""]._memory.likenesses.keys() == {ids[0], *ids[3:]}


def test_a_tiny_log_cluster_leaves_only_its_template_and_returns_by_it():
    model = StreamClusterer(embedder="log")
    model.upsert(["a", "b"], ["disk 7 is full", "user 12 logged in from the console"])
    model.refresh()
    [disk] = model.labels(["a"])
    model.rename(disk, "Disks")
    model.delete(["a"]), model.refresh()
    ended = model.ended[disk]
    assert (ended.name, ended.title, ended.keywords, ended.centroid) == ("Disks", "disk <*> is full", [], None)
    assert not model._coordinator.mergers[""]._memory.likenesses
    model.upsert(["c"], ["disk 9 is full"])
    assert told(model.refresh().events) == [("returned", disk, [])] and model.clusters[disk].name == "Disks"


def test_the_stored_changes_add_up_to_the_whole_state(monkeypatch):
    rng, scene, parts, merge = np.random.default_rng(0), Scene(), [], Merger.merge

    def stored(merger, *arguments):
        result = merge(merger, *arguments)
        parts.append(merger.state(since=result if parts else None))
        (resumed := Merger(merger.settings, 2)).resume(parts)
        whole, restored = merger._memory, resumed._memory
        assert (restored.ended, restored.merged_into) == (whole.ended, whole.merged_into)
        assert (restored.likenesses.keys(), list(restored.layouts)) == (whole.likenesses.keys(), list(whole.layouts))
        return result

    monkeypatch.setattr(Merger, "merge", stored)
    scene.add(a=blob(rng, 0), b=blob(rng, 20), c=blob(rng, 100), d=blob(rng, 200))
    scene.remove("d")
    scene.model.set_params(n_clusters=2).refresh()
    scene.add(more=blob(rng, 100, 10))
    assert len(scene.model.ended) == 2
    scene.model.set_params(n_clusters=None)
    scene.add(again=blob(rng, 200))
    assert not scene.model.ended and len(parts) == 5
