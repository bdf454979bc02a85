"""The items' density, at several scales."""

from dataclasses import dataclass

import numpy as np

from streamproc.engine.items import Items
from streamproc.methods.arrays import Floats, Ints, step
from streamproc.methods.neighbours import nearest_neighbours

NEIGHBOURS = 48


@dataclass(frozen=True)
class Terrain:
    neighbours: Ints
    gaps: Floats
    masses: Floats  # (items, scales)
    radii: Floats  # squared
    density: Floats
    dimension: float


def survey(items: Items) -> Terrain:
    neighbours, gaps = nearest_neighbours(items.means, items.means, NEIGHBOURS)
    typical = items.weights[neighbours[:, :8]].mean(axis=1)
    masses = np.maximum(6, 3 * typical)[:, None] * 2.0 ** np.arange(4)
    radii = np.empty_like(masses)
    _radii(neighbours, gaps, items.weights, items.spreads, masses, radii)
    radii = np.maximum(radii, 1e-12 * np.median(radii) + 1e-300)
    growth = np.median(np.log(radii[:, 2] / radii[:, 1]))
    dimension = float(np.clip(2 * np.log(2) / max(growth, 1e-9), 1, items.means.shape[1]))
    return Terrain(neighbours, gaps, masses, radii, np.log(masses) - dimension / 2 * np.log(radii), dimension)


@step
def _radii(neighbours: Ints, gaps: Floats, weights: Floats, spreads: Floats, masses: Floats, radii: Floats) -> None:
    for item in range(len(neighbours)):
        for scale in range(masses.shape[1]):
            mass, total = 0.0, 0.0
            for place in range(neighbours.shape[1]):
                other = neighbours[item, place]
                taken = min(weights[other], masses[item, scale] - mass)
                mass += taken
                total += taken * (gaps[item, place] + spreads[other])
                if taken < weights[other]:
                    break
            masses[item, scale], radii[item, scale] = mass, total / mass
