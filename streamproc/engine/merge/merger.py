"""The periodic merge: from the shards' summaries to a model for each, cluster records and events."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.clock import stream_times
from streamproc.engine.merge.cluster_ids import match
from streamproc.engine.merge.descriptions import advise, cluster_quality, exemplar_rows, moments
from streamproc.engine.merge.grouping import Grouping, group_items
from streamproc.engine.merge.items import Items
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.messages import (
    LANDMARKS_UP_TO,
    OUTLIER,
    Cluster,
    Event,
    Exemplar,
    Intake,
    Model,
    Round,
    Statistics,
    Summary,
)
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Int32s


class Memory(msgspec.Struct, eq=False):
    """All that one round hands to the next."""

    version: int = 0
    next_id: int = 0
    settings: str = ""
    revisions: dict[int, int] = {}
    clusters: dict[int, Cluster] = {}
    models: dict[int, Model] = {}
    statistics: Statistics = Statistics(0, 0, 0, 0, 0, 0, 0.0, [])


class Merger:
    def __init__(self, settings: Settings, dimensions: int) -> None:
        self.settings = settings
        self.space = Space(settings, dimensions)
        self.predictor: Predictor | None = None  # from the first `merge` on
        self._memory = Memory()

    @property
    def version(self) -> int:
        return self._memory.version

    @property
    def clusters(self) -> dict[int, Cluster]:
        return self._memory.clusters

    @property
    def statistics(self) -> Statistics:
        return self._memory.statistics

    def state(self) -> bytes:
        return codec.encode(self._memory)

    @classmethod
    def restore(cls, settings: Settings, dimensions: int, data: bytes) -> "Merger":
        merger = cls(settings, dimensions)
        merger._memory = codec.decode(data, Memory)
        return merger

    def merge(self, summaries: Sequence[Summary], now: float) -> Round:
        """Takes the latest summary of each shard that has reported, however old.

        If no point and no setting has changed, it makes no model, and only brings the sizes in line with the labels.
        """
        summaries = sorted(summaries, key=lambda summary: summary.shard)
        memory, before = self._memory, self.clusters
        revisions = {summary.shard: summary.revision for summary in summaries}
        settings = repr(dataclasses.astuple(self.settings))
        if summaries and (revisions, settings) != (memory.revisions, memory.settings):
            memory.revisions, memory.settings = revisions, settings
            events = self._remodel(summaries, now)
            models = {summary.shard: _with_means(memory.models[summary.shard], summary) for summary in summaries}
        else:
            self._recount(summaries)
            events, models = [], {}
        if summaries and (models or self.predictor is None):
            self.predictor = self._predictor(summaries)
        changed = {cluster: self.clusters.get(cluster) for cluster in sorted(before.keys() | self.clusters.keys())}
        changed = {cluster: record for cluster, record in changed.items() if record != before.get(cluster)}
        return Round(models, events, changed, memory.statistics)

    def _remodel(self, summaries: Sequence[Summary], now: float) -> list[Event]:
        memory, before = self._memory, self.clusters
        items = Items.of(summaries, np.concatenate([self._current_clusters(summary) for summary in summaries]))
        sizes = {cluster: record.size for cluster, record in before.items()}
        masses = {cluster: float(items.weights[items.clusters == cluster].sum()) for cluster in sizes}
        continuity = sum(min(sizes[cluster], masses[cluster]) for cluster in sizes) / max(1.0, sum(masses.values()))
        grouping = group_items(items, self.settings, continuity)
        matching = match(grouping.groups, items.clusters, items.weights, sizes, memory.next_id)
        initial = memory.next_id == 0 and memory.statistics.points == 0
        memory.version, memory.next_id = memory.version + 1, matching.next_id

        ids = np.array([*matching.ids, OUTLIER], np.int32)
        clusters, nearest = ids[grouping.groups], ids[grouping.nearest]
        times, start = stream_times([summary.time_sample for summary in summaries], self.settings.window), 0
        memory.models = {}
        for summary, time in zip(summaries, times, strict=True):
            rows = slice(start, start := start + len(summary.uids))
            columns = clusters[rows], nearest[rows], grouping.membership[rows], grouping.halos[rows]
            unplaced = summary.means[:0].copy()
            memory.models[summary.shard] = Model(
                memory.version, summary.uids, *columns, unplaced, matching.successors, time
            )

        memory.clusters, quality = self._describe(summaries, items, grouping, matching.ids)
        intake = sum((summary.intake for summary in summaries), Intake())
        memory.statistics = Statistics(
            model=memory.version,
            points=int(items.weights.sum()),
            clusters=len(memory.clusters),
            outliers=int(items.weights[clusters == OUTLIER].sum()),
            leaves=sum(summary.leaves for summary in summaries),
            label_changes=int(items.weights[clusters != items.clusters].sum()),
            cq=quality,
            advice=advise(items, grouping.groups, self.settings) + intake.advice(),
            intake=intake,
        )
        events = []
        for kind, cluster, parents in matching.changes:
            record = memory.clusters.get(cluster)
            size, centroid = (record.size, record.centroid) if record else (0, before[cluster].centroid)
            events.append(Event(kind, cluster, parents, memory.version, now, size, centroid, initial))
        return events

    def _current_clusters(self, summary: Summary) -> Int32s:
        """A summary's labels as they will be once its shard has applied the last model."""
        model, clusters = self._memory.models.get(summary.shard), summary.clusters
        if model is not None and summary.model < model.version:
            rows = model.rows_of(summary.uids)
            clusters = np.array([model.successors.get(old, OUTLIER) for old in clusters.tolist()], np.int32)
            clusters[rows >= 0] = model.clusters[rows[rows >= 0]]
        return np.where(np.isin(clusters, list(self.clusters)), clusters, OUTLIER).astype(np.int32)

    def _describe(
        self, summaries: Sequence[Summary], items: Items, grouping: Grouping, ids: list[int]
    ) -> tuple[dict[int, Cluster], float]:
        member_ids = Texts.concatenate([summary.member_ids for summary in summaries])
        member_kept = Texts.concatenate([summary.member_kept for summary in summaries])
        means, spreads, sizes = np.zeros((len(ids), items.means.shape[1])), np.zeros(len(ids)), np.zeros(len(ids))
        records = {}
        for group, cluster in enumerate(ids):
            rows = np.flatnonzero(grouping.groups == group)
            means[group], variances = moments(items, rows)
            spreads[group], sizes[group] = variances.sum(), items.weights[rows].sum()
            typical = exemplar_rows(rows, grouping.density)
            exemplars = list(map(Exemplar, member_ids.take(typical).to_strings(), member_kept.take(typical).to_bytes()))
            centroid, radius = self.space.to_user(means[group][None])[0], self.space.radius(means[group], variances)
            records[cluster] = Cluster(cluster, int(sizes[group]), centroid.tolist(), radius, exemplars)
        return dict(sorted(records.items())), cluster_quality(means, spreads, sizes)

    def _recount(self, summaries: Sequence[Summary]) -> None:
        """Once every shard has published the last model's labels, their counts are the sizes."""
        memory, published = self._memory, Counter[int]()
        memory.statistics = msgspec.structs.replace(memory.statistics, label_changes=0)
        if all(summary.model == memory.version and summary.settled for summary in summaries):
            for summary in summaries:
                published.update(summary.published)
            replace = msgspec.structs.replace
            memory.clusters = {cluster: replace(old, size=published[cluster]) for cluster, old in self.clusters.items()}
            memory.statistics = replace(memory.statistics, outliers=published[OUTLIER])

    def _predictor(self, summaries: Sequence[Summary]) -> Predictor:
        """The summaries have the revisions that the last models were made from, and so the same items."""
        models = [self._memory.models[summary.shard] for summary in summaries]
        fields = ("halos", "clusters", "nearest", "membership")
        columns = [np.concatenate([getattr(model, field) for model in models]) for field in fields]
        return Predictor(self.version, np.concatenate([summary.means for summary in summaries]), *columns)


def _with_means(model: Model, summary: Summary) -> Model:
    return msgspec.structs.replace(model, means=summary.means) if summary.means.shape[1] <= LANDMARKS_UP_TO else model
