"""All shards' cells as one table, which is what the merge starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.engine.messages import CellRows
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.jit import step


@dataclass(frozen=True, kw_only=True)
class Cells:
    """In the inner space, and with no labels: the steps before `identify` know nothing of earlier models."""

    weights: Floats
    means: Floats
    variances: Floats  # (cells, dimensions), or (cells, 1) holding the mean over the axes
    dimensions: Floats  # that a cell's points vary in; 0 where they are too few to tell
    copies: Floats  # how many other members equal a member, on average
    shards: int = 1  # each covers the same space with leaves of its own

    @classmethod
    def of(cls, leaves: CellRows, shards: int) -> "Cells":
        return cls(
            weights=leaves.weights,
            means=leaves.means,
            variances=leaves.variances,
            dimensions=leaves.dimensions.astype(np.float64),
            copies=leaves.copies.astype(np.float64),
            shards=shards,
        )

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Ints) -> "Cells":
        columns = {
            name: getattr(self, name)[rows] for name in ("weights", "means", "variances", "dimensions", "copies")
        }
        return Cells(**columns, shards=self.shards)

    @cached_property
    def spreads(self) -> Floats:
        """Each cell's mean squared distance from its own mean."""
        spreads: Floats = self.variances.mean(axis=1) * self.means.shape[1]
        return spreads


def group_moments(groups: Ints, weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of each group from 0. The variances are by axis if those given are."""
    totals, is_by_axis = sum_by(groups, weights), variances.ndim > 1
    origins, centres = np.zeros((2, len(totals), means.shape[1]))
    scatters = np.zeros((len(totals), means.shape[1] if is_by_axis else 1))
    columns = weights / totals[groups], means, variances if is_by_axis else variances[:, None]
    shares, means, variances = (np.ascontiguousarray(column, np.float64) for column in columns)
    _add_moments(np.ascontiguousarray(groups, np.int64), shares, means, variances, origins, centres, scatters)
    return origins + centres, scatters if is_by_axis else scatters[:, 0]


@step
def _add_moments(
    groups: Ints, shares: Floats, means: Floats, variances: Floats, origins: Floats, centres: Floats, scatters: Floats
) -> None:
    """`centres` are measured from each group's first member, which goes into `origins`, as zero may be far away."""
    dimensions = means.shape[1]
    for row in range(len(groups) - 1, -1, -1):
        group = groups[row]
        for axis in range(dimensions):
            origins[group, axis] = means[row, axis]
    for row in range(len(groups)):
        group, share = groups[row], shares[row]
        for axis in range(dimensions):
            centres[group, axis] += share * (means[row, axis] - origins[group, axis])
    for row in range(len(groups)):
        group, share = groups[row], shares[row]
        if scatters.shape[1] == 1:
            total = variances[row, 0]
            for axis in range(dimensions):
                total += (means[row, axis] - origins[group, axis] - centres[group, axis]) ** 2
            scatters[group, 0] += share * total
        else:
            for axis in range(dimensions):
                offset = means[row, axis] - origins[group, axis] - centres[group, axis]
                scatters[group, axis] += share * (offset**2 + variances[row, min(axis, variances.shape[1] - 1)])
