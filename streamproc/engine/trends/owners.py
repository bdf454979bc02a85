"""Whose counts a table of all groups holds. A cluster id is of one group, but each group has outliers of its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamproc.engine.messages import NO_LABEL, OUTLIER
from streamproc.engine.trends.tally import Tally
from streamproc.kernels.arrays import Records

FIRST_OUTLIER_KEY = 2**30  # above every cluster id


class Owners:
    """Gives each label a key to count it by: a cluster's is its id, and a group's outliers get the next free one.

    The group "" is not listed, and its outliers keep their label.
    """

    def __init__(self) -> None:
        self.groups: dict[int, str] = {}  # by key
        self._outlier_keys: dict[str, int] = {}

    def copy(self) -> "Owners":
        other = Owners()
        other.groups, other._outlier_keys = dict(self.groups), dict(self._outlier_keys)
        return other

    def keys(self, labels: Records, groups: Records, names: Sequence[str]) -> Records:
        """Of points with these labels. `groups` are places in `names`. NO_LABEL stays."""
        if len(names) == 1 and not names[0]:
            return labels
        # A cluster's id tells its group, so each row is known by one number.
        marks = np.where(labels == OUTLIER, NO_LABEL - 1 - groups.astype(np.int32), labels)
        _, firsts, places = np.unique(marks, return_index=True, return_inverse=True)
        pairs = zip(labels[firsts].tolist(), groups[firsts].tolist(), strict=True)
        return np.array([self._key(label, names[group]) for label, group in pairs], np.int32)[places]

    def adopt(self, tally: Tally, groups: Mapping[int, str]) -> Tally:
        """Another's table, whose keys are of these groups, under the keys of this one."""
        keys = {key: self._key(label_of(key), group) for key, group in groups.items()}
        return tally.relabelled(keys) if any(old != new for old, new in keys.items()) else tally

    def of(self, *tallies: Tally) -> dict[int, str]:
        """The groups of the keys in these tables."""
        keys = np.unique(np.concatenate([tally.labels for tally in tallies])).tolist() if self.groups else []
        return {key: self.groups[key] for key in keys if key in self.groups}

    def _key(self, label: int, group: str) -> int:
        if not group or label == NO_LABEL:
            return label
        if label == OUTLIER:
            label = self._outlier_keys.setdefault(group, FIRST_OUTLIER_KEY + len(self._outlier_keys))
        self.groups[label] = group
        return label


def label_of(key: int) -> int:
    return OUTLIER if key >= FIRST_OUTLIER_KEY else key
