"""All shards' summaries as one table of weighted items, which is what every merge clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.kernels.arrays import Floats, Int32s, Ints, sum_by, sum_rows_by


@dataclass(frozen=True)
class Items:
    """Leaves and buffered points, in the inner space."""

    weights: Floats
    means: Floats
    variances: Floats  # (items, dimensions), or (items, 1) holding the mean over the axes
    dimensions: Floats  # that an item's points vary in; 0 where they are too few to tell
    clusters: Int32s  # current cluster id, or OUTLIER
    shards: int = 1  # each covers the same space with leaves of its own
    continuity: float = 1.0  # the share of the points that the last model saw, and so how much its view weighs

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def spreads(self) -> Floats:
        """Each item's mean squared distance from its own mean."""
        spreads: Floats = self.variances.mean(axis=1) * self.means.shape[1]
        return spreads


def group_moments(groups: Ints, weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of each group from 0. The variances are by axis if those given are."""
    count, shares = int(groups.max(initial=-1)) + 1, weights / sum_by(groups, weights)[groups]
    # From a member, as the origin may be far away.
    origins = means[np.unique(groups, return_index=True)[1]]
    offsets = means - origins[groups]
    centres = sum_rows_by(groups, shares, offsets, count)
    offsets -= centres[groups]
    if variances.ndim == 1:
        return origins + centres, sum_by(groups, shares * (np.einsum("ij,ij->i", offsets, offsets) + variances), count)
    return origins + centres, sum_rows_by(groups, shares, offsets**2 + variances, count)
