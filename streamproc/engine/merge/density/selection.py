"""Choosing clusters from the join order, branch by branch: those that last over the widest range of valley depths."""

import math

import numpy as np

from streamproc.engine.merge.density.joins import Joins
from streamproc.engine.merge.density.valleys import DEEP
from streamproc.kernels.arrays import Floats, Ints

SHALLOW = 0.13  # a valley below this never parts clusters
ALONE = 0.3  # all the points together count as a cluster up to this depth
SLIVER = 0.2  # of the rest: a group that sheds so few points lasts on, and they must stand out by themselves
COMPANY = 0.1  # of the rest


def lasting_groups(joins: Joins, detail: float) -> Ints:
    """The chosen node of each group.

    A node lasts from the deepest valley within it to the valley around it, on a log scale between SHALLOW and DEEP.
    It is chosen if its points last longer in it than in its best descendants. `detail` slides that range, which can
    only move a choice one way.
    """
    pairs, masses, inner = _one_tree(joins)
    shift = 2 * math.log(detail)
    low, high, alone = (_level(np.array([SHALLOW, DEEP, ALONE])) - shift).tolist()
    outer = [alone] * len(masses)
    pairs = [sorted(pair, key=masses.__getitem__) for pair in pairs]
    sheds = [masses[small] < SLIVER * masses[large] for small, large in pairs]
    for join, (small, large) in reversed(list(enumerate(pairs))):
        node = joins.groups + join
        outer[small] = outer[large] = inner[node]
        if sheds[join]:
            # The rest lasts on. A deep valley lifts it only as far as what lies beyond counts as company.
            lift = max(0.0, min(inner[node], high) - outer[node])
            outer[large] = outer[node] + lift * min(1.0, masses[small] / masses[large] / COMPANY)
    lives = np.maximum(np.clip(outer, low, high) - np.clip(inner, low, high), 0)
    best, chosen = (lives * masses).tolist(), [True] * len(masses)
    for join, (small, large) in enumerate(pairs):
        node, apart = joins.groups + join, best[small] + best[large]
        if sheds[join]:
            best[node], chosen[node] = apart, chosen[large] and 2 * inner[node] < low + high
        elif apart > best[node] or inner[node] >= high:
            best[node], chosen[node] = apart, False
    owners = list(range(len(masses)))
    for node in reversed(range(joins.groups, len(masses))):
        if chosen[owners[node]]:
            left, right = pairs[node - joins.groups]
            owners[left] = owners[right] = owners[node]
    return np.array(owners[: joins.groups])


def _level(depths: Floats) -> Floats:
    """The log of a depth, continued in a straight line where the log would run out."""
    levels: Floats = np.log(np.maximum(depths, SHALLOW)) + 4 * np.minimum(depths - SHALLOW, 0)
    return levels


def _one_tree(joins: Joins) -> tuple[list[list[int]], list[float], list[float]]:
    """Children, mass and deepest inner level of each node, once the parts that never touched are joined too."""
    pairs, masses = joins.pairs.tolist(), joins.masses.tolist()
    inner = [-math.inf] * joins.groups
    for (left, right), level in zip(pairs, _level(joins.depths).tolist(), strict=True):
        inner.append(max(level, inner[left], inner[right]))
    top, *others = sorted(np.setdiff1d(np.arange(len(masses)), joins.pairs).tolist(), key=lambda node: -masses[node])
    for other in others:
        pairs.append([top, other])
        masses.append(masses[top] + masses[other])
        inner.append(math.inf)
        top = len(masses) - 1
    return pairs, masses, inner
