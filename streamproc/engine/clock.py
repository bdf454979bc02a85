"""The window's clock: the newest event time that a quorum of ids bears out.

It samples the ids that were written last, each with its one latest time, capped by when it was received. From the
time that a quorum of them has reached, the clock goes on to the newest time that is in step with the stream.
"""

from collections.abc import Sequence
from time import time as wall_time

import msgspec
import numpy as np

from streamproc.engine.messages import StreamTime, TimeSample
from streamproc.engine.texts import Texts, hash_id
from streamproc.kernels.arrays import Bytes, Floats, Int32s, Ints
from streamproc.kernels.jit import kernel

SAMPLE_SIZE = 512  # ids, over all shards
BUCKET_SIZE = 16  # an id's hash picks a bucket of the sample, whose oldest id then leaves
QUORUM_SHARE = 8  # a full quorum is one in so many of the sample
LEAST_QUORUM = 16
SLACK = 1 / 8  # of the window: so far ahead of the quorum is in step, however dense the stream is
MARGIN = 3  # times the recent pace and gaps that are still in step
ESTIMATE_EVERY = 512  # records; or sooner, after LEAST_QUORUM that are out of step

NOW, LIMIT, STRIDE, DUE = range(4)  # places in `state`


class Clock(msgspec.Struct, eq=False):
    """One shard's clock. It is stored whole and takes records one by one, so restoring and batching do not show."""

    window: float
    alone: bool  # there is no other shard
    ids: Int32s  # hashes
    time_sample: TimeSample
    oldest: Bytes  # each bucket's next entry to be replaced
    state: Floats
    told: float = -np.inf  # what the samples of all shards said last
    maybe_late: int = 0  # rows that have come since, and are too old if that still holds

    @classmethod
    def start(cls, window: float, shards: int) -> "Clock":
        entries = BUCKET_SIZE * max(4, SAMPLE_SIZE // BUCKET_SIZE // shards)
        time_sample = TimeSample(np.full(entries, -np.inf), np.full(entries, -np.inf))
        ids, oldest = np.full(entries, -1, np.int32), np.zeros(entries // BUCKET_SIZE, np.uint8)
        return cls(window, shards == 1, ids, time_sample, oldest, np.array([-np.inf, -np.inf, 0.0, 0.0]))

    @property
    def own(self) -> float:
        """What the shard can tell by itself. With only some of the ids, that is no more than a full quorum says."""
        likely = stream_times([self.time_sample], self.window)[0].likely if self.alone else -np.inf
        return max(float(self.state[NOW]), likely)

    def sample_copy(self) -> TimeSample:
        return TimeSample(self.time_sample.times.copy(), self.time_sample.received.copy(), float(self.state[NOW]))

    def resize(self, window: float) -> None:
        if window != self.window:
            self.window, self.state[LIMIT] = window, -np.inf

    def follow(self, time: StreamTime) -> None:
        self.state[NOW] = max(self.state[NOW], time.certain)
        # Ids that were sampled after the estimate may overturn it.
        self.told = time.likely if time.sampled == self.time_sample.sampled and not self.alone else -np.inf

    def watch(self, ids: Texts, rows: Ints, times: Floats, stamps: Ints) -> None:
        """Take these rows' upserts, in order of arrival."""
        # A producer sets a record's Kafka timestamp by its own clock, but nothing was received later than now.
        received = np.where(stamps[rows] > 0, np.minimum(stamps[rows] / 1000, wall_time()), np.inf)
        entries = self.ids, self.time_sample.times, self.time_sample.received, self.oldest
        _watch(
            *entries, self.state, self.window, ids.data, ids.bounds, rows, np.minimum(times[rows], received), received
        )


def stream_times(shards: Sequence[TimeSample | None], window: float | None) -> list[StreamTime]:
    """What the samples of all shards say together, for each shard."""
    samples = [time_sample for time_sample in shards if time_sample is not None]
    if window is None or not samples:
        return [StreamTime()] * len(shards)
    times, received = (
        np.concatenate([each.times for each in samples]),
        np.concatenate([each.received for each in samples]),
    )
    likely, _, _, is_certain = _estimate(times, received, float(window))
    certain = max(likely if is_certain else -np.inf, *(each.certain for each in samples))
    return [StreamTime(certain, likely, each.sampled if each else 0) for each in shards]


@kernel
def _estimate(times: Floats, received: Floats, window: float) -> tuple[float, float, float, bool]:
    """The time that is borne out, how far and by what steps it may go on, and whether the sample is large enough."""
    ranked = np.sort(times)
    sampled = recent = 0
    since = received.max() - window
    for entry in range(len(times)):
        sampled += int(times[entry] > -np.inf)
        recent += int(times[entry] > -np.inf and received[entry] >= since)
    if not sampled:
        return -np.inf, -np.inf, 0.0, False
    # Ids that have been silent for a whole window raise no quorum, or a trickle could not follow a burst.
    full = max(LEAST_QUORUM, len(times) // QUORUM_SHARE)
    quorum = min(sampled // 2 + 1, full, max(LEAST_QUORUM, recent // 2 + 1))
    place, gaps = len(times) - quorum, min(quorum, sampled - quorum)

    # The ids just behind the quorum show the stream's pace. Their widest gap may be a pause, and counts for less.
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
    return ranked[place], limit, stride, sampled >= 2 * full


@kernel
def _watch(
    sample_ids: Int32s,
    sample_times: Floats,
    sample_received: Floats,
    oldest: Bytes,
    state: Floats,
    window: float,
    ids: Bytes,
    bounds: Ints,
    rows: Ints,
    times: Floats,
    received: Floats,
) -> None:
    for at in range(len(rows)):
        time = times[at]
        if time < state[NOW] - window:
            continue
        hashed = hash_id(ids, bounds[rows[at]], bounds[rows[at] + 1])
        bucket, entry = hashed * len(oldest) >> 31, -1
        for taken in range(bucket * BUCKET_SIZE, (bucket + 1) * BUCKET_SIZE):
            if sample_ids[taken] == hashed:
                entry = taken
        if entry < 0:
            entry = bucket * BUCKET_SIZE + oldest[bucket]
            # One partition's old backlog must not push out what another received long after it.
            if sample_times[entry] > -np.inf and received[at] < sample_received[entry] - window < np.inf:
                continue
            oldest[bucket] = (oldest[bucket] + 1) % BUCKET_SIZE
        sample_ids[entry], sample_times[entry], sample_received[entry] = hashed, time, received[at]

        if time <= max(state[NOW], min(state[LIMIT], state[NOW] + state[STRIDE])):
            state[NOW] = max(state[NOW], time)
            state[DUE] += 1
        else:
            state[DUE] += ESTIMATE_EVERY // LEAST_QUORUM
        if state[DUE] >= ESTIMATE_EVERY:
            state[DUE] = 0
            likely, limit, stride, is_certain = _estimate(sample_times, sample_received, window)
            if is_certain:
                state[NOW], state[LIMIT], state[STRIDE] = max(state[NOW], likely), limit, stride
