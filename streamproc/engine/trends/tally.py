"""A sparse table of counts by time step and label."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from streamproc.kernels.arrays import Bools, Int32s, Ints, Records
from streamproc.kernels.jit import step

_LABEL_BITS = 31
_MOST_STEPS = 2**32 - 1  # either side of 1970: 136 years of seconds, or 8,000 of minutes
_GOLDEN = 0x61C8864680B583EB  # for Fibonacci hashing


class Tally(msgspec.Struct, frozen=True, eq=False):
    """One row for each step and label whose count is not 0, in that order. The caller knows how long a step is."""

    keys: Ints  # the step, above the label plus one
    counts: Records  # in the narrowest integers that hold them

    @classmethod
    def empty(cls) -> "Tally":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int16))

    @classmethod
    def of(cls, steps: Records, labels: Records, counts: Records | int = 1) -> "Tally":
        """Sum up rows that come in any order. A step that is not whole is rounded down."""
        keys, sums = _keys(steps, labels), np.full(len(steps), counts, np.int64)
        distinct = _sum_equal_keys(keys, sums, np.zeros(1 << (2 * len(keys)).bit_length(), np.int32))
        order = np.argsort(keys[:distinct])
        return cls._without_zeros(keys[order], sums[order])

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> "Tally":
        *others, largest = sorted(filter(len, tallies), key=len) or [cls.empty()]
        if not others:
            return largest
        # The rows before all the others' are only copied: a year of counts mostly grows at its end.
        untouched = int(np.searchsorted(largest.keys, min(other.keys[0] for other in others)))
        rest = cls.concatenate([largest.take(slice(untouched, None)), *others])
        order = np.argsort(rest.keys, kind="stable")  # which merges runs that are in order
        keys = rest.keys[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        summed = cls._without_zeros(keys[firsts], np.add.reduceat(rest.counts[order], firsts, dtype=np.int64))
        return cls.concatenate([largest.take(slice(untouched)), summed])

    @classmethod
    def concatenate(cls, parts: Sequence["Tally"]) -> "Tally":
        """End to end, which keeps the order only if the parts follow each other."""
        return cls(np.concatenate([part.keys for part in parts]), np.concatenate([part.counts for part in parts]))

    @classmethod
    def _without_zeros(cls, keys: Ints, counts: Ints) -> "Tally":
        most = np.abs(counts).max(initial=0)
        narrowest = next(kind for kind in (np.int16, np.int32, np.int64) if most <= np.iinfo(kind).max)
        return cls(keys[counts != 0], counts[counts != 0].astype(narrowest))

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Tally":
        return Tally(self.keys, -self.counts)

    @property
    def steps(self) -> Ints:
        return self.keys >> _LABEL_BITS

    @property
    def labels(self) -> Ints:
        return (self.keys & (1 << _LABEL_BITS) - 1) - 1

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.counts.nbytes

    def take(self, rows: Bools | slice) -> "Tally":
        return Tally(self.keys[rows], self.counts[rows])

    def first_row_from(self, step: int) -> int:
        return int(np.searchsorted(self.keys, max(step, -_MOST_STEPS - 1) << _LABEL_BITS))

    def relabelled(self, new_labels: Mapping[int, int]) -> "Tally":
        """The same counts under other labels. One that is not listed stays."""
        old, places = np.unique(self.labels, return_inverse=True)
        new = np.array([new_labels.get(label, label) for label in old.tolist()], np.int64)
        return self if (new == old).all() else Tally.of(self.steps, new[places], self.counts)


class Tallies(msgspec.Struct, frozen=True, eq=False):
    """A tally for each of several groups, end to end, so that thousands of small ones are summed at once."""

    names: list[str]
    bounds: Ints  # of each one's rows
    rows: Tally

    @classmethod
    def empty(cls) -> "Tallies":
        return cls([], np.zeros(1, np.int64), Tally.empty())

    @classmethod
    def single(cls, name: str, tally: Tally) -> "Tallies":
        return cls([name], np.array([0, len(tally)]), tally)

    @classmethod
    def of(cls, names: list[str], groups: Ints, steps: Records, labels: Records, counts: Records) -> "Tallies":
        """Like `Tally.of`. `groups` are places in `names`."""
        if len(names) == 1:
            return cls.single(names[0], Tally.of(steps, labels, counts))
        return cls._summed(names, groups, Tally(_keys(steps, labels), counts))

    @classmethod
    def total(cls, parts: Sequence["Tallies"]) -> "Tallies":
        parts = [part for part in parts if len(part.rows)]
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        numbers: dict[str, int] = {}
        places = [[numbers.setdefault(name, len(numbers)) for name in part.names] for part in parts]
        if len(numbers) == 1:
            return cls.single(parts[0].names[0], Tally.total([part.rows for part in parts]))
        groups = np.concatenate([np.repeat(own, np.diff(part.bounds)) for own, part in zip(places, parts, strict=True)])
        return cls._summed(list(numbers), groups, Tally.concatenate([part.rows for part in parts]))

    @classmethod
    def _summed(cls, names: list[str], groups: Ints, rows: Tally) -> "Tallies":
        order = np.lexsort((rows.keys, groups))
        keys, groups = rows.keys[order], groups[order]
        firsts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (groups[1:] != groups[:-1])))
        sums = np.add.reduceat(rows.counts[order], firsts, dtype=np.int64)
        bounds = np.searchsorted(groups[firsts][sums != 0], np.arange(len(names) + 1))
        return cls(names, bounds, Tally._without_zeros(keys[firsts], sums))

    def items(self) -> Iterator[tuple[str, Tally]]:
        """Copies, so that a small one does not keep all the rows alive."""
        keys, counts, bounds = self.rows.keys, self.rows.counts, self.bounds.tolist()
        for name, start, stop in zip(self.names, bounds, bounds[1:], strict=False):
            yield name, Tally(keys[start:stop].copy(), counts[start:stop].copy())

    def without(self, names: Collection[str]) -> "Tallies":
        stays, sizes = np.array([name not in names for name in self.names], np.bool_), np.diff(self.bounds)
        left = [name for name in self.names if name not in names]
        return Tallies(left, np.append(0, np.cumsum(sizes[stays])), self.rows.take(np.repeat(stays, sizes)))


def _keys(steps: Records, labels: Records) -> Ints:
    whole = np.floor(np.clip(steps, -_MOST_STEPS, _MOST_STEPS)).astype(np.int64)
    return np.asarray(whole << _LABEL_BITS | labels + 1)


@step
def _sum_equal_keys(keys: Ints, counts: Ints, table: Int32s) -> int:
    """Move each distinct key, with its sum, to the front. `table` is zeros, and its length a power of two."""
    distinct, mask = 0, len(table) - 1
    for row in range(len(keys)):
        key = keys[row]
        place = (key ^ key >> _LABEL_BITS << 11) * _GOLDEN >> 32 & mask
        while table[place] != 0 and keys[table[place] - 1] != key:
            place = (place + 1) & mask
        if table[place] == 0:
            keys[distinct], counts[distinct] = key, counts[row]
            distinct += 1
            table[place] = distinct
        else:
            counts[table[place] - 1] += counts[row]
    return distinct
