"""What one part of a shard's stored state holds."""

import msgspec
import numpy as np

from streamproc.engine.clock import Clock
from streamproc.engine.messages import UNGROUPED, Intake
from streamproc.engine.shard.checkpoint import PartRows, PartSeries
from streamproc.engine.shard.chronicle import ChroniclePart
from streamproc.engine.shard.groups import GROUP_COLUMNS, GroupRows
from streamproc.engine.shard.pins import PinsPart
from streamproc.kernels.arrays import Ints


class Counters(msgspec.Struct):
    """Of all groups together."""

    revision: int = 0
    model: int = 0
    published_changes: int = 0
    intake: Intake = Intake()
    newest: float = -np.inf  # event time, in the whole stream
    floor: int = 0  # above the revisions and uids of all forgotten groups, of which the merge may still know


class Stored(msgspec.Struct, eq=False):
    counters: Counters
    progress: PartSeries
    rows: PartRows
    window_clock: Clock | None = None  # format 1's `clock`, a bare number that a stray could drag, is passed over
    restated: Ints | None = None  # None in format 1
    chronicle: ChroniclePart | None = None  # None before format 3
    group_pins: dict[str, PinsPart] = {}  # those that differ from the parts before
    next_uid: int = 0  # this and the next two are of a part that is older than groups
    arrivals: int = 0
    pins: PinsPart | None = None

    def __post_init__(self) -> None:
        if self.rows.groups is None:
            counters = msgspec.structs.asdict(self.counters)
            values = counters | msgspec.structs.asdict(self.counters.intake) | {"arrivals": self.arrivals}
            columns = {name: np.array([values[name]]) for name in GROUP_COLUMNS}
            self.rows.groups = GroupRows(np.zeros(1, np.int64), [UNGROUPED], np.array([self.next_uid]), columns)
            self.group_pins = {UNGROUPED: self.pins} if self.pins else {}
