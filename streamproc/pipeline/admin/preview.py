"""What other options would do to an app, worked out on a copy of its model."""

from collections import Counter

import msgspec
import numpy as np

from streamproc.engine.clusterer import StreamClusterer
from streamproc.engine.messages import NO_LABEL, OUTLIER, Cluster
from streamproc.engine.saved import Saved
from streamproc.engine.settings import FIXED, Settings
from streamproc.engine.texts import Texts
from streamproc.errors import UserError


class Totals(msgspec.Struct):
    points: int
    clusters: int
    outliers: int


class Ending(msgspec.Struct):
    cluster: int
    name: str | None
    size: int
    into: int | None  # the cluster that most of its points would be in, if that is one
    group: str | None = None


class Preview(msgspec.Struct):
    before: Totals
    after: Totals
    kept_ids: int
    new_ids: int
    ended: list[Ending]  # named ones first, then by size
    relabelled: int
    expired: int
    advice: list[str]


def preview_of(saved: Saved, settings: Settings, group: str | None = None) -> Preview:
    """Of one group, or of all. Raises UserError if that group has no point."""
    model = StreamClusterer.from_saved(saved)

    def clusters() -> dict[int, Cluster]:
        return {number: record for number, record in model.clusters.items() if group in (None, record.group)}

    ids, old = model.ids, clusters()
    if group is not None:
        names = (model.details(ids).groups or Texts.blank(len(ids))).to_strings()
        if not (ids := [point for point, name in zip(ids, names, strict=True) if name == group]):
            raise UserError(f"no point is in the group {group!r}")
    before = model.labels(ids)
    model.set_params(**{name: value for name, value in vars(settings).items() if name not in FIXED})
    model.refresh()
    after, new = model.details(ids).cluster, clusters()
    live = int(np.count_nonzero(after != NO_LABEL))

    moved = (after != NO_LABEL) & (before != after)
    moves = Counter(zip(before[moved].tolist(), after[moved].tolist(), strict=True))
    homes = {source: None if to < 0 else to for (source, to), _ in reversed(moves.most_common())}
    ended = [
        Ending(record.id, record.name, record.size, homes.get(record.id), record.group)
        for record in sorted(old.values(), key=lambda record: (record.name is None, -record.size))
        if record.id not in new
    ]
    return Preview(
        Totals(len(ids), len(old), int(np.count_nonzero(before == OUTLIER))),
        Totals(live, len(new), int(np.count_nonzero(after == OUTLIER))),
        len(old.keys() & new.keys()),
        len(new.keys() - old.keys()),
        ended,
        moves.total(),
        len(ids) - live,
        model.groups[group].advice if group and group in model.groups else model.advice,
    )
