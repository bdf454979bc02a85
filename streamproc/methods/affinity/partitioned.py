"""Partitioned affinity propagation (Zhuang, Wu, Xia, Guo and Zhang)."""

from itertools import pairwise

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.methods.affinity.exemplars import Similarity
from streamproc.methods.affinity.plain import AffinityPropagation
from streamproc.methods.affinity.propagation import Run


class PartitionedAP(AffinityPropagation):
    """Runs on `blocks` diagonal blocks of the matrix, then starts the full run from their availabilities.

    Each block is started the same way, `depth` levels down. Fewer blocks are cut where one would not have over four
    rows for each of `max_clusters`, which bounds nothing else. `n_iter_` counts the full run's iterations, and
    `work_` the matrix entries updated in all runs.
    """

    def __init__(
        self,
        blocks: int = 4,
        depth: int = 1,
        max_clusters: int = 10,
        preference: float | None = None,
        similarity: str | Similarity = "euclidean",
        damping: float = 0.9,
        max_iter: int = 1000,
        convergence_iter: int = 50,
    ) -> None:
        super().__init__(preference, similarity, damping, max_iter, convergence_iter)
        self.blocks = blocks
        self.depth = depth
        self.max_clusters = max_clusters

    def _fit_exemplars(self, rows: Ints) -> Ints:
        self.work_ = 0
        return super()._fit_exemplars(rows)

    def _run(self, similarities: Floats, availabilities: Floats | None = None) -> Run:
        return self._run_in_blocks(similarities, self.depth)

    def _run_in_blocks(self, similarities: Floats, depth: int) -> Run:
        count = len(similarities)
        blocks = min(self.blocks, (count - 1) // (4 * self.max_clusters))
        availabilities = np.zeros((count, count))
        if depth and blocks > 1:
            for start, stop in pairwise(np.linspace(0, count, blocks + 1).astype(int)):
                block = np.s_[start:stop, start:stop]
                availabilities[block] = self._run_in_blocks(similarities[block].copy(), depth - 1).availabilities
        run = super()._run(similarities, availabilities)
        self.work_ += run.iterations * count**2
        return run

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require_count("blocks", least=2)
        self._require_count("depth")
        self._require_count("max_clusters")
