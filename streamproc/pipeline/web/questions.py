"""What one worker may ask of the others, and how the owner of a shard or the merge answers."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s
from streamproc.pipeline.metrics import Metrics
from streamproc.pipeline.web.protocol import Worker

MAX_NUMBERS = 50_000  # in one question or answer: 400 KB, within any broker's default record limit
_SHOWN_ID_LENGTH = 60


class Predict(msgspec.Struct, frozen=True, tag=True):
    vectors: Floats


class LookUp(msgspec.Struct, frozen=True, tag=True):
    shard: int
    id: bytes


class Labelled(msgspec.Struct, frozen=True, tag=True):
    """The answer to Predict or LookUp."""

    model: int
    cluster: Int32s
    nearest: Int32s
    membership: Floats
    kept: bytes = b""  # the JSON of the one point that was looked up

    def records(self) -> list[dict[str, object]]:
        """In the form of the labels topic, without `previous`."""
        columns = self.cluster.tolist(), self.nearest.tolist(), self.membership.round(3).tolist()
        return [
            {"cluster": cluster, "membership": membership, "model": self.model}
            | ({"nearest": None if nearest < 0 else nearest} if cluster == OUTLIER else {})
            | ({"fields": msgspec.Raw(self.kept)} if self.kept else {})
            for cluster, nearest, membership in zip(*columns, strict=True)
        ]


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


Question = Predict | LookUp | Sample
Answer = Labelled | Sampled


def answers(worker: Worker, metrics: Metrics, space: Space, question: Question) -> Iterator[Answer]:
    """One answer for each thing asked about that this worker owns. Blocks."""
    match question:
        case Predict(vectors) if (predictor := worker.predictor()) is not None:
            found = predictor.predict(space, vectors)
            yield Labelled(predictor.model, found.cluster, found.nearest, found.membership)
        case LookUp(shard, name) if (stored := worker.labels(shard, Texts.from_bytes([name]))) is not None:
            yield Labelled(stored.model, stored.cluster, stored.nearest, stored.membership, *stored.kept.to_bytes())
        case Sample(count, axes):
            for shard, (ids, vectors, clusters) in worker.sample(count).items():
                shown = vectors if axes is None else space.embed(vectors) @ axes
                names = [name[:_SHOWN_ID_LENGTH] for name in ids.to_strings()]
                yield Sampled(shard, metrics.applied_by_shard[shard], names, np.asarray(shown), clusters)
