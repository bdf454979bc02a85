"""What each cluster of a table has in its columns, as terms such as `revenue high` and `plan = large`."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np
from scipy.special import ndtr

from streamproc.encoders.tables.schema import Schema
from streamproc.engine.merge import constants
from streamproc.engine.merge.keywords.ranking import Profile
from streamproc.engine.merge.keywords.words import shares
from streamproc.engine.merge.norms import Norms
from streamproc.engine.messages import CellRows
from streamproc.kernels.arrays import Int32s, sum_by, sum_rows_by

_decode = msgspec.json.Decoder(dict[str, str]).decode


def column_profiles(
    schema: Schema, leaves: CellRows, labels: Int32s, samples: Mapping[int, Sequence[str]], norms: Norms
) -> dict[int, Profile]:
    """By cluster. `samples` holds captions, each with a member's categories."""
    names = [column.name for column in schema.columns if column.kind != "category"]
    profiles = _number_profiles(names, leaves, labels, norms)
    for cluster, captions in samples.items():
        profiles[cluster] |= shares([_categories(caption) for caption in captions])
    alike = norms.of("alike terms", lambda: _alike(profiles.values()))
    return {
        cluster: {term: share for term, share in profile.items() if term not in alike}
        for cluster, profile in profiles.items()
    }


def _alike(profiles: Collection[Profile]) -> set[str]:
    """The terms that set no cluster apart."""
    spans = {term: [profile.get(term, 0.0) for profile in profiles] for term in next(iter(profiles), {})}
    return {term for term, span in spans.items() if max(span) - min(span) < constants.LEAST_CONTRAST}


def _categories(caption: str) -> list[str]:
    try:
        return [f"{name} = {category}" for name, category in _decode(caption).items()] if caption else []
    except msgspec.DecodeError:  # the caption of a very wide row is cut
        return []


def _number_profiles(names: Sequence[str], leaves: CellRows, labels: Int32s, norms: Norms) -> dict[int, Profile]:
    """The shares that are low, medium and high in each of the first inner dimensions, with each leaf as a Gaussian."""
    rows = np.flatnonzero(labels >= 0)
    if not len(rows):
        return {}
    weights, means = leaves.weights[rows], leaves.means[rows, : len(names)]
    variances = leaves.variances[rows, : len(names)]
    offsets = means - norms.of("column means", lambda: np.average(means, axis=0, weights=weights))
    spreads = norms.of("column variances", lambda: np.average(offsets**2 + variances, axis=0, weights=weights))
    bounds = constants.MEDIUM * np.sqrt(spreads)
    deviations = np.sqrt(np.maximum(variances, np.finfo(np.float64).tiny))
    low, high = ndtr((-bounds - offsets) / deviations), ndtr((offsets - bounds) / deviations)

    ids, owners = np.unique(labels[rows], return_inverse=True)
    parts = weights / sum_by(owners, weights)[owners]
    table = sum_rows_by(owners, parts, np.hstack([low, 1 - low - high, high]), len(ids))
    terms = [f"{name} {level}" for level in ("low", "medium", "high") for name in names]
    return {
        cluster: {term: share for term, share in zip(terms, row, strict=True) if share > 0}
        for cluster, row in zip(ids.tolist(), table.round(3).tolist(), strict=True)
    }
