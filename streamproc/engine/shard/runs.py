"""Arrays in which each group has a run of rows, so that one kernel can serve any number of groups."""

import numpy as np

from streamproc.engine.shard.pages import reserve
from streamproc.kernels.arrays import Ints, Records


class Runs:
    """Rows outside the runs are zeros, as are those that a run gains. Growing or freeing may replace the columns."""

    def __init__(self, *columns: Records) -> None:
        self.columns = columns
        self.starts, self.sizes = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._end = 0

    def cover(self, groups: int) -> None:
        """Give empty runs to the groups below this number that have none."""
        if (more := groups - len(self.sizes)) > 0:
            self.starts, self.sizes = np.pad(self.starts, (0, more)), np.pad(self.sizes, (0, more))

    def places(self, groups: Ints) -> Ints:
        """The rows of these groups, one run after another."""
        return spans(self.starts[groups], self.sizes[groups])

    def grow(self, groups: Ints, sizes: Ints) -> None:
        is_last = len(groups) == 1 and self.starts[groups[0]] + self.sizes[groups[0]] == self._end
        if is_last and (end := int(self.starts[groups[0]] + sizes[0])) <= len(self.columns[0]):
            self.sizes[groups], self._end = sizes, end
            return
        if self._end + sizes.sum() > len(self.columns[0]):
            wanted = self.sizes.copy()
            wanted[groups] = sizes
            self._lay_out(wanted)
            return
        starts = self._end + np.cumsum(sizes) - sizes
        old, new = self.places(groups), spans(starts, self.sizes[groups])
        for column in self.columns:
            column[new], column[old] = column[old], 0
        self.starts[groups], self.sizes[groups] = starts, sizes
        self._end += int(sizes.sum())

    def free(self, groups: Ints) -> None:
        places = self.places(groups)
        for column in self.columns:
            column[places] = 0
        self.sizes[groups] = 0
        if 2 * self.sizes.sum() < self._end:
            self._lay_out(self.sizes)

    def _lay_out(self, sizes: Ints) -> None:
        """Close the gaps. The room left over, which takes no memory until it is used, lets runs move and grow."""
        starts, end = np.cumsum(sizes) - sizes, int(sizes.sum())
        old, new = spans(self.starts, self.sizes), spans(starts, self.sizes)
        columns = [reserve((3 * end, *each.shape[1:]), each.dtype) for each in self.columns]
        for column, before in zip(columns, self.columns, strict=True):
            column[new] = before[old]
        self.columns, self.starts, self.sizes, self._end = tuple(columns), starts, sizes, end


def spans(starts: Ints, sizes: Ints) -> Ints:
    """The ranges of these sizes from these starts, end to end."""
    return np.asarray(np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum()))
