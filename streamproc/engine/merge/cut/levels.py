"""Choosing among a tree's joins: those below a level, or as many as leave a number of groups."""

import heapq
import math

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.join_tree.joining import Joins
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.kernels.arrays import Floats, Ints, renumber, sum_by
from streamproc.kernels.components import root_of
from streamproc.kernels.jit import inlined, kernel


def level_of(detail: float) -> float:
    """The depth from which a valley parts two clusters."""
    return min(constants.DEEP, -math.log(detail) / 2)


def at_detail(tree: JoinTree, detail: float, smallest: float) -> Ints:
    """The group of each micro-cluster."""
    level, counts, groups, joins = level_of(detail), tree.graph.micros.counts, tree.graph.communities, tree.joins
    if level < 0:  # a join that is undone may have been a chance gap, which later ones closed
        groups = below(joins, sum_by(groups, counts), level, 0)[groups]
        joins = tree.joins_between(groups, level)
    return below(joins, sum_by(groups, counts), level, smallest)[groups]


def below(joins: Joins, sizes: Floats, level: float, smallest: float) -> Ints:
    """The group of each of the joins' ends. One with fewer than `smallest` points also joins one that it touches."""
    order = np.argsort(joins.depths, kind="stable")
    return renumber(
        _join_below(joins.ends[order], joins.depths[order], sizes.copy(), level, 1.0 * smallest, constants.DEEP)
    )


def down_to(joins: Joins, sizes: Floats, count: int) -> Ints:
    """The group of each of the joins' ends, once `count` are left or none touch.

    The user vouches for the count, so deeper valleys are crossed, and groups below an equal share go first.
    """
    touch = joins.depths < 2 * constants.DEEP
    return renumber(_join_down_to(joins.ends[touch], joins.depths[touch], sizes.copy(), count))


@inlined
def _flatten(homes: Ints) -> None:
    for node in range(len(homes)):
        homes[node] = root_of(homes, node)


@kernel
def _join_below(ends: Ints, depths: Floats, sizes: Floats, level: float, smallest: float, deep: float) -> Ints:
    homes = np.arange(len(sizes))
    for join in range(len(depths)):
        first, second = root_of(homes, ends[join, 0]), root_of(homes, ends[join, 1])
        is_small = min(sizes[first], sizes[second]) < smallest
        if first != second and depths[join] < (deep if is_small else level):
            homes[second] = first
            sizes[first] += sizes[second]
    _flatten(homes)
    return homes


@kernel
def _join_down_to(ends: Ints, depths: Floats, sizes: Floats, count: int) -> Ints:
    """A join's rank only rises as its groups grow, so it is brought up to date when it comes to the top."""
    homes, left, share = np.arange(len(sizes)), len(sizes), sizes.sum() / count
    heap = [(-np.inf, join) for join in range(len(depths))]
    while heap and left > count:
        rank, join = heapq.heappop(heap)
        first, second = root_of(homes, ends[join, 0]), root_of(homes, ends[join, 1])
        now = depths[join] + math.log(min(sizes[first], sizes[second], share) / share)
        if first != second and now > rank:
            heapq.heappush(heap, (now, join))
        elif first != second:
            homes[second], left = first, left - 1
            sizes[first] += sizes[second]
    _flatten(homes)
    return homes
