"""A shard's reports to the merge. Each is bounded, so that thousands of changed groups do not hold up the input."""

from itertools import islice

from msgspec.structs import replace

from streamproc.engine.shard.shard import Shard
from streamproc.pipeline.tasks.schedule import Schedule
from streamproc.pipeline.wire.summaries import ReportSender

MOST_GROUPS = 300  # in any report but the first, which is more than the merge gets through until the next
_FEW_POINTS = 64  # groups with fewer new ones go by name, so that all shards report the same at about the same time


class Reporter:
    def __init__(self, epoch: int) -> None:
        self._sender, self._schedule = ReportSender(epoch), Schedule()
        self._arrivals: dict[str, int] = {}  # as last reported, of the groups that have points
        self._standing = 0, 0  # the shard's next block and its model, at the last report
        self._left_out: dict[str, tuple[int, int]] = {}  # with the standing from before each had changed
        self.cells = 0  # of the groups in the last report

    @property
    def has_more(self) -> bool:
        return bool(self._left_out)

    def next(self, shard: Shard, next_block: int, now: float) -> list[bytes]:
        """The chunks of one report. It claims only the blocks and models whose effect on every group has been told."""
        changed = sorted(shard.unreported().items())
        waiting = {group: 1 + max(0, count - self._arrivals.get(group, 0)) // _FEW_POINTS for group, count in changed}
        turns = list(islice(self._schedule.turns(waiting, now, lambda _: False), MOST_GROUPS))
        report = shard.report(whole=True) if self._sender.is_first else shard.report(only=turns)
        for group, summary in report.groups.items():
            self._schedule.served(group)
            self._arrivals[group] = summary.activity.arrivals
            if not len(summary.cells.uids):
                del self._arrivals[group]
        self._left_out = {at: self._left_out.get(at, self._standing) for at in waiting if at not in report.groups}
        self._standing = next_block, report.model
        self.cells = sum(len(summary.cells.uids) for summary in report.groups.values())
        covered, model = min(self._left_out.values(), default=self._standing)
        arrivals = {group: shard.settled_arrivals(group) for group in report.groups}
        return self._sender.encode(replace(report, model=model), covered, arrivals)
