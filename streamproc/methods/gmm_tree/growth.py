"""Inserts and deletes in a GMM tree with one absorption radius, as published."""

import math

import numpy as np

from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.jit import as_int, step
from streamproc.kernels.moments import Gaussians, add_point, clear
from streamproc.kernels.neighbours import squared_distance
from streamproc.methods.gmm_tree.tree import (
    NOWHERE,
    ROOT,
    Tree,
    attach,
    detach,
    exact_nearest_leaf,
    is_out_of_nodes,
    refresh_node,
    update_ancestors,
)


@step
def log_density(nodes: Gaussians, node: int, points: Floats, row: int, floor: float) -> float:
    """Up to a constant, from the variances along the axes. `floor` is added to each, as a new leaf has none."""
    dimensions = points.shape[1]
    stride = 1 if nodes.scatter.shape[1] == dimensions else dimensions + 1
    total = 0.0
    for axis in range(dimensions):
        variance = max(nodes.scatter[node, axis * stride], 0.0) / nodes.weight[node] + floor
        total -= math.log(variance) + (points[row, axis] - nodes.mean[node, axis]) ** 2 / variance
    return total / 2


@step
def likeliest_leaf(tree: Tree, points: Floats, row: int, floor: float) -> int:
    """Descend from the root, each time to the child under which the point has the highest density."""
    node: int = tree.state[ROOT]
    while tree.height[node] > 0:
        best, highest = tree.children[node, 0], -np.inf
        for place in range(tree.degree[node]):
            density = log_density(tree.nodes, tree.children[node, place], points, row, floor)
            if density > highest:
                best, highest = tree.children[node, place], density
        node = best
    return node


@step
def insert_rows(
    tree: Tree, points: Floats, leaf_of: Ints, start: int, vacant: Ints, few: int, t_insert: float, t_divide: float
) -> int:
    """Insert rows from `start` on. Returns the first that had no room: `vacant` or the inner nodes are used up.

    The search is by nearest mean until `few` more leaves have started, and then by density.
    """
    started, limit = 0, t_insert**2
    for row in range(start, len(points)):
        if started == len(vacant) or is_out_of_nodes(tree):
            return row
        leaf, gap = NOWHERE, np.inf
        if started > few:
            leaf = likeliest_leaf(tree, points, row, limit / 4 / points.shape[1] + 1e-200)
            gap = squared_distance(points, row, tree.nodes.mean, leaf)
        if gap > limit:  # a descent can miss, and each miss would start a leaf on top of another
            leaf, gap = exact_nearest_leaf(tree, points, row, as_int(NOWHERE))
        if gap <= limit:
            leaf_of[row] = leaf
            _absorb(tree, leaf, points, row, t_divide)
        else:
            leaf_of[row], started = vacant[started], started + 1
            add_point(tree.nodes, leaf_of[row], points, row, 1.0)
            attach(tree, leaf_of[row], leaf, t_divide)
    return len(points)


@step
def _absorb(tree: Tree, leaf: int, points: Floats, row: int, t_divide: float) -> None:
    add_point(tree.nodes, leaf, points, row, 1.0)
    node, weight = as_int(tree.parent[leaf]), int(tree.nodes.weight[leaf])
    if weight & (weight - 1) == 0:  # one point hardly moves a GQFD, so splits are looked for when a leaf has doubled
        update_ancestors(tree, node, t_divide)
        return
    refresh_node(tree, node)
    while tree.parent[node] != NOWHERE:
        node = tree.parent[node]
        add_point(tree.nodes, node, points, row, 1.0)


@step
def delete_rows(tree: Tree, points: Floats, leaf_of: Ints, rows: Ints, t_divide: float) -> int:
    """Returns how many were deleted before the tree ran out of inner nodes."""
    for done in range(len(rows)):
        if is_out_of_nodes(tree):
            return done
        leaf = leaf_of[rows[done]]
        if tree.nodes.weight[leaf] > 1:
            add_point(tree.nodes, leaf, points, rows[done], -1.0)
            update_ancestors(tree, as_int(tree.parent[leaf]), t_divide)
        else:
            clear(tree.nodes, leaf)
            update_ancestors(tree, detach(tree, leaf), t_divide)
    return len(rows)
