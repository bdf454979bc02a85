"""Gaussians kept as weight, mean and centred scatter, which stay accurate far from the origin."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats
from streamproc.kernels.jit import inlined, step
from streamproc.kernels.simd import Numbers, as_real


class Gaussians(NamedTuple):
    """One Gaussian a row. Its covariance is `scatter / weight`."""

    weight: Floats
    mean: Floats
    scatter: Floats  # the flattened d by d matrix, its diagonal alone, or nothing
    spread: Floats  # the trace of the scatter


def new_gaussians(count: int, dimensions: int, full: bool) -> Gaussians:
    width = dimensions**2 if full else dimensions
    return Gaussians(np.zeros(count), np.zeros((count, dimensions)), np.zeros((count, width)), np.zeros(count))


def axis_variances(gaussians: Gaussians) -> Floats:
    """One column with their mean, where the scatter is not kept."""
    dimensions = gaussians.mean.shape[1]
    if not gaussians.scatter.shape[1]:
        means: Floats = np.maximum(gaussians.spread, 0) / np.maximum(gaussians.weight, 1) / dimensions
        return means[:, None]
    stride = 1 if gaussians.scatter.shape[1] == dimensions else dimensions + 1
    return np.maximum(gaussians.scatter[:, ::stride], 0) / np.maximum(gaussians.weight, 1)[:, None]


@inlined
def clear(gaussians: Gaussians, node: int) -> None:
    gaussians.weight[node] = gaussians.spread[node] = 0.0
    for axis in range(gaussians.mean.shape[1]):
        gaussians.mean[node, axis] = 0.0
    for entry in range(gaussians.scatter.shape[1]):
        gaussians.scatter[node, entry] = 0.0


@inlined
def add_point(gaussians: Gaussians, node: int, points: Numbers, row: int, weight: float) -> None:
    """Add a point, or with a negative weight remove it. Some weight must remain: `clear` removes the last point."""
    mean, scatter, dimensions = gaussians.mean, gaussians.scatter, points.shape[1]
    share = weight / (gaussians.weight[node] + weight)
    factor = gaussians.weight[node] * share
    squared = 0.0
    if scatter.shape[1] == dimensions:
        for axis in range(dimensions):
            gap = as_real(points[row, axis]) - mean[node, axis]
            scatter[node, axis] += factor * gap * gap
            mean[node, axis] += share * gap
            squared += gap * gap
    else:
        for axis in range(dimensions if scatter.shape[1] else 0):
            gap = factor * (as_real(points[row, axis]) - mean[node, axis])
            for other in range(dimensions):
                scatter[node, axis * dimensions + other] += gap * (as_real(points[row, other]) - mean[node, other])
        for axis in range(dimensions):
            gap = as_real(points[row, axis]) - mean[node, axis]
            mean[node, axis] += share * gap
            squared += gap * gap
    gaussians.weight[node] += weight
    gaussians.spread[node] += factor * squared


@step
def combine(gaussians: Gaussians, node: int, source: int) -> None:
    """Add all of `source` to `node`."""
    if gaussians.weight[source] > 0:
        add_point(gaussians, node, gaussians.mean, source, gaussians.weight[source])
        gaussians.spread[node] += gaussians.spread[source]
        for entry in range(gaussians.scatter.shape[1]):
            gaussians.scatter[node, entry] += gaussians.scatter[source, entry]


@step
def overlap(gaussians: Gaussians, first: int, second: int, sharpness: float, work: Floats) -> float:
    """The mean of `exp(-sharpness |x - y|^2)` over x and y from two Gaussians: one entry of the GQFD's matrix.

    `work` is scratch space, shaped (d + 1, d) for full covariances.
    """
    mean, scatter, dimensions = gaussians.mean, gaussians.scatter, gaussians.mean.shape[1]
    one, two = 2 * sharpness / gaussians.weight[first], 2 * sharpness / gaussians.weight[second]
    determinant, quadratic = 1.0, 0.0
    if scatter.shape[1] == dimensions:
        for axis in range(dimensions):
            width = 1 + one * scatter[first, axis] + two * scatter[second, axis]
            determinant *= width
            quadratic += (mean[first, axis] - mean[second, axis]) ** 2 / width
        return math.exp(-sharpness * quadratic) / math.sqrt(determinant)
    # Gaussian elimination, with the gap between the means carried along as a last row.
    for axis in range(dimensions):
        work[dimensions, axis] = mean[first, axis] - mean[second, axis]
        for other in range(dimensions):
            entry = axis * dimensions + other
            work[axis, other] = (axis == other) + one * scatter[first, entry] + two * scatter[second, entry]
    for axis in range(dimensions):
        pivot = work[axis, axis]
        determinant *= pivot
        quadratic += work[dimensions, axis] ** 2 / pivot
        for below in range(axis + 1, dimensions + 1):
            for other in range(axis + 1, dimensions):
                work[below, other] -= work[below, axis] * work[axis, other] / pivot
    return math.exp(-sharpness * quadratic) / math.sqrt(determinant)
