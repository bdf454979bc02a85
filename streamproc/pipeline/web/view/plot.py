"""One frame of the plot: the layout, a sample of the points in view, and titles for their clusters."""

import asyncio
import math
from collections import Counter
from typing import Annotated

import msgspec
import numpy as np

from streamproc.engine.space import Space
from streamproc.pictures.islands import NO_THEME, Islands, arrange
from streamproc.pictures.land import central_longitude
from streamproc.pictures.region import Region
from streamproc.pipeline.kafka.outputs import Record, theme_records
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.view.catalogue import row
from streamproc.pipeline.web.view.questions import AskShards, Plane, Sample, Sampled

SHOWN_POINTS = 4000
SEARCHED_POINTS = 1 << 20
MAX_ISLANDS = 8000  # a question with their layout must fit a record
_TITLES = 60
_REMEMBERED_LAYOUTS = 32  # of the groups that were last looked at

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class PlotRequest(msgspec.Struct, frozen=True):
    left: float = -np.inf
    bottom: float = -np.inf
    right: float = np.inf
    top: float = np.inf
    across: _Index | None = None  # a feature; without it, more than two are drawn as islands
    up: _Index = 1
    cluster: _Index | None = None
    point: str | None = None
    group: str | None = None


class Plot:
    def __init__(self, space: Space, shards: int, ask: AskShards) -> None:
        self._space, self._shards, self._ask = space, shards, ask
        self._layouts: dict[
            str | None, tuple[Islands, list[Record]]
        ] = {}  # by group, with the clusters that were laid out
        self._arranging = asyncio.Lock()

    def note_layout(self, group: str | None, islands: Islands, clusters: list[Record] | None = None) -> None:
        """Keep the last layout that any worker sent to the shards. All build on it, so a proxy may pick any of them."""
        others = dict(self._layouts)  # replaced whole, as other threads call this too
        _, before = others.pop(group, (None, []))
        self._layouts = dict([*others.items(), (group, (islands, clusters or before))][-_REMEMBERED_LAYOUTS:])

    async def frame(self, clusters: list[Record], request: PlotRequest) -> Record:
        region = Region(request.left, request.bottom, request.right, request.top)
        kind, layout = await self._layout(clusters, request)
        count, effort = math.ceil(SHOWN_POINTS / self._shards), SEARCHED_POINTS // self._shards
        answers = await self._ask(Sample(layout, count, effort, region, request.cluster, request.point, request.group))
        samples = [answer for answer in answers if isinstance(answer, Sampled)]
        points = [
            (name, cluster, *place)
            for one in samples
            for name, cluster, place in zip(one.ids, one.clusters.tolist(), one.places.tolist(), strict=True)
        ]
        frame: Record = {"kind": kind, "points": points, "answered": len(samples), "shards": self._shards}
        prominence: dict[int, float] = dict(Counter(label for one in samples for label in one.clusters.tolist()))
        if isinstance(layout, Islands):
            shown = layout.overlapping(region) | (layout.clusters == request.cluster)
            ids, shapes = layout.clusters[shown].tolist(), np.column_stack([layout.centres, layout.radii])[shown]
            frame["islands"] = [(cluster, *shape) for cluster, shape in zip(ids, shapes.round(6).tolist(), strict=True)]
            prominence = dict(zip(ids, shapes[:, 2].tolist(), strict=True))
        else:
            frame["features"] = layout.across, layout.up
        if kind == "map" and points:
            frame["meridian"] = central_longitude(np.array([longitude for _, _, longitude, _ in points]))
        frame["titles"] = _titles(clusters, prominence, request.cluster)
        frame["themes"] = _themes([cluster for cluster in clusters if cluster["cluster"] in prominence])
        return frame

    async def _layout(self, clusters: list[Record], request: PlotRequest) -> tuple[str, Plane | Islands]:
        if self._space.metric == "haversine":
            return "map", Plane(1, 0)
        # A category is no axis.
        is_flat = self._space.table is None or len(self._space.table.numeric) == self._space.dimensions
        if self._space.dimensions == 1 and is_flat:
            return "line", Plane(0, 0)
        if not is_flat and request.across is None:
            return await self._islands(clusters, request.group) if clusters else ("plane", Plane(0, 0))
        if max(request.across or 0, request.up) >= self._space.dimensions:
            raise Refusal(400, f"the points have only {self._space.dimensions} features")
        if self._space.dimensions == 2 or request.across is not None or not clusters:
            return "plane", Plane(request.across or 0, request.up)
        return await self._islands(clusters, request.group)

    async def _islands(self, clusters: list[Record], group: str | None) -> tuple[str, Islands]:
        async with self._arranging:
            islands, arranged = self._layouts.get(group, (None, []))
            if islands is None or clusters != arranged:
                islands = await asyncio.to_thread(self._arrange, clusters, islands)
                self.note_layout(group, islands, clusters)
            return "islands", islands

    def _arrange(self, clusters: list[Record], before: Islands | None) -> Islands:
        largest = sorted(clusters, key=lambda cluster: -cluster["size"])[:MAX_ISLANDS]
        largest.sort(key=lambda cluster: cluster["cluster"])
        ids, sizes, centroids, radii = (
            np.array([cluster[name] for cluster in largest]) for name in ("cluster", "size", "centroid", "radius")
        )
        means = self._space.embed(centroids.astype(np.float64)).astype(np.float64)
        if self._space.metric == "cosine":
            means *= 1 - radii[:, None]  # a centroid has length 1, and the mean of the members is shorter
        themes = np.array([NO_THEME if one.get("theme") is None else one["theme"] for one in largest], np.int32)
        return arrange(ids, np.maximum(sizes, 1.0), means, before, themes)


def _themes(shown: list[Record]) -> list[Record]:
    """The largest first, each with those of its clusters that are shown."""
    themes = sorted(theme_records(shown), key=lambda theme: -theme["size"])
    return [{name: theme[name] for name in ("theme", "name", "title", "clusters")} for theme in themes]


def _titles(clusters: list[Record], prominence: dict[int, float], opened: int | None) -> list[Record]:
    """The open cluster comes first, and then those that have names."""
    shown = [cluster for cluster in clusters if cluster["cluster"] in prominence]
    shown.sort(key=lambda one: (one["cluster"] != opened, not one.get("name"), -prominence[one["cluster"]]))
    return list(map(row, shown[:_TITLES]))
