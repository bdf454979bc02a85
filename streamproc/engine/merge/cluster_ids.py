"""Matching a merge's groups to the clusters that exist, by the mass they share."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from streamproc.kernels.arrays import Floats, Int32s, Ints, sum_by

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
    count, labelled, grouped = int(groups.max(initial=-1)) + 1, clusters >= 0, groups >= 0
    alive = np.array(sorted(sizes), np.int64)
    new_mass = sum_by(groups[grouped], weights[grouped], count)
    masses = sum_by(np.searchsorted(alive, clusters[labelled]), weights[labelled], len(alive)).tolist()
    # A cluster that has lost nearly all its points has no claim on whatever takes in the last few.
    old_mass = {old: max(mass, REMNANT * sizes[old]) for old, mass in zip(alive.tolist(), masses, strict=True)}
    both = labelled & grouped
    pairs, rows = np.unique(clusters[both].astype(np.int64) * count + groups[both], return_inverse=True)
    overlaps = sum_by(rows, weights[both])
    order = np.argsort(-overlaps, kind="stable")

    ids: dict[int, int] = {}
    successors: dict[int, int] = {}
    sources: dict[int, dict[int, float]] = defaultdict(dict)  # by group, largest first
    targets: dict[int, dict[int, float]] = defaultdict(dict)  # by cluster
    for pair, overlap in zip(pairs[order].tolist(), overlaps[order].tolist(), strict=True):
        old, new = divmod(pair, count)
        sources[new][old] = targets[old][new] = overlap
        if new not in ids and old not in successors and 3 * overlap >= min(old_mass[old], new_mass[new]):
            ids[new] = successors[old] = old
    ended = [old for old in old_mass if old not in successors]

    changes = []
    for new in np.argsort(-new_mass, kind="stable").tolist():
        if new not in ids:
            ids[new] = successors[next_id] = next_id
            parents = sorted(old for old, overlap in sources[new].items() if 4 * overlap >= new_mass[new])
            is_split = parents and 2 * sum(sources[new].values()) > new_mass[new]
            changes.append(Change("split", next_id, parents) if is_split else Change("born", next_id, []))
            next_id += 1
    absorbed: dict[int, list[int]] = {}
    for old in ended:
        if 2 * sum(targets[old].values()) > old_mass[old]:
            successors[old] = survivor = ids[next(iter(targets[old]))]
            absorbed.setdefault(survivor, [survivor]).append(old)
        else:
            changes.append(Change("died", old, []))
    changes += [Change("merged", survivor, sorted(parents)) for survivor, parents in absorbed.items()]
    return Matching([ids[new] for new in range(count)], changes, successors, next_id)
