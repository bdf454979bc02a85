"""Pooling items that would show false peaks or valleys: repeated or rounded values, and strays among heavy leaves."""

from dataclasses import dataclass

import numpy as np

from streamproc.engine.merge.items import Items
from streamproc.kernels.arrays import Floats, Int32s, Ints, sum_by
from streamproc.kernels.neighbours import nearest_neighbours

FEWEST_LEVELS = 5  # a feature with fewer values is taken for a category, whose gaps are real
LIGHT = 1 / 12  # of the leaf that a point is usually in
HOST_REACH = {1: 100.0, 2: 12.0}  # by dimensions, in the leaf's variances; with more, a valley has ways round it


@dataclass(frozen=True)
class Sites:
    """Like items, but no two coincide."""

    weights: Floats
    means: Floats
    spreads: Floats
    clusters: Int32s
    classes: Ints
    of_item: Ints

    def __len__(self) -> int:
        return len(self.weights)


def pool(items: Items) -> Sites:
    steps = rounding_steps(items)
    spreads = items.spreads
    if steps.any():
        # One grid over all features: pooling along the rounded ones alone would leave parallel lines.
        origin = items.means[np.argmin(spreads)]
        keys = np.floor((items.means - origin) / np.where(steps > 0, steps, np.median(steps[steps > 0])) + 0.5)
        spreads = spreads + (steps**2).sum() / 12
    else:
        keys = items.means
    hosts = _hosts(items)
    rows = np.ascontiguousarray(keys[hosts] + 0.0).view(f"V{8 * keys.shape[1]}").ravel()
    _, first, of_item = np.unique(rows, return_index=True, return_inverse=True)
    if len(first) == len(items):
        return Sites(items.weights, items.means, spreads, items.clusters, items.classes, np.arange(len(items)))
    weights, offsets = sum_by(of_item, items.weights), items.means - items.means[first][of_item]
    shares, shifts = items.weights / weights[of_item], np.zeros((len(first), keys.shape[1]))
    if offsets.any():
        np.add.at(shifts, of_item, offsets * shares[:, None])
        spreads = spreads + ((offsets - shifts[of_item]) ** 2).sum(axis=1)
    heaviest = np.lexsort((-items.weights, of_item))[np.cumsum(np.bincount(of_item)) - np.bincount(of_item)]
    spreads = sum_by(of_item, spreads * shares)
    return Sites(
        weights, items.means[first] + shifts, spreads, items.clusters[heaviest], items.classes[heaviest], of_item
    )


def _hosts(items: Items) -> Ints:
    """Each item itself, or for a light one the heavy leaf that it lies beside.

    Heavy leaves hold most points of such a spot, so the few that are left there would look like a valley.
    """
    hosts, usual = np.arange(len(items)), np.average(items.weights, weights=items.weights)
    light, heavy = np.flatnonzero(items.weights <= LIGHT * usual), np.flatnonzero(items.weights > 4 * LIGHT * usual)
    if len(light) and (reach := HOST_REACH.get(items.means.shape[1])):
        rows, gaps = nearest_neighbours(items.means[light], items.means[heavy], 1)
        beside = gaps[:, 0] <= reach * items.spreads[heavy[rows[:, 0]]]
        hosts[light[beside]] = heavy[rows[beside, 0]]
    return hosts


def rounding_steps(items: Items) -> Floats:
    """The step that each feature is rounded to, or 0. Only items that do not vary along a feature show its values."""
    steps = np.zeros(items.means.shape[1])
    if items.variances.shape[1] != len(steps):
        return steps
    for axis in range(len(steps)):
        values = items.means[items.variances[:, axis] == 0, axis]
        gaps = np.diff(np.unique(values))
        repeated = items.weights[items.variances[:, axis] == 0].sum() > 2 * len(gaps)
        if repeated and len(gaps) >= FEWEST_LEVELS - 1:
            step = np.quantile(gaps, 0.25, method="lower")
            if np.mean(np.abs(gaps - step) < 0.01 * step) >= 0.5:
                steps[axis] = step
    return steps
