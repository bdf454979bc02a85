"""What the merge knows at one moment, for readers in any thread."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec

from streamproc.engine.corrections import Correction
from streamproc.engine.merge.merger import Merger
from streamproc.engine.merge.predictor import Predictor
from streamproc.engine.messages import UNGROUPED, Cluster, Ended
from streamproc.engine.trends.counts import Lineage

Record = TypeVar("Record")


class GroupInfo(msgspec.Struct, frozen=True):
    """As of the group's last merge."""

    name: str
    points: int
    clusters: int
    outliers: int
    last_seen: float | None  # its newest event time
    advice: list[str]


class GroupView(NamedTuple):
    info: GroupInfo | None  # None before its first model, and once its points are gone
    clusters: Mapping[int, Cluster]
    ended: Mapping[int, Ended]
    corrections: Mapping[int, Correction]
    lineage: Lineage
    predictor: Predictor | None

    @classmethod
    def of(cls, merger: Merger) -> "GroupView":
        totals, lineage = merger.statistics, merger.lineage
        last_seen = lineage.newest if totals.points else None
        info = GroupInfo(merger.group, totals.points, len(merger.clusters), totals.outliers, last_seen, totals.advice)
        records = merger.clusters, merger.ended, merger.ledger.records
        return cls(info if merger.version else None, *records, lineage, merger.predictor)


class Overview:
    """Never changes. What spans all groups is put together only when it is first asked for, and is in order of id."""

    def __init__(self, views: Mapping[str, GroupView]) -> None:
        self.views = views

    @cached_property
    def groups(self) -> dict[str, GroupInfo]:
        """By name. An app without groups has none."""
        return {name: info for name in sorted(self.views) if name != UNGROUPED and (info := self.views[name].info)}

    @cached_property
    def clusters(self) -> dict[int, Cluster]:
        return _joined(view.clusters for view in self.views.values())

    @cached_property
    def ended(self) -> dict[int, Ended]:
        return _joined(view.ended for view in self.views.values())

    @cached_property
    def corrections(self) -> dict[int, Correction]:
        return _joined(view.corrections for view in self.views.values())

    @cached_property
    def lineage(self) -> Lineage:
        parts = [view.lineage for view in self.views.values()]
        timed = [view.lineage for view in self.views.values() if view.info]
        return Lineage(
            _joined(part.merged_into for part in parts),
            _joined(part.themes for part in parts),
            min((part.earliest for part in timed), default=0.0),
            max((part.newest for part in timed), default=0.0),
            {cluster: name for name, view in self.views.items() if name != UNGROUPED for cluster in view.clusters},
        )

    def lineage_of(self, group: str) -> Lineage:
        return self.views[group].lineage if group in self.views else Lineage()

    def predictor_of(self, group: str) -> Predictor | None:
        """None for a group that has no model, or `awaits_predictor`."""
        return self.views[group].predictor if group in self.views else None

    def awaits_predictor(self, group: str) -> bool:
        """Whether the group has not been merged since its state was restored."""
        view = self.views.get(group)
        return view is not None and view.info is not None and view.predictor is None


def _joined(parts: Iterable[Mapping[int, Record]]) -> dict[int, Record]:
    whole: dict[int, Record] = {}
    for part in parts:
        whole.update(part)
    return {number: whole[number] for number in sorted(whole)}
