"""Themes as users read them. Each cluster's record says all there is to say of its theme, so they need no topic."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec


class Theme(msgspec.Struct, frozen=True):
    id: int = msgspec.field(name="theme")
    name: str | None
    title: str | None
    keywords: list[str]
    size: int
    recent: int
    clusters: list[int]  # the largest first
    group: str | None = None


def themes_of(clusters: Iterable[Mapping[str, Any]]) -> dict[int, Theme]:
    """By id, from records in the form of the clusters topic."""
    members = defaultdict(list)
    for record in sorted(clusters, key=lambda record: -record["size"]):
        if record.get("theme") is not None:
            members[record["theme"]].append(record)
    return {theme: _theme(theme, members[theme]) for theme in sorted(members)}


def _theme(theme: int, records: list[Mapping[str, Any]]) -> Theme:
    size, recent = (sum(record[count] for record in records) for count in ("size", "recent"))
    name, title, keywords = (records[0][field] for field in ("theme_name", "theme_title", "theme_keywords"))
    return Theme(
        theme, name, title, keywords, size, recent, [record["cluster"] for record in records], records[0].get("group")
    )
