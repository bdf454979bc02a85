"""Running the command line as a user does, in a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from streamproc.pipeline.local.child import Child

STREAMPROC = [sys.executable, "-m", "streamproc"]


def run(*arguments, variables=None, code=0):
    environment = os.environ | (variables or {})
    done = subprocess.run([*STREAMPROC, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


@contextmanager
def running(log_file, *arguments, variables=None, program=STREAMPROC):
    """The process has `output()`, and `await_output(text)`."""
    with log_file.open("wb") as log:
        environment = os.environ | (variables or {})
        process = Child([*program, *map(str, arguments)], env=environment, stdout=log, stderr=subprocess.STDOUT)

    def has_written(text):
        ended = process.poll() is not None
        found = text in process.output()
        assert found or not ended, process.output()
        return found

    process.output = log_file.read_text
    process.await_output = lambda text: eventually(lambda: has_written(text), process.output)
    try:
        yield process
    finally:
        process.stop(grace=0)


def eventually(probe, explain=str, seconds=240):
    """The first true result. The wait allows for a worker that has to compile its kernels."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
