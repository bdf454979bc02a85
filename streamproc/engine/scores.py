"""How strange a point is: below 1 within a cluster, 1 at its boundary, and from there on its distance in halos."""

import math

from streamproc.kernels.jit import inlined


@inlined
def score(squared_distance: float, halo: float, at_mean: float) -> float:
    """Judged by one clustered item. It rises from that item's own score at its mean, and is 1 where its halo ends."""
    halos = math.sqrt(squared_distance) / math.sqrt(max(halo, 1e-300))
    return halos if halos >= 1 else math.sqrt(at_mean**2 + (1 - at_mean**2) * halos**2)
