"""Which labels a shard publishes, and in what order."""

import msgspec
import numpy as np
import pytest

from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from tests.engine.streams import names


def rows(ids, kept=b"", stamp=0, source=0):
    batch = upserts(Texts.from_strings(ids), np.zeros((len(ids), 1)))
    batch.stamps[:], batch.sources[:] = stamp, source
    return msgspec.structs.replace(batch, kept=Texts.from_bytes([kept] * len(ids)))


@pytest.fixture
def shard():
    shard = Shard(Settings(), 1, 0)
    shard.apply(rows(names("p", 100), b"old", stamp=5))
    shard.adopt(Merger(Settings(), 1).merge([shard.summary()], 0).models[0])
    assert len(shard.drain(100)) == 100
    return shard


@pytest.mark.parametrize("kept", [b"new", b"longer", b""])
@pytest.mark.parametrize("restores", [0, 1, 2])
def test_a_label_is_published_again_when_only_its_kept_fields_change(shard, kept, restores):
    shard.apply(rows(["p1"], kept))
    shard.apply(rows(["p2"], b"old"))
    parts = []
    for _ in range(restores):
        parts.append(shard.checkpoint().data)
        shard = Shard.restore(Settings(), 1, 0, parts)
    changes = shard.drain(100)
    assert [(change.id, change.cluster, change.previous) for change in changes] == [("p1", 0, 0)]
    assert changes.kept.to_bytes() == [kept]
    parts.append(shard.checkpoint().data)
    assert not len(shard.drain(100)) and not len(Shard.restore(Settings(), 1, 0, parts).drain(100))


def test_an_overtaken_revision_is_counted_and_publishes_nothing(shard):
    shard.apply(rows(["p1"], b"stale", stamp=4, source=1))
    assert shard.intake.overtaken == 1 and not len(shard.drain(100))


def test_under_overload_neither_old_nor_new_labels_starve(shard):
    published = set()
    for turn in range(4):
        shard.apply(rows(names(f"{turn}-", 100)))
        backlog = shard.backlog
        published |= set(shard.drain(50).ids.to_strings())
        assert shard.backlog <= backlog - 50 and f"{turn}-99" in published
    assert published >= set(names("0-", 100))
