"""What a cut means for each cell: its group, how surely it belongs, and how it judges new points."""

from typing import NamedTuple

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cut import outliers
from streamproc.engine.merge.cut.scores import member_scores, steepness_of
from streamproc.engine.merge.cut.step import Cut
from streamproc.engine.scores import scores_beyond
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.projection import nearest_of_many


class Grouping(NamedTuple):
    """One entry a cell."""

    groups: Ints  # from 0; -1 for an outlier
    nearest: Ints  # the cell's own group, or the nearest to an outlier
    membership: Floats
    halos: Floats  # squared distance within which a new point shares the cell's label
    density: Floats
    scores: Floats  # of a point at the cell's mean: 1 at the boundary
    steepness: Floats  # of the scores beyond the halo

    @classmethod
    def empty(cls) -> "Grouping":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), *np.zeros((5, 0)))

    @classmethod
    def of(cls, cut: Cut, groups: Ints) -> "Grouping":
        """`groups` are the cells' final ones."""
        graph, micros, cells = cut.graph, cut.graph.micros, cut.cells
        halos = _halos(cut)
        # Links play no part in a chain or a lone point, whose members belong outright.
        support = np.where(cut.settings.is_chained | cut.lone, 1.0, graph.support(micros.leading(groups, cells)))
        by_micro = support, halos, graph.log_densities, member_scores(graph, halos)
        support, halos, density, scores = (column[micros.of_cell] for column in by_micro)
        steepness = steepness_of(micros, by_micro[1]) * _relative_sizes(halos, groups, cells.weights)

        nearest, outside, inside = groups.copy(), groups < 0, np.flatnonzero(groups >= 0)
        scores[outside] = 1.0
        if len(inside) and outside.any():
            rows, distances = nearest_of_many(cells.means[outside], cells.means[inside])
            judges = inside[rows]
            nearest[outside] = groups[judges]
            scores[outside] = scores_beyond(distances, halos[judges], steepness[judges])
        return cls(
            groups=groups,
            nearest=nearest,
            membership=support * ~outside,
            halos=halos,
            density=density,
            scores=scores,
            steepness=steepness,
        )


def _relative_sizes(halos: Floats, groups: Ints, weights: Floats) -> Floats:
    """Each halo over its cluster's usual one. A far point's score then hardly depends on which cell judges it."""
    logs, places = np.log(np.maximum(halos, 1e-300)) / 2, groups + 1
    usual = sum_by(places, weights * logs) / np.maximum(sum_by(places, weights), 1)
    return np.asarray(np.exp(np.clip(logs - usual[places], -constants.FENCE, constants.FENCE)))


def _halos(cut: Cut) -> Floats:
    """Of each micro-cluster. A lone point's ends halfway to the next, and none goes beyond `max_gap`."""
    micros, gap = cut.graph.micros, cut.settings.max_gap
    longest = np.inf if gap is None else cut.space.squared_step(gap) / float(cut.space.axis_units.max()) ** 2
    if cut.settings.is_chained:
        return np.full(len(micros), longest)
    halfway = np.maximum(micros.distances[:, :2].max(axis=1) / 2**2, 1e-300)
    return np.minimum(np.where(cut.lone, halfway, outliers.halos(cut.graph, cut.fences)), longest)
