"""What is kept of each cluster while it lives, and once it has ended. Nothing of under FEWEST_REMEMBERED points is."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamproc.engine.merge import constants
from streamproc.engine.merge.identify.cluster_ids import Change, Matching
from streamproc.engine.merge.identify.history import History, Likeness
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.identify.shapes import Shape, Shapes
from streamproc.engine.messages import Cluster, Ended
from streamproc.kernels.arrays import Ints, sum_by


def note_unknown(history: History, present: Present) -> None:
    """Give a likeness to the clusters of a model that was stored with none."""
    if history.likenesses or not history.clusters:
        return
    ids, groups = np.unique(np.append(present.clusters, -1), return_inverse=True)
    shapes = Shapes(present.cells, groups[:-1] - 1)
    for group, cluster in enumerate(ids[1:].tolist()):
        if (shape := shapes[group]).size >= constants.FEWEST_REMEMBERED:
            history.likenesses[cluster] = Likeness(shape, shape if history.clusters[cluster].name else None)


def note_likenesses(history: History, present: Present, groups: Ints, shapes: Shapes, matching: Matching) -> None:
    """Bring those of the clusters that have changed up to date. Call it before `note_endings`."""
    rows, activity, weights = groups >= 0, present.activity, present.cells.weights
    ages = sum_by(groups[rows], (weights * activity.ages)[rows]) / shapes.sizes
    elapsed = activity.arrivals - sum(history.shard_arrivals)
    renewed = np.clip(elapsed / np.maximum(1.0, 2 * ages), 0, 1).tolist()
    has_new = sum_by(groups[rows], (weights * activity.came_after(history.shard_arrivals))[rows]) > 0
    latest = activity.by_group(groups, len(matching.ids)).last
    reshaped = {each for _, cluster, parents in matching.changes for each in (cluster, *parents)}
    for group in np.flatnonzero(shapes.sizes >= constants.FEWEST_REMEMBERED).tolist():
        cluster = matching.ids[group]
        record, likeness = history.clusters.get(cluster), history.likenesses.get(cluster)
        is_same = record and (record.size, record.last_seen) == (shapes.sizes[group], latest[group])
        if likeness and is_same and not has_new[group] and cluster not in reshaped:
            continue
        usual, about = shapes[group], record or history.ended.get(cluster)
        if likeness and usual.size < likeness.usual.size and cluster not in reshaped:
            usual = likeness.usual.toward(usual, renewed[group])
        named = (likeness and likeness.named) or usual
        history.likenesses[cluster] = Likeness(usual, _drawn(named, shapes, group) if about and about.name else None)


def note_endings(history: History, present: Present, changes: Sequence[Change]) -> None:
    """Remember the clusters that end, and forget those that return and the oldest with no name."""
    if not changes and not history.has_new_layouts:
        return
    ended = dict(history.ended)
    for kind, cluster, parents in changes:
        if kind == "returned":
            del ended[cluster]
        elif kind == "died":
            ended[cluster] = _ended(history.clusters[cluster], present, None)
        elif kind == "merged":
            for old in (old for old in parents if old != cluster):
                ended[old] = _ended(history.clusters[old], present, cluster)
                if old in history.likenesses and ended[old].centroid is not None:
                    witnesses = history.witnesses[history.witnesses[:, 0] == old, 1].tolist()
                    history.likenesses[old] = replace(history.likenesses[old], witnesses=witnesses)
    awaited = {cluster for layout in history.layouts.values() for cluster in np.unique(layout.clusters).tolist()}
    others = [cluster for cluster, record in ended.items() if record.name is None and cluster not in awaited]
    for cluster in others[: -constants.MOST_ENDED]:
        del ended[cluster]
        history.likenesses.pop(cluster, None)
    history.ended = dict(sorted(ended.items(), key=lambda entry: (entry[1].model, entry[0])))


def _drawn(named: Shape, shapes: Shapes, group: int) -> Shape:
    """On a leash, which a cluster that moves pulls tight, and one that only takes in other points does not."""
    separation = shapes.separation(group, named)
    return named.toward(shapes[group], 1 - constants.LEASH / separation) if separation > constants.LEASH else named


def _ended(record: Cluster, present: Present, merged_into: int | None) -> Ended:
    ended = Ended(record.id, record.name, present.model, present.time, merged_into, group=record.group)
    if record.size < constants.FEWEST_REMEMBERED:
        return replace(ended, title=record.title if present.settings.embedder == "log" else None)
    fields = "title", "keywords", "size", "centroid", "radius", "first_seen", "last_seen"
    return replace(ended, **{name: getattr(record, name) for name in fields})
