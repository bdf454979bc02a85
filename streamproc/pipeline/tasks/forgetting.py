"""When a shard may forget a delete, which it remembers so that an overtaken insert cannot undo it."""

from streamproc.engine.messages import Batch

END_OF_TIME = 2**62


class Forgetting:
    """One sweep at a time: `open`, then look at how far the input is routed, then `schedule`."""

    def __init__(self) -> None:
        self._spared = END_OF_TIME  # the lowest timestamp of the deletes that came after `open`
        self._scheduled: tuple[int, int] | None = None

    def note(self, batch: Batch) -> None:
        self._spared = int(batch.stamps[batch.deleted].min(initial=self._spared))

    def open(self) -> bool:
        """Begin a sweep, unless one is under way."""
        if self._scheduled is None:
            self._spared = END_OF_TIME
        return self._scheduled is None

    def schedule(self, stamp: int, block: int) -> None:
        """Since `open`, each input partition was seen routed past `stamp` or to its end, into blocks below `block`."""
        self._scheduled = stamp, block

    def due(self, next_block: int) -> int | None:
        """The timestamp up to which deletes can be forgotten now, if a sweep is complete."""
        if self._scheduled is None or next_block < self._scheduled[1]:
            return None
        # A later delete may have overtaken records that were written after the input was looked at.
        stamp, self._scheduled = min(self._scheduled[0], self._spared - 1), None
        return stamp
