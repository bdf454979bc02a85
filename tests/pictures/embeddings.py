"""Points like text embeddings, and how well a picture keeps their clusters apart."""

import numpy as np
from scipy.spatial import KDTree


def embeddings(clusters, count, dimensions=96, seed=0):
    """Unit vectors and their clusters. Clusters 0 to 4 share a topic, as do 5 to 9, and so on."""
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(clusters, dimensions))[np.arange(clusters) // 5]
    labels = rng.permutation(count) % clusters
    vectors = (topics + rng.normal(size=topics.shape))[labels] + 0.6 * rng.normal(size=(count, dimensions))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), labels


def mixed_share(places, labels):
    """The share of dots whose nearest dot is of another cluster."""
    return np.mean(labels[KDTree(places).query(places, 2)[1][:, 1]] != labels)
