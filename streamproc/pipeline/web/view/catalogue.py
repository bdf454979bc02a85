"""The list of clusters, searched, sorted and cut to a page here, since there may be thousands."""

import unicodedata
from collections.abc import Iterator
from itertools import filterfalse
from typing import Annotated, Literal

import msgspec

from streamproc.pipeline.kafka.outputs import Record

PAGE = 100
_TEXT_LENGTH = 200
_LISTED_FEATURES = 4


class ListRequest(msgspec.Struct, frozen=True):
    search: str = ""
    sort: Literal["size", "recent", "cluster"] = "size"
    start: Annotated[int, msgspec.Meta(ge=0)] = 0


def list_clusters(clusters: list[Record], request: ListRequest) -> Record:
    """Clusters with that id or name come before those whose exemplars merely hold the text."""
    wanted = _plain(request.search.strip())

    def is_named(cluster: Record) -> bool:
        return wanted.removeprefix("cluster ") == str(cluster["cluster"]) or wanted in _plain(cluster.get("name") or "")

    found = [one for one in clusters if is_named(one) or any(wanted in _plain(text) for text in _texts(one))]
    found.sort(key=lambda cluster: (not is_named(cluster), -cluster.get(request.sort, 0), -cluster["size"]))
    start = min(request.start, max(0, len(found) - 1)) // PAGE * PAGE
    return {"found": len(found), "start": start, "page": PAGE, "clusters": list(map(row, found[start : start + PAGE]))}


def row(cluster: Record) -> Record:
    """`text` is the longest kept text of the most typical member."""
    typical: Record = next(iter(cluster.get("fields", {}).values()), {})
    text = max((value for value in typical.values() if isinstance(value, str)), key=len, default="")
    listed = {name: cluster.get(name) for name in ("cluster", "name", "size", "recent")}
    centroid = cluster["centroid"] if len(cluster["centroid"]) <= _LISTED_FEATURES else None
    return listed | {"text": text[:_TEXT_LENGTH], "centroid": centroid}


def _plain(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    return "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", text.casefold())))


def _texts(cluster: Record) -> Iterator[str]:
    for fields in cluster.get("fields", {}).values():
        yield from (value for value in fields.values() if isinstance(value, str))
