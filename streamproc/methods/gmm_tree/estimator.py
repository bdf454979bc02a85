"""The GMM tree (Zi)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamproc.kernels.arrays import Floats, Ints, renumber
from streamproc.kernels.moments import Gaussians
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.validation import as_rows
from streamproc.methods.estimator import Estimator, all_or_nothing
from streamproc.methods.gmm_tree.cq_cut import cq_cut
from streamproc.methods.gmm_tree.growth import delete_rows, insert_rows
from streamproc.methods.gmm_tree.mixture import Mixture
from streamproc.methods.gmm_tree.tree import FIRST_INNER, NOWHERE, ROOT, new_tree, regrow
from streamproc.methods.sampling import weighted_sample

FULL_COVARIANCE_UP_TO = 8  # dimensions; above it nodes keep the diagonal alone
COVER = 128  # the default `t_insert` lets this many random rows cover nine tenths of the others
LIGHTEST_CLUSTER = 3  # rows


@dataclass(frozen=True)
class Node:
    """The moments of all rows below a node. A leaf has no children, and its number is in `GMMTree.leaves_`."""

    number: int
    weight: float
    mean: Floats
    covariance: Floats  # over n, not n - 1; only the diagonal above FULL_COVARIANCE_UP_TO dimensions
    children: list["Node"]


class GMMTree(Estimator):
    """A leaf absorbs rows within `t_insert` of its mean. A node splits where its children are `t_divide` apart in GQFD.

    A row's leaf is the one with the nearest mean until there are `descend_above` leaves, and is then found by descent.
    The clusters are a cut by CQ, into `n_clusters` if given. Branches of one or two rows are labelled -1.
    Left out, `t_insert` is taken from the rows, and again whenever their number has doubled.

    Sets `labels_`, `leaves_` (each row's leaf), `root_` and `t_insert_`.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        t_insert: float | None = None,
        t_divide: float = 0.8,
        descend_above: int = 1024,
    ) -> None:
        self.n_clusters = n_clusters
        self.t_insert = t_insert
        self.t_divide = t_divide
        self.descend_above = descend_above

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._check_settings()
        return self._grow(self._first_points(X))

    def _check_settings(self) -> None:
        self._require_count("n_clusters", optional=True)
        self._require_positive("t_insert", optional=True)
        self._require_positive("t_divide")
        self._require_count("descend_above", least=0)

    def _grow(self, points: Floats) -> Self:
        self.t_insert_ = float(self.t_insert or _cover_radius(points))
        self._fitted_rows = len(points)
        self._points, self.leaves_ = points[:0], np.zeros(0, np.int64)
        self._tree = new_tree(0, points.shape[1], points.shape[1] <= FULL_COVARIANCE_UP_TO)
        return self._insert(points)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Insert rows after the last."""
        if not hasattr(self, "labels_"):
            return self.fit(X)
        self._check_settings()
        points = self._more_points(X)
        if self.t_insert is None and len(self._points) + len(points) >= 2 * self._fitted_rows:
            return self._grow(np.vstack([self._points, points]))
        return self._insert(points)

    def delete(self, rows: ArrayLike) -> Self:
        """Remove rows; the later ones move up."""
        self._require_fitted()
        self._check_settings()
        gone, done = as_rows(rows, len(self._points)), 0
        while (done := done + delete_rows(self._tree, self._points, self.leaves_, gone[done:], self._gap)) < len(gone):
            self._make_room()
        self._points, self.leaves_ = np.delete(self._points, gone, axis=0), np.delete(self.leaves_, gone)
        return self._cut()

    @property
    def root_(self) -> Node | None:
        self._require_fitted()
        return None if self._tree.state[ROOT] == NOWHERE else self._node(self._tree.state[ROOT])

    def _node(self, number: int) -> Node:
        weight, mean, scatter, _ = (column[number] for column in self._tree.nodes)
        covariance = (scatter.reshape(len(mean), -1) if len(mean) <= FULL_COVARIANCE_UP_TO else scatter) / weight
        children = [self._node(child) for child in self._tree.children[number, : self._tree.degree[number]]]
        return Node(int(number), float(weight), mean.copy(), covariance, children)

    def _insert(self, points: Floats) -> Self:
        row = len(self._points)
        self._points, self.leaves_ = np.vstack([self._points, points]), np.pad(self.leaves_, (0, len(points)))
        while True:
            vacant, few = np.flatnonzero(self._leaf_weights == 0), self.descend_above - len(self._leaves)
            row = insert_rows(self._tree, self._points, self.leaves_, row, vacant, few, self.t_insert_, self._gap)
            if row == len(self._points):
                return self._cut()
            self._make_room()

    def _make_room(self) -> None:
        """Move the leaves to a new tree, where they keep their numbers."""
        leaves, dimensions = self._leaves, self._points.shape[1]
        places = max(len(self._leaf_weights), 2 * len(leaves), 2 * COVER)
        tree = new_tree(places, dimensions, dimensions <= FULL_COVARIANCE_UP_TO)
        for new, old in zip(tree.nodes, self._tree.nodes, strict=True):
            new[leaves] = old[leaves]
        regrow(tree, leaves, self._gap)
        self._tree = tree

    def _cut(self) -> Self:
        leaves = self._leaves
        clusters = np.zeros(len(self._leaf_weights), np.int64)
        if len(leaves):
            mixture = Mixture(Gaussians(*(column[leaves] for column in self._tree.nodes)), self.n_clusters)
            clusters[leaves] = cq_cut(mixture, self.n_clusters, LIGHTEST_CLUSTER)[mixture.owners]
        self.labels_ = renumber(clusters[self.leaves_])
        return self

    @property
    def _leaf_weights(self) -> Floats:
        return self._tree.nodes.weight[: self._tree.state[FIRST_INNER]]

    @property
    def _leaves(self) -> Ints:
        return np.flatnonzero(self._leaf_weights)

    @property
    def _gap(self) -> float:
        return float(self.t_divide)


def _cover_radius(points: Floats) -> float:
    sample = points[weighted_sample(np.ones(len(points)), 4 * COVER, seed=0)[0]]
    _, squared = nearest_neighbours(sample, sample[: len(sample) // 4 + 1], 1)
    return float(np.sqrt(np.quantile(squared, 0.9, method="lower")))
