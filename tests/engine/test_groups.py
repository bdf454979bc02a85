"""Groups in Python: each is clustered as if it were alone."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from streamproc import StreamClusterer
from streamproc.engine import corrections
from streamproc.engine.merge.identify.corrections import ledger
from streamproc.engine.merge.merger import Merger

CORNERS = np.array([(0, 0), (14, 0), (0, 14)], float)
LATTICE = 14.0 * np.array([(x + 10 * (x // 2), y) for x in range(4) for y in range(3)])


def blobs(group, count, scale=1.0, centres=CORNERS, seed=0):
    """Ids and points, which go round the centres."""
    points = np.random.default_rng(seed).normal(size=(count, 2)) + centres[np.arange(count) % len(centres)]
    return [f"{group}{number}" for number in range(count)], scale * points


def tenants(names="ab", **settings):
    model = StreamClusterer(**settings)
    for name in names:
        model.upsert(*blobs(name, 150), groups=name)
    model.refresh()
    return model


def clusters_of(model, group):
    return [record.id for record in model.clusters.values() if record.group == group]


def numbered(records):
    """Each id's place among the ids, which is the id that it has in a model of its own."""
    return {number: place for place, number in enumerate(sorted(records))} | {-1: -1, None: None}


@pytest.mark.parametrize("shards", [1, 3])
def test_a_group_has_the_result_that_its_points_have_alone(shards):
    streams = {
        "huge": blobs("huge", 6000, 300.0),
        "themed": blobs("themed", 600, 1.0, LATTICE, seed=1),
        "tiny": blobs("tiny", 60, 0.01, seed=2),
    }
    together, alone = StreamClusterer(shards=shards), {name: StreamClusterer(shards=shards) for name in streams}
    events = {name: [] for name in (None, *streams)}
    for third in range(3):
        parts = []
        for name, (ids, points) in streams.items():
            rows = np.arange(len(ids)).reshape(3, -1)[third]
            parts.append((np.array(ids)[rows], points[rows], 60.0 * rows, np.full(len(rows), name), rows / len(ids)))
            alone[name].upsert(*parts[-1][:3])
            events[name] += alone[name].refresh().events
        *columns, turns = map(np.concatenate, zip(*parts, strict=True))
        *mixed, groups = (column[np.argsort(turns, kind="stable")] for column in columns)
        together.upsert(*mixed, groups=groups)
        events[None] += together.refresh().events

    assert [theme.group for theme in together.themes.values()] == ["themed"] * len(alone["themed"].themes) != []
    for name, (ids, points) in streams.items():
        own = [event for event in events[None] if event.group == name]
        places, model = numbered({event.cluster for event in own}), alone[name]
        assert [(at.type, places[at.cluster], at.size, at.initial) for at in own] == [
            (at.type, at.cluster, at.size, at.initial) for at in events[name]
        ]
        assert list(map(places.get, together.labels(ids).tolist())) == model.labels(ids).tolist()
        assert together.details(ids).score == pytest.approx(model.details(ids).score)
        assert together.details(ids).groups.to_strings() == [name] * len(ids)
        records = [replace(together.clusters[at], id=places[at], group=None) for at in clusters_of(together, name)]
        assert records == list(model.clusters.values())
        probes = points[:40] * 1.2
        assert list(map(places.get, together.predict(probes, groups=name).tolist())) == model.predict(probes).tolist()
        assert together.outlier_scores(probes, groups=[name] * 40) == pytest.approx(model.outlier_scores(probes))
        assert together.members(-1, group=name) == model.members(-1)
        assert [(places[row.cluster], *row[1:3]) for row in together.counts(group=name)] == model.counts()
        info = together.groups[name]
        assert (info.points, info.clusters, info.last_seen) == (len(ids), len(model.clusters), 60 * (len(ids) - 1))
        assert info.advice == model.advice and not model.groups


def test_advice_and_keywords_are_of_one_group():
    model = StreamClusterer(n_clusters=3)
    model.upsert(*blobs("a", 90), texts=["apple pie", "plum jam", "fig roll"] * 30, groups="a")
    model.upsert(["b0", "b1"], [[0, 0], [0, 0]], texts=["secret plan"] * 2, groups="b")
    model.refresh()
    assert [advice.split(":")[0] for advice in model.advice] == ["group 'b'"] and not model.groups["a"].advice
    assert not any("secret" in str(model.clusters[cluster]) for cluster in clusters_of(model, "a"))


def test_a_refresh_visits_only_the_groups_that_changed(monkeypatch):
    model, visited, merge = tenants("abc", shards=2), [], Merger.merge
    model.refresh(), model.refresh()
    monkeypatch.setattr(Merger, "merge", lambda self, *given: visited.append(self.group) or merge(self, *given))
    before = model.refresh().model
    model.upsert(["new"], [[0, 0]], groups="b")
    update = model.refresh()
    assert visited == ["b"] and update.model == before + 1
    assert [(change.id, change.group) for change in update.changes] == [("new", "b")]


def test_names_are_spelled_as_ids_are():
    model, table = StreamClusterer(), pd.DataFrame({"tenant": ["a:b", "a"], "kind": ["c", "b:c"]})
    model.upsert([0, 1], [[0], [1]], groups=table)
    model.upsert([2, 3, 4], [[0], [1], [2]], groups=[("a", "b:c"), 7.0, "7"])
    model.upsert([5], [[0]], groups=np.int64(7))
    model.refresh()
    assert {name: info.points for name, info in model.groups.items()} == {"7": 3, "a:b\\:c": 2, "a\\:b:c": 1}
    assert sorted(model.members(-1, group=("a", "b:c"))) == ["1", "2"]


