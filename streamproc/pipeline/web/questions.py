"""What one worker may ask of the others, and how the owner of a shard or the merge answers."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamproc.engine.merge.overview import Overview
from streamproc.engine.merge.predictor import predict_by_group
from streamproc.engine.messages import OUTLIER, UNGROUPED, Ended, Members, Place
from streamproc.engine.names import Nameable, checked_name
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s, Ints
from streamproc.pipeline.web.correction_questions import CorrectionAnswer, CorrectionQuestion
from streamproc.pipeline.web.group_questions import GroupsListed, ListGroups, group_answers
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.trend_questions import TrendAnswer, TrendQuestion
from streamproc.pipeline.web.view.questions import ViewAnswer, ViewQuestion

MAX_NUMBERS = 50_000  # in one question or answer: 400 KB, within any broker's default record limit
MAX_PAGE_BYTES = 400_000


class Predict(msgspec.Struct, frozen=True, tag=True):
    vectors: Floats
    groups: list[str] | None = None  # of each point


class LookUp(msgspec.Struct, frozen=True, tag=True):
    shard: int
    id: bytes


class Labelled(msgspec.Struct, frozen=True, tag=True):
    """The answer to Predict or LookUp."""

    model: Ints  # 0 for a point whose group has none
    cluster: Int32s
    nearest: Int32s
    membership: Floats
    score: Floats
    time: float | None = None  # of the one point that was looked up, as is the next
    kept: bytes = b""  # JSON
    groups: list[str] | None = None

    def records(self) -> list[dict[str, object]]:
        """In the form of the labels topic, without `previous`."""
        columns = (
            self.cluster.tolist(),
            self.nearest.tolist(),
            self.membership.round(3).tolist(),
            self.score.round(3).tolist(),
            self.model.tolist(),
            self.groups or [""] * len(self.cluster),
        )
        return [
            {"cluster": cluster, "membership": membership, "score": score, "model": model}
            | ({} if self.time is None else {"time": self.time})
            | ({"nearest": None if nearest < 0 else nearest} if cluster == OUTLIER else {})
            | ({"group": group} if group else {})
            | ({"fields": msgspec.Raw(self.kept)} if self.kept else {})
            for cluster, nearest, membership, score, model, group in zip(*columns, strict=True)
        ]


class ListMembers(msgspec.Struct, frozen=True, tag=True):
    shards: list[int]
    cluster: int
    after: Place | None
    count: int  # from each shard, at most
    newest_first: bool = False
    group: str | None = None  # None for all


class Listed(msgspec.Struct, frozen=True, tag=True):
    members: Members

    @property
    def shard(self) -> int:
        return self.members.shard


class Rename(msgspec.Struct, frozen=True, tag=True):
    id: int
    name: str | None
    kind: Nameable = "cluster"


class Renamed(msgspec.Struct, frozen=True, tag=True):
    is_live: bool


class ListEnded(msgspec.Struct, frozen=True, tag=True):
    cluster: int | None  # None for all, as is the next
    group: str | None = None


class EndedListed(msgspec.Struct, frozen=True, tag=True):
    records: list[Ended]


Question = (
    Predict | LookUp | ListMembers | ListEnded | ListGroups | Rename | CorrectionQuestion | TrendQuestion | ViewQuestion
)
Answer = Labelled | Listed | EndedListed | GroupsListed | Renamed | CorrectionAnswer | TrendAnswer | ViewAnswer


def answers(worker: Worker, space: Space, question: Question) -> Iterator[Answer]:
    """One answer for each thing asked about that this worker owns. Blocks."""
    match question:
        case Predict() if (overview := worker.overview()) is not None:
            yield from _predict(worker, overview, space, question)
        case LookUp(index, name):
            for stored in worker.read_shards(lambda shard: shard.lookup(Texts.from_bytes([name])), [index]).values():
                label = np.array([stored.model]), stored.cluster, stored.nearest, stored.membership, stored.score
                groups = None if stored.groups is None else stored.groups.to_strings()
                yield Labelled(*label, float(stored.time[0]), stored.kept.to_bytes()[0], groups)
        case ListMembers(shards, cluster, after, count, newest, group):
            pages = worker.read_shards(lambda shard: shard.page(cluster, after, count, newest, group), shards)
            for page in pages.values():
                sizes = sum(texts.bounds[1:] for texts in (page.ids, page.kept, page.groups) if texts is not None)
                yield Listed(page.first(int(np.searchsorted(sizes, MAX_PAGE_BYTES))))
        case ListEnded(wanted, group) if (overview := worker.overview()) is not None:
            ended = overview.ended
            records = (ended[cluster] for cluster in (ended if wanted is None else ended.keys() & {wanted}))
            yield EndedListed([record for record in records if group in (None, record.group)])
        case ListGroups():
            yield from group_answers(worker, question)
        case Rename(number, text, kind) if (is_live := worker.rename(number, checked_name(text), kind)) is not None:
            yield Renamed(is_live)


def _predict(worker: Worker, overview: Overview, space: Space, question: Predict) -> Iterator[Labelled]:
    """Each point is judged by its own group's cells, and a group that has none judges nothing.

    There is no answer if a new owner has yet to merge one of the groups.
    """
    names, predictors = question.groups or [UNGROUPED] * len(question.vectors), {}
    for group in dict.fromkeys(names):
        predictors[group] = worker.predictor(group)
        if predictors[group] is None and overview.awaits_predictor(group):
            return
    groups = None if question.groups is None else Texts.from_strings(question.groups)
    models = np.array([predictor.model if predictor else 0 for predictor in map(predictors.get, names)], np.int64)
    yield Labelled(models, *predict_by_group(predictors.get, space, question.vectors, groups), groups=question.groups)
