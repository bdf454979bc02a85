"""The body of `POST /predict`, and its answer."""

import msgspec
import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.space import Space
from streamproc.methods.arrays import Floats
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.outputs import Record
from streamproc.pipeline.web.questions import MAX_NUMBERS, Predicted

MAX_BODY_BYTES = 2 << 20
MAX_VECTORS = 10_000
_FORMS = 'send {"vector": [...]} or {"vectors": [[...], ...]}'


class _Body(msgspec.Struct):
    vector: list[float] | None = None
    vectors: list[list[float]] | None = None


def read_vectors(body: bytes, space: Space) -> tuple[Floats, bool]:
    """The vectors, and whether they came as a list. Raises Refusal."""
    try:
        parsed = msgspec.json.decode(body, type=_Body)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Refusal(400, f"{error}; {_FORMS}") from error
    rows = parsed.vectors if parsed.vector is None else [parsed.vector]
    if not rows or (parsed.vector is not None and parsed.vectors is not None):
        raise Refusal(400, _FORMS)
    if len(rows) > (most := min(MAX_VECTORS, MAX_NUMBERS // space.dimensions)):
        raise Refusal(413, f"send at most {most} vectors at once, not {len(rows)}")
    for row, vector in enumerate(rows):
        if len(vector) != space.dimensions:
            raise Refusal(400, f"vector {row} has {len(vector)} numbers, but points have {space.dimensions}")
    vectors = np.array(rows, np.float64)
    if faults := space.faults(vectors):
        raise Refusal(400, f"vector {min(faults)}: {faults[min(faults)]}")
    return vectors, parsed.vectors is not None


def as_labels(found: Predicted) -> list[Record]:
    """In the form of the labels topic, without `previous`."""
    return [
        {"cluster": cluster, "membership": round(membership, 4), "model": found.model}
        | ({"nearest": None if nearest == OUTLIER else nearest} if cluster == OUTLIER else {})
        for cluster, nearest, membership in zip(found.cluster, found.nearest, found.membership, strict=True)
    ]
