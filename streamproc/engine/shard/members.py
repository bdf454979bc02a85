"""Listing a shard's points by label, a page at a time."""

import numpy as np

from streamproc.engine.messages import OUTLIER, Members, Place
from streamproc.engine.shard.groups import CellStore, Groups
from streamproc.engine.shard.id_index import texts_of
from streamproc.engine.shard.points import LIVE, USED, Points
from streamproc.engine.shard.scores import scores_of
from streamproc.kernels.arrays import Floats, Ints

KEPT_RANKS = 250_000  # in all of a shard's listings, at 16 bytes each
FEWEST_LISTINGS, MOST_LISTINGS = 4, 256


def labelled(points: Points, groups: Groups, cluster: int, group: str | None, published: bool) -> Ints:
    """The slots of the live points that have this label, as published or as it stands. None is any group."""
    records = points.records[: points.counters[USED]]
    is_wanted = records["label"] == cluster if published else records["state"] == LIVE
    if group is not None:
        is_wanted &= (records["group"] == groups.numbers.get(group, 0)) & (group in groups.numbers)
    slots = np.flatnonzero(is_wanted)
    if published:
        return np.asarray(slots[records["state"][slots] == LIVE])
    return np.asarray(slots[(groups.store.records["label"] == cluster)[groups.store.places(points, slots)]])


class Pager:
    """Pages through one shard's published members.

    Scores change with every merge, so each listing of the outliers keeps those that it began with. They are not stored.
    """

    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._listings: dict[int, tuple[Ints, Floats]] = {}  # slots and ranks, the least recently used first

    def page(
        self,
        points: Points,
        groups: Groups,
        slots: Ints,
        cluster: int,
        after: Place | None,
        count: int,
        newest_first: bool,
    ) -> Members:
        """The first `count` of a label's slots that come after a place."""
        by_score, times = cluster == OUTLIER and not newest_first, points.records["time"]
        if by_score:
            ranked = self._ranked(points, groups.store, slots, after)
        else:
            ranked = slots, -times[slots] if newest_first else np.zeros(len(slots))
        slots, ranks = ranked or (slots[:0], np.zeros(0))
        if after is not None:
            later = (ranks > after.rank) | (
                (ranks == after.rank) & (slots >= after.slot + (self._shard <= after.shard))
            )
            slots, ranks = slots[later], ranks[later]
        more = len(slots) > count
        if more:
            contenders = np.flatnonzero(ranks <= np.partition(ranks, count)[count])
            slots, ranks = slots[contenders], ranks[contenders]
        first = np.argsort(ranks, kind="stable")[:count]
        slots, ranks = slots[first], ranks[first]
        scores = -ranks if by_score else scores_of(points, groups.store, slots)
        texts, names = texts_of(points, slots), groups.names_of(points.records["group"][slots])
        return Members(self._shard, ranks, slots, *texts, scores, times[slots], more, ranked is None, names)

    def _ranked(
        self, points: Points, store: CellStore, outliers: Ints, after: Place | None
    ) -> tuple[Ints, Floats] | None:
        """Those that were outliers when the listing began, with their ranks then. None if it has been forgotten."""
        if after is None or not after.listing:
            return outliers, -scores_of(points, store, outliers)
        if after.slot < 0:
            self._listings[after.listing] = outliers, -scores_of(points, store, outliers)
        elif after.listing not in self._listings:
            return None
        slots, ranks = self._listings[after.listing] = self._listings.pop(after.listing)
        while len(self._listings) > np.clip(KEPT_RANKS // max(len(slots), 1), FEWEST_LISTINGS, MOST_LISTINGS):
            del self._listings[next(iter(self._listings))]
        staying = np.isin(slots, outliers)
        return slots[staying], ranks[staying]
