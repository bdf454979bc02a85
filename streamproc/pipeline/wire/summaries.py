"""Summaries on the wire. A leaf's mean and variances are most of its size, and travel only when they changed."""

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.messages import Summary
from streamproc.kernels.arrays import Floats, Ints
from streamproc.pipeline.wire import chunks

RESEND = b"resend"  # the key of the record on the models topic with which the merge asks for a whole summary


class Delta(msgspec.Struct, frozen=True):
    serial: int  # 0 for a whole summary, then counting up
    summary: Summary  # its means and variances are those of the items that changed
    origins: Ints  # each item's row in the summary before, or -1 if it changed


class SummarySender:
    """The first summary is sent whole."""

    def __init__(self) -> None:
        self._last: Summary | None = None
        self._serial = 0

    def encode(self, summary: Summary) -> list[bytes]:
        origins = _unchanged_rows(self._last, summary)
        changed = origins < 0
        slim = msgspec.structs.replace(summary, means=summary.means[changed], variances=summary.variances[changed])
        message = codec.encode(Delta(self._serial, slim, origins))
        self._last, self._serial = summary, self._serial + 1
        return chunks.cut(message)


class SummaryReceiver:
    """Follows one shard. `latest` is None until a whole summary comes, and again if one is missed."""

    def __init__(self) -> None:
        self.latest: Summary | None = None
        self._serial = 0
        self._assembler = chunks.Assembler()

    def add(self, chunk: bytes) -> bool:
        """Whether `latest` is a new summary now."""
        message = self._assembler.add(chunk)
        if message is None:
            return False
        delta = codec.decode(message, Delta)
        if delta.serial == 0:
            self.latest = delta.summary
        elif self.latest is not None and delta.serial == self._serial + 1:
            means = _filled(delta.summary.means, self.latest.means, delta.origins)
            variances = _filled(delta.summary.variances, self.latest.variances, delta.origins)
            self.latest = msgspec.structs.replace(delta.summary, means=means, variances=variances)
        else:
            self.latest = None
        self._serial = delta.serial
        return self.latest is not None


def _unchanged_rows(before: Summary | None, after: Summary) -> Ints:
    origins = np.full(len(after.uids), -1, np.int64)
    if before is not None and before.variances.shape[1:] == after.variances.shape[1:]:
        _, old, new = np.intersect1d(before.uids, after.uids, assume_unique=True, return_indices=True)
        same = (before.means[old] == after.means[new]).all(axis=1)
        same &= (before.variances[old] == after.variances[new]).all(axis=1)
        origins[new[same]] = old[same]
    return origins


def _filled(changed: Floats, before: Floats, origins: Ints) -> Floats:
    if len(changed) == len(origins):
        return changed
    rows = before[origins]
    rows[origins < 0] = changed
    return rows
