"""The merge of a whole app: a merger for each group, and all that the groups share."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy

import msgspec
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.clock import stream_times
from streamproc.engine.corrections import Correction, Request, Unknown, one_group
from streamproc.engine.merge.app import App, Numbers
from streamproc.engine.merge.merger import Merger
from streamproc.engine.merge.outbox import Outbox
from streamproc.engine.merge.overview import GroupView, Overview
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.merge.totals import Totals
from streamproc.engine.messages import (
    UNGROUPED,
    Answer,
    Cluster,
    Event,
    Intake,
    Model,
    Report,
    Round,
    Statistics,
    Summary,
)
from streamproc.engine.settings import FIXED_COPY_BYTES, Settings, cell_copy_bytes
from streamproc.engine.space import Space
from streamproc.engine.trends.timeline import Arrivals


class Head(msgspec.Struct, frozen=True):
    """The stored state that is no group's."""

    numbers: Numbers = msgspec.field(default_factory=Numbers)
    intake: Intake = Intake()


class _Stored(msgspec.Struct):
    """A state from before there were groups has neither field, and is that of one merger."""

    head: Head | None = None
    groups: dict[str, bytes] = {}


class Outcome(msgspec.Struct, frozen=True, eq=False):
    """What one round, name or correction changed."""

    rounds: Mapping[str, Round]  # by group
    answers: dict[int, Answer]  # by shard
    statistics: Statistics

    @property
    def events(self) -> list[Event]:
        return [event for result in self.rounds.values() for event in result.events]

    @property
    def clusters(self) -> dict[int, Cluster | None]:
        return {cluster: record for result in self.rounds.values() for cluster, record in result.clusters.items()}

    @property
    def as_round(self) -> Round:
        """All groups' changes together, with the models of one."""
        rounds = self.rounds.values()
        arrivals = {cluster: count for result in rounds for cluster, count in result.arrivals.items()}
        models = next((result.models for result in rounds if result.models), {})
        return Round(models, self.events, self.clusters, self.statistics, arrivals)


