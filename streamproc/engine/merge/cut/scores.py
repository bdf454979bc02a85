"""How strange each micro-cluster's place is, at a near scale and a wide one."""

from functools import partial

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import group_moments
from streamproc.engine.merge.dimension import bulk
from streamproc.engine.merge.graph import Graph
from streamproc.engine.merge.micro_clusters import MicroClusters
from streamproc.kernels.arrays import Floats, Ints, Reals, sum_by, weighted_median
from streamproc.kernels.bisection import split_groups
from streamproc.kernels.jit import step
from streamproc.kernels.products import Products

ANCHORS = 128  # about so many Gaussians stand for all points at the wide scale


def member_scores(graph: Graph, halos: Floats) -> Floats:
    """From 0 to 1: high where its own surroundings are sparse, or where most points are far away."""
    near, remoteness = _near_scores(graph, halos), _distances_to_measure(graph.micros)
    usual = graph.micros.norms.of("remoteness", partial(weighted_median, remoteness, graph.micros.counts))
    remoteness /= max(usual, 1e-300)
    return np.asarray(1 - (1 - near**graph.micros.dimension) / np.sqrt(1 + remoteness))


def steepness_of(micros: MicroClusters, halos: Floats) -> float:
    """What a score gains for each halo beyond the boundary.

    In many dimensions a halo can reach most of the way to any point at all, so that nothing lies many halos out.
    """
    usual = micros.norms.of("halo", partial(weighted_median, halos, micros.counts))
    reached = min(1.0, usual / max(2 * micros.variance, 1e-300))
    return 1 + constants.STEEPEST * bulk(micros.dimension) * reached**2


def _near_scores(graph: Graph, halos: Floats) -> Floats:
    """How far the neighbours lie, over how far they would at the fence. Copies make a point less strange."""
    micros = graph.micros
    copies = np.where(micros.variances > 0, 1.0, micros.counts)
    ratios = np.sqrt(graph.radii + micros.variances) / np.sqrt(np.maximum(halos + micros.variances, 1e-300))
    return np.asarray(np.minimum(1.0, ratios / 2 ** (1 / micros.dimension) / np.sqrt(copies)))


def _distances_to_measure(micros: MicroClusters) -> Floats:
    """The mean squared distance to the nearest WIDE_SHARE of all points, after Chazal, Cohen-Steiner and Mérigot."""
    (anchors, shares), found = micros.norms.of("anchors", partial(_anchors, micros)), np.empty(len(micros))
    for run, block, sizes in anchors.blocks(micros.means):
        _average_nearest(block, block.argsort(axis=1), shares, found[run])
        found[run] += sizes
    return np.asarray(np.maximum(found, 0) + micros.variances)


def _anchors(micros: MicroClusters) -> tuple[Products, Floats]:
    """Gaussians that stand for all points, and the weight of each as a share of WIDE_SHARE."""
    anchors = rows = np.arange(len(micros))
    means, variances = micros.means, micros.variances
    if (most := 2 * len(rows) // ANCHORS + 1) > 1:
        order, bounds = split_groups(means, rows, 0 * rows, most)
        anchors = np.empty_like(rows)
        anchors[order] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        means, variances = group_moments(anchors, micros.counts, means, variances)
    shares = sum_by(anchors, micros.counts) / (constants.WIDE_SHARE * micros.counts.sum())
    return Products(means, np.float64, variances), shares


@step
def _average_nearest(block: Reals, order: Ints, shares: Floats, averages: Floats) -> None:
    """Of each row's entries, taken in order until their shares add up to 1."""
    for row in range(len(block)):
        left, averages[row] = 1.0, 0.0
        for anchor in order[row]:
            averages[row] += min(left, shares[anchor]) * block[row, anchor]
            left -= shares[anchor]
            if left <= 0:
                break
