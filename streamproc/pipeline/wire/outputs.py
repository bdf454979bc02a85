"""The JSON that users read from the labels, clusters, events and metrics topics."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from streamproc.engine.messages import NO_LABEL, OUTLIER, Cluster, Ended, Event, Exemplar, LabelChanges, Statistics

_ENCODER = msgspec.json.Encoder()
_OF_SPIKES = ("count", "expected", "seconds", "start")


class _Label(msgspec.Struct, gc=False):
    cluster: int
    previous: int | None
    membership: float
    score: float
    time: float
    model: int
    nearest: int | UnsetType | None = UNSET
    group: str | UnsetType = UNSET


def label_values(changes: LabelChanges) -> list[bytes | None]:
    """One value for each change; None is a tombstone."""
    rows = np.flatnonzero(changes.cluster != NO_LABEL)
    cluster, previous, nearest = changes.cluster[rows], changes.previous[rows], changes.nearest[rows]
    known, near = np.full(len(rows), None), np.full(len(rows), UNSET)
    known[previous != NO_LABEL] = previous[previous != NO_LABEL]
    near[cluster == OUTLIER] = [None if other < 0 else other for other in nearest[cluster == OUTLIER].tolist()]
    columns = cluster, known, changes.membership[rows].round(3), changes.score[rows].round(3), changes.time[rows]
    groups = repeat(UNSET) if changes.groups is None else changes.groups.take(rows).to_strings()
    # Every label passes through here, and none of these loops runs in the interpreter.
    labels = map(_Label, *(column.tolist() for column in columns), repeat(changes.model), near.tolist(), groups)
    encoded: list[Any] = _ENCODER.encode_lines(labels).split(b"\n")[:-1]
    if changes.kept.data.size:
        pairs = zip(encoded, changes.kept.take(rows).to_bytes(), strict=True)
        encoded = [b'%b,"fields":%b}' % (value[:-1], kept) if kept else value for value, kept in pairs]
    if len(rows) == len(changes):
        return encoded
    values = np.full(len(changes), None)
    values[rows] = np.array(encoded, object)
    return list(values.tolist())


def cluster_value(cluster: Cluster) -> bytes:
    value = {
        "cluster": cluster.id,
        "group": cluster.group,
        "name": cluster.name,
        "title": cluster.title,
        "keywords": cluster.keywords,
        "theme": cluster.theme,
        "theme_name": cluster.theme_name,
        "theme_title": cluster.theme_title,
        "theme_keywords": cluster.theme_keywords,
        "size": cluster.size,
        "recent": cluster.recent,
        "first_seen": cluster.first_seen,
        "last_seen": cluster.last_seen,
        "centroid": cluster.centroid,
        "radius": cluster.radius,
    }
    return _ENCODER.encode(value | _exemplars(cluster.exemplars))


def ended_record(ended: Ended) -> dict[str, Any]:
    """As HTTP and the command line give it. No topic has it."""
    record = msgspec.structs.asdict(ended)
    return {"cluster": record.pop("id"), **record}


def event_value(event: Event) -> bytes:
    value = msgspec.structs.asdict(event) | _exemplars(event.exemplars)
    return _ENCODER.encode({key: value[key] for key in value if event.type == "spiked" or key not in _OF_SPIKES})


def metrics_value(statistics: Statistics, time: float, duration: float) -> bytes:
    return _ENCODER.encode({**msgspec.structs.asdict(statistics), "time": time, "duration": duration})


def _exemplars(exemplars: Sequence[Exemplar]) -> dict[str, object]:
    ids: dict[str, object] = {"exemplars": [exemplar.id for exemplar in exemplars]}
    fields = {exemplar.id: msgspec.Raw(exemplar.kept) for exemplar in exemplars if exemplar.kept}
    return ids | {"fields": fields} if fields else ids
