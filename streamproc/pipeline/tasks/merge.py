"""The merge as a task: it takes reports, decides when a round is due, and turns each round into one transaction."""

import math
from collections.abc import Callable
from itertools import chain, islice
from time import thread_time

from streamproc.engine import codec
from streamproc.engine.corrections import Correction, Request
from streamproc.engine.merge.coordinator import Coordinator, Outcome
from streamproc.engine.messages import Round
from streamproc.engine.names import Nameable
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import BY_KEY, Write
from streamproc.pipeline.tasks.catch_up import CatchUp
from streamproc.pipeline.tasks.changelog import Entries
from streamproc.pipeline.tasks.merge_state import MergeState
from streamproc.pipeline.tasks.schedule import Schedule
from streamproc.pipeline.wire import chunks
from streamproc.pipeline.wire.outputs import cluster_value, event_value, metrics_value
from streamproc.pipeline.wire.summaries import RESEND, ReportReceiver

_ASK_AGAIN_SECONDS = 30.0
_ADOPTION_SECONDS = 30.0  # that a new owner waits at most for the shards to apply the last owner's model
ROUND_SECONDS = 0.5  # of processor time, after which a round begins no further group
MOST_TURNS = 2000  # in one round, which bounds its transaction


class MergeTask:
    """Restores itself from the state table's entries. Raises FormatError.

    It stores no summaries: a new owner asks the shards for them. `merge` and `writes` may run in another thread.
    """

    def __init__(self, config: WorkerConfig, entries: Entries, timer: Callable[[], float] = thread_time) -> None:
        self._config, self._timer, self._state = config, timer, MergeState(config.topics.merge_state)
        self.coordinator = self._state.restore(config.settings, config.layout.dimensions, entries)
        self.is_new = self._state.is_empty
        self.coordinator.app.feature_names = config.layout.features
        self._receivers = [ReportReceiver(config.epoch) for _ in range(config.settings.shards)]
        self._reported: set[int] = set()
        self._deadline = self._adopted_by = math.inf
        self._ask_at = -math.inf
        self._schedule = Schedule()
        self._urgent: set[str] = set()  # groups that a user waits for
        self._turns: list[str] = []  # of the round that is due
        self._costs: dict[str, float] = {}  # in the last round, of the groups that got a model
        self._round_cost = 0.0  # of all its groups
        self.catch_up = CatchUp()  # the caller tells it how far the input is, while a group is warming up
        self._merged_blocks: list[int] = []  # how far each shard was in the last round
        self._caught_up = False  # as of the round that is due, or was last
        self._backlogged: set[str] = set()  # groups that were still waiting when the others had caught up
        self._left_over: set[str] = set()  # by the last round
        self._summary_bytes = 0  # as of then

    def foreign_bytes(self, shards_owned: int) -> int:
        """What it holds of other workers' shards. A shard counts its own cells' copies."""
        shards = self._config.settings.shards
        return self._summary_bytes * (shards - shards_owned) // shards

    def seed(self, source: Coordinator, time: float) -> list[Write]:
        """Begin with a saved model's clusters. Commit the records, or drop the task."""
        return self.writes(self.coordinator.take_over(source, time), time, 0.0)

    def reconfigure(self, config: WorkerConfig) -> None:
        """Take up the app's changed options. Not during a round."""
        if config is not self._config:
            self._config, self.coordinator.settings = config, config.settings
            if self.coordinator.version:
                self._deadline = -math.inf  # no report will come while the input is idle

    def take_summary(self, key: bytes, value: bytes, now: float) -> None:
        """Take the next record of the summaries topic."""
        shard = int(key)
        receiver, interval = self._receivers[shard], self._config.merge_interval
        if not receiver.add(value):
            return
        if self.coordinator.version:
            self._reported.add(shard)
            self._deadline = min(self._deadline, now + interval)
        elif receiver.has_had_cells:
            # A model of the first few points would call most points outliers, so wait for one more report.
            self._deadline = min(self._deadline, now + 1.5 * interval)

    def requests(self, now: float) -> list[Write]:
        """Records that ask for the reports which are missing. The reader's position must be fixed before."""
        missing = [shard for shard, receiver in enumerate(self._receivers) if not receiver.in_step]
        if not missing or now < self._ask_at:
            return []
        self._ask_at = now + _ASK_AGAIN_SECONDS
        return [Write(self._config.topics.models, shard, [RESEND], [b"."]) for shard in missing]

    def hurry(self, group: str) -> None:
        """Merge this group first, if it is waiting. Any thread may call it."""
        self._urgent.add(group)

    def due(self, now: float) -> bool:
        """Whether a round is due, which `merge` must then make."""
        if not all(receiver.in_step for receiver in self._receivers):  # else a shard's clusters would seem to die
            return False
        self._adopted_by = min(self._adopted_by, now + _ADOPTION_SECONDS)
        coordinator, caught_up = self.coordinator, self._has_merged_backlog()
        may_settle = bool(coordinator.warming_up) and caught_up and not self._caught_up  # even with no further input
        if len(self._reported) < len(self._receivers) and now < self._deadline and not may_settle:
            return False
        self._take_reports()
        if may_settle:
            coordinator.revisit(coordinator.warming_up)
        urgent = sorted(group for group in self._urgent.copy() if group in coordinator.waiting)
        turns = chain(urgent, self._schedule.turns(coordinator.waiting, now, coordinator.is_behind))
        placeable = (group for group in turns if now >= self._adopted_by or coordinator.can_place(group))
        self._turns = list(dict.fromkeys(islice(placeable, MOST_TURNS)))
        if coordinator.waiting and not self._turns:
            return False
        if caught_up and not self._caught_up:
            self._backlogged = self._left_over
        self._reported, self._deadline, self._caught_up = set(), math.inf, caught_up
        self._merged_blocks = [receiver.next_block for receiver in self._receivers]
        return True

    def merge(self, time: float) -> Outcome:
        """The round that is due. The groups that it has no time for go on waiting."""
        coordinator, rounds = self.coordinator, dict[str, Round]()
        self._costs, self._round_cost = {}, 0.0
        for group in self._turns:
            began, caught_up = self._timer(), self._caught_up and group not in self._backlogged
            rounds[group] = coordinator.with_spikes(group, coordinator.merge_group(group, time, caught_up), time)
            self._round_cost += (cost := self._timer() - began)
            if rounds[group].models:
                self._costs[group] = cost
            self._schedule.served(group)
            self._urgent.discard(group)
            self._backlogged.discard(group)
            if self._round_cost >= ROUND_SECONDS:
                break
        self._left_over, self._summary_bytes = set(coordinator.waiting), coordinator.summary_bytes
        if coordinator.waiting:
            self._deadline = -math.inf
        return coordinator.conclude(rounds)

    def rename(self, number: int, name: str | None, kind: Nameable = "cluster") -> list[Write]:
        """Commit them, or drop the task. Not during a round. Raises KeyError if nothing live has the id."""
        rename = self.coordinator.rename_theme if kind == "theme" else self.coordinator.rename
        return self._state_and_clusters(rename(number, name))

    def correct(self, wanted: Request | int, time: float, token: str = "") -> tuple[Correction, list[Write]]:
        """Make a correction, or undo the one with this number. Else like `rename`. Raises Unknown or ValueError."""
        coordinator = self.coordinator
        record, outcome = (
            coordinator.undo(wanted) if isinstance(wanted, int) else coordinator.correct(wanted, time, token)
        )
        self._urgent.update(outcome.rounds)
        self._deadline = -math.inf  # no report will come while the input is idle
        return record, self._state_and_clusters(outcome)

    def rest(self, now: float, busy: float) -> None:
        """The last round has just ended, and took `busy` seconds of processor time with its `writes`."""
        factor = busy / self._round_cost if self._round_cost else 0.0
        mergers = self.coordinator.mergers
        surveyed = {group for group in self._costs if group in mergers and mergers[group].has_surveyed}
        self._schedule.rest({group: factor * cost for group, cost in self._costs.items()}, now, surveyed)

    def writes(self, outcome: Outcome, time: float, duration: float) -> list[Write]:
        """The merge's state goes with its events, so that no cluster id is given out twice."""
        topics, writes, events = self._config.topics, self._state_and_clusters(outcome), outcome.events
        for shard, answer in outcome.answers.items():
            pieces = chunks.cut(codec.encode(answer))
            writes.append(Write(topics.models, shard, [b"%d" % index for index in range(len(pieces))], pieces))
        return [
            *writes,
            Write(topics.events, BY_KEY, [b"%d" % event.cluster for event in events], list(map(event_value, events))),
            Write(topics.metrics, BY_KEY, [b"merge"], [metrics_value(outcome.statistics, time, duration)]),
        ]

    def _take_reports(self) -> None:
        for shard, receiver in enumerate(self._receivers):
            report, arrivals = receiver.take()
            if report is not None:
                self.coordinator.take(report)
            for group, own in arrivals.items():
                self.coordinator.take_arrivals(shard, group, own)

    def _has_merged_backlog(self) -> bool:
        backlog = self.catch_up.blocks
        if backlog is None or not self._merged_blocks:
            return False
        return all(merged >= backlog.get(shard, 0) for shard, merged in enumerate(self._merged_blocks))

    def _state_and_clusters(self, outcome: Outcome) -> list[Write]:
        clusters = outcome.clusters
        keys = [b"%d" % cluster for cluster in clusters]
        values = [cluster_value(cluster) if cluster else None for cluster in clusters.values()]
        state = self._state.writes(self.coordinator, outcome.rounds)
        return [state, Write(self._config.topics.clusters, BY_KEY, keys, values)]
