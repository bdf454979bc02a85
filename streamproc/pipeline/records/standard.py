"""A quick reader for `{"vector": […]}`, with or without a time and a group, which makes no object for any number.

It takes only what it is sure to read as the general parser would, to the last bit, and leaves the rest to that.
"""

import math

import numpy as np

from streamproc.engine.epochs import epoch_seconds
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Bytes, Floats, Ints
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.pipeline.records.layout import GROUP

_VECTOR, _TIME, _GROUP = (np.frombuffer(name, np.uint8) for name in (b'"vector"', b'"time"', b'"group"'))
_QUOTE, _BACKSLASH, _SPACE, _TILDE, _UNDERSCORE = b'"\\ ~_'
_OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY, _COLON, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _E = b"{}[]:,-+.0e"
_POWERS = np.array([float(10**power) for power in range(23)])  # all that a float64 holds exactly
_FIVES = 5 ** np.arange(len(_POWERS))
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r"))
_FULL = 10**17  # a mantissa below this has room for another digit
_UNSURE = -1  # as a position. Every step passes it on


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
        member, has_vector = _past(data, at, stop, _OPEN), False
        times[count], spans[1, count] = np.nan, 0
        while member != _UNSURE:
            at, time = _past_name(data, member, stop, _VECTOR), _past_name(data, member, stop, _TIME)
            if at != _UNSURE:
                at, has_vector = _vector(data, at, stop, vectors, count), True
            elif time != _UNSURE:
                at, times[count] = _number(data, time, stop)
            elif spans[1, count] == 0:
                group = max(_past_name(data, member, stop, field), _past_name(data, member, stop, _GROUP))
                at, spans[0, count], spans[1, count] = _plain_name(data, group, stop)
            member = _past(data, at, stop, _COMMA)
        taken[row] = has_vector and _past(data, at, stop, _CLOSE) == stop
        count += taken[row]
    return count


@inlined
def _vector(data: Bytes, at: int, stop: int, vectors: Floats, row: int) -> int:
    for axis in range(vectors.shape[1]):
        at, vectors[row, axis] = _number(data, _past(data, at, stop, _COMMA if axis else _OPEN_ARRAY), stop)
        if at == _UNSURE:
            break
    return _past(data, at, stop, _CLOSE_ARRAY)


@inlined
def _byte(data: Bytes, at: int, stop: int) -> int:
    """0, which nothing accepts, outside of the record."""
    return as_int(data[np.uint64(at)]) if 0 <= at < stop else 0


@inlined
def _past_space(data: Bytes, at: int, stop: int) -> int:
    while _IS_SPACE[_byte(data, at, stop)]:
        at += 1
    return at


@inlined
def _past(data: Bytes, at: int, stop: int, mark: int) -> int:
    at = _past_space(data, at, stop)
    return _past_space(data, at + 1, stop) if _byte(data, at, stop) == mark else _UNSURE


@inlined
def _past_name(data: Bytes, at: int, stop: int, name: Bytes) -> int:
    for place in range(len(name)):
        if at == _UNSURE or _byte(data, at + place, stop) != name[place]:
            return _UNSURE
    return _past(data, at + len(name), stop, _COLON)


@inlined
def _plain_name(data: Bytes, at: int, stop: int) -> tuple[int, int, int]:
    """The position after a natural number or an ASCII string with no escape, and its text's start and length."""
    if _byte(data, at, stop) != _QUOTE:
        end = _digits(data, at, stop, as_int(0))[0]
        return _UNSURE if end > at + 1 and _byte(data, at, stop) == _ZERO else end, at, end - at
    end = at + 1
    while _SPACE <= _byte(data, end, stop) <= _TILDE and _byte(data, end, stop) not in (_QUOTE, _BACKSLASH):
        end += 1
    # Debezium's placeholder starts with an underscore.
    is_sure = _byte(data, end, stop) == _QUOTE and _byte(data, at + 1, stop) not in (_QUOTE, _UNDERSCORE)
    return end + 1 if is_sure else _UNSURE, at + 1, end - at - 1


@inlined
def _digits(data: Bytes, at: int, stop: int, number: int) -> tuple[int, int]:
    """Append one digit or more to `number`."""
    start = at
    while _ZERO <= _byte(data, at, stop) <= _ZERO + 9:
        if number >= _FULL:
            return _UNSURE, 0
        number, at = 10 * number + _byte(data, at, stop) - _ZERO, at + 1
    return at if at > start else _UNSURE, number


@inlined
def _number(data: Bytes, at: int, stop: int) -> tuple[int, float]:
    negative = _byte(data, at, stop) == _MINUS
    start = at + negative
    at, mantissa = _digits(data, start, stop, as_int(0))
    if at > start + 1 and _byte(data, start, stop) == _ZERO:
        return _UNSURE, 0.0
    whole_end, power = at, 0
    if _byte(data, at, stop) == _POINT:
        at, mantissa = _digits(data, at + 1, stop, mantissa)
        power = whole_end + 1 - at
    if _byte(data, at, stop) | 32 == _E:
        sign = _byte(data, at + 1, stop)
        at, exponent = _digits(data, at + 1 + (sign in (_MINUS, _PLUS)), stop, as_int(0))
        power += -exponent if sign == _MINUS else exponent
    value = _rounded(mantissa, power)
    if at == _UNSURE or np.isnan(value):
        return _UNSURE, 0.0
    return at, -value if negative and (mantissa or at > whole_end) else value  # the integer -0 is 0


@inlined
def _rounded(mantissa: int, power: int) -> float:
    """The float nearest to mantissa * 10**power, or NaN where that takes more work."""
    if abs(power) >= len(_POWERS):
        return np.nan
    high, scale = float(mantissa), float(_POWERS[abs(power)])
    if mantissa <= 2**53 or power == 0:  # Clinger's fast path, which rounds once
        return high * scale if power > 0 else high / scale
    if power > 0:
        return np.nan
    # The quotient is off by a few last bits at most. Whole numbers tell by how many: both products overflow, but their
    # difference is small, and so comes out right.
    fraction, exponent = math.frexp(high / scale)
    bits, shift = as_int(fraction * 2**53), 53 - exponent + power
    last_bit = _FIVES[-power] << max(0, -shift)
    rest = as_int((np.uint64(mantissa) << np.uint64(max(0, shift))) - np.uint64(bits) * np.uint64(last_bit))
    steps, past_half = divmod(2 * rest + last_bit, 2 * last_bit)
    is_sure = past_half != 0 and 2**52 < bits + steps < 2**53
    return math.ldexp(float(bits + steps), exponent - 53) if is_sure else np.nan
