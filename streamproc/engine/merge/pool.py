"""From cells to micro-clusters, in which copies and rounding show as no peaks or valleys."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import Cells, group_moments
from streamproc.engine.merge.dimension import PLANE
from streamproc.engine.merge.graph import link
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.engine.merge.micro_clusters import MicroClusters, gather
from streamproc.engine.merge.norms import Norms
from streamproc.engine.merge.rounding import VARIANCE_OF_ROUNDING, feature_steps, oblique_step
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Ints, renumber, weighted_median
from streamproc.kernels.components import components

_TELLING_AXES = 16  # of wide means; they mostly show that no two are equal


def pool(cells: Cells, space: Space, norms: Norms) -> MicroClusters:
    """Rounding is undone where it is finer than the clusters are wide, which takes a trial at each size of step."""
    steps, continuous = norms.of("steps", partial(feature_steps, cells, space))
    if continuous.any() or not steps.any():
        micros, resolution = _without_copies(cells, norms, may_be_oblique=bool(continuous.all())), 0.0
    else:
        micros = _on_grid(cells, norms, steps, resolution := float(steps[steps > 0].min()))
    while True:
        micros = _coarse_if_thin(cells, _coarse_if_crowded(cells, micros))
        if len(coarser := steps[steps > (1 + constants.STEP_TOLERANCE) * resolution]):
            coarser = coarser[coarser <= 2 * micros.norms.of("radius", partial(_usual_radius, micros))]
        if not len(coarser):
            return micros
        micros = _on_grid(cells, norms, steps, resolution := float(coarser.max()))


def _usual_radius(micros: MicroClusters) -> float:
    groups = JoinTree(link(micros)).usual_groups
    variances = group_moments(groups, micros.weights, micros.means, micros.variances)[1]
    return float(np.sqrt(weighted_median(variances[groups], micros.weights)))


def _equal_rows(keys: Floats) -> Ints:
    if keys.shape[1] > _TELLING_AXES and (classes := _equal_rows(keys[:, :_TELLING_AXES])).max() + 1 == len(keys):
        return classes
    rows = np.ascontiguousarray(keys + 0.0).view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    return np.unique(rows, return_inverse=True)[1]


def _on_grid(cells: Cells, norms: Norms, steps: Floats, resolution: float) -> MicroClusters:
    origin = norms.of("origin", lambda: cells.means[np.argmin(cells.spreads)].copy())
    places, norms = np.floor((cells.means - origin) / resolution + 1 / 2), norms.after(f"grid of {resolution}")
    rounded = np.count_nonzero((steps > 0) & (steps <= (1 + constants.STEP_TOLERANCE) * resolution))
    return gather(cells, _equal_rows(places), norms, rounding=rounded * VARIANCE_OF_ROUNDING * resolution**2)


def _without_copies(cells: Cells, norms: Norms, may_be_oblique: bool) -> MicroClusters:
    micros = gather(cells, _equal_rows(cells.means), norms)
    if may_be_oblique and (step := norms.of("oblique step", partial(oblique_step, micros))):
        return gather(cells, micros.of_cell, norms.after("oblique"), rounding=PLANE * VARIANCE_OF_ROUNDING * step**2)
    classes = _near_copies(micros)
    # A few are not worth a second search.
    if norms.of("few near copies", lambda: classes.max() + 1 >= len(micros) * (1 - 1 / constants.COMPANY)):
        return micros
    return gather(cells, classes[micros.of_cell], norms.after("near copies"), as_points=np.bincount(classes) > 1)


def _near_copies(micros: MicroClusters) -> Ints:
    """Each one's fuzzy class: the transitive closure of being far closer together than chance allows."""
    dimension = min(micros.local_dimension, constants.COMPANY - 1)  # so few points span no more
    limits, near = micros.company * constants.NEAR_COPY_VOLUME ** (2 / dimension), slice(constants.COMPANY)
    rows, places = np.nonzero(
        micros.lengths[:, near] <= np.minimum(limits[:, None], limits[micros.neighbours[:, near]])
    )
    return components(len(micros), rows, micros.neighbours[rows, places])


def _coarse_if_crowded(cells: Cells, micros: MicroClusters) -> MicroClusters:
    """Pool waiting points that fill a hole between heavy leaves. As each other's only neighbours, they seem apart."""
    single, norms = micros.counts == 1, micros.norms
    leaf_size = norms.of("leaf size", partial(weighted_median, micros.variances, micros.counts))
    crowded = single & (micros.distances[:, -1] < 2 * leaf_size) & (2 * single[micros.neighbours].mean(axis=1) > 1)
    if max(crowded.sum(), norms.of("crowded", crowded.sum)) < constants.NEIGHBOURS:
        return micros
    pools = renumber(np.where(crowded, len(micros) + link(micros).communities, np.arange(len(micros))))
    return gather(cells, pools[micros.of_cell], norms.after("crowded"))


def _coarse_if_thin(cells: Cells, micros: MicroClusters) -> MicroClusters:
    """Pool whole communities on a line, where every chance gap between a few points would be a valley."""
    coarser = micros
    while coarser.dimension < constants.THIN:  # the arms of a spiral are lines only until the pools grow too long
        micros, communities = coarser, link(coarser).communities
        if not micros.norms.of("worth pooling", partial(_are_worth_pooling, communities)):
            break
        coarser = gather(cells, communities[micros.of_cell], micros.norms.after("thin"))
        coarser = replace(coarser, shards=1)  # they no longer overlap
    return micros


def _are_worth_pooling(communities: Ints) -> bool:
    return bool(constants.NEIGHBOURS <= communities.max() <= len(communities) / 2)
