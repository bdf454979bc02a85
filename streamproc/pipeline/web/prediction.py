"""The body of `POST /predict`, which is any record that the input topic takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import BY_OFFSET, Layout
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.questions import MAX_NUMBERS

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
