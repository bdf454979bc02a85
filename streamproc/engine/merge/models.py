"""What each shard is told. A cell is listed in its shard's models only from when it changes until that is applied."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamproc.engine.codec import narrowed
from streamproc.engine.merge import constants
from streamproc.engine.merge.grouping import Grouping
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.messages import OUTLIER, Model, Summary
from streamproc.engine.neighbourhoods import Balls
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, rows_of


class Answers(NamedTuple):
    """For each of some cells."""

    uids: Ints
    clusters: Int32s
    nearest: Int32s
    membership: Floats
    halos: Floats
    scores: Floats
    steepness: Floats
    since: Ints  # the first model that gave this answer

    @classmethod
    def of(cls, uids: Ints, grouping: Grouping, ids: Sequence[int], model: int) -> "Answers":
        """`ids` are those of the groups."""
        labels = np.array([*ids, OUTLIER], np.int32)
        return cls(
            uids=uids,
            clusters=labels[grouping.groups],
            nearest=labels[grouping.nearest],
            membership=grouping.membership,
            halos=grouping.halos,
            scores=grouping.scores,
            steepness=grouping.steepness,
            since=np.full(len(uids), model),
        )

    def steadied(self, before: "Answers | None") -> "Answers":
        """With the answers from `before` wherever they are as good."""
        if before is None or not len(before.uids):
            return self
        rows = rows_of(before.uids, self.uids)
        old = before.take(rows)
        same = (rows >= 0) & (old.clusters == self.clusters) & (old.nearest == self.nearest)
        same &= np.abs(old.membership - self.membership) <= constants.DRIFT
        same &= np.abs(old.halos - self.halos) <= 2 * constants.DRIFT * self.halos
        same &= np.abs(old.scores - self.scores) <= constants.DRIFT / 2 * np.maximum(1.0, self.scores)
        same &= np.abs(old.steepness - self.steepness) <= 2 * constants.DRIFT * self.steepness
        pairs: Iterable[tuple[Any, Any]] = zip(old, self, strict=True)
        return Answers(*(np.where(same, kept, new) for kept, new in pairs))

    def by_shard(self, summaries: Sequence[Summary]) -> Iterator["Answers"]:
        stop = 0
        for summary in summaries:
            yield self.take(slice(stop, stop := stop + len(summary.cells.uids)))

    def model(self, version: int, summary: Summary, successors: dict[int, int]) -> Model:
        """With those that the shard has not applied."""
        unapplied = (self.since > summary.model) | (self.clusters != summary.cells.clusters)
        listed = self.take(unapplied)
        return Model(
            version=version,
            uids=listed.uids,
            clusters=listed.clusters,
            nearest=listed.nearest,
            membership=listed.membership,
            halos=listed.halos,
            scores=listed.scores,
            steepness=listed.steepness,
            means=narrowed(summary.cells.means[unapplied & _may_lose_cells(summary)]),
            successors=successors,
            next_uid=summary.next_uid,
        )

    def predictor(self, version: int, means: Floats, assigned: tuple[Balls, Int32s] | None) -> Predictor:
        return Predictor(
            model=version,
            means=means,
            halos=self.halos,
            clusters=self.clusters,
            membership=self.membership,
            scores=self.scores,
            steepness=self.steepness,
            assigned=assigned,
        )

    def take(self, rows: Ints | Bools | slice) -> "Answers":
        return Answers(*(column[rows] for column in self))  # type: ignore[arg-type]


def _may_lose_cells(summary: Summary) -> bool:
    """Whether the shard needs the cells' places: not in a stream that has so far only added points."""
    return summary.model == 0 or summary.intake.upserts != summary.cells.weights.sum() or summary.intake.tombstones > 0
