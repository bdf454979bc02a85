"""The GMM tree's structure. A leaf is one Gaussian; an inner node holds the moments of the mixture below it."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Int32s, Ints
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.moments import Gaussians, clear, combine, new_gaussians, overlap
from streamproc.kernels.neighbours import squared_distance

FANOUT = 32
NOWHERE = -1
ROOT, LEAF_PARENTS, FIRST_INNER, NEXT_INNER = range(4)


class Tree(NamedTuple):
    """Nodes below `state[FIRST_INNER]` are for leaves. All leaves lie at one depth, just below their leaf parents."""

    nodes: Gaussians
    parent: Int32s
    children: Int32s  # (nodes, FANOUT + 1)
    degree: Int32s
    height: Int32s  # 0 for a leaf, 1 for a leaf parent
    radius: Floats  # from a node's mean to its farthest child's
    leaf_parents: Int32s  # the first `state[LEAF_PARENTS]` are in use
    state: Ints
    gaps: Floats  # scratch, one a leaf parent or child
    work: Floats  # scratch for `overlap`


def new_tree(leaves: int, dimensions: int, full: bool) -> Tree:
    """Inner nodes are not reused: call `regrow` when the tree `is_out_of_nodes`."""
    size = 3 * leaves + 4 * FANOUT
    parent, degree, height, leaf_parents = (np.zeros(size, np.int32) for _ in range(4))
    parent[:] = NOWHERE
    children, state = np.zeros((size, FANOUT + 1), np.int32), np.array([NOWHERE, 0, leaves, leaves], np.int64)
    work = np.zeros((dimensions + 1, dimensions) if full else (1, 1))
    nodes = new_gaussians(size, dimensions, full)
    return Tree(nodes, parent, children, degree, height, np.zeros(size), leaf_parents, state, np.zeros(size), work)


@inlined
def is_out_of_nodes(tree: Tree) -> bool:
    return bool(tree.state[NEXT_INNER] > len(tree.parent) - 2 * FANOUT)


@step
def exact_nearest_leaf(tree: Tree, points: Floats, row: int, skip: int) -> tuple[int, float]:
    """The leaf other than `skip` with the nearest mean, and its squared distance. Skips parents that lie too far."""
    mean, gaps, count = tree.nodes.mean, tree.gaps, tree.state[LEAF_PARENTS]
    first = 0
    for place in range(count):
        gaps[place] = squared_distance(points, row, mean, tree.leaf_parents[place])
        first = place if gaps[place] < gaps[first] else first
    best, best_gap, reach = NOWHERE, np.inf, np.inf
    for turn in range(count):
        place = first if turn == 0 else 0 if turn == first else turn
        leaf_parent = tree.leaf_parents[place]
        if gaps[place] <= (reach + tree.radius[leaf_parent]) ** 2:
            for child in range(tree.degree[leaf_parent]):
                leaf = tree.children[leaf_parent, child]
                gap = squared_distance(points, row, mean, leaf)
                if gap < best_gap and leaf != skip:
                    best, best_gap = leaf, gap
            reach = math.sqrt(best_gap)
    return best, best_gap


@step
def refresh_node(tree: Tree, node: int) -> None:
    clear(tree.nodes, node)
    for place in range(tree.degree[node]):
        combine(tree.nodes, node, tree.children[node, place])
    farthest = 0.0
    for place in range(tree.degree[node]):
        farthest = max(farthest, squared_distance(tree.nodes.mean, node, tree.nodes.mean, tree.children[node, place]))
    tree.radius[node] = math.sqrt(farthest)


@inlined
def _adopt(tree: Tree, node: int, child: int) -> None:
    tree.parent[child] = node
    tree.children[node, tree.degree[node]] = child
    tree.degree[node] += 1


@inlined
def _new_inner(tree: Tree, height: int) -> int:
    node: int = tree.state[NEXT_INNER]
    tree.state[NEXT_INNER] += 1
    tree.parent[node], tree.degree[node], tree.height[node] = NOWHERE, 0, height
    if height == 1:
        tree.leaf_parents[tree.state[LEAF_PARENTS]] = node
        tree.state[LEAF_PARENTS] += 1
    return node


@step
def _order_children(tree: Tree, node: int) -> None:
    """Put the children in Prim's order by GQFD, leaving in `gaps[i]` the least GQFD from the first i to the rest.

    Cutting this order wherever the gap reaches a threshold gives the connected components below that threshold.
    """
    nodes, children, gaps, count = tree.nodes, tree.children, tree.gaps, tree.degree[node]
    # The kernel is as wide as the node, so the GQFD has no unit.
    sharpness = 0.5 / max(nodes.spread[node] / nodes.weight[node] + tree.radius[node] ** 2, 1e-300)
    for place in range(count):
        child = children[node, place]
        gaps[place] = np.inf
        gaps[count + place] = overlap(nodes, child, child, sharpness, tree.work)
    for done in range(1, count):
        closest = done
        for place in range(done, count):
            shared = overlap(nodes, children[node, done - 1], children[node, place], sharpness, tree.work)
            gqfd = math.sqrt(max(0.0, gaps[count + done - 1] + gaps[count + place] - 2 * shared))
            gaps[place] = min(gaps[place], gqfd)
            if gaps[place] < gaps[closest]:
                closest = place
        children[node, done], children[node, closest] = children[node, closest], children[node, done]
        gaps[done], gaps[closest] = gaps[closest], gaps[done]
        gaps[count + done], gaps[count + closest] = gaps[count + closest], gaps[count + done]


@step
def _best_cut(tree: Tree, node: int, t_divide: float) -> int:
    """Where to cut the ordered children: at a gap of `t_divide`, else if overfull at a wide and even one, else 0."""
    count = tree.degree[node]
    least = 1 if tree.height[node] == 1 else 4  # keeps the tree shallow, whatever the data
    cut, best = 0, -1.0
    for place in range(least, count - least + 1):
        divides = tree.gaps[place] >= t_divide
        score = (tree.gaps[place] + 1e-9) * place * (count - place) + divides * 1e9
        if (divides or count > FANOUT) and score > best:
            cut, best = place, score
    return cut


@step
def update_ancestors(tree: Tree, node: int, t_divide: float) -> None:
    """Refresh `node` and all above it. Split into siblings each that is overfull, or has a GQFD gap of `t_divide`."""
    while node != NOWHERE:
        refresh_node(tree, node)
        cut = 0
        if tree.degree[node] > FANOUT or t_divide < np.inf:
            _order_children(tree, node)
            cut = _best_cut(tree, node, t_divide)
        if cut > 0:
            sibling = _new_inner(tree, tree.height[node])
            for place in range(cut, tree.degree[node]):
                _adopt(tree, sibling, tree.children[node, place])
            tree.degree[node] = cut
            refresh_node(tree, node)
            refresh_node(tree, sibling)
            if tree.parent[node] == NOWHERE:
                tree.state[ROOT] = _new_inner(tree, tree.height[node] + 1)
                _adopt(tree, tree.state[ROOT], node)
            _adopt(tree, tree.parent[node], sibling)
        node = tree.parent[node]


@step
def attach(tree: Tree, leaf: int, beside: int, t_divide: float) -> None:
    """Add a leaf whose moments are set, next to another; `beside` is NOWHERE for the first."""
    if beside == NOWHERE:
        tree.state[ROOT] = _new_inner(tree, as_int(1))
    leaf_parent = tree.state[ROOT] if beside == NOWHERE else as_int(tree.parent[beside])
    _adopt(tree, leaf_parent, leaf)
    update_ancestors(tree, leaf_parent, t_divide)


@inlined
def _drop(items: Int32s, count: int, item: int) -> None:
    for place in range(count):
        if items[place] == item:
            items[place] = items[count - 1]


@step
def detach(tree: Tree, node: int) -> int:
    """Take out a leaf, and the ancestors it leaves empty. Returns the lowest that remains, not yet refreshed."""
    while True:
        above: int = tree.parent[node]
        tree.parent[node] = NOWHERE
        if tree.height[node] == 1:
            _drop(tree.leaf_parents, tree.state[LEAF_PARENTS], node)
            tree.state[LEAF_PARENTS] -= 1
        if above == NOWHERE:
            tree.state[ROOT] = NOWHERE
            return NOWHERE
        _drop(tree.children[above], tree.degree[above], node)
        tree.degree[above] -= 1
        if tree.degree[above] > 0:
            return above
        node = above


@step
def regrow(tree: Tree, leaves: Ints, t_divide: float) -> None:
    """Build the inner nodes afresh over these leaves."""
    tree.state[ROOT], tree.state[LEAF_PARENTS], tree.state[NEXT_INNER] = NOWHERE, 0, tree.state[FIRST_INNER]
    for leaf in leaves:
        attach(tree, leaf, exact_nearest_leaf(tree, tree.nodes.mean, leaf, leaf)[0], t_divide)
