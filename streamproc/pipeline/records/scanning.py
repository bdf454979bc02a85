"""Steps that read JSON's marks, names and numbers inside kernels, and make no objects.

Each takes a position in a record that ends at `stop`, and returns the position past what it read. They accept only what
they are sure to read as the general parser would, to the last bit.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from streamproc.kernels.arrays import Bytes, Floats
from streamproc.kernels.jit import as_int, inlined, step
from streamproc.kernels.words import high_product, leading_zeros, load_word, trailing_zeros

UNSURE = -1  # as a position. Every step passes it on

_OPEN_ARRAY, _CLOSE_ARRAY, _COLON, _COMMA, _MINUS, _PLUS, _POINT, _SPACE, _ZERO, _E = b"[]:,-+. 0e"
_QUOTE, _BACKSLASH, _TILDE, _UNDERSCORE = b'"\\~_'
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r"))
_WORD_BYTES = 8
_TENS = 10 ** np.arange(_WORD_BYTES + 1)
_ROOM = 10**18 // _TENS  # a mantissa below one of these has room for that many more digits
_MOST_POWER = 280  # within it, no mantissa gives a float that is subnormal or infinite

_word: Any = np.uint64


def _powers_of_ten() -> tuple[Any, Any]:
    """Each power's leading 128 bits as two words, and the power of two that its first bit stands for."""
    words, exponents = [], []
    for power in range(-_MOST_POWER, _MOST_POWER + 1):
        length = (10 ** abs(power)).bit_length()
        exponents.append(length - 1 if power >= 0 else -length)
        words.append(divmod(int(Fraction(10) ** power * Fraction(2) ** (127 - exponents[-1])), 1 << 64))
    return np.array(words, np.uint64), np.array(exponents)


_POWER_WORDS, _POWER_EXPONENTS = _powers_of_ten()


@inlined
def past(data: Bytes, at: int, stop: int, mark: int) -> int:
    """Past one mark, and the space around it."""
    at = _past_space(data, at, stop)
    return _past_space(data, at + 1, stop) if _byte(data, at, stop) == mark else UNSURE


@inlined
def past_name(data: Bytes, at: int, stop: int, name: Bytes) -> int:
    """Past a field's name, which is given with its quotes, and the colon."""
    for place in range(len(name)):
        if at == UNSURE or _byte(data, at + place, stop) != name[place]:
            return UNSURE
    return past(data, at + len(name), stop, _COLON)


@step
def read_array(data: Bytes, at: int, stop: int, vector: Floats) -> int:
    """Fill `vector` from an array of exactly that many numbers."""
    at = past(data, at, stop, _OPEN_ARRAY)
    for axis in range(len(vector)):
        if axis:
            at = past(data, at, stop, _COMMA)
        at, vector[axis] = read_number(data, at, stop)
        if at == UNSURE:
            break
    return past(data, at, stop, _CLOSE_ARRAY)


@inlined
def read_number(data: Bytes, at: int, stop: int) -> tuple[int, float]:
    negative = _byte(data, at, stop) == _MINUS
    start = at + negative
    at, mantissa = _digits(data, start, stop)
    if at > start + 1 and _byte(data, start, stop) == _ZERO:
        return UNSURE, 0.0
    whole_end, power = at, 0
    if _byte(data, at, stop) == _POINT:
        at, mantissa = _decimals(data, at + 1, stop, mantissa)
        power = whole_end + 1 - at
    if _byte(data, at, stop) | 32 == _E:
        sign = _byte(data, at + 1, stop)
        at, exponent = _digits(data, at + 1 + (sign in (_MINUS, _PLUS)), stop)
        power += -exponent if sign == _MINUS else exponent
    if mantissa == 0:
        return at, -0.0 if negative and at > whole_end else 0.0  # the integer -0 is 0
    bits = _nearest_float(mantissa, power)
    if bits == UNSURE:
        return UNSURE, 0.0
    return at, np.int64(bits | as_int(negative) << 63).view(np.float64)


