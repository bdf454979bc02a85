"""An independent check of the guarantee: what the input calls for, against what was published and stored."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.shard import ShardTask

PLACE_RADIUS = 10  # the traffic's groups are narrower than this, and farther apart
SURE_CLUSTER = 16  # points


class Published:
    """The output topics, record by record. Asserts that each label's `previous` is right."""

    def __init__(self, may_regroup=False):
        self._may_regroup = may_regroup
        self.labels, self.clusters = {}, {}  # the last value of each live key
        self.names = []  # the id and name of the cluster in each cluster record, and of its theme
        self.label_records, self.events, self.metrics, self.rejects = 0, [], [], []

    def sizes(self):
        """Counted from the labels, without outliers."""
        return dict(Counter(label["cluster"] for label in self.labels.values() if label["cluster"] >= 0))

    def agrees(self):
        """Whether the clusters and metrics topics tell of exactly the points on the labels topic."""
        told = {cluster: value["size"] for cluster, value in self.clusters.items() if value["size"]}
        return bool(self.metrics) and self.metrics[-1]["points"] == len(self.labels) and told == self.sizes()

    def take(self, record):
        kind = record.topic().rsplit("-", 1)[1]
        if kind == "rejects":
            self.rejects.append(record)
            return
        key, value = record.key().decode(), record.value() and json.loads(record.value())
        if kind == "labels":
            self._take_label(key, value)
        elif kind == "clusters":
            self.clusters.pop(int(key), None)
            self.clusters |= {int(key): value} if value else {}
            self.names += [(int(key), value["name"])] if value else []
            self.names += [(("theme", value["theme"]), value["theme_name"])] if value else []
        else:
            getattr(self, kind).append(value)

    def _take_label(self, key, value):
        old = self.labels.pop(key, {"cluster": None})
        before = old["cluster"]
        self.label_records += 1
        if value is None:
            assert before is not None, f"a tombstone for {key}, which has no label"
        else:
            previous, story = value["previous"], f"{key} had {before}, and got {value}"
            assert previous is None or before is not None, f"a label follows one that was never published: {story}"
            assert previous is not None or before is None, f"a point got its first label twice: {story}"
            assert previous == before, story
            # Kept fields or the group may have changed and changed back since the last record, and an outlier moved.
            is_news = value["cluster"] != before or "fields" in old | value or before == -1 or self._may_regroup
            assert is_news, f"{key} got {value}, which is no change"
            assert value["score"] >= (value["cluster"] == -1), story
            self.labels[key] = value


class Expected(NamedTuple):
    points: dict  # id -> vector
    revisions: int  # upserts and deletes
    rejects: list  # (partition, offset)
    fields: dict | None = None  # id -> kept fields
    groups: dict | None = None  # id -> group


def expected_from(records, keep=(), is_live=lambda point: True, group_by=None):
    """Work out the result of these input records, each partition's in log order, without any of the product's code.

    `is_live` says of a point's last revision whether it is still within the window.
    """
    last, revisions, rejects = defaultdict(dict), 0, []
    for record in records:
        try:
            points = points_in(record)
        except ValueError:
            rejects.append((record.partition(), record.offset()))
            continue
        revisions += len(points)
        for name, point in points:
            last[name][record.partition()] = record.timestamp()[1], point is None, record.partition(), point
    winners = {name: max(by_partition.values())[-1] for name, by_partition in last.items()}
    live = {name: point for name, point in winners.items() if point and is_live(point)}
    fields = {name: {field: point[field] for field in keep} for name, point in live.items()} if keep else None
    groups = {name: point[group_by] for name, point in live.items()} if group_by else None
    return Expected({name: point["vector"] for name, point in live.items()}, revisions, sorted(rejects), fields, groups)


def points_in(record):
    if record.value() is None:
        return [(record.key().decode(), None)]
    value = json.loads(record.value())
    if isinstance(value, list):
        return [(point["id"], point) for point in value]
    return [(record.key().decode(), value)]


def table_of(records):
    """What a compacted topic comes to."""
    latest = {record.key(): record.value() for record in records}
    return {key: value for key, value in latest.items() if value is not None}


def check(expected, published, config, state):
    """Raise AssertionError unless the promise holds. `state` has each shard's table."""
    tasks = [ShardTask(config, index, table) for index, table in enumerate(state)]
    applied = sum(task.progress.rows for task in tasks)
    assert applied >= expected.revisions, "a revision was lost"
    assert applied <= expected.revisions, "a revision was applied twice"
    assert published.labels.keys() >= expected.points.keys(), "a live point has no label"
    assert published.labels.keys() <= expected.points.keys(), "a point that is gone has a label"
    fields = {name: label["fields"] for name, label in published.labels.items() if "fields" in label}
    assert fields == (expected.fields or {}), "a label has the wrong kept fields"
    assert published.agrees(), "the clusters and metrics topics disagree with the labels"
    assert sorted(map(origin_of, published.rejects)) == expected.rejects, "a reject is missing or doubled"
    _check_cluster_ids(published)
    _check_groups(expected, published, tasks)
    _check_state(expected, published, tasks)


