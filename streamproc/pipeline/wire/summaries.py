"""Reports on the wire. After a group's first summary, one carries only the cells that changed, if there are many."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.messages import CellRows, Report, Summary
from streamproc.engine.trends.timeline import Arrivals
from streamproc.kernels.arrays import Bools, Ints, rows_of
from streamproc.pipeline.wire import chunks

RESEND = b"resend"  # the key of the record on the models topic with which the merge asks for a whole report
SMALL_BYTES = 4096  # of a group's means, captions and arrivals, below which sending costs less than comparing


class Delta(msgspec.Struct, frozen=True, array_like=True):
    """Of one group."""

    summary: Summary  # with the cells that are new or have changed, and the same of its activity
    gone: Ints  # uids
    active: Ints  # the uids of the activity's rows
    arrivals: Arrivals | None  # since the last that were sent
    is_base: bool  # of the next one


class Message(msgspec.Struct, frozen=True):
    serial: int  # 0 for a whole report, then counting up
    next_block: int  # the report covers the shard's blocks below this offset
    epoch: int
    report: Report | None = None  # without its groups; None from a release that had none
    deltas: list[Delta] = []


class _Base(NamedTuple):
    """What both ends know of a group. They keep none of one that is small or has no cell, as it may be gone soon."""

    summary: Summary
    arrivals: Arrivals | None


class ReportSender:
    """The first report must be whole."""

    def __init__(self, epoch: int = 0) -> None:
        self._bases: dict[str, _Base] = {}
        self._serial, self._epoch = 0, epoch

    @property
    def is_first(self) -> bool:
        return self._serial == 0

    def encode(self, report: Report, next_block: int, arrivals: Mapping[str, Arrivals | None]) -> list[bytes]:
        deltas = [self._delta(summary, arrivals.get(group)) for group, summary in report.groups.items()]
        message = Message(self._serial, next_block, self._epoch, replace(report, groups={}), deltas)
        self._serial += 1
        return chunks.cut(codec.encode(message))

    def _delta(self, summary: Summary, arrivals: Arrivals | None) -> Delta:
        cells, base = summary.cells, self._bases.pop(summary.group, None)
        known = arrivals or (base.arrivals if base else None)
        size = cells.means.nbytes + cells.captions.data.size + (known.timeline.tally.nbytes if known else 0)
        if is_base := len(cells.uids) > 0 and size >= SMALL_BYTES:
            self._bases[summary.group] = _Base(summary, known)
        if base is None:
            return Delta(summary, cells.uids[:0], cells.uids[:0], arrivals, is_base)
        last = base.summary
        rows = rows_of(last.cells.uids, cells.uids)
        pairs = zip(last.activity.columns, summary.activity.columns, strict=True)
        active = np.flatnonzero((rows < 0) | np.any([old[rows] != new for old, new in pairs], axis=0))
        part = replace(summary, cells=cells.take(_changed(last.cells, cells)), activity=summary.activity.take(active))
        gone = last.cells.uids[rows_of(cells.uids, last.cells.uids) < 0]
        return Delta(part, gone, cells.uids[active], arrivals and arrivals.since(base.arrivals), is_base)


class ReportReceiver:
    """Follows one shard. It is not `in_step` until a whole report comes, nor again if one is missed."""

    def __init__(self, epoch: int = 0) -> None:
        self._epoch = epoch  # a worker of an earlier one holds no points, and would make the clusters seem to die
        self.in_step = self.has_had_cells = False
        self.next_block = self._serial = 0
        self._bases: dict[str, _Base] = {}
        self._report: Report | None = None  # all that has come since the last `take`, as is the next
        self._arrivals: dict[str, Arrivals] = {}
        self._assembler = chunks.Assembler()

    def add(self, chunk: bytes) -> bool:
        """Whether it completes a report that can be taken."""
        data = self._assembler.add(chunk)
        if data is None:
            return False
        message = codec.decode(data, Message)
        follows = message.serial == 0 or (self.in_step and message.serial == self._serial + 1)
        self.in_step = follows and message.epoch == self._epoch and message.report is not None
        if message.serial == 0 or not self.in_step:
            self._bases, self._report, self._arrivals = {}, None, {}
        if self.in_step and message.report is not None:
            report, before = message.report, self._report
            groups = before.groups if before and not report.is_whole else {}
            groups.update((delta.summary.group, self._summary(delta)) for delta in message.deltas)
            self._report = replace(report, groups=groups, is_whole=report.is_whole or bool(before and before.is_whole))
        self._serial, self.next_block = message.serial, message.next_block
        return self.in_step

    def take(self) -> tuple[Report | None, dict[str, Arrivals]]:
        """The reports since the last call as one, and the latest arrivals that came with them, by group."""
        news, self._report, self._arrivals = (self._report, self._arrivals), None, {}
        return news

    def _summary(self, delta: Delta) -> Summary:
        summary, base = delta.summary, self._bases.pop(delta.summary.group, None)
        arrivals = base.arrivals if base else None
        if base is not None:
            before, cells = base.summary, _updated(base.summary.cells, summary.cells, delta.gone)
            rows = rows_of(delta.active, cells.uids)
            rows = np.where(rows >= 0, rows, len(delta.active) + rows_of(before.cells.uids, cells.uids))
            summary = replace(summary, cells=cells, activity=summary.activity.followed_by(before.activity).take(rows))
        if delta.arrivals is not None:
            arrivals = self._arrivals[summary.group] = delta.arrivals.after(arrivals)
        self.has_had_cells |= len(summary.cells.uids) > 0
        if delta.is_base:
            self._bases[summary.group] = _Base(summary, arrivals)
        return summary


def _changed(before: CellRows, after: CellRows) -> Bools:
    """A typical member that changes by itself, or in its kept fields, shows in the hashes."""
    rows = rows_of(before.uids, after.uids)
    changed: Bools = rows < 0
    for old, new in zip(msgspec.structs.astuple(before), msgspec.structs.astuple(after), strict=True):
        if not isinstance(new, np.ndarray):
            old, new = old.hashes(), new.hashes()
        changed |= (old[rows] != new).any(axis=tuple(range(1, new.ndim)))
    return changed


def _updated(before: CellRows, changed: CellRows, gone: Ints) -> CellRows:
    staying = np.flatnonzero(~np.isin(before.uids, np.concatenate([changed.uids, gone])))
    if not len(staying):
        return changed
    rows = np.concatenate([staying, len(before.uids) + np.arange(len(changed.uids))])
    both = CellRows.concatenate([before, changed])
    return both.take(rows[np.argsort(both.uids[rows], kind="stable")])
