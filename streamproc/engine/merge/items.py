"""All shards' summaries as one table of weighted items, which is what every merge clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamproc.engine.messages import Summary
from streamproc.kernels.arrays import Floats, Int32s, Ints


@dataclass(frozen=True)
class Items:
    """Leaves and buffered points, in the inner space."""

    weights: Floats
    means: Floats
    variances: Floats  # (items, dimensions), or (items, 1) holding the mean over the axes
    classes: Ints  # fuzzy class within the item's shard, named by the row of one of its items
    clusters: Int32s  # current cluster id, or OUTLIER

    @classmethod
    def of(cls, summaries: Sequence[Summary], clusters: Int32s) -> "Items":
        starts = np.cumsum([0, *(len(summary.uids) for summary in summaries)])
        return cls(
            np.concatenate([summary.weights for summary in summaries]),
            np.concatenate([summary.means for summary in summaries]),
            np.concatenate([summary.variances for summary in summaries]),
            np.concatenate([summary.classes + start for summary, start in zip(summaries, starts, strict=False)]),
            clusters,
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def spreads(self) -> Floats:
        """Each item's mean squared distance from its own mean."""
        spreads: Floats = self.variances.mean(axis=1) * self.means.shape[1]
        return spreads