def check_names(published, config, merge_state):
    """For a run that only gives new names: none is taken back, and the stored ones are those that were published."""
    told = defaultdict(lambda: [None])
    for cluster, name in published.names:
        assert name == told[cluster][-1] or name not in told[cluster], "a cluster lost its name"
        told[cluster].append(name)
    records = MergeTask(config, merge_state).coordinator.overview.clusters
    for field in "name", "theme", "theme_name":
        stored = {cluster: getattr(record, field) for cluster, record in records.items()}
        assert stored == {at: record[field] for at, record in published.clusters.items()}, f"a {field} is not stored"


def check_events(records, published, group=None, group_by=None):
    """For input that does not expire: where enough ids stayed all along, one cluster is born, and none dies."""
    paths = defaultdict(list)
    for record in records:
        with suppress(ValueError):
            for name, point in points_in(record):
                paths[name].append(point["vector"] if point and point.get(group_by) == group else [np.inf, np.inf])
    stayed = [path[0] for path in paths.values() if np.isfinite(path).all() and _are_near(path, path[0]).all()]
    births = []
    for event in (event for event in published.events if event["group"] == group):
        place = event["centroid"]
        if _are_near(stayed, place).sum() >= SURE_CLUSTER:
            assert event["type"] != "died", f"a death that the input does not imply: {event}"
            if event["type"] == "born":
                assert not _are_near(births, place).any(), f"a birth that the input does not imply: {event}"
                births.append(place)
    centroids = [record["centroid"] for record in published.clusters.values() if record["group"] == group]
    for place in stayed:
        if _are_near(stayed, place).sum() >= SURE_CLUSTER:
            assert _are_near(centroids, place).any(), place


def _are_near(points, place):
    return np.linalg.norm(np.reshape(points, (-1, 2)) - place, axis=1) < PLACE_RADIUS


def origin_of(reject):
    headers = dict(reject.headers())
    return int(headers["streamproc.partition"]), int(headers["streamproc.offset"])


def _check_cluster_ids(published):
    begun, live = Counter(), set()
    # Partitions are read in any order.
    for event in sorted(published.events, key=lambda event: event["model"]):
        kind, cluster = event["type"], event["cluster"]
        if kind in ("born", "split", "returned"):
            assert kind != "returned" or cluster in begun.keys() - live, "a cluster returned that had not ended"
            begun[cluster] += kind != "returned"
            live.add(cluster)
        else:
            live -= {cluster} if kind == "died" else set(event["parents"]) - {cluster}
    assert max(begun.values(), default=1) == 1, "a cluster id was given out twice"
    assert live == published.clusters.keys(), "the events do not lead to the live clusters"
    versions = [record["model"] for record in published.metrics]
    assert versions == sorted(versions), "a model version was given out twice"


def _check_groups(expected, published, tasks):
    groups = {name: label["group"] for name, label in published.labels.items() if "group" in label}
    assert groups == (expected.groups or {}), "a label has the wrong group"
    owners = {(event["cluster"], event["group"]) for event in published.events}
    owners |= {(parent, event["group"]) for event in published.events for parent in event["parents"]}
    owners |= {(cluster, record["group"]) for cluster, record in published.clusters.items()}
    owners |= {(label["cluster"], label.get("group")) for label in published.labels.values() if label["cluster"] >= 0}
    assert len(owners) == len(dict(owners)), "a cluster is in two groups"
    themes = {
        (record["theme"], record["group"]) for record in published.clusters.values() if record["theme"] is not None
    }
    assert len(themes) == len(dict(themes)), "a theme is in two groups"
    if expected.groups is not None:
        corrected = {group for task in tasks for group in task.shard.pins}
        for task in tasks:
            assert set(task.shard.groups) - corrected == set(groups.values()) - corrected, (
                "a shard has the wrong groups"
            )


def _check_state(expected, published, tasks):
    counted = sum(task.shard.intake.upserts + task.shard.intake.tombstones for task in tasks)
    assert counted == expected.revisions, "a revision was counted twice or not at all"
    assert sum(task.shard.points for task in tasks) == len(expected.points), "the model has too many or few points"
    stored = {}
    for task in tasks:
        sampler = task.shard.sampler
        slots = np.concatenate(list(sampler.shuffled()))
        ids, labels = sampler.ids(slots), sampler.labels(slots)
        vectors = task.shard.space.to_user(sampler.vectors(slots))
        stored |= zip(ids.to_strings(), zip(vectors.tolist(), labels.tolist(), strict=True), strict=True)
    wanted = {name: (vector, published.labels[name]["cluster"]) for name, vector in expected.points.items()}
    assert stored == wanted, "a stored point has the wrong vector or label"
