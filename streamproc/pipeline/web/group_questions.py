"""The list of groups, which the merge's owner searches and cuts to a page, since there may be many thousands."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec

from streamproc.engine.merge.overview import GroupInfo
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.view.words import has_all, words_of

GroupOrder = Literal["name", "size", "recent"]

_ORDERS: dict[GroupOrder, Callable[[GroupInfo], tuple[float, str]]] = {
    "name": lambda group: (0, group.name),
    "size": lambda group: (-group.points, group.name),
    "recent": lambda group: (-(group.last_seen or 0), group.name),
}


class ListGroups(msgspec.Struct, frozen=True, tag=True):
    limit: int
    group: str | None = None  # only this one
    search: str = ""
    order: GroupOrder = "name"
    after: str = ""  # only those whose names come later
    start: int = 0  # on the last page, if there are fewer


class GroupsListed(msgspec.Struct, frozen=True, tag=True):
    groups: list[GroupInfo]
    start: int
    found: int  # on all pages


def group_answers(worker: Worker, question: ListGroups) -> Iterator[GroupsListed]:
    """An answer if this worker owns the merge."""
    if (overview := worker.overview()) is not None:
        groups = overview.groups
        named = groups.values() if question.group is None else filter(None, [groups.get(question.group)])
        found = [group for group in matching(named, question.search, question.order) if group.name > question.after]
        start = min(question.start, max(0, len(found) - 1)) // question.limit * question.limit
        yield GroupsListed(found[start : start + question.limit], start, len(found))


def matching(groups: Iterable[GroupInfo], search: str, order: GroupOrder) -> list[GroupInfo]:
    """Those with all the words in their names. An exact match comes first, unless the order is by name."""
    words = words_of(search)
    found = sorted((group for group in groups if has_all(group.name, words)), key=_ORDERS[order])
    return found if order == "name" else sorted(found, key=lambda group: group.name != search.strip())


def group_record(group: GroupInfo) -> dict[str, Any]:
    names = "points", "clusters", "outliers", "last_seen", "advice"
    return {"group": group.name} | {name: getattr(group, name) for name in names}


def totals_of(name: str, group: GroupInfo | None) -> dict[str, Any]:
    """Its record, also of a group that has no points."""
    return group_record(group or GroupInfo(name, 0, 0, 0, None, []))
