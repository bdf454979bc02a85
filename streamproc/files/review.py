"""Second thoughts about features that the user did not name."""

import re
from typing import NamedTuple

import numpy as np

from streamproc.encoders.tables.spread import deviations
from streamproc.engine.settings import Settings
from streamproc.files.columns import Feature
from streamproc.files.points import FilePoints
from streamproc.files.table import listed, loose
from streamproc.kernels.arrays import Floats, sum_rows_by

MAX_VARIANCE_SHARE = 0.99
MAX_SKIPPED_SHARE = 0.10
EMBEDDING_LENGTH = 8  # a list this long is a whole vector, and not one measure among others

_LABEL_NAME = re.compile(r"(.*_)?(id|index|timestamp|time|ts|epoch|date)")
_POSITION_NAMES = (re.compile(r"(.*[_.])?lat(itude)?"), re.compile(r"(.*[_.])?(lon|lng|long|longitude)"))


def is_prose(points: FilePoints) -> bool:
    """Whether the columns are only the words of lines, as a log's are."""
    return points.table.separator == " " and len(points.columns.not_numeric) > len(points.columns.features)


class Proposal(NamedTuple):
    purpose: str
    features: list[str]
    standardize: bool = False
    haversine: bool = False


def objection(points: FilePoints, settings: Settings, standardize: bool) -> str | None:
    """Why clustering on these columns is unlikely to be what the user means."""
    skipped = points.skipped.counts.total()
    if skipped > MAX_SKIPPED_SHARE * points.spool.count:
        causes = "".join(f"\n  {line}" for line in points.skipped.describe())
        return (
            f"{skipped:,} of {points.spool.count:,} rows ({skipped / points.spool.count:.0%}) would be dropped:{causes}"
        )
    features = points.columns.features
    if len(features) > 1 and (longest := max(features, key=lambda feature: feature.width)).width >= EMBEDDING_LENGTH:
        name = points.table.name(longest.column)
        return f"column {name} holds vectors of {longest.width:,} numbers, which the other columns would distort."
    if settings.metric == "cosine" and points.columns.dimensions == 1:
        name = points.table.name(features[0].column)
        return f"only column {name} holds numbers, and cosine keeps nothing of a single number but its sign."
    if standardize or settings.metric == "haversine" or not points.spool.count:
        return None
    vectors = _within_groups(points) / (settings.scale or 1)
    if dominant := _dominant(vectors, points.columns.spans()):
        name = points.table.name(dominant.column)
        return f"column {name} holds over {MAX_VARIANCE_SHARE:.0%} of the variance, so the others would hardly count."
    return None


def proposals(points: FilePoints) -> list[Proposal]:
    """What the user probably wants instead, likeliest first. Other columns do not help the rows that groups refuse."""
    if points.refused > MAX_SKIPPED_SHARE * points.spool.count:
        return []
    spans, vectors = points.columns.spans(), points.spool.sample(only_usable=False)
    names = {feature: points.table.handle(feature.column) for feature in spans}
    found = []
    position = [next((f for f in spans if pattern.fullmatch(loose(names[f]))), None) for pattern in _POSITION_NAMES]
    if all(position):
        found.append(Proposal("To cluster by position", [names[f] for f in position if f], haversine=True))
        spans = {feature: span for feature, span in spans.items() if feature not in position}
    lists = [f for f in spans if f.width >= EMBEDDING_LENGTH or (f.length and _without_gaps(vectors, {f: spans[f]}))]
    found += [Proposal(f"To cluster by {names[f]}", [names[f]]) for f in sorted(lists, key=lambda f: -f.width)]
    spans = {feature: span for feature, span in spans.items() if feature not in lists}
    head = next(points.spool.batches()).vectors
    measures = {f: s for f, s in spans.items() if not _is_bookkeeping(names[f], head[:, s], vectors[:, s])}
    kept = _without_gaps(vectors, measures or ({} if found else spans))
    # What stands beside an embedding describes it, as a token count does. So does one number beside any list.
    if kept and not any(feature.width >= EMBEDDING_LENGTH or len(kept) == 1 for feature in lists):
        complete = vectors[np.all([np.isfinite(vectors[:, span]).all(axis=1) for span in kept.values()], axis=0)]
        chosen = [names[feature] for feature in kept]
        found.append(Proposal(f"To cluster by {listed(chosen)}", chosen, standardize=_is_uneven(complete, kept)))
    if [proposal for proposal in found if proposal.features == list(names.values()) and not proposal.standardize]:
        return found
    return [*found, Proposal("To go on with all these columns as they are", list(names.values()))]


def _within_groups(points: FilePoints) -> Floats:
    """A sample of the points, each less the mean of its group, as no distance is taken between groups."""
    parts = points.spool.sample_parts(only_usable=True)
    vectors = np.concatenate([part.vectors for part in parts])
    if not (groups := [group for part in parts for group in part.groups]):
        return vectors
    _, rows, counts = np.unique(list(map(hash, groups)), return_inverse=True, return_counts=True)
    return np.asarray(vectors - sum_rows_by(rows, 1 / counts[rows], vectors, len(counts))[rows])


def _variances(vectors: Floats, spans: dict[Feature, slice]) -> dict[Feature, float]:
    """Of the features that vary: a constant one does no harm."""
    variances = {feature: float((deviations(vectors[:, span]) ** 2).sum()) for feature, span in spans.items()}
    return {feature: variance for feature, variance in variances.items() if variance > 0}


def _dominant(vectors: Floats, spans: dict[Feature, slice]) -> Feature | None:
    variances = _variances(vectors, spans) if len(spans) > 1 else {}
    limit = MAX_VARIANCE_SHARE * sum(variances.values())
    return next((feature for feature in variances if len(variances) > 1 and variances[feature] > limit), None)


def _is_uneven(vectors: Floats, spans: dict[Feature, slice]) -> bool:
    variances = _variances(vectors, spans).values()
    return max(variances, default=0) > 25 * min(variances, default=0)


def _is_bookkeeping(name: str, head: Floats, sample: Floats) -> bool:
    """An id, a time, a counter or a flag, judged by its name or by how it changes from row to row."""
    return bool(_LABEL_NAME.fullmatch(loose(name))) or _counts_or_stays(head) or _counts_or_stays(sample)


def _counts_or_stays(column: Floats) -> bool:
    values = column[np.isfinite(column)]
    return bool(len(values) > 2 and (values == values.round()).all() and np.isin(np.diff(values), (0, 1)).mean() > 0.9)


def _without_gaps(vectors: Floats, spans: dict[Feature, slice]) -> dict[Feature, slice]:
    """The fullest features, as many as leave enough whole rows."""
    gaps = {feature: ~np.isfinite(vectors[:, span]).all(axis=1) for feature, span in spans.items()}
    lost, kept = np.zeros(len(vectors), np.bool_), set()
    for feature in sorted(gaps, key=lambda feature: int(gaps[feature].sum())):
        if (lost | gaps[feature]).mean() <= MAX_SKIPPED_SHARE:
            lost |= gaps[feature]
            kept.add(feature)
    return {feature: span for feature, span in spans.items() if feature in kept}
