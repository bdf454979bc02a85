"""The stream's clock: the newest event time that other records bear out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamproc.engine.points import LIVE, Points, slots_in
from streamproc.methods.arrays import Floats

YEAR = 365 * 86400
STRIDE = 0.1  # of the window: one record alone moves the clock no further, unless the stream is that sparse
WITNESSES = 8  # records in a row that it takes to cross a wider gap
REMEMBERED = 4096  # times ahead of the clock


class Clock:
    def __init__(self, now: float = -np.inf) -> None:
        self.now = now
        self._ahead = np.zeros(0)  # ascending
        self._recent = np.zeros(0)
        self._pace = 0.0  # the usual time from one record to the next

    def watch(self, times: Floats, window: float, points: Points) -> None:
        """Take the times of records that are now among `points`, in order of arrival."""
        self._ahead = np.sort(np.concatenate([self._ahead, times]))
        self._walk(window)
        recent = np.concatenate([self._recent, times])
        self._recent = recent[1 - WITNESSES :]
        if self.now == -np.inf:
            self._leap(recent[:WITNESSES], window, points)
        self._leap(recent, window, points)
        self._ahead = self._ahead[:REMEMBERED].copy()

    def _leap(self, times: Floats, window: float, points: Points) -> None:
        """Cross a gap to the latest run of records that all lie beyond it."""
        if np.count_nonzero(times > self.now) < WITNESSES:
            return
        runs = sliding_window_view(times, WITNESSES)
        witnesses = np.sort(runs[runs.min(axis=1).argmax()])
        if witnesses[0] > self.now and self._is_credible(time := float(witnesses[WITNESSES // 2 - 1]), points):
            self.now, self._pace = time, float(np.diff(witnesses).min())
            self._walk(window)

    def _walk(self, window: float) -> None:
        """Step from each later time to the next, as long as no step is too wide."""
        ahead = self._ahead[np.searchsorted(self._ahead, self.now, "right") :]
        steps = np.diff(ahead, prepend=self.now)
        taken = int(np.argmax(np.append(steps > max(STRIDE * window, 8 * self._pace), True)))
        if taken:
            self.now, self._pace = float(ahead[taken - 1]), float(self._pace + np.median(steps[:taken])) / 2
        self._ahead = ahead[taken:]

    def _is_credible(self, time: float, points: Points) -> bool:
        """A leap of years is more likely a wrong unit or a broken device, until most points have made it."""
        if self.now == -np.inf or time - self.now < YEAR:
            return True
        return bool(np.mean(points.records["time"][slots_in(points, LIVE)] > self.now) >= 0.5)
