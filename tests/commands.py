"""Running the command line as a user does, in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from streamproc.pipeline.local.child import Child
from tests.support import eventually

STREAMPROC = [sys.executable, "-m", "streamproc"]
COMPILING_SECONDS = 240  # a worker may have to compile its kernels first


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

    def await_output(text):
        with suppress(AssertionError):  # the next line says more
            eventually(lambda: text in process.output() or process.poll() is not None, COMPILING_SECONDS)
        assert text in process.output(), process.output()

    process.output = log_file.read_text
    process.await_output = await_output
    try:
        yield process
    finally:
        process.stop(grace=0)


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
