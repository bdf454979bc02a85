"""Affinity propagation's message passing (Frey and Dueck) on a dense matrix, which may be asymmetric.

Entry (i, k) says how well k would serve as i's exemplar. The diagonal holds the preference: what an exemplar costs.
"""

from typing import NamedTuple

import numpy as np

from streamproc.kernels.arrays import Bools, Floats, Ints
from streamproc.kernels.jit import kernel


class Schedule(NamedTuple):
    damping: float
    max_iter: int
    convergence_iter: int  # how long the exemplars must stay the same


class Run(NamedTuple):
    exemplars: Ints
    availabilities: Floats
    iterations: int
    converged: bool


def tie_breaks(count: int) -> Floats:
    """Factors for the preferences. Equal candidates would otherwise back each other for ever."""
    return np.linspace(1, 1 + 1e-6, count)


def propagate(similarities: Floats, schedule: Schedule, availabilities: Floats | None = None) -> Run:
    """Goes on from `availabilities` in place. Finds at least one exemplar."""
    count = len(similarities)
    availabilities = np.zeros((count, count)) if availabilities is None else availabilities
    if count == 1:
        return Run(np.arange(1), availabilities, 0, True)
    chosen = np.zeros(count, np.bool_)
    damping, max_iter, convergence_iter = schedule
    iterations, converged = _iterate(similarities, availabilities, chosen, float(damping), max_iter, convergence_iter)
    exemplars = np.flatnonzero(chosen) if chosen.any() else similarities.sum(axis=0).argmax(keepdims=True)
    return Run(exemplars, availabilities, iterations, converged)


@kernel
def _iterate(
    similarities: Floats, availabilities: Floats, chosen: Bools, damping: float, max_iter: int, convergence_iter: int
) -> tuple[int, bool]:
    count = len(similarities)
    responsibilities = np.zeros((count, count))
    support = np.empty(count)
    unchanged = 0
    for iteration in range(max_iter):
        support[:] = 0.0
        for row in range(count):
            _send_responsibilities(similarities[row], availabilities[row], responsibilities[row], support, damping)
            support[row] += min(0.0, responsibilities[row, row])
        unchanged += 1
        for row in range(count):
            _send_availabilities(availabilities[row], responsibilities[row], support, row, damping)
            if chosen[row] != (availabilities[row, row] + responsibilities[row, row] > 0):
                chosen[row], unchanged = not chosen[row], 1
        steady = iteration >= convergence_iter and unchanged >= convergence_iter
        if steady and _is_settled(similarities, chosen):
            return iteration + 1, True
    return max_iter, False


@kernel
def _is_settled(similarities: Floats, chosen: Bools) -> bool:
    """No exemplar without members would rather join another. In a tight cluster, all points are such for a while."""
    exemplars = np.flatnonzero(chosen)
    if not len(exemplars):
        return False
    needed = np.zeros(len(similarities), np.bool_)
    for row in range(len(similarities)):
        best = exemplars[0]
        for exemplar in exemplars:
            best = exemplar if similarities[row, exemplar] > similarities[row, best] else best
        needed[best] |= best == row or not chosen[row]
    return bool((needed == chosen).all())


@kernel
def _send_responsibilities(
    similarities: Floats, availabilities: Floats, responsibilities: Floats, support: Floats, damping: float
) -> None:
    """One point tells each candidate how far it beats the best other one. Positive messages add to `support`."""
    best, first, second = 0, -np.inf, -np.inf
    for candidate in range(len(similarities)):
        offer = similarities[candidate] + availabilities[candidate]
        if offer > second:
            if offer > first:
                best, first, second = candidate, offer, first
            else:
                second = offer
    for candidate in range(len(similarities)):
        lead = similarities[candidate] - (second if candidate == best else first)
        responsibilities[candidate] = damping * responsibilities[candidate] + (1 - damping) * lead
        support[candidate] += max(0.0, responsibilities[candidate])


@kernel
def _send_availabilities(
    availabilities: Floats, responsibilities: Floats, support: Floats, row: int, damping: float
) -> None:
    """Each candidate tells one point how much support it has from the others."""
    own = damping * availabilities[row] + (1 - damping) * (support[row] - responsibilities[row])
    for candidate in range(len(availabilities)):
        from_others = min(0.0, support[candidate] - max(0.0, responsibilities[candidate]))
        availabilities[candidate] = damping * availabilities[candidate] + (1 - damping) * from_others
    availabilities[row] = own
