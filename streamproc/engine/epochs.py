"""Numbers as times since 1970, read alike from topics, files and Python."""

import numpy as np

from streamproc.kernels.arrays import Floats

# As seconds, 1e11 is in the year 5138; as milliseconds, in 1973. So its size tells a number's unit.
_UNIT_LIMITS = np.array([1e11, 1e14, 1e17])
_PER_SECOND = np.array([1.0, 1e3, 1e6, 1e9])


def epoch_seconds(numbers: Floats) -> Floats:
    """From seconds, milliseconds, microseconds or nanoseconds."""
    seconds: Floats = numbers / _PER_SECOND[np.searchsorted(_UNIT_LIMITS, np.abs(numbers), side="right")]
    return seconds
