"""A quick reader for `{"vector": […]}`, with or without a time and a group, which makes no object for any number.

It takes only what it is sure to read as the general parser would, to the last bit, and leaves the rest to that.
"""

import numpy as np

from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Bytes, Floats, Ints
from streamproc.kernels.jit import step
from streamproc.pipeline.records.layout import GROUP
from streamproc.pipeline.records.scanning import UNSURE, past, past_name, read_array, read_number, read_plain_name

_VECTOR, _TIME, _GROUP = (np.frombuffer(f'"{name}"'.encode(), np.uint8) for name in ("vector", "time", GROUP))
_OPEN, _CLOSE, _COMMA = b"{},"


def read_standard(
    values: Texts, candidates: Bools, dimensions: int, group: str = GROUP
) -> tuple[Bools, Floats, Floats, Texts]:
    """Which of the candidates were read, with their vectors, their times in seconds or NaN, and their groups.

    A group is in the field `group`, or in the standard one. It is empty where there is neither.
    """
    taken, count = candidates.copy(), int(np.count_nonzero(candidates))
    vectors, times = np.empty((count, dimensions)), np.empty(count)
    spans, field = np.zeros((2, count), np.int64), np.frombuffer(f'"{group}"'.encode(), np.uint8)
    count = _read_all(values.data, values.bounds, field, taken, vectors, times, spans)
    times, groups = times[:count], Texts.gather(values.data, spans[0, :count], spans[1, :count])
    return taken, vectors[:count], times if np.isnan(times).all() else epoch_seconds(times), groups


@step
def _read_all(
    data: Bytes, bounds: Ints, field: Bytes, taken: Bools, vectors: Floats, times: Floats, spans: Ints
) -> int:
    count = 0
    for row in range(len(taken)):
        if not taken[row]:
            continue
        at, stop = bounds[row], bounds[row + 1]
        member, has_vector = past(data, at, stop, _OPEN), False
        times[count], spans[1, count] = np.nan, 0
        while member != UNSURE:
            at, time = past_name(data, member, stop, _VECTOR), past_name(data, member, stop, _TIME)
            if at != UNSURE:
                at, has_vector = read_array(data, at, stop, vectors[count]), True
            elif time != UNSURE:
                at, times[count] = read_number(data, time, stop)
            elif spans[1, count] == 0:
                group = max(past_name(data, member, stop, field), past_name(data, member, stop, _GROUP))
                at, spans[0, count], spans[1, count] = read_plain_name(data, group, stop)
            member = past(data, at, stop, _COMMA)
        taken[row] = has_vector and past(data, at, stop, _CLOSE) == stop
        count += taken[row]
    return count
