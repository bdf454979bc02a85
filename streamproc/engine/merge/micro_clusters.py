"""Micro-clusters: the weighted places that the merge clusters, each made of one cell or several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import Cells, group_moments
from streamproc.engine.merge.dimension import dimension_between
from streamproc.engine.merge.norms import Norms
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, leading, sum_by, weighted_median
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.probing import projected_lists

DIMENSION_SAMPLE = 4096  # micro-clusters, which are plenty for a median


@dataclass(frozen=True, kw_only=True)
class MicroClusters:
    """No two coincide. One with no variance is a single point, with its copies."""

    counts: Floats  # of points, with every copy
    repeats: Floats  # how often each one's points come, as far as it shows by itself
    means: Floats
    variances: Floats  # mean squared distance from the mean
    dimensions: Floats  # that each one's points vary in; 0 where unknown
    of_cell: Ints
    shards: int
    neighbours: Ints  # nearest first, starting with itself
    distances: Floats  # squared, to them
    norms: Norms

    def __len__(self) -> int:
        return len(self.counts)

    def leading(self, values: Ints | Int32s, cells: Cells) -> Ints:
        """From a value for each cell, the one that has the most points in each micro-cluster."""
        return leading(self.of_cell, values.astype(np.int64), cells.weights)[0]

    @cached_property
    def variance(self) -> float:
        """Of all distinct points."""
        columns = np.zeros(len(self), np.int64), self.distinct, self.means, self.variances
        return self.norms.of("variance", lambda: float(group_moments(*columns)[1][0]))

    @cached_property
    def units(self) -> Floats:
        """The weight of one distinct point around each. Copies count only as far as the points around have them too.

        One leaf is too small a sample of that, and other shards may have a point's copies in theirs, so leaves are
        averaged.
        """
        own, units = self.repeats, np.ones(len(self))
        if len(self) > 1 and (own > 1).any():
            judged = self.counts * (self.dimensions > 0)
            # Where no leaf is near.
            usual = self.norms.of("repeats", lambda: weighted_median(own, judged) if judged.any() else 1.0)
            in_leaves = ((judged * own)[self.neighbours].sum(axis=1) + usual) / (
                judged[self.neighbours].sum(axis=1) + 1
            )
            in_company = np.minimum(own, np.median(own[self.neighbours[:, 1 : constants.COMPANY]], axis=1))
            units = np.maximum(in_leaves, in_company)
        return units

    @cached_property
    def distinct(self) -> Floats:
        """The points in each, with no copies."""
        return self.counts / np.maximum(self.repeats, self.units)

    @cached_property
    def weights(self) -> Floats:
        """What each counts for in a cluster's shape."""
        return np.where(self.variances > 0, self.counts, np.minimum(self.counts, self.units))

    @cached_property
    def lengths(self) -> Floats:
        """The mean squared distance from each one's points to each of its neighbours' points."""
        return self.distances + self.variances[self.neighbours] + self.variances[:, None]

    @cached_property
    def company(self) -> Floats:
        """The squared distance within which each has COMPANY distinct points."""
        held = self.distinct[self.neighbours].cumsum(axis=1)
        return np.asarray(self.distances[np.arange(len(self)), (held[:, :-1] < constants.COMPANY).sum(axis=1)])

    @cached_property
    def dimension(self) -> float:
        """The data's own, as the means show it. A gap between clusters hides it, so three scales are tried."""
        return self.norms.of("dimension", self._measure_dimension)

    @cached_property
    def local_dimension(self) -> float:
        """As the very nearest points show it, which lie in one cluster however small that is."""
        return self.norms.of("local dimension", self._measure_local_dimension)

    def _measure_dimension(self) -> float:
        distances, distinct = self.distances[self._sample], self.distinct[self.neighbours[self._sample]]
        ranks = constants.COMPANY // 2, constants.COMPANY, constants.NEIGHBOURS // 2
        found = max(dimension_between(distances, distinct, rank, 2 * rank) for rank in ranks)
        return min(found, float(self.means.shape[1]))  # on a grid, equal distances would suggest any number

    def _measure_local_dimension(self) -> float:
        near = self._sample, slice(constants.COMPANY + 1)
        lengths = self.lengths[near] * (np.arange(self.neighbours[near].shape[1]) > 0)
        return dimension_between(lengths, self.distinct[self.neighbours[near]], 1, constants.SMALLEST_CLUSTER - 1)

    @property
    def _sample(self) -> slice:
        return slice(None, None, len(self) // DIMENSION_SAMPLE + 1)


def gather(
    cells: Cells, of_cell: Ints, norms: Norms, *, rounding: float = 0.0, as_points: Bools | None = None
) -> MicroClusters:
    """One micro-cluster for each number from 0 in `of_cell`.

    `rounding` is the variance that rounding took away, and with it copies are distinct points. Those that are taken
    `as_points` count as copies of one.
    """
    counts, first = sum_by(of_cell, cells.weights), np.unique(of_cell, return_index=True)[1]
    means, variances, dimensions = cells.means[first], cells.spreads[first], cells.dimensions[first]
    is_pooled = np.bincount(of_cell) > 1
    if len(rows := np.flatnonzero(is_pooled[of_cell])):
        pools = np.cumsum(is_pooled)[of_cell[rows]] - 1
        means[is_pooled], variances[is_pooled] = group_moments(
            pools, cells.weights[rows], cells.means[rows], cells.spreads[rows]
        )
        dimensions[is_pooled] = 0.0
    variances = np.where(False if as_points is None else as_points, 0.0, variances + rounding)
    copies = 1 + cells.shards * cells.copies  # every other shard has as many again
    distinct = sum_by(of_cell, np.where(cells.spreads > 0, cells.weights / copies, 1.0))
    neighbours, distances = projected_lists(means, constants.NEIGHBOURS)
    _look_past_points(counts, means, variances, neighbours, distances)
    neighbours[:, 0], distances[:, 0] = np.arange(len(counts)), 0.0  # rounding may have put a very close one first
    return MicroClusters(
        counts=counts,
        repeats=np.ones(len(counts)) if rounding else counts / np.where(variances > 0, distinct, 1.0),
        means=means,
        variances=variances,
        dimensions=dimensions,
        of_cell=of_cell,
        shards=cells.shards,
        neighbours=neighbours,
        distances=distances,
        norms=norms,
    )


def _look_past_points(counts: Floats, means: Floats, variances: Floats, neighbours: Ints, distances: Floats) -> None:
    """Single points can fill a heavy leaf's list, and hide the leaves beside it. Half of such a list goes to those."""
    half, single = neighbours.shape[1] // 2, counts == 1
    rows, others = np.flatnonzero((counts > constants.NEIGHBOURS) & (variances > 0)), np.flatnonzero(~single)
    rows = rows[single[neighbours[rows]].sum(axis=1) > half]
    if len(rows) and len(others) >= half:
        found, lengths = nearest_neighbours(means[rows], means[others], half)
        staying = np.argsort(~single[neighbours[rows]], axis=1, kind="stable")[:, : neighbours.shape[1] - half]
        near = np.c_[others[found], neighbours[rows[:, None], staying]]
        lengths = np.c_[lengths, distances[rows[:, None], staying]]
        order = lengths.argsort(axis=1, kind="stable")
        neighbours[rows], distances[rows] = np.take_along_axis(near, order, 1), np.take_along_axis(lengths, order, 1)
