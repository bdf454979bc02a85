"""Landmark affinity propagation (Zhuang, Wu, Xia, Guo and Zhang)."""

import numpy as np

from streamproc.kernels.arrays import Ints
from streamproc.methods.affinity.exemplars import Similarity
from streamproc.methods.affinity.plain import AffinityPropagation, reaches
from streamproc.methods.sampling import weighted_sample

RECENTRINGS = 2


class LandmarkAP(AffinityPropagation):
    """Runs on a sample of `landmarks` rows, then in the same way on the rows beyond the reach of its clusters.

    Each landmark is weighted by the rows it stands for, so a `preference` means what it does in a full run.
    `n_iter_` is the sum over all runs.
    """

    def __init__(
        self,
        landmarks: int = 500,
        preference: float | None = None,
        similarity: str | Similarity = "euclidean",
        damping: float = 0.9,
        max_iter: int = 1000,
        convergence_iter: int = 50,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(preference, similarity, damping, max_iter, convergence_iter)
        self.landmarks = landmarks
        self.random_state = random_state

    def _fit_exemplars(self, rows: Ints) -> Ints:
        exemplars = self._choose(rows)
        for _ in range(RECENTRINGS):
            exemplars = self._index.recentre(exemplars)
        return exemplars

    def _choose(self, rows: Ints) -> Ints:
        exemplars = np.arange(0)
        leftovers = rows
        while len(leftovers):
            places, weights = weighted_sample(self._index.weights[leftovers], self.landmarks, self.random_state)
            found = self._choose_densely(leftovers[places], weights)
            labels, fits = self._index.assign(leftovers, found)
            if len(exemplars):  # a run on leftovers does not know that the earlier exemplars serve most of them
                found = self._extend(leftovers, exemplars, found)
            if len(found) == len(exemplars):
                break
            exemplars, leftovers = found, leftovers[fits < reaches(labels[places], fits[places])[labels]]
        return exemplars

    def _median(self, rows: Ints) -> float:
        return super()._median(weighted_sample(self._index.weights, self.landmarks, self.random_state)[0])

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require_count("landmarks", least=2)
        self._require_count("random_state", least=0, optional=True)