@pytest.mark.parametrize(
    ("ids", "groups", "cause"),
    [
        (["x", "y"], None, "give groups="),
        (["x", "y"], ["a"], "2 points but 1 groups"),
        (["x", "y"], ["a", ""], "row 1 has 0 bytes"),
        (["x", "y"], ["a", "é" * 129], "258 bytes"),
        (["x", "y"], ["a", None], "not None"),
        (["x", "y"], ["a", np.nan], "not nan"),
        (["x", "y"], ["a", "\ud800"], "groups are spelled"),
        (["x", "y"], ["c", "d"], "'d' is past the limit of 3"),
        (["x", "a0"], ["c", "b"], "'a0' is that of a point in another group"),
        (["x", "x"], ["a", "b"], "'x' is that of a point in another group"),
    ],
)
def test_bad_groups_change_nothing(ids, groups, cause):
    model = tenants(shards=4, max_groups=3)
    before = [shard.version for shard in model._shards], model.intake
    with pytest.raises(ValueError, match=cause):
        model.upsert(ids, np.zeros((2, 2)), groups=groups)
    assert ([shard.version for shard in model._shards], model.intake) == before


def test_a_model_has_groups_or_has_none():
    plain, grouped = StreamClusterer(), tenants()
    with pytest.raises(ValueError, match="another group"):
        plain.upsert([1, 1], np.zeros((2, 3)), groups=["a", "b"])
    plain.fit(CORNERS)
    for call in (lambda: plain.partial_fit(CORNERS, groups="a"), lambda: plain.predict(CORNERS, groups="a")):
        with pytest.raises(ValueError, match="leave out groups="):
            call()
    with pytest.raises(ValueError, match="leave out group="):
        plain.counts(group="a")
    with pytest.raises(ValueError, match="give groups="):
        grouped.outlier_scores(CORNERS)
    assert grouped.predict(CORNERS, groups=["a", "unheard of", "b"])[1] == -1
    assert len(set(plain.fit_predict(np.tile(blobs("", 90)[1], (2, 1)), groups=np.repeat([1, 2], 90)))) == 6


def test_a_point_may_be_allowed_to_change_its_group():
    model = tenants(shards=2).set_params(allow_regrouping=True)
    before, there = model.labels(["a0", "b0"])
    model.upsert(["a0"], [[0, 0]], groups="b")
    assert [(at.previous, at.cluster, at.group) for at in model.refresh().changes] == [(before, there, "b")]
    assert [info.points for info in model.groups.values()] == [149, 151]


def test_corrections_stay_within_a_group_and_are_numbered_by_the_app(monkeypatch):
    model = tenants(shards=2)
    a, b = clusters_of(model, "a"), clusters_of(model, "b")
    for wish in (
        lambda: model.merge_clusters([a[0], b[0]]),
        lambda: model.assign(["a0"], b[0]),
        lambda: model.assign(["a0", "b0"], "new"),
    ):
        with pytest.raises(ValueError, match="within one group"):
            wish()
    assert [model.merge_clusters(a[:2]), model.assign(["b0"], "new"), model.split_cluster(a[2])] == [1, 2, 3]
    monkeypatch.setattr(ledger, "MAX_CORRECTIONS", 3)
    with pytest.raises(ValueError, match="which is the limit"):
        model.merge_clusters(b[:2])
    model.undo(3)
    model.refresh()
    assert {number: record.group for number, record in model.corrections.items()} == {1: "a", 2: "b"}
    assert [info.clusters for info in model.groups.values()] == [2, 4]
    with pytest.raises(corrections.Unknown):
        model.undo(3)


def test_a_group_whose_points_are_gone_leaves_only_its_named_clusters(tmp_path):
    model = tenants("abc", shards=2, max_groups=3)
    named, used = int(model.labels(["a1"])[0]), set(model.clusters)
    model.rename(named, "kept")
    model.delete(blobs("a", 150)[0] + blobs("b", 150)[0])
    update = model.refresh()
    assert [event.type for event in update.events] == ["died"] * 6 and len(update.changes) == 300
    assert list(model.groups) == ["c"] and [(at.id, at.group) for at in model.ended.values()] == [(named, "a")]
    assert [list(shard.groups) for shard in model._shards] == [["c"]] * 2 and list(model._coordinator.mergers) == ["c"]

    model.save(tmp_path / "model")
    model = StreamClusterer.load(tmp_path / "model")
    assert model.predict(CORNERS, groups="c").tolist() == model.labels(["c0", "c1", "c2"]).tolist()
    for name in "da":
        model.upsert(*blobs(name, 150, seed=1), groups=name)
    events = model.refresh().events
    assert [(at.cluster, at.name, at.group) for at in events if at.type == "returned"] == [(named, "kept", "a")]
    assert len({at.cluster for at in events if at.type == "born"} - used) == 5


def test_a_changed_setting_reaches_the_quiet_groups():
    model = tenants()
    model.refresh(), model.refresh()
    model.set_params(n_clusters=2).refresh()
    assert [info.clusters for info in model.groups.values()] == [2, 2]
