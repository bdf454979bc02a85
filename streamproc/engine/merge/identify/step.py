"""From a merge's groups to clusters with ids, and the changes that lead to them."""

from dataclasses import replace

import numpy as np

from streamproc.engine.merge.cut.step import Cut
from streamproc.engine.merge.grouping import Grouping
from streamproc.engine.merge.identify import layouts, remembering
from streamproc.engine.merge.identify.cluster_ids import Matching, Overlaps, Past, conclude, follow, inherit
from streamproc.engine.merge.identify.corrections.step import Corrector
from streamproc.engine.merge.identify.drift import Drift
from streamproc.engine.merge.identify.history import History
from streamproc.engine.merge.identify.holding import Members, hold
from streamproc.engine.merge.identify.lineage import absorptions, foundings, inheritances
from streamproc.engine.merge.identify.margins import Margins
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.identify.recognition import Recognition
from streamproc.engine.merge.identify.shapes import Shapes
from streamproc.engine.merge.identify.warm_up import revises
from streamproc.engine.messages import Cluster
from streamproc.kernels.arrays import Ints, renumber
from streamproc.kernels.components import components


def held_grouping(history: History, fresh: Cut, present: Present, corrector: Corrector, imported: bool) -> Grouping:
    """The cut, held to the cells' clusters and corrected. The last model weighs by its share of today's points.

    An `imported` model's clusters stay as they are: other shards have other leaves, which alone should move no label.
    """
    if imported:
        return Grouping.of(fresh, renumber(present.clusters.astype(np.int64)))
    labelled, present = present, corrector.uncorrected()
    current, is_settled = layouts.former_clusters(history, present) or (present.clusters, False)
    if is_settled:
        return Grouping.of(fresh, corrector.corrected(renumber(current.astype(np.int64)), fresh.tree))
    activity, has_same_settings = present.activity, not layouts.have_changed(history, present.settings)
    named = {at for records in (history.clusters, history.ended) for at, record in records.items() if record.name}
    margins = Margins(history.doubts, named, present.continuity, has_same_settings or current is not present.clusters)
    members = Members.of(fresh, current, present, history.shard_arrivals)
    held, history.doubts = hold(fresh, members, margins, has_same_settings and not history.is_warming_up)
    groups = held.cell_labels()
    if fresh.chains is None:  # one group for each moving cluster that the shards saw in different places
        joined = np.append(np.arange(groups.max() + 1), -1)
        for sighted in Drift(history, fresh.cells, groups, activity, fresh.space).sightings(present.clusters):
            joined[sighted] = sighted[0]
        groups = renumber(joined[groups])
    return Grouping.of(held, _confined(corrector.corrected(groups, fresh.tree), labelled))


def _confined(groups: Ints, present: Present) -> Ints:
    """These groups where they bear on an open cell, through shared groups and clusters; elsewhere the clusters."""
    if present.is_open is None:
        return groups
    clusters, count = renumber(present.clusters.astype(np.int64)), len(groups)
    hubs = np.concatenate([np.where(groups < 0, -1, count + groups), np.where(clusters < 0, -1, 2 * count + clusters)])
    rows = np.flatnonzero(hubs >= 0)
    linked = components(3 * count, rows % count, hubs[rows])[:count]
    may_change = np.isin(linked, linked[present.is_open])
    return renumber(np.where(may_change, hubs[:count], hubs[count:]))


def identify(
    history: History, present: Present, corrector: Corrector, groups: Ints, may_settle: bool
) -> tuple[Matching, dict[int, Cluster]]:
    """Match the cells' groups to clusters, and bring all of `history` but its live records up to date.

    Also gives, by id, the records whose name and `first_seen` go on.
    """
    cells, activity = present.cells, present.activity
    shapes, drift = Shapes(cells, groups, present.grain), Drift(history, cells, groups, activity, present.space)
    remembering.note_unknown(history, present)
    recognition, claiming = (
        Recognition(history, present, groups, shapes, drift),
        replace(present, clusters=corrector.for_matching()),
    )
    matching = _match(history, claiming, groups, recognition, corrector)
    inherited = inheritances(history.clusters, history.ended, matching.changes)

    if history.is_warming_up:
        known = cells.weights * ~activity.came_after(history.shard_arrivals)
        history.warming_up = not may_settle or revises(matching, groups, cells.weights, known)
    layouts.note_settings(history, present)
    remembering.note_likenesses(history, present, groups, shapes, matching)
    remembering.note_endings(history, present, matching.changes)
    reshaped = {each for _, cluster, parents in matching.changes for each in (cluster, *parents)}
    history.doubts = {cluster: doubt for cluster, doubt in history.doubts.items() if cluster not in reshaped}
    history.merged_into = absorptions(history.merged_into, matching.changes)
    formed = foundings(history.formed, matching.changes, activity.arrivals)
    history.formed = {cluster: formed.get(cluster, 0) for cluster in sorted(matching.ids)}
    history.witnesses = np.column_stack(
        [np.array(matching.ids, np.int64)[drift.witnesses[:, 0]], drift.witnesses[:, 1]]
    )
    history.next_id = max(history.next_id, max(matching.ids, default=-1) + 1)
    history.shard_arrivals = activity.shard_arrivals
    return matching, inherited


def _match(
    history: History, present: Present, groups: Ints, recognition: Recognition, corrector: Corrector
) -> Matching:
    """Each group takes the first id that it has a claim to: from before a change of settings, from its members' labels,
    from members that have drifted, from a cluster that it was assigned to, from an ended one that it is like, or
    else a new one.
    """
    activity, live = present.activity, history.clusters
    past = {old: Past(record.size, activity.arrivals - history.formed.get(old, 0)) for old, record in live.items()}
    overlaps = Overlaps.of(groups, present.clusters, present.cells.weights, activity.ages, past)
    overlaps = overlaps._replace(parts=recognition.without_strangers(overlaps.parts))
    former = layouts.former_clusters(history, present)
    ids = layouts.former_ids(former.clusters, groups, present) if former else {}
    last = corrector.giving_way({cluster for cluster, record in live.items() if record.name})
    ids = inherit(ids, sorted(recognition.named_first(overlaps.parts), key=lambda part: part.cluster in last))
    lasting = corrector.lasting().keys()
    ids = follow(ids, sorted(live.keys() - ids.values() - lasting - last), recognition.drift.destination)
    for group, cluster in corrector.wanted_ids(groups).items():
        if (cluster in history.ended or cluster in lasting) and cluster not in ids.values():
            ids.setdefault(group, cluster)
    return conclude(recognition.with_returns(ids, overlaps.parts), overlaps, present.next_id, lasting)
