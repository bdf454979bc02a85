"""The memory budget. A worker that reaches it pauses its input, and never evicts a point unasked."""

import ctypes
import platform
from pathlib import Path

import psutil

FIXED_BYTES = 400_000_000  # the interpreter, the kernels and the clients' queues
PEAK_FACTOR = 1.5  # on the state, for replaced text, checkpoints and merges
_LEAST_DEFAULT = 16_000_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def default_budget(available: int) -> int:
    """Half of what is available, or less where the worker's peak would not fit beside that."""
    return max(_LEAST_DEFAULT, min(available // 2, int((available - FIXED_BYTES) / PEAK_FACTOR)))


def available_memory() -> int:
    """Of the machine, or of the container if that has less."""
    limits = [Path(name).read_text().strip() for name in _CONTAINER_LIMITS if Path(name).exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def limit_allocator() -> None:
    """glibc would keep up to 64 MB of freed memory for each thread. Call this before threads start."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 4 << 20), (_M_TRIM_THRESHOLD, 16 << 20):
            ctypes.CDLL(None).mallopt(option, value)


class MemoryBudget:
    def __init__(self, limit: int | None) -> None:
        self.limit, self.used = limit or default_budget(available_memory()), 0

    @property
    def full(self) -> bool:
        return self.used >= self.limit

    def measure(self, used: int) -> None:
        self.used = used
