"""What is usual in the whole stream, so that a merge of some cells judges them as a merge of all would."""

from collections.abc import Callable
from typing import Any, TypeVar

Figure = TypeVar("Figure")


class Norms:
    """Every figure or decision that a step draws from all cells goes through here, under a name.

    A merge of all cells measures them, and then fixes them for the merges that follow.
    """

    def __init__(self) -> None:
        self._figures: dict[str, Any] = {}
        self._stages: dict[str, Norms] = {}
        self._are_fixed = False

    def of(self, name: str, measure: Callable[[], Figure]) -> Figure:
        figure: Figure = self._figures[name] if name in self._figures else measure()
        if not self._are_fixed:
            self._figures[name] = figure
        return figure

    def after(self, stage: str) -> "Norms":
        """Those of the cells once they are pooled in this way; or these, if the whole stream was not."""
        return self._stages.get(stage, self) if self._are_fixed else self._stages.setdefault(stage, Norms())

    def fix(self) -> None:
        self._are_fixed = True
        for stage in self._stages.values():
            stage.fix()
