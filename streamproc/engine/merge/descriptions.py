"""What users read about a model: each cluster's record, and the CQ."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamproc.engine.merge.activity import Seen
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.grouping import Grouping
from streamproc.engine.merge.identify.lineage import first_seen
from streamproc.engine.messages import CellRows, Cluster, Exemplar
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.methods.cure.agglomeration import scattered_rows

EXEMPLARS = 5


class Moments(NamedTuple):
    """Of each group, in the inner space."""

    sizes: Floats
    means: Floats
    variances: Floats  # by axis

    @classmethod
    def of(cls, cells: CellRows, groups: Ints) -> "Moments":
        rows = np.flatnonzero(groups >= 0)
        groups, weights = groups[rows], cells.weights[rows]
        return cls(sum_by(groups, weights), *group_moments(groups, weights, cells.means[rows], cells.variances[rows]))


class Census(NamedTuple):
    """The clusters that have points."""

    ids: Ints
    moments: Moments

    def without(self, clusters: Collection[int]) -> "Census":
        rows = np.flatnonzero(~np.isin(self.ids, list(clusters)))
        return Census(self.ids[rows], Moments(*(column[rows] for column in self.moments)))

    def followed_by(self, other: "Census") -> "Census":
        columns = map(np.concatenate, zip(self.moments, other.moments, strict=True))
        return Census(np.concatenate([self.ids, other.ids]), Moments(*columns))


class Describer:
    """Makes the clusters' records. One whose cells are as before keeps its record, and so is not published again."""

    def __init__(self, space: Space, group: str | None) -> None:
        self._space, self._group = space, group
        self._marks: dict[int, int] = {}

    def describe(
        self,
        cells: CellRows,
        grouping: Grouping,
        moments: Moments,
        seen: Seen,
        ids: list[int],
        inherited: Mapping[int, Cluster],
    ) -> dict[int, Cluster]:
        marks = _marks(cells, grouping, moments, seen)
        sizes, records, changed = moments.sizes.astype(np.int64).tolist(), {}, []
        for group, cluster in enumerate(ids):
            old = inherited.get(cluster)
            is_same, self._marks[cluster] = self._marks.get(cluster) == marks[group], marks[group]
            if old and is_same and (old.size, old.recent) == (sizes[group], seen.recent[group]):
                records[cluster] = old
            else:
                changed.append(group)
        means, variances = moments.means[changed], moments.variances[changed]
        shapes = self._space.to_user(means).tolist(), self._space.radii(means, variances).tolist()
        for group, *shape, exemplars in zip(changed, *shapes, _exemplars(cells, grouping, changed), strict=True):
            old = inherited.get(cluster := ids[group])
            history = min(seen.first[group], first_seen(old)), seen.last[group], seen.recent[group]
            record = Cluster(cluster, sizes[group], shape[0], shape[1], exemplars, old.name if old else None, *history)
            records[cluster] = replace(record, group=self._group)
        return dict(sorted(records.items()))

    def forget(self, clusters: Iterable[int]) -> None:
        for cluster in clusters:
            self._marks.pop(cluster, None)

    def vacant(self, old: Cluster, place: Floats) -> Cluster:
        """The record of a cluster that has no point now, and so keeps nothing of those that it had."""
        centroid = self._space.to_user(place[None])[0].tolist()
        return Cluster(old.id, 0, centroid, 0.0, [], old.name, old.first_seen, old.last_seen, group=old.group)


def _marks(cells: CellRows, grouping: Grouping, moments: Moments, seen: Seen) -> list[int]:
    """A number for each group, which changes whenever its shape, times or typical members do."""
    rows = grouping.groups >= 0
    hashes = cells.member_ids.hashes() ^ cells.member_kept.hashes()
    texts = sum_by(grouping.groups[rows], hashes[rows].astype(np.float64))
    columns = texts, moments.means.sum(axis=1), moments.variances.sum(axis=1), seen.first, seen.last
    return [hash(row.tobytes()) for row in np.column_stack(columns)]


def _exemplars(cells: CellRows, grouping: Grouping, wanted: list[int]) -> list[list[Exemplar]]:
    """For each of these ascending groups: its densest cell's member, then those of CURE's well-scattered
    representatives of its denser half.
    """
    if not wanted:
        return []
    order = np.flatnonzero(np.isin(grouping.groups, wanted))
    order = order[np.lexsort((-grouping.density[order], grouping.groups[order]))]
    _, starts, groups, counts = np.unique(grouping.groups[order], True, True, True)
    dense = np.arange(len(order)) - starts[groups] < np.maximum(EXEMPLARS, counts // 2)[groups]
    rows = order[dense]
    scattered = np.append(rows, -1)[scattered_rows(cells.means[rows], cells.weights[rows], groups[dense], EXEMPLARS)]
    chosen = np.column_stack([order[starts], np.where(scattered == order[starts, None], -1, scattered)])
    taken = (chosen >= 0) & ((chosen >= 0).cumsum(axis=1) <= EXEMPLARS)
    members = cells.member_ids.take(chosen[taken]).to_strings(), cells.member_kept.take(chosen[taken]).to_bytes()
    exemplars = list(map(Exemplar, *members))
    return [exemplars[start:stop] for start, stop in pairwise([0, *taken.sum(axis=1).cumsum().tolist()])]


def cluster_quality(moments: Moments) -> float:
    """The root mean square distance between points within a cluster, over that between points of different ones."""
    sizes, means, spreads = moments.sizes, moments.means, moments.variances.sum(axis=1)
    if len(sizes) < 2:
        return 0.0
    shares = sizes / sizes.sum()
    offsets = means - shares @ means
    between = shares @ (offsets**2).sum(axis=1) + (shares * (1 - shares)) @ spreads
    return float(np.sqrt(shares @ spreads * (1 - shares @ shares) / between)) if between > 0 else 0.0
