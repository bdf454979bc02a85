"""A picture of points coloured by cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.methods.arrays import Bools, Floats, Int32s

_NAMED_CLUSTERS = 18
# Strong colours first, then their pale twins; grey is kept for outliers.
_PALETTE = [shade for first in (0, 1) for shade in range(first, 20, 2) if shade not in (14, 15)]
_MARGIN = 3  # outliers further out than this many times the clusters' extent would squash them into a dot


def draw(
    vectors: Floats, labels: Int32s, sizes: Mapping[int, int], names: Sequence[str], settings: Settings, title: str
) -> Figure:
    """`vectors` and `labels` may be a sample; `sizes` counts all the points of each label."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):  # a $ in a name is just a $
        figure = Figure(figsize=(11, 7), dpi=130, layout="constrained")
        axes = figure.subplots()
        clustered = labels != OUTLIER
        places, axis_names = _project(vectors, clustered, names, settings)
        shown = _in_view(places, clustered)
        _scatter(axes, places[shown], labels[shown], sizes)
        hidden = "" if shown.all() else f"\n{np.count_nonzero(~shown):,} far out of view"
        axes.set(title=title + hidden, xlabel=axis_names[0], ylabel=axis_names[1])
        axes.spines[["top", "right"]].set_visible(False)
        if shown.any():
            enlarged = 7 / _area(int(shown.sum())) ** 0.5
            figure.legend(loc="outside right upper", frameon=False, title="cluster (points)", markerscale=enlarged)
    return figure


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:].lower()
    figure.savefig(path, format=kind if kind in ("svg", "pdf", "jpg", "jpeg") else "png")


def _project(vectors: Floats, clustered: Bools, names: Sequence[str], settings: Settings) -> tuple[Floats, list[str]]:
    """Two coordinates for each point, and their names."""
    if settings.metric == "haversine":
        return np.stack([(vectors[:, 1] + 180) % 360 - 180, vectors[:, 0]], axis=1), [names[1], names[0]]
    if len(names) == 1:
        return np.stack([vectors[:, 0], np.arange(len(vectors))], axis=1), [names[0], "order in the file"]
    if len(names) == 2 or len(vectors) < 3:
        return vectors[:, :2], list(names[:2])
    inner = Space(settings, len(names)).embed(vectors)
    basis = inner[clustered] if clustered.sum() > 2 else inner
    centre = basis.mean(axis=0)
    directions = np.linalg.svd(basis - centre, full_matrices=False).Vh[:2]
    return (inner - centre) @ directions.T, ["first principal component", "second principal component"]


def _in_view(places: Floats, clustered: Bools) -> Bools:
    if not clustered.any():
        return np.ones(len(places), np.bool_)
    low, high = places[clustered].min(axis=0), places[clustered].max(axis=0)
    reach = np.where(high > low, _MARGIN * (high - low), np.inf)
    return np.asarray(((places >= low - reach) & (places <= high + reach)).all(axis=1))


def _area(points: int) -> float:
    return float(np.clip(60_000 / max(points, 1), 3, 24))


def _scatter(axes: Axes, places: Floats, labels: Int32s, sizes: Mapping[int, int]) -> None:
    area = _area(len(places))
    for rank, cluster in enumerate(sorted(set(sizes) - {OUTLIER}, key=lambda cluster: -sizes[cluster])):
        own = places[labels == cluster]
        colour = matplotlib.colormaps["tab20"](_PALETTE[rank % len(_PALETTE)])
        named = rank < _NAMED_CLUSTERS
        label = f"{cluster} ({sizes[cluster]:,})" if named else None
        axes.scatter(own[:, 0], own[:, 1], area, color=colour, linewidths=0, alpha=0.7, label=label)
        if named and len(own):
            # On a member, because the centre of a ring or of a cluster across the date line is empty.
            x, y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
            outline = [withStroke(linewidth=2.5, foreground="white")]
            axes.annotate(str(cluster), (x, y), (4, 4), textcoords="offset points", size=9, path_effects=outline)
    if OUTLIER in sizes:
        own = places[labels == OUTLIER]
        label = f"outliers ({sizes[OUTLIER]:,})"
        axes.scatter(own[:, 0], own[:, 1], max(area, 8), "0.45", marker="x", linewidths=0.6, label=label)
