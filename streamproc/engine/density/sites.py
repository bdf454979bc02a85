"""Pooling the items that repeated or rounded values put on one spot, where they would look like density peaks."""

from dataclasses import dataclass

import numpy as np

from streamproc.engine.items import Items
from streamproc.methods.arrays import Floats, Int32s, Ints, sum_by

FEWEST_LEVELS = 5  # a feature with fewer values is taken for a category, whose gaps are real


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
    rows = np.ascontiguousarray(keys + 0.0).view(f"V{8 * keys.shape[1]}").ravel()
    _, first, of_item = np.unique(rows, return_index=True, return_inverse=True)
    if len(first) == len(items):
        return Sites(items.weights, items.means, spreads, items.clusters, items.classes, np.arange(len(items)))
    weights, offsets = sum_by(of_item, items.weights), items.means - items.means[first][of_item]
    shares, shifts = items.weights / weights[of_item], np.zeros((len(first), keys.shape[1]))
    if steps.any():
        np.add.at(shifts, of_item, offsets * shares[:, None])
        spreads = spreads + ((offsets - shifts[of_item]) ** 2).sum(axis=1)
    heaviest = np.lexsort((-items.weights, of_item))[np.cumsum(np.bincount(of_item)) - np.bincount(of_item)]
    spreads = sum_by(of_item, spreads * shares)
    return Sites(
        weights, items.means[first] + shifts, spreads, items.clusters[heaviest], items.classes[heaviest], of_item
    )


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
