"""The window's clock: the newest event time that a quorum of ids bears out.

The witnesses are the ids that were written last, each with its one latest time, capped by when it was received. From
the time that a quorum of them has reached, the clock goes on to the newest time that is in step with the stream.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamproc.engine.id_index import hash_id
from streamproc.engine.messages import StreamTime, Witnesses
from streamproc.engine.texts import Texts
from streamproc.methods.arrays import Bytes, Floats, Int32s, Ints, kernel

SEATS = 512  # witnesses, over all shards
BENCH = 16  # seats in a bucket; an id's hash picks the bucket, whose oldest witness then leaves
QUORUM_SHARE = 8  # a full quorum is one in so many seats
LEAST_QUORUM = 16
SLACK = 1 / 8  # of the window: so far ahead of the quorum is in step, however dense the stream is
MARGIN = 3  # times the recent pace and gaps that are still in step
HEARING_EVERY = 512  # records; or sooner, after LEAST_QUORUM that are out of step

NOW, LIMIT, STRIDE, DUE = range(4)  # places in `dial`


class Clock(msgspec.Struct, eq=False):
    """One shard's clock. It is stored whole and takes records one by one, so restoring and batching do not show."""

    window: float
    alone: bool  # there is no other shard
    ids: Int32s  # hashes
    witnesses: Witnesses
    oldest: Bytes  # each bucket's next seat to be given away
    dial: Floats
    told: float = -np.inf  # what the witnesses of all shards said last
    suspects: int = 0  # rows that have come since, and are too old if that still holds

    @classmethod
    def start(cls, window: float, shards: int) -> "Clock":
        seats = BENCH * max(4, SEATS // BENCH // shards)
        witnesses = Witnesses(np.full(seats, -np.inf), np.full(seats, -np.inf))
        ids, oldest = np.full(seats, -1, np.int32), np.zeros(seats // BENCH, np.uint8)
        return cls(window, shards == 1, ids, witnesses, oldest, np.array([-np.inf, -np.inf, 0.0, 0.0]))

    @property
    def own(self) -> float:
        """What the shard can tell by itself. With only some of the ids, that is no more than a full quorum says."""
        likely = stream_times([self.witnesses], self.window)[0].likely if self.alone else -np.inf
        return max(float(self.dial[NOW]), likely)

    def testimony(self) -> Witnesses:
        return Witnesses(self.witnesses.times.copy(), self.witnesses.received.copy(), float(self.dial[NOW]))

    def resize(self, window: float) -> None:
        if window != self.window:
            self.window, self.dial[LIMIT] = window, -np.inf

    def follow(self, time: StreamTime) -> None:
        self.dial[NOW] = max(self.dial[NOW], time.certain)
        # Witnesses who came after the hearing may overturn it.
        self.told = time.likely if time.seated == self.witnesses.seated and not self.alone else -np.inf

    def watch(self, ids: Texts, rows: Ints, times: Floats, stamps: Ints) -> None:
        """Take these rows' upserts, in order of arrival."""
        received = np.where(stamps[rows] > 0, stamps[rows] / 1000, np.inf)
        seats = self.ids, self.witnesses.times, self.witnesses.received, self.oldest
        _watch(*seats, self.dial, self.window, ids.data, ids.bounds, rows, np.minimum(times[rows], received), received)


def stream_times(shards: Sequence[Witnesses | None], window: float | None) -> list[StreamTime]:
    """What the witnesses of all shards say together, for each shard."""
    heard = [witnesses for witnesses in shards if witnesses is not None]
    if window is None or not heard:
        return [StreamTime()] * len(shards)
    times, received = np.concatenate([each.times for each in heard]), np.concatenate([each.received for each in heard])
    likely, _, _, is_certain = _hear(times, received, float(window))
    certain = max(likely if is_certain else -np.inf, *(each.certain for each in heard))
    return [StreamTime(certain, likely, each.seated if each else 0) for each in shards]


@kernel
def _hear(times: Floats, received: Floats, window: float) -> tuple[float, float, float, bool]:
    """The time that is borne out, how far and by what steps it may go on, and whether enough seats are taken."""
    ranked = np.sort(times)
    seated = recent = 0
    since = received.max() - window
    for seat in range(len(times)):
        seated += int(times[seat] > -np.inf)
        recent += int(times[seat] > -np.inf and received[seat] >= since)
    if not seated:
        return -np.inf, -np.inf, 0.0, False
    # Ids that have been silent for a whole window raise no quorum, or a trickle could not follow a burst.
    full = max(LEAST_QUORUM, len(times) // QUORUM_SHARE)
    quorum = min(seated // 2 + 1, full, max(LEAST_QUORUM, recent // 2 + 1))
    place, gaps = len(times) - quorum, min(quorum, seated - quorum)

    # The witnesses just behind the quorum show the stream's pace. Their widest gap may be a pause, and counts for less.
    widest = second = 0.0
    for behind in range(place - gaps, place):
        gap = ranked[behind + 1] - ranked[behind]
        widest, second = max(widest, gap), max(second, min(widest, gap))
    usual = max(second, min(widest, window / 2))
    span = ranked[place] - ranked[place - gaps] - widest + usual
    limit = ranked[place] + max(SLACK * window, MARGIN * span * quorum / max(1, gaps))
    stride = max(SLACK * window, MARGIN * usual)
    while place + 1 < len(times) and ranked[place + 1] <= min(limit, ranked[place] + stride):
        place += 1
    return ranked[place], limit, stride, seated >= 2 * full


@kernel
def _watch(
    seat_ids: Int32s,
    seat_times: Floats,
    seat_received: Floats,
    oldest: Bytes,
    dial: Floats,
    window: float,
    ids: Bytes,
    bounds: Ints,
    rows: Ints,
    times: Floats,
    received: Floats,
) -> None:
    for at in range(len(rows)):
        time = times[at]
        if time < dial[NOW] - window:
            continue
        hashed = hash_id(ids, bounds[rows[at]], bounds[rows[at] + 1])
        bucket, seat = hashed * len(oldest) >> 31, -1
        for taken in range(bucket * BENCH, (bucket + 1) * BENCH):
            if seat_ids[taken] == hashed:
                seat = taken
        if seat < 0:
            seat = bucket * BENCH + oldest[bucket]
            oldest[bucket] = (oldest[bucket] + 1) % BENCH
        seat_ids[seat], seat_times[seat], seat_received[seat] = hashed, time, received[at]

        if time <= max(dial[NOW], min(dial[LIMIT], dial[NOW] + dial[STRIDE])):
            dial[NOW] = max(dial[NOW], time)
            dial[DUE] += 1
        else:
            dial[DUE] += HEARING_EVERY // LEAST_QUORUM
        if dial[DUE] >= HEARING_EVERY:
            dial[DUE] = 0
            likely, limit, stride, is_certain = _hear(seat_times, seat_received, window)
            if is_certain:
                dial[NOW], dial[LIMIT], dial[STRIDE] = max(dial[NOW], likely), limit, stride
