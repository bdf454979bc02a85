"""Which cells a merge must visit, so that its cost follows what has changed.

A scope is made of whole clusters, each with the outliers that are nearest to it. Those in which a cell has come, gone
or moved are *open*. The clusters around them are visited too, but change only together with an open one. All other
cells keep their answers. A full merge is the scope that has every cell.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.engine.merge import constants
from streamproc.engine.merge.buckets import Buckets
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.descriptions import Census
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.models import Answers
from streamproc.engine.merge.norms import Norms
from streamproc.engine.messages import OUTLIER
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, rows_of

_UID_BITS = 48


class Survey(NamedTuple):
    """From the last full merge."""

    conditions: Hashable  # all that it depended on, other than the cells
    norms: Norms
    dimension: float
    points: float
    weights: Floats  # that each of today's cells had then
    buckets: Buckets | None = None  # made when first needed


@dataclass(frozen=True)
class Scope:
    present: Present  # with only its cells
    clusters: Collection[int]  # the live ones that it covers
    rows: Ints | None = None  # of its cells among all; None if it has all, as is the next
    last: "Baseline | None" = None  # with a row for each of today's cells

    def answers_of_all(self, own: Answers, stream: Present) -> Answers:
        """From those for its own cells. A cell that is not open lacked some neighbours, so only its label is news."""
        if self.rows is None or self.last is None or self.present.is_open is None:
            return own
        since = np.full(len(stream.cells), stream.model)
        answers = self.last.answers._replace(uids=stream.leaves.uids.copy(), since=since)
        is_news = (own.clusters != answers.clusters[self.rows]) | (own.nearest != answers.nearest[self.rows])
        is_news |= self.present.is_open
        columns: Any = zip(answers, own, strict=True)
        for column, values in columns:
            column[self.rows[is_news]] = values[is_news]
        return answers

    def census_of_all(self, own: Census) -> Census:
        return own if self.last is None else self.last.census.without(self.clusters).followed_by(own)


@dataclass(frozen=True)
class Baseline:
    """What the last merge saw and found, for the next to tell what has changed. Arrays have one entry a cell."""

    keys: Ints  # ascending
    marks: list[NDArray[Any]]
    means: Floats
    answers: Answers
    census: Census
    survey: Survey
    corrected: Sequence[int] = ()  # the clusters that corrections bear on

    @classmethod
    def of(
        cls, stream: Present, answers: Answers, census: Census, conditions: Hashable, dimension: float
    ) -> "Baseline":
        """After a full merge."""
        stream.norms.fix()
        survey = Survey(conditions, stream.norms, dimension, stream.cells.weights.sum(), stream.cells.weights)
        return cls(_keys(stream), _marks(stream), stream.cells.means, answers, census, survey)

    def scope(self, stream: Present, live: Collection[int]) -> Scope | None:
        """None if the merge should be a full one."""
        cells, keys, marks = stream.cells, _keys(stream), _marks(stream)
        rows = rows_of(self.keys, keys)
        is_new, is_gone = rows < 0, np.ones(len(self.keys), np.bool_)
        is_gone[rows[~is_new]] = False
        surveyed = np.where(is_new, 0.0, self.survey.weights[rows])
        points = max(self.survey.points, cells.weights.sum())
        if np.minimum(surveyed, cells.weights).sum() < constants.STILL_SURVEYED * points:
            return None

        # 1. The cells that have changed, and those of them that may have changed the clusters.
        answers = self.answers.take(rows)
        is_moved = is_new | (answers.clusters != stream.clusters)
        changed = np.flatnonzero(np.any([old[rows] != new for old, new in zip(self.marks, marks, strict=True)], axis=0))
        is_moved[changed] |= self._have_moved(rows[changed], cells.take(changed))
        # 2. The clusters that those are in, or were.
        before = np.where(is_new, OUTLIER, answers.nearest)
        owners = np.where(stream.clusters == OUTLIER, before, stream.clusters)
        opened = [owners[is_moved], before[is_moved], self.answers.nearest[is_gone], [OUTLIER, *self.corrected]]
        is_open = np.isin(owners, np.concatenate(opened))
        if is_open.mean() > constants.LARGEST_SCOPE:
            return None
        # 3. The clusters around them.
        if buckets := self.survey.buckets:
            buckets = buckets._replace(homes=buckets.homes[rows])
            buckets.refile(np.flatnonzero(is_moved), cells.means)
        buckets = buckets or Buckets.of(cells.means)
        around = _surroundings(cells, is_open, self.means[is_gone], owners, buckets, self.survey.dimension)
        visited = np.unique(np.concatenate([*opened, owners[changed], owners[around]]))
        inside = np.flatnonzero(np.isin(owners, visited))
        if len(inside) > constants.LARGEST_SCOPE * len(cells):
            return None

        survey = self.survey._replace(weights=surveyed, buckets=buckets)
        last = replace(self, keys=keys, marks=marks, means=cells.means, answers=answers, survey=survey)
        present = stream.take(inside, is_open[inside], survey.norms)
        return Scope(present, [cluster for cluster in visited.tolist() if cluster in live], inside, last)

    def _have_moved(self, rows: Ints, cells: Cells) -> Bools:
        """More copies of a point in a cluster move nothing, and nor does time that passes."""
        weights, is_outlier = self.marks[0][rows], self.answers.clusters[rows] == OUTLIER
        has_shifted = (self.means[rows] != cells.means).any(axis=1)
        return np.asarray(has_shifted | (cells.weights < weights) | (is_outlier & (cells.weights > weights)))


def pays(settings: Settings, clusters: int) -> bool:
    """Whether to keep a baseline. A number of clusters, a chain and the other methods depend on all cells at once."""
    is_local = settings.merge == Settings.merge and settings.n_clusters is None and settings.max_gap is None
    return is_local and clusters >= constants.FEWEST_FOR_SCOPE


def _keys(stream: Present) -> Ints:
    return np.asarray(stream.activity.shards << _UID_BITS | stream.leaves.uids)


def _marks(stream: Present) -> list[NDArray[Any]]:
    """The weights, and further columns of which one changes whenever a cell's members or record do."""
    leaves, activity = stream.leaves, stream.activity
    place, kept = leaves.means[:, 0], leaves.member_kept.hashes()
    return [leaves.weights, place, kept, activity.numbers, activity.latest, activity.recent]


def _surroundings(
    cells: Cells, is_open: Bools, vacated: Floats, owners: Int32s, buckets: Buckets, dimension: float
) -> Ints:
    """The cells that the open ones, or those that have gone, may be linked to. They show each its nearest cluster."""
    places = np.concatenate([cells.means[is_open], vacated])
    rows, distances = buckets.around(places, cells.means, np.flatnonzero(owners != OUTLIER), constants.COMPANY)
    spreads = cells.spreads[rows]
    distinct = np.where(spreads > 0, cells.weights[rows] / (1 + cells.copies[rows]), 1.0)
    last = np.arange(len(rows)), (distinct.cumsum(axis=1)[:, :-1] < constants.COMPANY).sum(axis=1)
    company = distances[last] + spreads[last] + np.append(cells.spreads[is_open], np.zeros(len(vacated)))
    return np.asarray(rows[distances < (1 + constants.SURROUNDINGS / dimension) * company[:, None]])
