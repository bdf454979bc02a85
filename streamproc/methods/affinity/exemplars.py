"""Points and their exemplars: assignment, the choice of the best exemplar, and search."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from streamproc.kernels.arrays import Floats, Ints

Similarity = Callable[[Floats, Floats], Floats]

BLOCK = 1 << 21  # similarities held at a time
MAX_CANDIDATES = 512  # a larger cluster looks for a better exemplar among this many members around its present one


class ExemplarIndex:
    """Row i of `points` stands for `weights[i]` points. With "precomputed", it holds i's similarity to every row."""

    def __init__(self, points: Floats, weights: Floats, similarity: str | Similarity) -> None:
        self.points, self.weights, self.similarity = points, weights, similarity

    def compare(self, queries: Floats, candidates: Ints) -> Floats:
        """How well each stored candidate (a column) would serve as the exemplar of each query (a row)."""
        if callable(self.similarity):
            found = np.array(self.similarity(queries, self.points[candidates]), np.float64, order="C")
            if found.shape != (len(queries), len(candidates)) or not np.isfinite(found).all():
                raise ValueError(
                    "similarity(A, B) must give finite numbers: a row for each of A, a column for each of B"
                )
            return found
        if self.similarity == "precomputed":
            return queries.take(candidates, axis=1)
        return -np.asarray(cdist(queries, self.points[candidates], "sqeuclidean"))

    def between(self, rows: Ints, candidates: Ints) -> Floats:
        """`compare` for stored rows. Being one's own exemplar is paid for by the preference, so it counts as 0 here."""
        found = self.compare(self.points[rows], candidates)
        found[rows[:, None] == candidates] = 0
        return found

    def classify(self, queries: Floats, exemplars: Ints) -> Ints:
        blocks = self._blocks(np.arange(len(queries)), exemplars)
        return np.concatenate([self.compare(queries[block], exemplars).argmax(axis=1) for block in blocks])

    def assign(self, rows: Ints, exemplars: Ints) -> tuple[Ints, Floats]:
        """The place in `exemplars` of each row's best one, and its similarity."""
        labels, fits = [], []
        for block in self._blocks(rows, exemplars):
            found = self.between(block, exemplars)
            labels.append(np.where(block[:, None] == exemplars, np.inf, found).argmax(axis=1))
            fits.append(found[np.arange(len(block)), labels[-1]])
        return np.concatenate(labels), np.concatenate(fits)

    def best_exemplar(self, members: Ints, present: int) -> int:
        """The member to which the others are most similar in sum."""
        candidates = members
        if len(members) > MAX_CANDIDATES:
            closeness = self.between(members, np.array([present]))[:, 0]
            candidates = members[np.argpartition(-closeness, MAX_CANDIDATES)[:MAX_CANDIDATES]]
        totals = sum(self.weights[rows] @ self.between(rows, candidates) for rows in self._blocks(members, candidates))
        return int(candidates[np.argmax(totals)])

    def recentre(self, exemplars: Ints) -> Ints:
        """Assign every row, then choose each cluster's exemplar again."""
        labels, _ = self.assign(np.arange(len(self.points)), exemplars)
        best = [self.best_exemplar(np.flatnonzero(labels == label), row) for label, row in enumerate(exemplars)]
        return np.sort(np.array(best, np.int64))

    def worthwhile(self, rows: Ints, weights: Floats, exemplars: Ints, candidates: Ints, preference: float) -> Ints:
        """`exemplars`, and each candidate that brings `rows` more similarity than an exemplar costs."""
        _, fits = self.assign(rows, exemplars)
        for candidate in candidates[:, None]:
            gains = np.maximum(self.between(rows, candidate)[:, 0] - fits, 0)
            if weights @ gains > -preference:
                exemplars, fits = np.append(exemplars, candidate), np.maximum(fits, self.assign(rows, candidate)[1])
        return exemplars

    def search(self, query: Floats, exemplars: Ints, labels: Ints, count: int, probes: int) -> Ints:
        """The `count` most similar rows in the query's best clusters: `probes` of them, or more if those are small."""
        ranked = np.argsort(-self.compare(query[None], exemplars)[0], kind="stable")
        needed = np.searchsorted(np.bincount(labels)[ranked].cumsum(), count) + 1
        rows = np.flatnonzero(np.isin(labels, ranked[: max(probes, int(needed))]))
        return rows[np.argsort(-self.compare(query[None], rows)[0], kind="stable")[:count]]

    def _blocks(self, rows: Ints, candidates: Ints) -> list[Ints]:
        return np.array_split(rows, 1 + len(rows) * max(len(candidates), self.points.shape[1]) // BLOCK)
