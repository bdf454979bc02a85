"""Seeded input that is hard to get right: moves, deletes, packed and broken records, on any partition."""

import json
import random
from typing import NamedTuple


class Sent(NamedTuple):
    partition: int
    stamp: int
    key: bytes | None
    value: bytes | None


class Traffic:
    """New points go to three blobs, which drift away in turn, so that clusters are born and die."""

    def __init__(self, seed, partitions, ids, first_stamp, step=1):
        self._random, self._partitions, self._ids = random.Random(seed), partitions, ids
        self._stamp, self._step, self._sent = first_stamp, step, 0

    def burst(self, count):
        return [record for _ in range(count) for record in self._next()]

    def _next(self):
        self._stamp += self._step
        self._sent += 1
        kind, partition = self._random.random(), self._random.randrange(self._partitions)
        key = self._name().encode()
        if kind < 0.02:
            return [Sent(partition, self._stamp, key, b'{"vector": [1, ')]
        if kind < 0.06:
            packed = [{"id": self._name(), "vector": self._vector()} for _ in range(self._random.randint(1, 30))]
            return [Sent(partition, self._stamp, None, json.dumps(packed).encode())]
        # A tie between two partitions, now and then.
        partitions = {partition, (partition + (kind < 0.12)) % self._partitions}
        return [Sent(number, self._stamp, key, self._value()) for number in sorted(partitions)]

    def _value(self):
        return None if self._random.random() < 0.2 else json.dumps({"vector": self._vector()}).encode()

    def _name(self):
        return f"p{self._random.randrange(self._ids)}"

    def _vector(self):
        blob = self._sent // self._ids + self._random.randrange(3)
        return [round(self._random.gauss(40 * blob, 1), 3), round(self._random.gauss(0, 1), 3)]
