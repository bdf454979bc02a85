"""The fuzzy method's classes at a given lambda: the chains of cells in which no step is longer than `max_gap`."""

import numpy as np

from streamproc.engine.merge import constants
from streamproc.engine.merge.cells import Cells
from streamproc.engine.space import Space
from streamproc.kernels.arrays import Floats, Ints, renumber
from streamproc.kernels.components import components
from streamproc.kernels.neighbours import nearest_neighbours
from streamproc.kernels.probing import neighbour_lists


def find_chains(cells: Cells, space: Space, max_gap: float) -> Ints:
    """Each cell's chain, from 0; or -1 for one so wide that its own points may lie in several.

    Two cells are linked if their points' mean squared distance is within the gap, as then some two of them surely are.
    """
    limit, units = space.squared_step(max_gap) * (1 + 1e-9), space.axis_units
    means = cells.means * units
    spreads = np.broadcast_to(cells.variances * units**2, means.shape).sum(axis=1)
    neighbours, distances = neighbour_lists(means, constants.NEIGHBOURS)
    rows, places = np.nonzero(distances + spreads[:, None] + spreads[neighbours] <= limit)
    chains = components(len(cells), rows, neighbours[rows, places])
    crowded = np.flatnonzero(distances[:, -1] <= limit)  # their lists end too soon to show all of their links
    while len(links := _links_between(chains[crowded], means[crowded], spreads[crowded], limit)):
        chains = components(chains.max() + 1, *links.T)[chains]
    return renumber(np.where(2 * spreads <= limit, chains, -1))


def _links_between(chains: Ints, means: Floats, spreads: Floats, limit: float) -> Ints:
    """Pairs of chains that a step links: some, if there are any. Any two chains differ in a bit of their numbers."""
    numbers, links = np.unique(chains, return_inverse=True)[1], [np.zeros((0, 2), np.int64)]
    for bit in range(int(numbers.max(initial=0)).bit_length()):
        firsts, seconds = (np.flatnonzero(numbers >> bit & 1 == side) for side in (0, 1))
        nearest, distances = nearest_neighbours(means[firsts], means[seconds], 1)
        seconds = seconds[nearest[:, 0]]
        linked = distances[:, 0] + spreads[firsts] + spreads[seconds] <= limit
        links.append(np.column_stack([chains[firsts[linked]], chains[seconds[linked]]]))
    return np.concatenate(links)
