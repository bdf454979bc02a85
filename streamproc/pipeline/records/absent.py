"""Notices a `--time` or `--keep` field that no record has. Both are optional, so a typing error rejects nothing."""

import logging

import numpy as np

from streamproc.kernels.arrays import Bools, Floats
from streamproc.pipeline.records.documents import Documents, is_blank
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.rows import where

ENOUGH_POINTS = 300

log = logging.getLogger(__name__)


class AbsentFields:
    """True only while there is still a field to look for."""

    def __init__(self, layout: Layout) -> None:
        self._time, self._keep, self._points = layout.time, layout.keep, 0

    def __bool__(self) -> bool:
        return bool(self._time or self._keep)

    def look(self, documents: Documents, times: Floats, accepted: Bools) -> None:
        if np.isfinite(times[accepted]).any():
            self._time = None
        self._keep = tuple(path for path in self._keep if is_blank(where(documents.column(path), accepted)))
        self._points += int(accepted.sum())
        if self._points < ENOUGH_POINTS:
            return
        if self._time:
            self._warn(self._time, "--time", "Kafka's timestamps are used instead")
        for path in self._keep:
            self._warn(path, "--keep", "their labels go without it")
        self._time, self._keep = None, ()

    def _warn(self, path: str, option: str, effect: str) -> None:
        log.warning('None of the first %d points has "%s", so %s; check %s', self._points, path, effect, option)
