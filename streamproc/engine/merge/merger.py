"""The periodic merge of one group: from the shards' summaries to a model for each, cluster records and events."""

import dataclasses
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.corrections import Correction, Request
from streamproc.engine.merge import spikes
from streamproc.engine.merge.activity import StreamActivity
from streamproc.engine.merge.advice import advise
from streamproc.engine.merge.app import App, digest_of
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.cut.step import Cut, cut
from streamproc.engine.merge.descriptions import Census, Describer, Moments, cluster_quality
from streamproc.engine.merge.graph import link
from streamproc.engine.merge.grouping import Grouping
from streamproc.engine.merge.identify import recall
from streamproc.engine.merge.identify.cluster_ids import Change, Matching
from streamproc.engine.merge.identify.corrections.ledger import Ledger
from streamproc.engine.merge.identify.corrections.step import Corrector
from streamproc.engine.merge.identify.history import History, spliced
from streamproc.engine.merge.identify.layouts import cut_settings
from streamproc.engine.merge.identify.lineage import first_seen
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.identify.step import held_grouping, identify
from streamproc.engine.merge.identify.warm_up import could_be_settled
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.engine.merge.keywords.step import with_keywords
from streamproc.engine.merge.models import Answers
from streamproc.engine.merge.norms import Norms
from streamproc.engine.merge.pool import pool
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.merge.scope import Baseline, Scope, pays
from streamproc.engine.merge.themes.history import ThemeHistory
from streamproc.engine.merge.themes.step import find_themes, follow_themes, renamed, with_themes
from streamproc.engine.messages import (
    OUTLIER,
    UNGROUPED,
    CellRows,
    Cluster,
    Ended,
    Event,
    Intake,
    Model,
    Round,
    Statistics,
    Summary,
)
from streamproc.engine.names import checked_name
from streamproc.engine.orders import Orders
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.trends.counts import Lineage
from streamproc.engine.trends.timeline import Arrivals
from streamproc.kernels.arrays import Bools, Int32s, rows_of


class Memory(History, msgspec.Struct, eq=False):
    """All that one round hands to the next."""

    version: int = 0
    settings: str = ""
    revisions: dict[int, int] = {}
    models: dict[int, Model] = {}
    statistics: Statistics = Statistics(0, 0, 0, 0, 0, 0, 0.0, [])
    imported: bool = False  # no point and no setting has changed since the clusters came from a saved model
    themes: ThemeHistory = ThemeHistory()
    watches: spikes.Watches = msgspec.field(default_factory=spikes.Watches)


