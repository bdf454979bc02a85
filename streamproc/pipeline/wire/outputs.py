"""The JSON that users read from the labels, clusters, events and metrics topics."""

from functools import cache, partial

import msgspec
import numpy as np

from streamproc.engine.messages import NO_LABEL, OUTLIER, Cluster, Event, LabelChanges, Statistics

_ENCODER = msgspec.json.Encoder()


def label_values(changes: LabelChanges) -> list[bytes | None]:
    """One value for each change; None is a tombstone."""
    nearest = np.where(changes.cluster == OUTLIER, changes.nearest, OUTLIER)
    columns = changes.cluster, changes.previous, nearest, changes.membership.round(3)
    # The points of a leaf share a value, so few are ever encoded.
    values = list(map(cache(partial(_label_value, changes.model)), *(column.tolist() for column in columns)))
    if not changes.kept.data.size:
        return values
    return [
        b'%b,"fields":%b}' % (value[:-1], kept) if value and kept else value
        for value, kept in zip(values, changes.kept.to_bytes(), strict=True)
    ]


def _label_value(model: int, cluster: int, previous: int, nearest: int, membership: float) -> bytes | None:
    if cluster == NO_LABEL:
        return None
    known = None if previous == NO_LABEL else previous
    value = {"cluster": cluster, "previous": known, "membership": membership, "model": model}
    return _ENCODER.encode(value | {"nearest": None if nearest < 0 else nearest} if cluster == OUTLIER else value)


def cluster_value(cluster: Cluster) -> bytes:
    value = {
        "cluster": cluster.id,
        "size": cluster.size,
        "centroid": cluster.centroid,
        "radius": cluster.radius,
        "exemplars": [exemplar.id for exemplar in cluster.exemplars],
    }
    fields = {exemplar.id: msgspec.Raw(exemplar.kept) for exemplar in cluster.exemplars if exemplar.kept}
    return _ENCODER.encode({**value, "fields": fields} if fields else value)


def event_value(event: Event) -> bytes:
    return _ENCODER.encode(event)


def metrics_value(statistics: Statistics, time: float, duration: float) -> bytes:
    return _ENCODER.encode({**msgspec.structs.asdict(statistics), "time": time, "duration": duration})
