"""One frame of the live view: a sample of every shard's points, the clusters, events and totals."""

import asyncio
import math
import time
from collections.abc import Sequence

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats
from streamproc.pipeline.kafka.outputs import Outputs, Record
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.questions import MAX_NUMBERS, Sample, Sampled

SHOWN_POINTS = 4000
SHOWN_CLUSTERS = 100
SHOWN_COORDINATES = 3
_FRAME_SECONDS = 0.5  # viewers share a frame for this long, so that many cost no more than one
_PLANE_SECONDS = 30
_PLANE_POINTS = 500
_PATIENCE = 3.0


class LiveView:
    def __init__(
        self,
        app: str,
        settings: Settings,
        space: Space,
        features: Sequence[str],
        outputs: OutputCache[Outputs],
        exchange: Exchange,
    ) -> None:
        self._shards, self._space, self._outputs, self._exchange = settings.shards, space, outputs, exchange
        self._projected = space.dimensions > 2
        self._about = {"app": app, "metric": space.metric, "dimensions": space.dimensions, "shards": settings.shards}
        self._about |= {"features": None if self._projected else features, "scale": settings.scale}
        self._turn = asyncio.Lock()
        self._frame: Record = {}
        self._axes: Floats | None = None
        self._plane_clusters: set[int] = set()
        self._frame_expires = self._plane_expires = -math.inf

    async def frame(self) -> Record:
        async with self._turn:
            if time.monotonic() > self._frame_expires:
                self._frame = await self._draw()
                self._frame_expires = time.monotonic() + _FRAME_SECONDS
            return self._frame

    async def _draw(self) -> Record:
        clusters, events, totals = await self._outputs.call(
            lambda read: (read.clusters(), read.events(), read.totals())
        )
        largest = sorted(clusters, key=lambda cluster: -cluster["size"])[:SHOWN_CLUSTERS]
        if self._projected:
            await self._update_plane(largest)
        drawable = self._axes is not None or not self._projected
        samples = await self._sample(SHOWN_POINTS, self._axes) if drawable else []
        return {
            **self._about,
            "time": time.time(),
            "totals": totals,
            "events": events,
            "clusters": [{**cluster, "centroid": cluster["centroid"][:SHOWN_COORDINATES]} for cluster in largest],
            "answered": len(samples) if drawable else self._shards,
            "applied": {str(sample.shard): sample.applied for sample in samples},
            "points": [point for sample in samples for point in _rows(sample)],
        }

    async def _sample(self, total: int, axes: Floats | None) -> list[Sampled]:
        count = min(math.ceil(total / self._shards), 1000)
        answers = await self._exchange.ask(Sample(count, axes), self._shards, _PATIENCE)
        return list({answer.shard: answer for answer in answers if isinstance(answer, Sampled)}.values())

    async def _update_plane(self, clusters: list[Record]) -> None:
        ids = {cluster["cluster"] for cluster in clusters}
        if time.monotonic() < self._plane_expires and ids == self._plane_clusters:
            return
        samples = await self._sample(min(_PLANE_POINTS, MAX_NUMBERS // self._space.dimensions), None)
        # Outliers are left out where possible: one far point would take an axis for itself.
        rows = [sample.vectors[sample.clusters >= 0] if clusters else sample.vectors for sample in samples]
        points = np.vstack([self._centroids(clusters), *rows])
        if len(points):
            self._axes = await asyncio.to_thread(principal_plane, self._space.embed(points).astype(float), self._axes)
            self._plane_clusters, self._plane_expires = ids, time.monotonic() + _PLANE_SECONDS

    def _centroids(self, clusters: list[Record]) -> Floats:
        return np.array([cluster["centroid"] for cluster in clusters]).reshape(-1, self._space.dimensions)


def _rows(sample: Sampled) -> list[tuple[str, int, list[float]]]:
    return list(zip(sample.ids, sample.clusters.tolist(), sample.vectors.tolist(), strict=True))


def principal_plane(points: Floats, previous: Floats | None) -> Floats:
    """The two orthonormal axes, as columns, along which the points vary most.

    They are turned within their plane to lie closest to `previous`, so that the picture does not flip or spin.
    """
    # Rows of zeros change no axis, and make sure that there are two.
    centred = np.vstack([points - points.mean(axis=0), np.zeros((2, points.shape[1]))])
    axes = np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    if previous is not None:
        left, _, right = np.linalg.svd(axes.T @ previous)
        axes = axes @ left @ right
    return np.ascontiguousarray(axes)
