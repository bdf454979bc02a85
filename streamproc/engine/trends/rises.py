"""Each cluster's latest counts, and how far its share of the newest of them is above its share of the others."""

from collections.abc import Sequence

import numpy as np

from streamproc.engine.trends.counts import DAY, HOUR, Counted
from streamproc.kernels.arrays import Floats, Ints, rows_of, sum_by

CHART_PERIODS = 24
NEWEST_PERIODS = 2  # as the last may have only just begun
PRIOR_POINTS = 3.0  # added to what came and to what was expected, so that one point where none was is no great rise
_ROUND_PERIODS = (1, 5, 15, 60, 300, 900, HOUR, 6 * HOUR)


def chart_period(seconds: float) -> int:
    """The shortest round period with which a chart covers so long a time; at most a day."""
    return next((period for period in _ROUND_PERIODS if period * CHART_PERIODS > seconds), DAY)


def rises(counted: Counted, first: int, clusters: Sequence[int]) -> tuple[Ints, Floats]:
    """The counts of these ascending clusters in the chart's periods from `first` on, and their rises. 1 is as usual.

    A share is of the cluster's own group.
    """
    tally, ids = counted.tally, np.array(clusters, np.int64)
    keys = np.union1d(ids, tally.labels)
    table = np.zeros((len(keys), CHART_PERIODS), np.int64)
    np.add.at(table, (np.searchsorted(keys, tally.labels), tally.steps - first), tally.counts)
    earlier, newest = table[:, :-NEWEST_PERIODS].sum(axis=1), table[:, -NEWEST_PERIODS:].sum(axis=1)
    numbers: dict[str | None, int] = {}
    groups = np.array([numbers.setdefault(counted.groups.get(key), len(numbers)) for key in keys.tolist()], np.int64)
    all_earlier, all_newest = (sum_by(groups, column.astype(np.float64))[groups] for column in (earlier, newest))
    expected = np.where(all_earlier > 0, earlier / np.maximum(1.0, all_earlier) * all_newest, newest)
    rows = rows_of(keys, ids)
    return table[rows], ((newest + PRIOR_POINTS) / (expected + PRIOR_POINTS))[rows]
