"""Connected components, by union and find."""

import numpy as np

from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import inlined, step


def components(count: int, firsts: Ints, seconds: Ints) -> Ints:
    """The component of each of `count` nodes that these pairs link, numbered from 0 in order of first appearance."""
    homes = np.arange(count)
    _number_components(homes, np.array(firsts, np.int64), np.array(seconds, np.int64))
    return homes


@inlined
def root_of(homes: Ints, node: int) -> int:
    """In a forest where `homes` has each node's parent, and a root is its own. Shortens the path on the way."""
    while homes[node] != node:
        homes[node] = homes[homes[node]]
        node = homes[node]
    return node


@step
def _number_components(homes: Ints, firsts: Ints, seconds: Ints) -> None:
    for pair in range(len(firsts)):
        first, second = root_of(homes, firsts[pair]), root_of(homes, seconds[pair])
        homes[max(first, second)] = min(first, second)
    found = 0
    for node in range(len(homes)):  # a parent comes before its children, and so has its number already
        is_root = homes[node] == node
        homes[node] = found if is_root else homes[homes[node]]
        found += is_root
