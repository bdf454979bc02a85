"""The real command in a process of its own, forked from a warm one, which saves seconds of each worker's start."""

import multiprocessing
import os
import runpy
import signal
import sys
import threading

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.pipeline.warm", "pytest"])


class Forked:
    """Behaves as `Child` does."""

    def __init__(self, arguments, log_file):
        log_file.touch()
        self._process = _CONTEXT.Process(target=_run, args=(arguments, log_file), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "the process did not end"
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def stop(self):
        self.send_signal(signal.SIGTERM)
        self.wait(20)


def _run(arguments, log_file):
    with log_file.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.argv = ["streamproc", *arguments]
    runpy.run_module("streamproc", run_name="__main__")


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)
