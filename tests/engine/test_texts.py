"""Ids as flat arrays."""

import numpy as np
import pytest
from aiokafka.partitioner import murmur2

from streamproc.engine.texts import Texts


def test_ids_go_where_kafkas_partitioner_puts_them(rng):
    keys = [rng.bytes(length) for length in rng.integers(20, size=300)]
    assert list(Texts.from_bytes(keys).partitions(12)) == [(murmur2(key) & 0x7FFFFFFF) % 12 for key in keys]


@pytest.mark.parametrize("strings", [[], [""], ["", "", "a"], ["é", "😀", ""], ["a\0", "b"]])
def test_texts_come_back_as_given(strings):
    texts = Texts.from_strings(strings)
    assert texts.to_strings() == strings
    assert Texts.concatenate([texts, texts]).take(np.arange(len(strings))[::-1].copy()).to_strings() == strings[::-1]