class Coordinator:
    """Not thread-safe, but its `overview` is. A round is `merge_group` for any that are `waiting`, and `conclude`.

    Nothing in a round visits a group that is not merged.
    """

    def __init__(self, settings: Settings, dimensions: int) -> None:
        self.app = App(settings, dimensions)
        self.mergers: dict[str, Merger] = {}
        # By group, about how many points have changed since its last merge; 0 if it only lacks its predictor.
        self.waiting: dict[str, int] = {}
        self.warming_up: set[str] = set()  # the groups that are, and have clusters
        self._remains: dict[str, bytes] = {}  # of groups whose points are gone
        self._reports: dict[int, Report] = {}  # the last of each shard, without its groups
        self._summaries: dict[str, dict[int, Summary]] = {}
        self._arrivals: dict[str, dict[int, Arrivals]] = {}
        self._cells: dict[str, int] = {}  # in each group's summaries, as of its last merge
        self._outboxes = [Outbox() for _ in range(settings.shards)]
        self._gone: list[str] = []  # in the round that is under way
        self._views: dict[str, GroupView] = {}
        self._overview: Overview | None = None
        self._cluster_groups: dict[int, str] = {}  # of the live ones, as is the next
        self._theme_groups: dict[int, str] = {}
        self._corrected: dict[str, Merger] = {}
        self._totals, self._intake, self._label_changes = Totals(), Intake(), 0

    @property
    def settings(self) -> Settings:
        return self.app.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        before, self.app.settings = self.app.settings_digest, settings
        if self.app.settings_digest != before:
            self.revisit(self._summaries)

    @property
    def space(self) -> Space:
        return self.app.space

    @property
    def version(self) -> int:
        return self.app.numbers.model

    @property
    def overview(self) -> Overview:
        self._overview = self._overview or Overview(dict(self._views))
        return self._overview

    @property
    def statistics(self) -> Statistics:
        return self._totals.statistics(self.version, self._label_changes, self._intake)

    @property
    def summary_bytes(self) -> int:
        """What it takes to hold and merge all shards' cells, beyond a process's fixed needs."""
        cells = self._cells.values()
        return max(
            0, cell_copy_bytes(sum(cells), max(cells, default=0), self.space.inner_dimensions) - FIXED_COPY_BYTES
        )

    @property
    def head(self) -> Head:
        return Head(copy(self.app.numbers), self._intake)

    def state(self) -> bytes:
        groups = self._remains | {group: merger.state() for group, merger in self.mergers.items()}
        return codec.encode(_Stored(self.head, groups))

    def remains_of(self, group: str) -> bytes | None:
        """The whole state of a group that has no merger, if it has any."""
        return self._remains.get(group)

    @classmethod
    def restore(cls, settings: Settings, dimensions: int, state: bytes) -> "Coordinator":
        """Raises FormatError."""
        stored = codec.decode(state, _Stored)
        groups = stored.groups if stored.head else {UNGROUPED: state}
        return cls.of_parts(settings, dimensions, stored.head, {group: [data] for group, data in groups.items()})

    @classmethod
    def of_parts(
        cls, settings: Settings, dimensions: int, head: Head | None, groups: Mapping[str, Iterable[bytes]]
    ) -> "Coordinator":
        """From each group's whole state and the changes after it. Raises FormatError."""
        self = cls(settings, dimensions)
        numbers = self.app.numbers = copy(head.numbers) if head else Numbers()
        for group, parts in groups.items():
            merger = self._merger(group)
            merger.resume(parts)
            numbers.model = max(numbers.model, merger.version)
            self._intake = merger.statistics.intake
            if merger.version or merger.ledger.revision:
                self._note(merger)
            else:
                self._retire(merger)
        self._intake = head.intake if head else self._intake
        return self

    def take_over(self, other: "Coordinator", now: float) -> Outcome:
        """Go on from another's clusters, whose points now lie in other shards. The outcome announces them all."""
        rounds = {group: self._merger(group).take_over(merger, now) for group, merger in other.mergers.items()}
        self.app.numbers = copy(other.app.numbers)
        for merger in self.mergers.values():
            self._note(merger)
        for group, remains in other._remains.items():
            self._remains[group], self._views[group] = remains, other._views[group]
            rounds[group], self._overview = Round({}, [], {}, self.statistics), None
        return Outcome(rounds, {}, self.statistics)

    def last_models(self, shard: int) -> list[Model]:
        return [model for merger in self.mergers.values() if (model := merger.last_model(shard))]

    def count(self, group: str, sizes: Mapping[int, int]) -> None:
        """Take the number of the group's points with each label for its clusters' sizes."""
        self.mergers[group].count(sizes)
        self._note(self.mergers[group])

    def set_predictor(self, group: str, predictor: Predictor) -> None:
        """One that was saved with the state."""
        if group in self.mergers:
            self.mergers[group].predictor = predictor
            self._note(self.mergers[group])

    def rename(self, cluster: int, name: str | None) -> Outcome:
        """Raises KeyError if the cluster is not live, and ValueError for a bad name."""
        merger = self.mergers[self.live_group(cluster)]
        return self._changed(merger, merger.rename(cluster, name))

    def rename_theme(self, theme: int, name: str | None) -> Outcome:
        """Raises KeyError if the theme is not live, and ValueError for a bad name."""
        if theme not in self._theme_groups:
            raise Unknown(f"no live theme has the id {theme!r}")
        merger = self.mergers[self._theme_groups[theme]]
        return self._changed(merger, merger.rename_theme(theme, name))

    def correct(self, request: Request, now: float, token: str = "") -> tuple[Correction, Outcome]:
        """Take a correction for the next merge. Raises Unknown for a cluster that is not live, and else ValueError."""
        for merger in self._corrected.values():
            if again := [entry.record for entry in merger.ledger.entries if token and entry.token == token]:
                return again[0], Outcome({}, {}, self.statistics)
        of_points = [request.group or UNGROUPED] if request.assign else []
        merger = self._merger(one_group([*of_points, *map(self.live_group, request.clusters)]))
        others = [other.ledger for other in self._corrected.values() if other is not merger]
        return merger.correct(replace(request, group=merger.group or None), now, token, others), self._amended(merger)

    def undo(self, number: int) -> tuple[Correction, Outcome]:
        """Raises Unknown."""
        for merger in self._corrected.values():
            if number in merger.ledger.records:
                return merger.undo(number), self._amended(merger)
        raise Unknown(f"no correction has the number {number!r}")

    def live_group(self, cluster: int) -> str:
        """Raises Unknown if the cluster is not live."""
        if cluster not in self._cluster_groups:
            raise Unknown(f"no live cluster has the id {cluster!r}")
        return self._cluster_groups[cluster]

    def has_heard_from(self, shard: int) -> bool:
        """Else its next report must be whole."""
        return shard in self._reports

    def take(self, report: Report) -> None:
        """Each shard's reports come in order, and a whole one first."""
        shard = report.shard
        self._reports[shard] = replace(report, groups={})
        if report.is_whole:
            for group in [group for group in self._summaries if group not in report.groups]:
                self._arrivals.get(group, {}).pop(shard, None)
                if self._summaries[group].pop(shard, None):
                    self.revisit([group])
        for group, summary in report.groups.items():
            self._take_summary(group, summary)
        for group in self._outboxes[shard].missed(report, self._summaries):
            self.mergers[group].repeat()
            self.revisit([group])

    def take_arrivals(self, shard: int, group: str, arrivals: Arrivals) -> None:
        if shard in self._summaries.get(group, ()):
            self._arrivals.setdefault(group, {})[shard] = arrivals

    def revisit(self, groups: Iterable[str]) -> None:
        """Have these wait for a merge, though no shard may report on them."""
        self.waiting |= {group: max(1, self.waiting.get(group, 0)) for group in groups if group in self._summaries}

    def is_behind(self, group: str) -> bool:
        """Whether its merge would make a model, and not only count labels."""
        merger = self.mergers.get(group)
        return merger is None or merger.predictor is None or merger.is_behind(self._summaries_of(group))

    def can_place(self, group: str) -> bool:
        """See `Merger.can_place`. Nothing is gained by waiting for a shard that has passed the last model over."""
        merger = self.mergers.get(group)
        return merger is None or all(
            merger.can_place(summary) or self._reports[shard].model >= merger.version
            for shard, summary in self._summaries[group].items()
        )

    def merge(self, now: float) -> Outcome:
        """A round of all that are waiting."""
        return self.conclude({group: self.merge_group(group, now) for group in sorted(self.waiting)})

    def merge_group(self, group: str, now: float, caught_up: bool = True) -> Round:
        """Every shard must have reported. See `Merger.merge`."""
        del self.waiting[group]
        summaries, merger = self._summaries_of(group), self._merger(group)
        self._cells[group] = sum(len(summary.cells.uids) for summary in summaries)
        is_empty = group != UNGROUPED and all(map(_is_empty, summaries))
        if summaries and (merger.version or merger.ledger.revision or not is_empty):
            result = merger.merge(summaries, now, caught_up)
        else:
            result = Round({}, [], {}, merger.statistics)
        # A correction is about a region, and waits there for later points.
        if is_empty and not merger.clusters and not merger.ledger.entries:
            self._retire(merger)
            self._gone.append(group)
        else:
            self._note(merger)
        return result

    def with_spikes(self, group: str, result: Round, now: float) -> Round:
        """The group's round, with what its arrivals show once every shard has told them."""
        known, merger = self._arrivals.get(group), self.mergers.get(group)
        if not known or merger is None or self._summaries[group].keys() - known.keys():
            return result
        return merger.with_spikes(result, [known[shard] for shard in sorted(known)], now)

    def conclude(self, rounds: Mapping[str, Round]) -> Outcome:
        """End a round. All its answers and models have one number."""
        gone, self._gone = self._gone, []
        reports = [self._reports[shard] for shard in range(self.settings.shards)]
        times, answers = stream_times([report.time_sample for report in reports], self.settings.window), {}
        for shard, (outbox, time) in enumerate(zip(self._outboxes, times, strict=True)):
            models = [result.models[shard] for result in rounds.values() if result.models]
            if answer := outbox.answer(self.version + 1, time, models, gone):
                answers[shard] = answer
        self.app.numbers.model += bool(answers)
        self._intake = sum((report.intake for report in reports), Intake())
        self._label_changes = sum(result.statistics.label_changes for result in rounds.values())
        return Outcome(rounds, answers, self.statistics)

    def _take_summary(self, group: str, summary: Summary) -> None:
        own, merger = self._summaries.setdefault(group, {}), self.mergers.get(group)
        before, own[summary.shard] = own.get(summary.shard), summary
        if before is not None:
            changes = max(1, summary.activity.arrivals - before.activity.arrivals)
        elif merger is not None and merger.predictor is None:
            changes = int(not merger.has_seen(summary))
        else:
            changes = max(1, int(summary.cells.weights.sum()))
        self.waiting[group] = self.waiting.get(group, 0) + changes
        if merger is None and group != UNGROUPED and _is_empty(summary):
            del own[summary.shard]  # it may be about to forget the group, and to count from 0 again

    def _summaries_of(self, group: str) -> Sequence[Summary]:
        """One for each shard; none if no shard knows the group."""
        if not (own := self._summaries[group]):
            return []
        like = next(iter(own.values()))
        return [own.get(shard) or Summary.empty(shard, like) for shard in range(self.settings.shards)]

    def _merger(self, group: str) -> Merger:
        if group not in self.mergers:
            self.mergers[group] = Merger(self.settings, self.space.dimensions, group, self.app)
            if remains := self._remains.pop(group, None):
                self.mergers[group].resume([remains])
        return self.mergers[group]

    def _amended(self, merger: Merger) -> Outcome:
        self.revisit([merger.group])
        return self._changed(merger, Round({}, [], {}, merger.statistics))

    def _changed(self, merger: Merger, result: Round) -> Outcome:
        self._note(merger)
        return Outcome({merger.group: result}, {}, self.statistics)

    def _note(self, merger: Merger) -> None:
        """Bring all that spans the groups in line with this one."""
        group = merger.group
        self._unlist(group)
        view = self._views[group] = GroupView.of(merger)
        self._cluster_groups |= dict.fromkeys(view.clusters, group)
        self._theme_groups |= dict.fromkeys(_themes(view), group)
        self._totals.set(group, merger.statistics)
        if view.corrections:
            self._corrected[group] = merger
        if merger.warming_up and view.clusters:
            self.warming_up.add(group)

    def _unlist(self, group: str) -> None:
        self._overview = None
        self._corrected.pop(group, None)
        self.warming_up.discard(group)
        if view := self._views.pop(group, None):
            for cluster in view.clusters:
                del self._cluster_groups[cluster]
            for theme in _themes(view):
                del self._theme_groups[theme]

    def _retire(self, merger: Merger) -> None:
        group = merger.group
        self._unlist(group)
        self._totals.set(group, None)
        if remains := merger.remains():
            left = Merger(self.settings, self.space.dimensions, group, self.app)
            left.resume([remains])
            self._remains[group], self._views[group] = remains, GroupView.of(left)
        for table in self.mergers, self._summaries, self._arrivals, self._cells:
            table.pop(group, None)


def _is_empty(summary: Summary) -> bool:
    return not len(summary.cells.uids)


def _themes(view: GroupView) -> set[int]:
    return {theme for theme in view.lineage.themes.values() if theme is not None}
