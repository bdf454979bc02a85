"""What a user is told as state nears the memory budget, and while input is paused at it."""

import logging
import math

from streamproc.engine.settings import Settings
from streamproc.pipeline.worker.memory import MemoryBudget

HIGH_SHARE = 0.8  # of the budget
_QUIET_SECONDS = 60.0

log = logging.getLogger(__name__)


class PauseLog:
    """Logs each threshold as it is crossed, but at most once a minute, as a worker may pause and go on in turns."""

    def __init__(self, memory: MemoryBudget) -> None:
        self._memory = memory
        self._told_high = self._told_paused = False
        self._high_at = self._paused_at = -math.inf

    def note(self, settings: Settings, shards_owned: int, now: float) -> None:
        memory = self._memory
        if memory.used < HIGH_SHARE * memory.limit:
            self._told_high = False
        elif not self._told_high and now >= self._high_at + _QUIET_SECONDS:
            self._told_high, self._high_at = True, now
            log.warning(
                "State has passed 80%% of its budget, at %s. %s", _share(memory), _remedy(settings, shards_owned)
            )
        if memory.full and not self._told_paused and now >= self._paused_at + _QUIET_SECONDS:
            self._told_paused, self._paused_at = True, now
            log.error("%s", why_paused(memory, settings, shards_owned))
        elif self._told_paused and not memory.full:
            self._told_paused = False
            log.info("Input goes on, as state takes %s", _share(memory))


def why_paused(memory: MemoryBudget, settings: Settings, shards_owned: int) -> str:
    relief = "delete" if settings.window is None else "expire or delete"
    return (
        f"Input is paused, as state takes {_share(memory)}, and goes on when waiting records {relief} points. "
        f"{_remedy(settings, shards_owned)}"
    )


def _share(memory: MemoryBudget) -> str:
    return f"{memory.used / 1e6:,.1f} MB of --max-memory {memory.limit / 1e6:,.1f} MB"


def _remedy(settings: Settings, shards_owned: int) -> str:
    limits = {"shorten --window": settings.window, "lower --max-points": settings.max_points}
    fewer = [step for step, limit in limits.items() if limit is not None]
    steps = ["Raise --max-memory", *["add workers"] * (shards_owned > 1)]
    *first, last = steps + (fewer or ["expire points with --window or --max-points"])
    return f"{', '.join(first)}, or {last}"
