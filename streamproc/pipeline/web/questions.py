"""What one worker may ask of the others, and how the owner of a shard or the merge answers."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Int32s
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.protocol import Worker

MAX_NUMBERS = 50_000  # in one question or answer: 400 KB, within any broker's default record limit
_SHOWN_ID_LENGTH = 60


class Predict(msgspec.Struct, frozen=True, tag=True):
    vectors: Floats


class Predicted(msgspec.Struct, frozen=True, tag=True):
    model: int
    cluster: list[int]
    nearest: list[int]
    membership: list[float]


class Sample(msgspec.Struct, frozen=True, tag=True):
    """Asks each shard for `count` points: in the inner space times `axes`, or in the user's units without them."""

    count: int
    axes: Floats | None = None


class Sampled(msgspec.Struct, frozen=True, tag=True):
    shard: int
    applied: int  # updates since its worker started
    ids: list[str]
    vectors: Floats
    clusters: Int32s


Question = Predict | Sample
Answer = Predicted | Sampled


class Answerer:
    def __init__(self, worker: Worker, metrics: Metrics, space: Space) -> None:
        self._worker, self._metrics, self._space = worker, metrics, space

    def answers(self, question: Question) -> Iterator[Answer]:
        """One answer for each thing asked about that this worker owns. Blocks."""
        return self._predict(question) if isinstance(question, Predict) else self._sample(question)

    def _predict(self, question: Predict) -> Iterator[Predicted]:
        if (predictor := self._worker.predictor()) is not None:
            found = predictor.predict(self._space, question.vectors)
            yield Predicted(predictor.model, found.cluster.tolist(), found.nearest.tolist(), found.membership.tolist())

    def _sample(self, question: Sample) -> Iterator[Sampled]:
        for shard, (ids, vectors, clusters) in self._worker.sample(question.count).items():
            shown = vectors if question.axes is None else self._space.embed(vectors) @ question.axes
            names = [name[:_SHOWN_ID_LENGTH] for name in ids.to_strings()]
            yield Sampled(shard, self._metrics.applied_by_shard[shard], names, np.asarray(shown), clusters)
