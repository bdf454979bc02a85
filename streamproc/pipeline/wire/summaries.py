"""Summaries on the wire. After the first, one carries only the items that changed."""

import msgspec
import numpy as np
from msgspec.structs import replace

from streamproc.engine import codec
from streamproc.engine.messages import Leaves, Summary
from streamproc.kernels.arrays import Bools, Ints, rows_of
from streamproc.pipeline.wire import chunks

RESEND = b"resend"  # the key of the record on the models topic with which the merge asks for a whole summary


class Delta(msgspec.Struct, frozen=True):
    serial: int  # 0 for a whole summary, then counting up
    summary: Summary  # with the items that are new or have changed
    gone: Ints  # uids


class SummarySender:
    """The first summary is sent whole."""

    def __init__(self) -> None:
        self._last: Leaves | None = None
        self._serial = 0

    def encode(self, summary: Summary) -> list[bytes]:
        items, last = summary.items, self._last
        delta = Delta(self._serial, summary, items.uids[:0])
        if last is not None and len(last.uids):
            gone = last.uids[rows_of(items.uids, last.uids) < 0]
            delta = Delta(self._serial, replace(summary, items=items.take(_changed(last, items))), gone)
        self._last, self._serial = items, self._serial + 1
        return chunks.cut(codec.encode(delta))


class SummaryReceiver:
    """Follows one shard. `latest` is None until a whole summary comes, and again if one is missed."""

    def __init__(self) -> None:
        self.latest: Summary | None = None
        self._serial = 0
        self._assembler = chunks.Assembler()

    def add(self, chunk: bytes) -> bool:
        """Whether `latest` is a new summary now."""
        message = self._assembler.add(chunk)
        # Format 1's summaries have other items. They are passed over, and the merge asks for new ones.
        if message is None or codec.format_of(message) == 1:
            return False
        delta = codec.decode(message, Delta)
        if delta.serial == 0:
            self.latest = delta.summary
        elif self.latest is not None and delta.serial == self._serial + 1:
            self.latest = replace(delta.summary, items=_updated(self.latest.items, delta.summary.items, delta.gone))
        else:
            self.latest = None
        self._serial = delta.serial
        return self.latest is not None


def _changed(before: Leaves, after: Leaves) -> Bools:
    """A typical member that changes by itself, or in its kept fields, shows in the hashes."""
    rows = rows_of(before.uids, after.uids)
    changed: Bools = rows < 0
    for old, new in zip(msgspec.structs.astuple(before), msgspec.structs.astuple(after), strict=True):
        if not isinstance(new, np.ndarray):
            old, new = old.hashes(), new.hashes()
        changed |= (old[rows] != new).any(axis=tuple(range(1, new.ndim)))
    return changed


def _updated(before: Leaves, changed: Leaves, gone: Ints) -> Leaves:
    staying = np.flatnonzero(~np.isin(before.uids, np.concatenate([changed.uids, gone])))
    if not len(staying):
        return changed
    rows = np.concatenate([staying, len(before.uids) + np.arange(len(changed.uids))])
    both = Leaves.concatenate([before, changed])
    return both.take(rows[np.argsort(both.uids[rows], kind="stable")])
