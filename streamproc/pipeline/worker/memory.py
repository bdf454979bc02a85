"""The memory budget. A worker that reaches it pauses its input, and never evicts a point unasked."""

import logging
from pathlib import Path

import psutil

_WARNING_SHARE = 0.8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_REMEDY = "Expire points with --window or --max-points, raise --max-memory, or add workers"

log = logging.getLogger(__name__)


def default_budget() -> int:
    """Half of the machine or container, which leaves room for arrays to grow and for a restore."""
    limits = [Path(name).read_text().strip() for name in _CONTAINER_LIMITS if Path(name).exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]) // 2


class MemoryBudget:
    def __init__(self, limit: int | None) -> None:
        self.limit, self.used = limit or default_budget(), 0

    @property
    def full(self) -> bool:
        return self.used >= self.limit

    def measure(self, used: int) -> None:
        """Logs each threshold as it is crossed."""
        before, self.used = self.used, used
        share = f"{used / 1e6:,.1f} MB of --max-memory {self.limit / 1e6:,.1f} MB"
        if before < _WARNING_SHARE * self.limit <= used:
            log.warning("State has passed 80%% of its budget, at %s. %s", share, _REMEDY)
        if before < self.limit <= used:
            log.error("Input is paused, as state takes %s. %s", share, _REMEDY)
        elif used < self.limit <= before:
            log.info("Input goes on, as state takes %s", share)
