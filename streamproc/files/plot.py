"""A picture of points coloured by cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Bools, Floats, Ints

_NAMED_CLUSTERS = 100
# Strong colours first, then their pale twins; grey is kept for outliers.
_PALETTE = [shade for first in (0, 1) for shade in range(first, 20, 2) if shade not in (14, 15)]
_MARGIN = 3  # outliers further out than this many times the clusters' extent would squash them into a dot


def draw(
    vectors: Floats, labels: Ints, sizes: Mapping[int, int], names: Sequence[str], settings: Settings, title: str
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


def _scatter(axes: Axes, places: Floats, labels: Ints, sizes: Mapping[int, int]) -> None:
    dots: dict[str, Any] = {"s": _area(len(places)), "linewidths": 0, "alpha": 0.7}
    clusters = sorted(set(sizes) - {OUTLIER}, key=lambda cluster: -sizes[cluster])
    for cluster, shade in zip(clusters, _PALETTE, strict=False):
        own, colour = places[labels == cluster], matplotlib.colormaps["tab20"](shade)
        axes.scatter(own[:, 0], own[:, 1], color=colour, label=f"{cluster} ({sizes[cluster]:,})", **dots)
    if rest := clusters[len(_PALETTE) :]:
        others = np.isin(labels, rest)
        colours = matplotlib.colormaps["tab20b"](labels[others] * 7 % 20)
        label = f"{len(rest):,} more ({sum(map(sizes.__getitem__, rest)):,})"
        axes.scatter(places[others, 0], places[others, 1], c=colours, label=label, **dots)
    if OUTLIER in sizes:
        own, label = places[labels == OUTLIER], f"outliers ({sizes[OUTLIER]:,})"
        # Underneath, or those around a tight cluster would hide it.
        axes.scatter(own[:, 0], own[:, 1], dots["s"] + 3, "0.45", marker="x", linewidths=0.6, label=label, zorder=0.5)
    _name_clusters(axes, places, labels, clusters[:_NAMED_CLUSTERS])


def _name_clusters(axes: Axes, places: Floats, labels: Ints, clusters: list[int]) -> None:
    """Write each id where no larger cluster's stands."""
    taken: list[Floats] = []
    room = 0.03 * np.ptp(places, axis=0)
    outline = [withStroke(linewidth=2.5, foreground="white")]
    for cluster in filter(set(labels.tolist()).__contains__, clusters):
        own = places[labels == cluster]
        # On a member, because the centre of a ring or of a cluster across the date line is empty.
        x, y = spot = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        if not any((np.abs(spot - other) < room).all() for other in taken):
            taken.append(spot)
            axes.annotate(str(cluster), (x, y), (4, 4), textcoords="offset points", size=9, path_effects=outline)
