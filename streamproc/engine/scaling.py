"""The scale that standardizes features."""

import numpy as np

from streamproc.kernels.arrays import Floats
from streamproc.kernels.validation import MAX_MAGNITUDE

_FAR = 100  # times the range of the middle 90%


def standard_scale(vectors: Floats) -> tuple[float, ...]:
    """Each feature's standard deviation, rounded so that the printed flag gives the very same result."""
    return tuple(float(f"{deviation:.3g}") or 1.0 for deviation in deviations(vectors))


def deviations(vectors: Floats) -> Floats:
    """Standard deviations without far outliers, any one of which would flatten its column."""
    if not len(vectors):
        return np.zeros(vectors.shape[1])
    vectors = vectors.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    low, high = np.quantile(vectors, [0.05, 0.95], axis=0, method="nearest")
    reach = np.where(high > low, _FAR * (high - low), np.inf)
    return np.asarray((vectors - low).std(axis=0, where=(vectors >= low - reach) & (vectors <= high + reach)))
