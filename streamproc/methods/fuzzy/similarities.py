"""The six similarities of fuzzy clustering. Each compares one point with many, in units of `scale`."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from streamproc.kernels.arrays import Floats


def _dot(point: Floats, others: Floats, scale: float) -> Floats:
    return np.asarray((others * point).sum(axis=1) / scale**2)


def _cosine(point: Floats, others: Floats, scale: float) -> Floats:
    return np.asarray(1 - cdist(point[None], others, "cosine")[0])


def _distance(point: Floats, others: Floats, scale: float) -> Floats:
    return np.asarray(1 - cdist(point[None], others)[0] / scale)


def _exponential(point: Floats, others: Floats, scale: float) -> Floats:
    return np.asarray(np.exp(-0.75 * ((others - point) / scale) ** 2).mean(axis=1))


def _absolute_exponent(point: Floats, others: Floats, scale: float) -> Floats:
    return np.asarray(np.exp(-cdist(point[None], others, "cityblock")[0] / scale))


def _absolute_reciprocal(point: Floats, others: Floats, scale: float) -> Floats:
    # The textbook's c / distance needs a c below the least distance, which a later point can undercut.
    return np.asarray(scale / (scale + cdist(point[None], others, "cityblock")[0]))


SIMILARITIES: dict[str, Callable[[Floats, Floats, float], Floats]] = {
    "dot": _dot,
    "cosine": _cosine,
    "distance": _distance,
    "exponential": _exponential,
    "absolute_exponent": _absolute_exponent,
    "absolute_reciprocal": _absolute_reciprocal,
}


def similarity_to(name: str, point: Floats, others: Floats, scale: float) -> Floats:
    """From 0 to 1, and exactly the same in both directions."""
    with np.errstate(over="ignore"):
        return np.clip(SIMILARITIES[name](point, others, scale), 0, 1)


def default_scale(name: str, points: Floats) -> float:
    """The longest row for "dot"; else the diagonal of the box that holds the middle 90% of each feature."""
    if name == "dot":
        return float(np.linalg.norm(points, axis=1).max()) or 1.0
    low, high = np.quantile(points, [0.05, 0.95], axis=0, method="nearest")
    return float(np.linalg.norm(high - low)) or float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
