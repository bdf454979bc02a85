"""The body of `POST /predict`, which is any record that the input topic takes, and its answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import BY_OFFSET, Layout
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.outputs import Record
from streamproc.pipeline.web.questions import MAX_NUMBERS, Predicted

MAX_BODY_BYTES = 2 << 20
MAX_POINTS = 10_000


class BodyReader:
    def __init__(self, settings: Settings, dimensions: int, features: Sequence[str]) -> None:
        # Nothing is stored, so a point needs neither an id nor a time.
        timeless = replace(settings, window=None, max_points=None)
        self._decoder = Decoder(Layout(dimensions, tuple(features), BY_OFFSET), timeless)
        self._most = min(MAX_POINTS, MAX_NUMBERS // dimensions)

    def vectors(self, body: bytes) -> Floats:
        """Raises Refusal unless there is a point, and all are good."""
        zero = np.zeros(1, np.int64)
        decoded = self._decoder.decode(Fetch(0, 0, [None], [body], zero, zero))
        if not body or not (decoded.rejects or len(decoded.batch)):
            raise Refusal(400, 'send a point such as {"vector": [1.5, 2.0]}, or an array of points')
        if decoded.rejects:
            raise Refusal(400, decoded.rejects[0].reason)
        if len(decoded.batch) > self._most:
            raise Refusal(413, f"send at most {self._most} points at once, not {len(decoded.batch)}")
        return decoded.batch.vectors


def answer(body: bytes, found: Predicted) -> Record | list[Record]:
    """Labels in the topic's form, without `previous`: one for a JSON object, and else an array."""
    labels = [
        {"cluster": cluster, "membership": round(membership, 3), "model": found.model}
        | ({"nearest": None if nearest < 0 else nearest} if cluster == OUTLIER else {})
        for cluster, nearest, membership in zip(found.cluster, found.nearest, found.membership, strict=True)
    ]
    return labels[0] if body.lstrip().startswith(b"{") else labels
