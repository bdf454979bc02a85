"""Very many clusters, of which a few change at a time."""

from unittest.mock import patch

import numpy as np

from streamproc.engine.merge import constants

POINTS = 40  # of a new blob
PAIRS_APART = 8.0  # deviations: two clusters, until blobs between them make them one


def full_merges():
    """A context in which every merge takes all cells."""
    return patch.object(constants, "LARGEST_SCOPE", 0.0)


class Crowd:
    """Blobs that are sent alike to several models. One in fifty has a partner nearby."""

    def __init__(self, rng, centres, *models):
        self.rng, self.models, self.centres = rng, models, np.array(centres, float)
        self.step = PAIRS_APART * np.eye(self.centres.shape[1])[0]
        self.apart, self.bridges = list(range(0, len(centres) - 1, 50)), []
        self.centres[np.add(self.apart, 1)] = self.centres[self.apart] + self.step
        self.homes, self.is_live = np.zeros(0, np.int64), np.zeros(0, np.bool_)
        self.plain = [blob for blob in range(len(centres)) if blob % 50 > 1]
        for _ in range(POINTS // 4):
            self.feed(np.arange(len(centres)), 4)

    @property
    def ids(self):
        return np.flatnonzero(self.is_live)

    def feed(self, blobs, each):
        homes = self.rng.permutation(np.repeat(blobs, each))
        ids, points = len(self.homes) + np.arange(len(homes)), self.centres[homes]
        points += self.rng.normal(size=points.shape)
        self.homes, self.is_live = np.append(self.homes, homes), np.append(self.is_live, np.ones(len(ids), np.bool_))
        for model in self.models:
            model.upsert(ids, points)

    def add(self, centres, each=POINTS):
        blobs = len(self.centres) + np.arange(len(centres))
        self.centres = np.concatenate([self.centres, centres])
        self.feed(blobs, each)
        return blobs

    def remove(self, blobs):
        ids = np.flatnonzero(np.isin(self.homes, blobs) & self.is_live)
        self.is_live[ids] = False
        for model in self.models:
            model.delete(ids)

    def change(self, share):
        """This share of the blobs get points. One is born and one dies, a pair is bridged, and a bridge goes."""
        rng, (low, high) = self.rng, np.quantile(self.centres, [0, 1], axis=0)
        self.feed(rng.choice(self.plain, round(share * len(self.centres)), replace=False), 5)
        self.plain += self.add([rng.uniform(low, high)]).tolist()
        self.add(rng.uniform(low, high, (3, len(low))), 1)
        self.remove([self.plain.pop(rng.integers(len(self.plain)))])
        if len(self.bridges) > 2:
            first, bridge = self.bridges.pop(0)
            self.remove(bridge)
            self.apart.append(first)
        first = self.apart.pop(0)
        between = self.centres[first] + np.arange(1, 4)[:, None] / 4 * self.step
        self.bridges.append((first, self.add(between, 2 * POINTS)))


def scattered(rng, clusters, dimensions):
    """Centres so far apart that few blobs touch."""
    return rng.uniform(0, 20 * (40 * clusters) ** (1 / dimensions), (clusters, dimensions))