@inlined
def read_plain_name(data: Bytes, at: int, stop: int) -> tuple[int, int, int]:
    """The position after a natural number or an ASCII string with no escape, and its text's start and length."""
    if _byte(data, at, stop) != _QUOTE:
        end = _digits(data, at, stop)[0]
        return UNSURE if end > at + 1 and _byte(data, at, stop) == _ZERO else end, at, end - at
    end = at + 1
    while _SPACE <= _byte(data, end, stop) <= _TILDE and _byte(data, end, stop) not in (_QUOTE, _BACKSLASH):
        end += 1
    # Debezium's placeholder starts with an underscore.
    is_sure = _byte(data, end, stop) == _QUOTE and _byte(data, at + 1, stop) not in (_QUOTE, _UNDERSCORE)
    return end + 1 if is_sure else UNSURE, at + 1, end - at - 1


@inlined
def _byte(data: Bytes, at: int, stop: int) -> int:
    """0, which nothing accepts, outside of the record."""
    return as_int(data[_word(at)]) if _word(at) < _word(stop) else 0


@inlined
def _past_space(data: Bytes, at: int, stop: int) -> int:
    while _byte(data, at, stop) <= _SPACE and _IS_SPACE[_byte(data, at, stop)]:
        at += 1
    return at


@inlined
def _digits(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A whole number of one digit or more."""
    start, number = at, 0
    while _ZERO <= _byte(data, at, stop) <= _ZERO + 9:
        if number >= _ROOM[1]:
            return UNSURE, 0
        number, at = 10 * number + _byte(data, at, stop) - _ZERO, at + 1
    return at if at > start else UNSURE, number


@inlined
def _decimals(data: Bytes, at: int, stop: int, number: int) -> tuple[int, int]:
    """Append one digit or more to `number`, eight at a time. A loop over bytes would mispredict each number's end."""
    start = at
    while True:
        digits = _next_word(data, at, stop) ^ _word(0x3030303030303030)
        others = (digits + _word(0x7676767676767676) | digits) & _word(0x8080808080808080)
        if others:
            break
        if number >= _ROOM[_WORD_BYTES]:
            return UNSURE, 0
        number, at = number * _TENS[_WORD_BYTES] + _value_of(digits), at + _WORD_BYTES
    count = trailing_zeros(others) >> 3
    if number >= _ROOM[count] or at + count == start:
        return UNSURE, 0
    # In two shifts, as one of 64 bits is undefined.
    return at + count, number * _TENS[count] + _value_of(digits << _word(56 - 8 * count) << _word(8))


@inlined
def _next_word(data: Bytes, at: int, stop: int) -> Any:
    """Eight bytes, the first lowest, with zeros beyond the record."""
    if at + _WORD_BYTES <= stop:
        return load_word(data, at)
    word = _word(0)
    for place in range(stop - at):
        word |= _word(data[at + place]) << _word(8 * place)
    return word


@inlined
def _value_of(digits: Any) -> int:
    """The number whose digits are a word's bytes. Neighbours are joined into twos, fours and then one."""
    twos = digits * _word(10 << 8 | 1) >> _word(8) & _word(0x00FF00FF00FF00FF)
    fours = twos * _word(100 << 16 | 1) >> _word(16) & _word(0x0000FFFF0000FFFF)
    return as_int(fours * _word(10_000 << 32 | 1) >> _word(32))


@inlined
def _nearest_float(mantissa: int, power: int) -> int:
    """The bits of the float nearest to mantissa * 10**power, or UNSURE, by Eisel and Lemire's method.

    The leading 128 bits of the product come out under two units short, which matters only next to a tie.
    """
    if abs(power) > _MOST_POWER:
        return UNSURE
    row, zeros = _word(power + _MOST_POWER), leading_zeros(_word(mantissa))
    full = _word(mantissa) << _word(zeros)
    carried = high_product(full, _POWER_WORDS[row, 1])
    low = full * _POWER_WORDS[row, 0] + carried
    high = high_product(full, _POWER_WORDS[row, 0]) + _word(low < carried)
    top = high >> _word(63)
    half = _word(1 << 9) << top  # of the last of the 53 bits that stay
    if low + _word(2) <= _word(2) and (high + _word(low != 0)) & (half + half - _word(1)) == half:
        return UNSURE
    rounded = as_int((high >> _word(9) + top) + _word(1) >> _word(1))
    # The leading bit, and any carry from rounding, add to the exponent.
    return as_int((_POWER_EXPONENTS[row] + 63 - zeros + as_int(top) + 1022 << 52) + rounded)
