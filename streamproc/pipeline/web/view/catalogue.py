"""The lists of clusters and themes, searched, sorted and cut to a page here, since there may be thousands."""

from typing import Annotated, Literal

import msgspec

from streamproc.engine.messages import OUTLIER
from streamproc.pipeline.kafka.outputs import Record
from streamproc.pipeline.web.trends import Rises
from streamproc.pipeline.web.view.search import Found
from streamproc.pipeline.web.view.words import excerpt, has_all, words_of

PAGE = 100
_TEXT_LENGTH = 200
_LISTED_FEATURES = 4
_LISTED = ("cluster", "name", "title", "keywords", "theme", "theme_name", "theme_title", "size", "recent")
_OF_ENDED = ("time", "merged_into")
# A search's words may be spread over one of these and those before it. The earlier, the closer the match.
_SEARCHED = ("name",), ("title", "keywords"), ("theme_name", "theme_title", "theme_keywords")


class ListRequest(msgspec.Struct, frozen=True):
    search: str = ""
    sort: Literal["size", "recent", "rise"] = "size"
    start: Annotated[int, msgspec.Meta(ge=0)] = 0
    of: Literal["clusters", "themes", "ended"] = "clusters"
    theme: int | None = None  # keeps its clusters
    zone: str | None = None
    group: str | None = None

    @property
    def kind(self) -> Literal["cluster", "theme"]:
        return "theme" if self.of == "themes" else "cluster"


def listing(
    records: list[Record], request: ListRequest, rises: Rises | None = None, found: Found | None = None
) -> Record:
    """One page. The closest matches come first, and among them the order that was asked for."""
    kind, words = request.kind, words_of(request.search)
    members, trends = found.members if found else {}, rises.rows if rises else {}
    ranked = []
    for record in records:
        number = record[kind]
        closeness, about = _match(record, kind, words) if words else (0, "")
        if request.theme in (None, record.get("theme")) and (closeness < len(_SEARCHED) or number in members):
            values = record | trends.get(number, {})
            order = values.get("time" if request.of == "ended" else request.sort)
            if words and request.sort == "size":
                order = members.get(number, 0)
            ranked.append(((closeness, -(order or 0), -(record.get("size") or 0)), record, about))
    ranked.sort(key=lambda entry: entry[0])
    start, rows = min(request.start, max(0, len(ranked) - 1)) // PAGE * PAGE, []
    for _, record, about in ranked[start : start + PAGE]:
        matched = {"about": excerpt(about, words) if about else None} | _members(found, record[kind])
        rows.append(row(record) | trends.get(record[kind], {}) | ({"matched": matched} if words else {}))
    return {
        "found": len(ranked),
        "start": start,
        "page": PAGE,
        "rows": rows,
        "every": rises and rises.every,
        "search": found and {"points": found.points, "searched": found.searched} | _members(found, OUTLIER),
    }


def row(record: Record) -> Record:
    """Of a cluster, live or ended, or a theme. `text` is the title, or else the most typical member's longest text."""
    typical: Record = next(iter(record.get("fields", {}).values()), {})
    text = record.get("title") or max(
        (value for value in typical.values() if isinstance(value, str)), key=len, default=""
    )
    listed = {name: record.get(name) for name in _LISTED} | {name: record[name] for name in _OF_ENDED if name in record}
    if "clusters" in record:
        listed["clusters"] = len(record["clusters"])
    centroid = record.get("centroid") or []
    return listed | {"text": text[:_TEXT_LENGTH], "centroid": centroid if len(centroid) <= _LISTED_FEATURES else None}


def _match(record: Record, kind: str, words: list[str]) -> tuple[int, str]:
    """The first of `_SEARCHED` with which it has all the words, and that text; one past the last if there is none."""
    if words in ([str(record[kind])], [kind, str(record[kind])]):
        return 0, ""
    texts: list[str] = []
    for closeness, fields in enumerate(_SEARCHED):
        for value in filter(None, map(record.get, fields)):
            texts += [text for text in ([value] if isinstance(value, str) else value) if text not in " ".join(texts)]
        if has_all(about := ", ".join(texts), words):
            return closeness, about
    return len(_SEARCHED), ""


def _members(found: Found | None, label: int) -> Record:
    if not found or label not in found.members:
        return {}
    return {"members": found.members[label], "excerpt": found.hits[label][0].excerpt}
