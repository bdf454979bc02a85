"""The join tree: every join between a graph's communities, in order, with its depth."""

from functools import cached_property

import numpy as np

from streamproc.engine.merge.graph import Graph
from streamproc.engine.merge.join_tree.joining import Joins, Kinship, join_below
from streamproc.engine.merge.join_tree.valleys import MASS, Borders, Groups, Landscape, Rules, depths_of
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.components import components


class JoinTree:
    """Built once, when first asked for, and then cut for any settings.

    The joins that chance explains come first, and have depths below 0. They leave the *usual* groups, and the valleys
    between those follow.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @property
    def joins(self) -> Joins:
        """Their ends are communities."""
        return self._grown[0]

    @property
    def usual_groups(self) -> Ints:
        """Of each micro-cluster."""
        return self._grown[1]

    def joins_between(self, groups: Ints, limit: float = -np.inf, kinship: Kinship | None = None) -> Joins:
        """As `joins`, from other groups of the micro-clusters: those shallower than `limit`, then the valleys left."""
        return self._joins(groups, self._landscape.chart(groups), limit, kinship)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self.graph)

    @property
    def priors(self) -> Floats:
        """Of each micro-cluster."""
        return self._charted[1]

    @cached_property
    def _charted(self) -> tuple[tuple[Groups, Borders], Floats]:
        """The chart of the communities, which growing the tree uses up, and the priors."""
        chart = self._landscape.chart(self.graph.communities)
        return chart, shares_apart(*chart, self._landscape.rules)[self.graph.communities]

    @cached_property
    def _grown(self) -> tuple[Joins, Ints]:
        communities = self.graph.communities
        joins = self._joins(communities, self._charted[0], 0.0, None)
        return joins, components(communities.max() + 1, *joins.ends[joins.depths < 0].T)[communities]

    def _joins(self, groups: Ints, chart: tuple[Groups, Borders], limit: float, kinship: Kinship | None) -> Joins:
        (charted, borders), rules = chart, self._landscape.rules
        if not len(borders.links):
            return Joins(borders.ends, np.zeros(0))
        priors = sum_by(groups, self.graph.micros.weights * self.priors) / charted.sums[:, MASS]
        made = join_below(charted._replace(priors=priors), borders, rules, limit, kinship)
        joined = components(groups.max() + 1, *made.ends.T)
        left, borders = self._landscape.chart(joined[groups])
        firsts, depths = np.unique(joined, return_index=True)[1], np.maximum(depths_of(left, borders, rules), limit)
        order = np.argsort(depths, kind="stable")
        return Joins(np.concatenate([made.ends, firsts[borders.ends[order]]]), np.append(made.depths, depths[order]))


def shares_apart(groups: Groups, borders: Borders, rules: Rules) -> Floats:
    """For each group, the share of the mass connected to it that lies in groups which would join no other.

    Where most groups stand apart, a doubtful one probably does too, as in an empirical Bayes test.
    """
    count, masses = len(groups.sums), groups.sums[:, MASS]
    apart = np.bincount(borders.ends[depths_of(groups, borders, rules) < 0].ravel(), minlength=count) == 0
    connected = components(count, *borders.ends.T)
    return np.asarray((sum_by(connected, masses * apart) / sum_by(connected, masses))[connected])
