"""Communities in the neighbour graph, by Rosvall and Bergstrom's map equation, which has no parameter."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Ints, renumber
from streamproc.kernels.jit import inlined, kernel

SWEEPS = 10


class Links(NamedTuple):
    """A symmetric matrix in compressed rows, with the weight that stays within a node on the diagonal."""

    starts: Ints
    ends: Ints  # ascending in each row
    weights: Floats


def links_of(neighbours: Ints, shares: Floats, weights: Floats) -> Links:
    """Where each node gives these shares of its weight to its neighbours, a link has the mean of both directions."""
    return Links(*_symmetrise(neighbours, shares, weights))


def find_communities(links: Links, share: float = 1.0) -> Ints:
    """Each node starts alone, and moves to a neighbour's community while that shortens a random walk's description.

    Communities are not merged as wholes here, so they err on the small side. The links may be only a `share` of those
    that the walk takes, which makes each step between communities longer to describe.
    """
    return renumber(_move_nodes(*links, -math.log(share)))


def vote(links: Links, groups: Ints, favoured: Ints, bonus: float) -> Ints:
    """Move each node to the group that most of its links lead to. Those to its `favoured` group count `bonus` times."""
    return _vote(*links, groups, favoured, bonus)


@kernel
def _symmetrise(neighbours: Ints, shares: Floats, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Lists each half link at both its ends. Transposing that sorts the rows, which puts twins side by side."""
    count = len(neighbours)
    bounds = np.zeros(count + 1, np.int64)
    for node in range(count):
        for place in range(neighbours.shape[1]):
            bounds[node + 1] += shares[node, place] > 0
            bounds[neighbours[node, place] + 1] += shares[node, place] > 0
    for node in range(count):
        bounds[node + 1] += bounds[node]
    others, halves, stops = np.empty(bounds[-1], np.int64), np.empty(bounds[-1]), bounds.copy()
    for node in range(count):
        for place in range(neighbours.shape[1]):
            if shares[node, place] > 0:
                for near, far in ((node, neighbours[node, place]), (neighbours[node, place], node)):
                    others[stops[near]], halves[stops[near]] = far, shares[node, place] * weights[node] / 2
                    stops[near] += 1
    ends, sums, stops = np.empty(bounds[-1], np.int64), np.zeros(bounds[-1]), bounds.copy()
    for node in range(count):
        for link in range(bounds[node], bounds[node + 1]):
            other = others[link]
            stops[other] += stops[other] == bounds[other] or ends[stops[other] - 1] != node
            ends[stops[other] - 1] = node
            sums[stops[other] - 1] += halves[link]
    starts, kept = np.zeros(count + 1, np.int64), 0
    for node in range(count):
        for link in range(bounds[node], stops[node]):
            ends[kept], sums[kept], kept = ends[link], sums[link], kept + 1
        starts[node + 1] = kept
    return starts, ends[:kept], sums[:kept]


@inlined
def _entropy(weight: float) -> float:
    return weight * math.log(weight) if weight > 1e-12 else 0.0


@inlined
def _code_length(exits: float, volume: float) -> float:
    """The terms of the map equation that belong to one community."""
    return _entropy(exits + volume) - 2 * _entropy(exits)


@kernel
def _move_nodes(starts: Ints, ends: Ints, weights: Floats, toll: float) -> Ints:
    count = len(starts) - 1
    communities, degrees, leaving, linked = np.arange(count), np.zeros(count), np.zeros(count), np.zeros(count)
    for node in range(count):
        for link in range(starts[node], starts[node + 1]):
            degrees[node] += weights[link]
            leaving[node] += weights[link] * (ends[link] != node)
    volumes, exits, all_exits = degrees.copy(), leaving.copy(), leaving.sum()
    for _ in range(SWEEPS):
        moves = 0
        for node in range(count):
            for link in range(starts[node], starts[node + 1]):
                linked[communities[ends[link]]] += weights[link] * (ends[link] != node)
            own = best = communities[node]
            own_exits, best_exits, best_gain = exits[own] - leaving[node] + 2 * linked[own], 0.0, 1e-9
            by_leaving = _code_length(exits[own], volumes[own]) - _code_length(own_exits, volumes[own] - degrees[node])
            by_leaving += _entropy(all_exits)
            for link in range(starts[node], starts[node + 1]):
                other = communities[ends[link]]
                if other != own and linked[other] > 0:
                    new_exits = exits[other] + leaving[node] - 2 * linked[other]
                    more_exits = own_exits - exits[own] + new_exits - exits[other]
                    gain = by_leaving - _entropy(all_exits + more_exits) - toll * more_exits
                    gain += _code_length(exits[other], volumes[other])
                    gain -= _code_length(new_exits, volumes[other] + degrees[node])
                    if gain > best_gain:
                        best, best_exits, best_gain = other, new_exits, gain
                linked[other] = 0.0
            if best != own:
                all_exits += own_exits - exits[own] + best_exits - exits[best]
                exits[own], exits[best] = own_exits, best_exits
                volumes[own], volumes[best] = volumes[own] - degrees[node], volumes[best] + degrees[node]
                communities[node], moves = best, moves + 1
        if not moves:
            break
    return communities


@kernel
def _vote(starts: Ints, ends: Ints, weights: Floats, groups: Ints, favoured: Ints, bonus: float) -> Ints:
    voted, votes = groups.copy(), np.zeros(groups.max() + 1)
    for node in range(len(groups)):
        for link in range(starts[node], starts[node + 1]):
            group = groups[ends[link]]
            votes[group] += weights[link] * (bonus if group == favoured[node] else 1.0)
        most = votes[groups[node]]
        for link in range(starts[node], starts[node + 1]):
            group = groups[ends[link]]
            if votes[group] > most:
                voted[node], most = group, votes[group]
            votes[group] = 0.0
    return voted
