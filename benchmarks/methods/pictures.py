"""Draw the pictures of docs/methods.md from generated data: python -m benchmarks.methods.pictures"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse
from sklearn.datasets import make_moons

from streamproc import StreamClusterer, methods
from streamproc.engine.settings import MERGES
from streamproc.methods.gmm_tree.estimator import Node

IMAGES = Path(__file__).parents[2] / "docs" / "images"
INK = {"color": "black", "linewidth": 0.6}


def shapes(count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    which = rng.integers(4, size=count)
    centres, normal = np.array([[0, 0], [10, 1], [1, 9], [9, 10]])[which], rng.normal(size=(count, 2))
    noisy = centres + normal * np.array([0.3, 0.6, 1.0, 1.4])[which, None]
    noisy[: count // 50] = rng.uniform(-8, 18, (count // 50, 2))
    return {
        "touching": 0.5 * centres + normal,
        "curved": make_moons(count, noise=0.06, random_state=0)[0],
        "uneven, with noise": rng.permutation(noisy),
    }


def scatter(axes: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    colours = colormaps["tab10"](np.array([0, 1, 2, 3, 4, 5, 6, 8, 9])[labels % 9])
    colours[labels < 0] = (0.65, 0.65, 0.65, 1)
    axes.scatter(*points.T, s=4, c=colours, linewidths=0)
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")


def draw_leaves(axes: Axes, node: Node) -> None:
    for child in node.children:
        draw_leaves(axes, child)
    if not node.children:
        variances, directions = np.linalg.eigh(node.covariance)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        axes.add_patch(Ellipse(node.mean, *4 * np.sqrt(np.abs(variances)), angle=angle, fill=False, **INK))


def draw_methods() -> Figure:
    points, figure = shapes(900)["uneven, with noise"], Figure((11, 7), layout="constrained")
    models = {
        "PriorityClustering: typical sets": (priority := methods.PriorityClustering(radius=1.5)),
        "GMMTree: leaves and the cut": (tree := methods.GMMTree(t_insert=1.5)),
        "FuzzyClustering: chains of similar points": methods.FuzzyClustering(0.95),
        "DCNDA: a circle of radius Eps": (dcnda := methods.DCNDA(4)),
        "CURE: shrunk representatives": (cure := methods.CURE(4)),
        "LandmarkAP: exemplars": (affinity := methods.LandmarkAP(landmarks=100, preference=-600)),
    }
    panels = dict(zip(models.values(), figure.subplots(2, 3).flat, strict=True))
    for title, model in models.items():
        scatter(panels[model], points, model.fit_predict(points))
        panels[model].set_title(title)
    for centre in priority.cluster_centers_:
        panels[priority].add_patch(Circle(centre, priority.radius_, fill=False, **INK))
    draw_leaves(panels[tree], tree.root_)
    panels[dcnda].add_patch(Circle((0, 0), dcnda.eps_, fill=False, **INK))
    panels[cure].scatter(*cure.representatives_.T, marker="+", **INK)
    panels[affinity].scatter(*points[affinity.exemplars_].T, marker="*", **INK)
    return figure


def draw_merges() -> Figure:
    sets, figure = shapes(4000), Figure((11, 6.6), layout="constrained")
    for row, (name, points) in zip(figure.subplots(len(sets), len(MERGES)), sets.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, merge in zip(row, MERGES, strict=True):
            model = StreamClusterer(merge=merge, shards=4).fit(points)
            scatter(axes, points, model.labels_)
            axes.set_title(f"{merge}: {len(model.clusters)}")
    return figure


if __name__ == "__main__":
    draw_methods().savefig(IMAGES / "methods.png", dpi=90)
    draw_merges().savefig(IMAGES / "merges.png", dpi=90)
