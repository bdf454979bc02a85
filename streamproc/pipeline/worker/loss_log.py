"""Says in the log that input is being rejected, dropped or overwritten, without a line for each record."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamproc.engine.messages import Intake
from streamproc.pipeline.tasks.refusals import Refused
from streamproc.pipeline.tasks.route import Rejected
from streamproc.pipeline.wording import DROP_CAUSES

_QUIET_SECONDS = 60.0
_ENOUGH_RECORDS = 10  # to speak of most of them
_OVERWRITE_SHARE, _OVERWRITE_SAMPLE = 0.9, 100

log = logging.getLogger(__name__)


class _Losses(NamedTuple):
    by_cause: Counter[str]
    among: int

    @property
    def are_most(self) -> bool:
        return self.among >= _ENOUGH_RECORDS and 2 * self.by_cause.total() > self.among

    def __str__(self) -> str:
        return f"{self.by_cause.total():,} of {self.among:,}"


class _Throttle:
    """Reports at the first loss and then once a minute, or sooner when losses become the majority."""

    def __init__(self) -> None:
        self._logged_at, self._logged_most = -math.inf, False
        self._counted_from, self._losses = -math.inf, _Losses(Counter(), 0)

    def add(self, records: int, lost: Mapping[str, int], now: float) -> _Losses | None:
        """Call it regularly, even with nothing, so that what was held back gets reported."""
        if not self._losses.by_cause and now - self._counted_from >= _QUIET_SECONDS:
            self._start_counting(now)  # or a long good run would hide that input has turned bad
        losses = self._losses = _Losses(self._losses.by_cause + Counter(lost), self._losses.among + records)
        is_due = now - self._logged_at >= _QUIET_SECONDS or (losses.are_most and not self._logged_most)
        if not (losses.by_cause and is_due):
            return None
        self._logged_at, self._logged_most = now, losses.are_most
        self._start_counting(now)
        return losses

    def _start_counting(self, now: float) -> None:
        self._counted_from, self._losses = now, _Losses(Counter(), 0)


class RejectLog:
    def __init__(self, rejects_topic: str) -> None:
        self._topic, self._throttle = rejects_topic, _Throttle()
        self._reasons: dict[str, str] = {}

    def note(self, records: int, rejects: Sequence[Rejected | Refused], now: float) -> None:
        self._reasons |= {reject.code: reject.reason for reject in rejects}
        if (losses := self._throttle.add(records, Counter(reject.code for reject in rejects), now)) is None:
            return
        usual = losses.by_cause.most_common(1)[0][0]
        if losses.are_most:
            hint = "" if "group" in usual else ", so check --features, --dimensions and --id"
            what = f"Most records are being rejected ({losses}){hint}"
        else:
            what = f"Rejected recent records: {losses}"
        log.warning("%s. The usual reason: %s. They go to %s", what, self._reasons[usual], self._topic)


class DropLog:
    """Tells of valid input that had no effect. A few tombstones for unknown ids are usual, and go unsaid."""

    def __init__(self) -> None:
        self._updates, self._tombstones, self._seen = _Throttle(), _Throttle(), Intake()
        self._logged_overwrites = False

    def note_overwrites(self, overwrites: int, upserts: int, id_rule: str) -> None:
        if upserts >= _OVERWRITE_SAMPLE and overwrites > _OVERWRITE_SHARE * upserts and not self._logged_overwrites:
            self._logged_overwrites = True
            log.warning(
                "%.0f%% of records overwrite an earlier point with the same id (--id %s). "
                "If each record is a point of its own, use --id offset, or fields that tell them apart",
                100 * overwrites / upserts,
                id_rule,
            )

    def note(self, total: Intake, now: float) -> None:
        new, self._seen = total - self._seen, total
        dropped = {cause: getattr(new, cause) for cause in DROP_CAUSES}
        if losses := self._updates.add(new.upserts + new.tombstones, dropped, now):
            what = f"Most updates are being dropped ({losses})" if losses.are_most else f"Dropped updates: {losses}"
            causes = (f"{count:,} {DROP_CAUSES[cause]}" for cause, count in losses.by_cause.most_common())
            log.warning("%s. Of those, %s", what, "; ".join(causes))
        losses = self._tombstones.add(new.tombstones, {"unknown": new.unknown_tombstones}, now)
        if losses and losses.are_most:
            log.warning(
                "Most tombstones are for unknown ids (%s), so check that their keys are the ids that --id gives, "
                "and --key-format",
                losses,
            )
