"""The app's statistics, as running sums of its groups'."""

import heapq
from collections import Counter

from streamproc.engine.messages import UNGROUPED, Intake, Statistics

MOST_ADVISED = 10  # groups whose advice is among the app's; each group's own has it all
_SUMMED = ("points", "clusters", "outliers", "leaves")


class Totals:
    def __init__(self) -> None:
        self._groups: dict[str, Statistics] = {}
        self._advised: set[str] = set()
        self._sums, self._weighted_cq = Counter[str](), 0.0

    def set(self, group: str, statistics: Statistics | None) -> None:
        """None takes the group out."""
        self._advised.discard(group)
        if old := self._groups.pop(group, None):
            self._add(old, -1)
        if statistics:
            self._groups[group] = statistics
            self._add(statistics, 1)
            if statistics.advice:
                self._advised.add(group)

    def statistics(self, model: int, label_changes: int, intake: Intake) -> Statistics:
        """The CQ is the groups' mean, by their points."""
        if len(self._groups) == 1:
            cq = next(iter(self._groups.values())).cq
        else:
            cq = max(0.0, self._weighted_cq) / self._sums["points"] if self._sums["points"] else 0.0
        advice = list(dict.fromkeys(self._advice() + intake.advice()))
        points, clusters, outliers, leaves = (self._sums[name] for name in _SUMMED)
        groups = len(self._groups) - (UNGROUPED in self._groups)
        return Statistics(model, points, clusters, outliers, leaves, label_changes, cq, advice, intake, groups)

    def _add(self, statistics: Statistics, sign: int) -> None:
        for name in _SUMMED:
            self._sums[name] += sign * getattr(statistics, name)
        self._weighted_cq += sign * statistics.cq * statistics.points

    def _advice(self) -> list[str]:
        largest = heapq.nsmallest(MOST_ADVISED, self._advised, key=lambda name: (-self._groups[name].points, name))
        advice = [
            sentence if name == UNGROUPED else f"group {name!r}: {sentence}"
            for name in largest
            for sentence in self._groups[name].advice
        ]
        if others := len(self._advised) - len(largest):
            advice.append(f"smaller groups have advice too ({others:,} of them): see the list of groups")
        return advice
