"""Listing a shard's points by label, a page at a time."""

import numpy as np

from streamproc.engine.messages import OUTLIER, Members, Place
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.leaves import Cells
from streamproc.engine.shard.points import LIVE, USED, Points
from streamproc.engine.shard.scores import scores_of
from streamproc.kernels.arrays import Ints


def labelled(points: Points, cells: Cells, cluster: int, published: bool) -> Ints:
    """The slots of the live points that have this label, as last published or else as it stands."""
    records = points.records[: points.counters[USED]]
    if published:
        slots = np.flatnonzero(records["label"] == cluster)
    else:  # a point with no cell finds the last entry
        slots = np.flatnonzero(np.append(cells.records["label"] == cluster, False)[records["cell"]])
    return np.asarray(slots[records["state"][slots] == LIVE])


def page(points: Points, cells: Cells, shard: int, cluster: int, after: Place | None, count: int) -> Members:
    """The first `count` published members that come after a place."""
    slots = labelled(points, cells, cluster, published=True)
    ranks = -scores_of(points, cells, slots) if cluster == OUTLIER else np.zeros(len(slots))
    if after is not None:
        later = (ranks > after.rank) | ((ranks == after.rank) & (slots >= after.slot + (shard <= after.shard)))
        slots, ranks = slots[later], ranks[later]
    more = len(slots) > count
    if more:
        contenders = np.flatnonzero(ranks <= np.partition(ranks, count)[count])
        slots, ranks = slots[contenders], ranks[contenders]
    first = np.argsort(ranks, kind="stable")[:count]
    slots = slots[first]
    return Members(shard, ranks[first], slots, *texts_of(points, slots), scores_of(points, cells, slots), more)
