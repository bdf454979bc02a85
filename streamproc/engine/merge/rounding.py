"""Finding the steps that values were rounded to, which would show as valleys between them."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.micro_clusters import MicroClusters
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Bools, Floats

VARIANCE_OF_ROUNDING = 1 / 12  # of a squared step, as of an even spread over it
RESIDUE = 256 * np.finfo(np.float64).eps  # of the numbers that were added to a mean and taken out again


class Steps(NamedTuple):
    """One entry a feature."""

    sizes: Floats  # as a distance; 0 where the feature is not rounded
    continuous: Bools  # neither rounded nor a category


def feature_steps(cells: Cells, space: Space) -> Steps:
    """Only cells that do not vary along a feature show its values."""
    values, flat, unit = cells.means, cells.variances == 0, 1.0
    if space.metric == "haversine":
        values, unit = space.to_user(cells.means).round(10), float(np.radians(np.linalg.norm(cells.means[0])))
        flat = np.repeat(flat.all(axis=1, keepdims=True), 2, axis=1)
    steps = Steps(np.zeros(values.shape[1]), np.ones(values.shape[1], np.bool_))
    for axis in range(values.shape[1] if flat.shape == values.shape else 0):
        gaps = _gaps(values[flat[:, axis], axis], cells.variances[~flat[:, axis], axis])
        if cells.weights[flat[:, axis]].sum() <= 2 * len(gaps):
            continue
        if len(gaps) < constants.FEWEST_STEPS - 1:  # a category, whose gaps are real
            steps.continuous[axis] = not flat[:, axis].any()
        elif step := _common_value(gaps):
            steps.sizes[axis], steps.continuous[axis] = unit * step, False
    return steps


def _gaps(values: Floats, variances: Floats) -> Floats:
    """Between distinct values. A member that left a cell has left a trace in its mean, which makes no new value."""
    values, deviation = np.unique(values), np.sqrt(variances.sum() / max(1, len(variances)))
    gaps = np.diff(values)
    return np.asarray(gaps[gaps > RESIDUE * (np.abs(values[1:]) + deviation)])


def oblique_step(micros: MicroClusters) -> float:
    """The step of a grid that follows no feature, such as whole hours on a circle; or 0.

    Most points then have copies, and lie equally far from the next, which is near beside the data's width.
    """
    repeated = (micros.variances == 0) & (micros.counts > 1)
    if len(micros) < constants.FEWEST_STEPS or 2 * micros.counts[repeated].sum() <= micros.counts.sum():
        return 0.0
    step = _common_value(np.sqrt(micros.distances[repeated, 1]))
    return step if 2 * step**2 <= micros.variance else 0.0


def _common_value(values: Floats) -> float:
    """The value that at least half of these have, or 0."""
    middle = float(np.sort(values)[(len(values) - 1) // 2])
    return middle if 2 * np.isclose(values, middle, constants.STEP_TOLERANCE, 0).sum() >= len(values) else 0.0
