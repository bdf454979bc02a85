"""Samples and robust statistics of weighted rows."""

import numpy as np

from streamproc.kernels.arrays import Bools, Floats, Ints

FAR = 4  # times the distance that holds nine tenths of the weight


def weighted_sample(weights: Floats, count: int, seed: int | None) -> tuple[Ints, Floats]:
    """At most `count` distinct rows in random order, drawn by weight, and the weight that each then stands for."""
    order = np.random.default_rng(seed).permutation(len(weights))
    if len(weights) <= count:
        return order, weights[order]
    step = weights.sum() / count
    places, hits = np.unique(np.searchsorted(weights[order].cumsum(), step * np.arange(0.5, count)), return_counts=True)
    return order[places], hits * step


def bulk(points: Floats, weights: Floats) -> Bools:
    """The rows that are not so far out that they would decide a mean or a variance by themselves."""
    centre = np.quantile(points, 0.5, axis=0, weights=weights, method="inverted_cdf")
    distances = np.linalg.norm(points - centre, axis=1)
    near: Bools = distances <= FAR * np.quantile(distances, 0.9, weights=weights, method="inverted_cdf")
    return near


def spread(points: Floats, weights: Floats) -> float:
    """The root mean square distance of the bulk from its mean."""
    near = bulk(points, weights)
    offsets = points[near] - points[near][0]  # exactly 0 between equal points, which a rounded mean is not
    offsets -= np.average(offsets, axis=0, weights=weights[near])
    return float(np.sqrt(np.average((offsets**2).sum(axis=1), weights=weights[near])))


def bandwidth(spread: float, count: float, dimensions: int) -> float:
    """Silverman's rule of thumb for `count` points with this root mean square distance from their mean.

    The rule is for one axis, but serves as a radius. Above two dimensions it is therefore stretched as distances are;
    otherwise no point would have a neighbour.
    """
    return float(spread / np.sqrt(min(dimensions, 2)) * (4 / ((dimensions + 2) * count)) ** (1 / (dimensions + 4)))


def centroids(points: Floats, weights: Floats, groups: Ints) -> Floats:
    """The weighted mean of each group numbered from 0."""
    means = [np.average(points[groups == each], 0, weights[groups == each]) for each in range(groups.max() + 1)]
    return np.reshape(means, (-1, points.shape[1]))
