"""How a shard answers the live view. This runs on the worker's main loop, so its work is bounded."""

import numpy as np

from streamproc.engine.messages import OUTLIER, Place
from streamproc.engine.shard.sampler import Sampler
from streamproc.engine.shard.shard import Shard
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Ints
from streamproc.pictures.islands import Islands
from streamproc.pictures.land import wrapped
from streamproc.pipeline.web.view.questions import Located, LookBack, LookedBack, Plane, Sample, Sampled

_NUMBERS_A_POINT = 8  # a search may read this many coordinates for each point of its effort
_SPREAD_POINTS = 1000  # at least, from which the islands' spreads are measured
_ID_BYTES = 300_000  # in one answer, which must fit a record


def sample(question: Sample, shard: Shard) -> Sampled:
    sampler, space, layout = shard.sampler_of(question.group), shard.space, question.layout
    view: _PlaneView | _IslandView = (
        _PlaneView(sampler, space, layout, question)
        if isinstance(layout, Plane)
        else _IslandView(sampler, layout, question)
    )
    point = sampler.find(Texts.from_strings([question.point] if question.point else []))
    parts = [point, _members(sampler, question), _within(view, sampler, space, question)]
    slots = np.array(list(dict.fromkeys(np.concatenate(parts).tolist())), np.int64)
    slots = slots[sampler.ids(slots).bounds[1:] <= _ID_BYTES]
    places = view.place(slots)
    placed = ~np.isnan(places[:, 0])
    slots = slots[placed]
    return Sampled(shard.index, sampler.ids(slots).to_strings(), sampler.labels(slots), places[placed])


def locate(point: str, shard: Shard) -> Located:
    slots = shard.sampler.find(Texts.from_strings([point]))
    return Located(shard.index, shard.space.to_user(shard.sampler.vectors(slots)))


def look_back(question: LookBack, shard: Shard) -> LookedBack:
    slots, place = shard.sampler_of(question.group).members(question.cluster), question.place
    ranks = -shard.sampler.times(slots)
    before = (ranks < place.rank) | ((ranks == place.rank) & (slots < place.slot + (shard.index <= place.shard)))
    rows = np.flatnonzero(before)
    last = rows[np.argsort(ranks[rows], kind="stable")[-question.count :]]
    places = [
        Place(rank, slot, shard.index) for rank, slot in zip(ranks[last].tolist(), slots[last].tolist(), strict=True)
    ]
    return LookedBack(shard.index, len(slots), len(rows), places)


class _PlaneView:
    def __init__(self, sampler: Sampler, space: Space, plane: Plane, question: Sample) -> None:
        self._sampler, self._space, self._columns = sampler, space, [plane.across, plane.up]
        width = question.region.right - question.region.left
        self._meridian = question.region.left + width / 2 if np.isfinite(width) else 0.0

    def candidates(self, slots: Ints) -> Ints:
        return slots

    def place(self, slots: Ints) -> Floats:
        places = self._space.to_user(self._sampler.vectors(slots))[:, self._columns]
        if self._space.metric == "haversine":
            places[:, 0] = wrapped(places[:, 0], self._meridian)
        return places


class _IslandView:
    def __init__(self, sampler: Sampler, islands: Islands, question: Sample) -> None:
        self._sampler, self._islands = sampler, islands
        self._in_view = islands.clusters[islands.overlapping(question.region)]
        # The same points whatever the region, so that zooming moves no dot.
        first = np.zeros(0, np.int64)
        for batch in sampler.shuffled(question.effort):  # of a small group, a batch holds few
            if len(first := np.append(first, batch)) >= _SPREAD_POINTS:
                break
        self._spreads = islands.spreads(self._sampler.vectors(first), self._sampler.labels(first))

    def candidates(self, slots: Ints) -> Ints:
        """Those that may be in view, as far as their labels tell."""
        labels = self._sampler.labels(slots)
        return slots[np.isin(np.where(labels == OUTLIER, self._sampler.nearest(slots), labels), self._in_view)]

    def place(self, slots: Ints) -> Floats:
        sampler = self._sampler
        return self._islands.place(sampler.vectors(slots), sampler.labels(slots), sampler.nearest(slots), self._spreads)


def _within(view: _PlaneView | _IslandView, sampler: Sampler, space: Space, question: Sample) -> Ints:
    found = np.zeros(0, np.int64)
    affordable = max(question.count, question.effort * _NUMBERS_A_POINT // space.inner_dimensions)
    for batch in sampler.shuffled(question.effort):
        slots = view.candidates(batch)[:affordable]
        found, affordable = np.append(found, slots[question.region.holds(view.place(slots))]), affordable - len(slots)
        if len(found) >= question.count or not affordable:
            break
    return found[: question.count]


def _members(sampler: Sampler, question: Sample) -> Ints:
    if question.cluster is None:
        return np.zeros(0, np.int64)
    slots = sampler.members(question.cluster)
    # A stride that doubles keeps most of a sample in the next one.
    return slots[:: 1 << (4 * len(slots) // question.count).bit_length()]