class Merger:
    """The mappings that its properties give are replaced when they change, so any thread may keep and read them."""

    def __init__(self, settings: Settings, dimensions: int, group: str = UNGROUPED, app: App | None = None) -> None:
        self.group, self._app = group, app or App(settings, dimensions)
        self.predictor: Predictor | None = None  # from the first `merge` on
        self._memory, self._describer = Memory(watches=spikes.Watches(upserts=0)), Describer(self.space, group or None)
        self._answers: dict[int, Answers] = {}
        self._baseline: Baseline | None = None
        self.has_surveyed = False  # its last model is from a full merge, and the next may be from a scope

    @property
    def settings(self) -> Settings:
        return self._app.settings

    @property
    def space(self) -> Space:
        return self._app.space

    @property
    def version(self) -> int:
        return self._memory.version

    @property
    def clusters(self) -> dict[int, Cluster]:
        return self._memory.clusters

    @property
    def ended(self) -> dict[int, Ended]:
        return self._memory.ended

    @property
    def lineage(self) -> Lineage:
        records = self.clusters.values()
        latest = max((record.last_seen or 0.0 for record in records), default=0.0)
        newest = max(
            (model.newest for model in self._memory.models.values() if model.newest > -math.inf), default=latest
        )
        earliest = min([newest, *map(first_seen, records)])
        return Lineage(self._memory.merged_into, {record.id: record.theme for record in records}, earliest, newest)

    @property
    def ledger(self) -> Ledger:
        return self._memory.corrections

    @property
    def statistics(self) -> Statistics:
        return self._memory.statistics

    @property
    def warming_up(self) -> bool:
        return self._memory.is_warming_up

    def state(self, since: Round | None = None) -> bytes:
        """All of it, or only what the last round changed. Only the whole holds the corrections."""
        models = self._memory.models
        successors = next((model.successors for model in models.values()), {})  # all have the same
        absorbed = {old: new for old, new in successors.items() if old != new}  # `resume` adds the live clusters
        models = {at: replace(model, means=None, orders=None, successors=absorbed) for at, model in models.items()}
        memory = replace(self._memory, models=models, watches=self._memory.watches.stored())
        return codec.encode(memory if since is None else memory.part(since.clusters))

    def resume(self, parts: Iterable[bytes]) -> None:
        """On a new merger, from a whole state and the changes after it. Raises FormatError."""
        for part in parts:
            self._memory = codec.decode(part, Memory).after(self._memory)
        memory, numbers = self._memory, self._app.numbers
        memory.cut_settings = memory.cut_settings or cut_settings(self.settings)  # formats 1 and 2 have none
        live = {cluster: cluster for cluster in self.clusters}
        memory.models = {at: replace(model, successors=live | model.successors) for at, model in memory.models.items()}
        numbers.cluster = max(numbers.cluster, memory.next_id)
        numbers.theme = max(numbers.theme, memory.themes.next_id)
        numbers.correction = max(numbers.correction, memory.corrections.last_number)

    def last_model(self, shard: int) -> Model | None:
        return self._memory.models.get(shard)

    def orders_for(self, shard: int) -> Orders:
        return self.ledger.orders().for_shard(shard, self.settings.shards)

    def can_place(self, summary: Summary) -> bool:
        """Whether it can tell the clusters of the summary's cells. Just after a restore, only their shard can."""
        model = self.last_model(summary.shard)
        return self.predictor is not None or model is None or summary.model >= model.version

    def is_behind(self, summaries: Iterable[Summary]) -> bool:
        """Whether a point, a correction or a setting has changed since the last model."""
        return (_revisions(summaries), self._app.settings_digest) != (self._memory.revisions, self._memory.settings)

    def has_seen(self, summary: Summary) -> bool:
        return self._memory.revisions.get(summary.shard) == summary.revision

    def repeat(self) -> None:
        """Have the next merge make a model in any case."""
        self._memory.revisions = {}

    def remains(self) -> bytes | None:
        """The state to keep once the group has no point and no cluster: its names, and what its counts are read by."""
        memory = self._memory
        ended = {cluster: record for cluster, record in self.ended.items() if record.name}
        if not (ended or memory.merged_into):
            return None
        kept = Memory(
            next_id=memory.next_id,
            merged_into=memory.merged_into,
            ended=ended,
            likenesses={cluster: memory.likenesses[cluster] for cluster in ended if cluster in memory.likenesses},
            themes=memory.themes if memory.themes.names else ThemeHistory(),
            watches=spikes.Watches(upserts=0),
        )
        return codec.encode(kept)

    def count(self, sizes: Mapping[int, int]) -> None:
        """Take the number of points with each label for the clusters' sizes."""
        memory = self._memory
        resized = (old for old in self.clusters.values() if old.size != sizes.get(old.id, 0))
        memory.clusters = self.clusters | {old.id: replace(old, size=sizes.get(old.id, 0)) for old in resized}
        memory.statistics = replace(memory.statistics, points=sum(sizes.values()), outliers=sizes.get(OUTLIER, 0))

    def take_over(self, other: "Merger", now: float) -> Round:
        """Go on from another's clusters, whose points now lie in other shards. The round announces them all."""
        statistics = replace(other.statistics, label_changes=0, intake=Intake())
        serving = {name: getattr(self.settings, name) for name in ("shards", "max_leaves", "recent")}
        is_alike = digest_of(dataclasses.replace(other.settings, **serving)) == self._app.settings_digest
        is_alike &= other.version > 0 and other.ledger.is_applied
        anew = {"revisions": {}, "models": {}, "layouts": {}, "settings": self._app.settings_digest}
        self._memory = replace(other._memory, statistics=statistics, imported=is_alike, **anew)
        births = [self._event(Change("born", record.id, []), now, record) for record in self.clusters.values()]
        return Round({}, [replace(event, initial=True) for event in births], dict(self.clusters), statistics)

    def rename(self, cluster: int, name: str | None) -> Round:
        """Raises KeyError if the cluster is not live, and ValueError for a bad name."""
        record = replace(self.clusters[cluster], name=checked_name(name))
        self._memory.rename(record)
        return Round({}, [], {record.id: record}, self.statistics)

    def rename_theme(self, theme: int, name: str | None) -> Round:
        """Raises KeyError if the theme is not live, and ValueError for a bad name."""
        memory = self._memory
        memory.themes = renamed(memory.themes, theme, name)
        memory.clusters = with_themes(self.clusters, memory.themes)
        members = {record.id: record for record in self.clusters.values() if record.theme == theme}
        return Round({}, [], dict(members), self.statistics)

    def correct(self, request: Request, now: float, token: str = "", others: Iterable[Ledger] = ()) -> Correction:
        """Take a correction for the next merge. Raises Unknown for a cluster that is not live, and else ValueError."""
        numbers = self._app.numbers
        ledger, number = self.ledger.adding(request, self.clusters, now, token, numbers.correction + 1, others)
        numbers.correction = max(numbers.correction, number)
        self._amend(ledger)
        return ledger.records[number]

    def undo(self, number: int) -> Correction:
        """Raises Unknown."""
        before = self.ledger
        self._amend(before.undoing(number))
        self._memory.layouts = {}  # which show it
        return before.records[number]

    def _amend(self, ledger: Ledger) -> None:
        self._memory.corrections, self._memory.revisions, self._memory.imported = ledger, {}, False

    def merge(self, summaries: Sequence[Summary], now: float, caught_up: bool = True) -> Round:
        """Takes the latest summary of each shard that has reported, however old.

        `caught_up` says that the last model has seen the backlog, if there was one.

        If no point and no setting has changed, it makes no model, and only brings the sizes in line with the labels.
        """
        summaries = sorted(summaries, key=lambda summary: summary.shard)
        memory, before = self._memory, self.clusters
        may_settle = caught_up and could_be_settled(memory.statistics)
        settings = self._app.settings_digest
        memory.imported &= settings == memory.settings and _are_untouched(summaries, memory.statistics.points)
        # A restored merger has no predictor, which only a new model brings.
        if summaries and (self.is_behind(summaries) or self.predictor is None):
            memory.revisions, memory.settings = _revisions(summaries), settings
            events, visited = self._remodel(summaries, now, may_settle)
            models = memory.models
        else:
            self._recount(summaries)
            events, visited, models, memory.warming_up = [], before, {}, self.warming_up and not may_settle
        after = self.clusters
        changed = {at: after.get(at) for at in sorted(visited) if after.get(at) != before.get(at)}
        return Round(models, events, changed, memory.statistics)

    def with_spikes(self, result: Round, shards: Sequence[Arrivals], now: float) -> Round:
        """The round just made, with what every shard's arrivals show. Those follow the labels, so may be newer."""
        trends = spikes.look(self._memory.watches, shards, self.statistics.points, self.warming_up)
        events = [
            replace(
                self._event(Change("spiked", spike.cluster, []), now, self.clusters[spike.cluster]),
                count=spike.points,
                expected=round(spike.expected, 2),
                seconds=spike.end - spike.start,
                start=spike.start,
            )
            for spike in trends.spikes
        ]
        return replace(result, events=result.events + events, arrivals=trends.arrivals)

    def _remodel(self, summaries: Sequence[Summary], now: float, may_settle: bool) -> tuple[list[Event], Iterable[int]]:
        """Also gives the clusters whose records may have changed."""
        memory, before, stream = self._memory, self.clusters, self._present(summaries, now)
        # 1. Choose the cells to visit.
        scope = self._scope(stream, summaries)
        present, history = scope.present, memory.about(scope.clusters)
        replies = [summary.reply for summary in summaries]
        corrector = Corrector(memory.corrections, present, replies, history.clusters, memory.merged_into)
        is_new = present.activity.came_after(memory.shard_arrivals)

        # 2. Cluster them as if for the first time.
        fresh, grouping = None, Grouping.empty()
        if len(present.cells):
            tree = JoinTree(link(pool(present.cells, self.space, present.norms)))
            fresh = cut(present.cells, tree, self.settings, self.space)
            # 3. Hold on to the past, and give the groups their ids.
            grouping = held_grouping(history, fresh, present, corrector, memory.imported)
        matching, inherited = identify(history, present, corrector, grouping.groups, may_settle)
        memory.take_back(history, scope.clusters)
        self._app.numbers.cluster = matching.next_id
        own = Answers.of(present.leaves.uids, grouping, matching.ids, present.model)
        moments = Moments.of(present.leaves, grouping.groups)
        answers = scope.answers_of_all(own, stream)
        census = scope.census_of_all(Census(np.array(matching.ids, np.int64), moments))

        # 4. Find the themes, and describe it all.
        self._find_themes(scope, census, matching)
        records = self._describe(present, grouping, moments, own.clusters, matching, inherited)
        places = corrector.lasting() if matching.vacant else {}
        records |= {cluster: self._describer.vacant(before[cluster], places[cluster]) for cluster in matching.vacant}
        self._describer.forget(set(scope.clusters).difference(matching.ids))
        memory.clusters = spliced(before, scope.clusters, dict(sorted(records.items())))
        # 5. Tell the shards.
        memory.version, memory.corrections = present.model, corrector.ledger(own.clusters)
        assigned = corrector.assigned(own.clusters, matching.live)
        self.predictor = answers.predictor(present.model, stream.cells.means, assigned)
        self._make_models(summaries, stream, answers, matching)
        self._watch(present, own.clusters, is_new, matching)
        self._sum_up(summaries, stream, scope, fresh, census, answers.clusters)
        if fresh and pays(self.settings, len(self.clusters)):
            conditions, dimension = self._conditions(summaries), fresh.graph.micros.dimension
            baseline = scope.last or Baseline.of(stream, answers, census, conditions, dimension)
            corrected = corrector.concerned(own.nearest) + matching.vacant
            self._baseline = dataclasses.replace(baseline, answers=answers, census=census, corrected=corrected)
        self.has_surveyed = self._baseline is not None and scope.rows is None
        events = [
            self._event(change, now, memory.clusters.get(change.cluster) or replace(before[change.cluster], size=0))
            for change in matching.changes
        ]
        return events, {*scope.clusters, *records}

    def _scope(self, stream: Present, summaries: Sequence[Summary]) -> Scope:
        baseline, self._baseline, scope = self._baseline, None, None
        if baseline and baseline.survey.conditions == self._conditions(summaries) and self.ledger.is_applied:
            scope = None if self._memory.imported else baseline.scope(stream, self.clusters)
        return scope or Scope(stream, self.clusters.keys())

    def _conditions(self, summaries: Sequence[Summary]) -> Hashable:
        return self._app.settings_digest, *((summary.shard, summary.limited) for summary in summaries)

    def _present(self, summaries: Sequence[Summary], now: float) -> Present:
        leaves = CellRows.concatenate([summary.cells for summary in summaries])
        last = recall.LastModel(self._memory.models, self.predictor)
        activity, points = StreamActivity.of(summaries), max(1.0, float(leaves.weights.sum()))
        return Present(
            leaves=leaves,
            cells=Cells.of(leaves, len(summaries)),
            activity=activity,
            clusters=recall.current_clusters(summaries, leaves.means, last, self.clusters),
            settings=self.settings,
            space=self.space,
            model=max(self.version, self._app.numbers.model) + 1,
            next_id=self._app.numbers.cluster,
            time=now,
            continuity=min(1.0, self.statistics.points / points),
            usual_age=float(leaves.weights @ activity.ages) / points,
            norms=Norms(),
        )

    def _make_models(self, summaries: Sequence[Summary], stream: Present, answers: Answers, matching: Matching) -> None:
        memory, successors = self._memory, {cluster: cluster for cluster in self.clusters} | matching.successors
        memory.models = {}
        for summary, own in zip(summaries, answers.by_shard(summaries), strict=True):
            own = self._answers[summary.shard] = own.steadied(self._answers.get(summary.shard))
            memory.models[summary.shard] = replace(
                own.model(stream.model, summary, successors),
                group=self.group,
                newest=stream.activity.newest,
                orders=None if summary.reply.revision == self.ledger.revision else self.orders_for(summary.shard),
            )

    def _watch(self, present: Present, labels: Int32s, is_new: Bools, matching: Matching) -> None:
        growth = spikes.relabelling_growth(present.clusters, labels, present.cells.weights, is_new)
        born_at = -math.inf if self.warming_up else present.activity.newest
        spikes.note_model(self._memory.watches, self.version, self.clusters, matching.changes, growth, born_at)

    def _find_themes(self, scope: Scope, census: Census, matching: Matching) -> None:
        themes = replace(self._memory.themes, next_id=self._app.numbers.theme)
        if scope.rows is None:
            sizes, means, _ = census.moments
            themes = find_themes(themes, matching.ids, sizes, means, self.settings, matching.changes)
        else:
            themes = follow_themes(themes, census, matching.changes)
        self._memory.themes, self._app.numbers.theme = themes, themes.next_id

    def _describe(
        self,
        present: Present,
        grouping: Grouping,
        moments: Moments,
        labels: Int32s,
        matching: Matching,
        inherited: Mapping[int, Cluster],
    ) -> dict[int, Cluster]:
        seen = present.activity.by_group(grouping.groups, len(matching.ids))
        records = self._describer.describe(present.leaves, grouping, moments, seen, matching.ids, inherited)
        return with_keywords(with_themes(records, self._memory.themes), self.clusters, present, labels)

    def _sum_up(
        self,
        summaries: Sequence[Summary],
        stream: Present,
        scope: Scope,
        fresh: Cut | None,
        census: Census,
        labels: Int32s,
    ) -> None:
        weights, intake = stream.cells.weights, sum((summary.intake for summary in summaries), Intake())
        limited = any(summary.limited for summary in summaries)
        corrected = bool(self.ledger.records)
        advice = partial(advise, stream.leaves, census.moments, fresh, limited, corrected, self._app.feature_names)
        self._memory.statistics = Statistics(
            model=self.version,
            points=int(weights.sum()),
            clusters=len(self.clusters),
            outliers=int(weights[labels == OUTLIER].sum()),
            leaves=sum(summary.leaves for summary in summaries),
            label_changes=int(weights[labels != stream.clusters].sum()),
            cq=cluster_quality(census.moments),
            advice=scope.present.norms.of("advice", advice) + intake.advice(),
            intake=intake,
        )

    def _event(self, change: Change, now: float, record: Cluster) -> Event:
        return Event(
            type=change.type,
            cluster=change.cluster,
            parents=change.parents,
            model=self.version,
            time=now,
            size=record.size,
            centroid=record.centroid,
            initial=self.warming_up,
            name=record.name,
            exemplars=record.exemplars,
            keywords=record.keywords,
            title=record.title,
            group=record.group,
        )

    def _recount(self, summaries: Sequence[Summary]) -> None:
        """Once every shard has published the last model's labels, their counts are the sizes."""
        memory, published = self._memory, Counter[int]()
        memory.statistics = replace(memory.statistics, label_changes=0)
        if not summaries or not all(summary.model == memory.version and summary.settled for summary in summaries):
            return
        for summary in summaries:
            published.update(summary.published)
        self.count(published)
        labels = np.concatenate([summary.cells.clusters for summary in summaries]).astype(np.int64)
        groups = np.where(labels >= 0, rows_of(np.array(list(self.clusters), np.int64), labels), -1)
        seen = StreamActivity.of(summaries).by_group(groups, len(self.clusters))
        pairs = zip(self.clusters.values(), seen.recent, strict=True)
        memory.clusters = self.clusters | {old.id: replace(old, recent=new) for old, new in pairs if old.recent != new}


def _revisions(summaries: Iterable[Summary]) -> dict[int, int]:
    return {summary.shard: summary.revision for summary in summaries}


def _are_untouched(summaries: Sequence[Summary], points: int) -> bool:
    has_all = sum(summary.cells.weights.sum() for summary in summaries) == points
    return bool(has_all) and all(summary.intake == Intake() for summary in summaries)
