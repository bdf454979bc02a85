"""The JSON that users read from the labels, clusters, events and metrics topics."""

import msgspec
import numpy as np

from streamproc.engine.messages import NO_LABEL, OUTLIER, Cluster, Event, LabelChanges, Statistics

_ENCODER = msgspec.json.Encoder()


class _Label(msgspec.Struct, omit_defaults=True, gc=False):
    cluster: int
    previous: int | None
    membership: float
    model: int
    nearest: int | msgspec.UnsetType | None = msgspec.UNSET
    fields: msgspec.Raw | None = None


def label_values(changes: LabelChanges) -> list[bytes | None]:
    """One value for each change; None is a tombstone."""
    previous = np.where(changes.previous == NO_LABEL, np.array(None), changes.previous).tolist()
    membership = changes.membership.round(3).tolist()
    labels = list(map(_Label, changes.cluster.tolist(), previous, membership, [changes.model] * len(changes)))
    outliers = np.flatnonzero(changes.cluster == OUTLIER)
    for row, nearest in zip(outliers.tolist(), changes.nearest[outliers].tolist(), strict=True):
        labels[row].nearest = None if nearest < 0 else nearest
    if changes.kept.data.size:
        for label, kept in zip(labels, changes.kept.to_bytes(), strict=True):
            label.fields = msgspec.Raw(kept) if kept else None
    values: list[bytes | None] = list(map(_ENCODER.encode, labels))
    for row in np.flatnonzero(changes.cluster == NO_LABEL).tolist():
        values[row] = None
    return values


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
