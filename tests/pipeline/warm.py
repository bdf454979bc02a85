"""Imported once by the process that test workers are forked from, so that they share its imports and kernels."""

import streamproc.cli.main
import streamproc.pipeline.worker.process  # noqa: F401
from streamproc.pipeline.warmup import warm_up

warm_up()
