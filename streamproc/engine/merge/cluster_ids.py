"""Matching a merge's groups to the clusters that exist, by the mass they share."""

from typing import Literal, NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Int32s, Ints

REMNANT = 0.5


class Change(NamedTuple):
    type: Literal["born", "merged", "split", "died"]
    cluster: int
    parents: list[int]


class Matching(NamedTuple):
    ids: list[int]  # of each group
    changes: list[Change]
    successors: dict[int, int]
    next_id: int


def match(groups: Ints, clusters: Int32s, weights: Floats, sizes: dict[int, int], next_id: int) -> Matching:
    """`groups` counts from 0 and `clusters` holds ids that have `sizes` from the last model; negative is none."""
    alive = sorted(sizes)
    count = int(groups.max(initial=-1)) + 1
    # The last row and column hold what was, or now is, in no cluster.
    shared = np.zeros((len(alive) + 1, count + 1))
    np.add.at(shared, (np.where(clusters < 0, -1, np.searchsorted(alive, clusters)), groups), weights)
    old_mass, new_mass, overlap = shared.sum(axis=1), shared.sum(axis=0), shared[:-1, :-1]

    # A cluster that has lost nearly all its points has no claim on whatever takes in the last few.
    old_mass = np.maximum(old_mass, REMNANT * np.array([*map(sizes.get, alive), 0]))

    ids: dict[int, int] = {}
    successors: dict[int, int] = {}
    olds, version = np.nonzero(overlap)
    for pair in np.argsort(-overlap[olds, version], kind="stable"):
        old, new = int(olds[pair]), int(version[pair])
        if (
            new not in ids
            and alive[old] not in successors
            and 3 * overlap[old, new] >= min(old_mass[old], new_mass[new])
        ):
            ids[new] = successors[alive[old]] = alive[old]
    ended = [old for old, cluster in enumerate(alive) if cluster not in successors]

    changes = []
    for new in np.argsort(-new_mass[:-1], kind="stable").tolist():
        if new not in ids:
            ids[new] = successors[next_id] = next_id
            parents = [alive[old] for old in np.flatnonzero(4 * overlap[:, new] >= new_mass[new])]
            is_split = parents and 2 * overlap[:, new].sum() > new_mass[new]
            changes.append(Change("split", next_id, parents) if is_split else Change("born", next_id, []))
            next_id += 1

    absorbed: dict[int, list[int]] = {}
    for old in ended:
        if 2 * overlap[old].sum() > old_mass[old]:
            successors[alive[old]] = survivor = ids[int(overlap[old].argmax())]
            absorbed.setdefault(survivor, [survivor]).append(alive[old])
        else:
            changes.append(Change("died", alive[old], []))
    changes += [Change("merged", survivor, sorted(parents)) for survivor, parents in absorbed.items()]
    return Matching([ids[new] for new in range(count)], changes, successors, next_id)
