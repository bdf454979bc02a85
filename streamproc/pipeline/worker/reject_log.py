"""Says in the log that records are being rejected, without a line for each."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

from streamproc.pipeline.tasks.route import Rejected

_QUIET_SECONDS = 60.0
_ENOUGH_RECORDS = 10  # to speak of most of them

log = logging.getLogger(__name__)


class RejectLog:
    """Warns at the first reject and then once a minute, or sooner when rejects become the majority."""

    def __init__(self, rejects_topic: str) -> None:
        self._topic = rejects_topic
        self._warned_at, self._warned_of_most = -math.inf, False
        self._start_counting(-math.inf)

    def note(self, records: int, rejects: Sequence[Rejected], now: float) -> None:
        """Call it after every read, even an empty one, so that what was held back gets said."""
        if not self._codes and now - self._counted_from >= _QUIET_SECONDS:
            self._start_counting(now)  # or a long good run would hide that input has turned bad
        self._records += records
        for reject in rejects:
            self._codes[reject.code] += 1
            self._reasons[reject.code] = dict(reject.headers)["streamproc.reason"]
        rejected = self._codes.total()
        most = self._records >= _ENOUGH_RECORDS and 2 * rejected > self._records
        if rejected and (now - self._warned_at >= _QUIET_SECONDS or (most and not self._warned_of_most)):
            self._warn(most)
            self._warned_at, self._warned_of_most = now, most
            self._start_counting(now)

    def _start_counting(self, now: float) -> None:
        self._counted_from, self._records = now, 0
        self._codes: Counter[str] = Counter()
        self._reasons: dict[str, bytes] = {}

    def _warn(self, most: bool) -> None:
        reason = self._reasons[self._codes.most_common(1)[0][0]].decode()
        counts = f"{self._codes.total():,} of {self._records:,}"
        if most:
            what = f"Most records are being rejected ({counts}), so check --features, --dimensions and --id"
        else:
            what = f"Rejected recent records: {counts}"
        log.warning("%s. The usual reason: %s. They go to %s", what, reason, self._topic)
