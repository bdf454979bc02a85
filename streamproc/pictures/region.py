"""The part of a picture that is in view."""

from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Bools, Floats


class Region(NamedTuple):
    left: float = -np.inf
    bottom: float = -np.inf
    right: float = np.inf
    top: float = np.inf

    def holds(self, places: Floats) -> Bools:
        """False for NaN."""
        x, y = places.T
        return np.asarray((x >= self.left) & (x <= self.right) & (y >= self.bottom) & (y <= self.top))
