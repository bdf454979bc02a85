"""Exact DBSCAN on weighted points, in linear memory however many neighbours a point has.

The points are first covered with balls of diameter `eps`. All in one ball are neighbours, so a heavy ball needs no
counting, a ball's core points share a cluster, and only balls with centres within `2 eps` can touch.
"""

import numpy as np

from streamproc.kernels.arrays import Bools, Floats, Ints, renumber
from streamproc.kernels.jit import kernel, step
from streamproc.kernels.neighbours import squared_distance

NOISE = -1


def dbscan(points: Floats, weights: Floats, eps: float, min_pts: float) -> Ints:
    """A core point has `min_pts` of weight within `eps`, its own included. Others join the nearest one within `eps`."""
    limit = float(eps) ** 2
    balls = _cover(points, limit / 4)
    order = np.argsort(balls, kind="stable")
    starts = np.searchsorted(balls[order], np.arange(balls.max(initial=-1) + 2))
    ordered = points[order]
    core = _find_cores(ordered, weights[order], starts, limit, float(min_pts))
    labels = np.empty(len(points), np.int64)
    labels[order] = _attach_borders(ordered, core, starts, limit, _link_cores(ordered, core, starts, limit))
    return renumber(labels)


@kernel
def _cover(points: Floats, limit: float) -> Ints:
    """Each point's ball. A ball's first point is its centre."""
    balls = np.empty(len(points), np.int64)
    centres = np.empty_like(points)
    count = 0
    for row in range(len(points)):
        ball = 0
        while ball < count and squared_distance(points, row, centres, ball) > limit:
            ball += 1
        if ball == count:
            for axis in range(points.shape[1]):
                centres[ball, axis] = points[row, axis]
            count += 1
        balls[row] = ball
    return balls


@kernel
def _near_balls(points: Floats, starts: Ints, ball: int, limit: float) -> Ints:
    """Here and below, ball b holds the rows from `starts[b]` to `starts[b + 1]`, and `limit` is eps squared."""
    near = np.empty(len(starts) - 1, np.bool_)
    for other in range(len(near)):
        near[other] = squared_distance(points, starts[ball], points, starts[other]) <= 4.001 * limit
    return np.flatnonzero(near)


@kernel
def _find_cores(points: Floats, weights: Floats, starts: Ints, limit: float, min_pts: float) -> Bools:
    core = np.ones(len(points), np.bool_)
    for ball in range(len(starts) - 1):
        if weights[starts[ball] : starts[ball + 1]].sum() >= min_pts:
            continue
        near = _near_balls(points, starts, ball, limit)
        for row in range(starts[ball], starts[ball + 1]):
            total = 0.0
            for other in near:
                for neighbour in range(starts[other], starts[other + 1]):
                    total += weights[neighbour] * (squared_distance(points, row, points, neighbour) <= limit)
                if total >= min_pts:
                    break
            core[row] = total >= min_pts
    return core


@kernel
def _link_cores(points: Floats, core: Bools, starts: Ints, limit: float) -> Ints:
    """The cluster of each ball's core points, by a depth-first search. A ball with none stays alone."""
    clusters = np.full(len(starts) - 1, NOISE)
    waiting = np.empty_like(clusters)
    for first in range(len(clusters)):
        if clusters[first] != NOISE:
            continue
        clusters[first], waiting[0], depth = first, first, 1
        while depth:
            depth -= 1
            ball = waiting[depth]
            for other in _near_balls(points, starts, ball, limit):
                if clusters[other] == NOISE and _touch(points, core, starts, ball, other, limit):
                    clusters[other], waiting[depth] = first, other
                    depth += 1
    return clusters


@step
def _touch(points: Floats, core: Bools, starts: Ints, ball: int, other: int, limit: float) -> bool:
    for row in range(starts[ball], starts[ball + 1]):
        if core[row] and squared_distance(points, row, points, starts[other]) <= 2.251 * limit:
            for neighbour in range(starts[other], starts[other + 1]):
                if core[neighbour] and squared_distance(points, row, points, neighbour) <= limit:
                    return True
    return False


@kernel
def _attach_borders(points: Floats, core: Bools, starts: Ints, limit: float, clusters: Ints) -> Ints:
    labels = np.full(len(points), NOISE)
    for ball in range(len(clusters)):
        near = _near_balls(points, starts, ball, limit)
        for row in range(starts[ball], starts[ball + 1]):
            if core[row]:
                labels[row] = clusters[ball]
                continue
            least = limit
            for other in near:
                for neighbour in range(starts[other], starts[other + 1]):
                    gap = squared_distance(points, row, points, neighbour) if core[neighbour] else np.inf
                    if gap <= least:
                        least, labels[row] = gap, clusters[other]
    return labels
