"""When a shard's next summary is due."""

import math
from dataclasses import dataclass

_CHUNKS_AN_INTERVAL = 8  # a larger summary is followed by a longer wait
_CELLS_AN_INTERVAL = 40_000  # and so is one of more cells, as making it visits them all
_BACKLOG_INTERVALS = 10
_RENEWED_SHARE = 0.1  # of the points. Clusters that move much further between two merges can lose their ids


@dataclass(frozen=True)
class Pace:
    """As of the last summary. The default is due at once."""

    sent_at: float = -math.inf
    chunks: int = 0
    points: int = 0
    rows: int = 0  # ever applied
    cells: int = 0

    def is_due(self, now: float, interval: float) -> bool:
        """An empty summary holds nothing up, as labels wait for the first model."""
        intervals = max(1, self.chunks / _CHUNKS_AN_INTERVAL, self.cells / _CELLS_AN_INTERVAL)
        return not self.points or now >= self.sent_at + interval * intervals

    def can_wait(self, now: float, interval: float, points: int, rows: int) -> bool:
        """Whether a shard with a backlog should get on with it, as the next points would soon outdate a model."""
        renewed = (rows - self.rows) - (points - self.points)  # by rows that moved, deleted or displaced a point
        return now < self.sent_at + _BACKLOG_INTERVALS * interval and renewed < _RENEWED_SHARE * self.points
