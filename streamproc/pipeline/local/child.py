"""Child processes that cannot outlive this one."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

# However this process ends, the system closes its end of the pipe, and the watchdog's read returns.
_WATCHDOG = """
import contextlib, os, sys
sys.stdin.read()
with contextlib.suppress(OSError):
    os.kill(int(sys.argv[1]), 9)
"""


class Child(subprocess.Popen[bytes]):
    """A `Popen` that is killed when this process ends, even by kill -9.

    It has a session of its own, so Ctrl-C reaches only the parent, which can then stop its children in order.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        super().__init__(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(self.pid)], stdin=subprocess.PIPE, start_new_session=True
        )

    def poll(self) -> int | None:
        return None if super().poll() is None else self.wait()

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        # The child's id is now free for another process, which the watchdog must not kill.
        with self._watchdog:
            self._watchdog.kill()
        return status

    def stop(self, grace: float = 20) -> None:
        """Ask the child to end, and kill it after `grace` seconds."""
        self.terminate()
        try:
            self.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()
            self.wait()
