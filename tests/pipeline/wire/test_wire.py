"""Chunks, blocks and summaries."""

import msgspec
import numpy as np
import pytest

from streamproc.engine import codec
from streamproc.engine.messages import deletes
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.pipeline.wire import chunks
from streamproc.pipeline.wire.blocks import Block, to_shards, unseen_rows
from streamproc.pipeline.wire.summaries import ReportReceiver, ReportSender
from tests.pipeline.tasks.support import Wired, blobs, config_with


@pytest.mark.parametrize("size", [0, 1, chunks.PAYLOAD_BYTES, 2 * chunks.PAYLOAD_BYTES + 1])
def test_chunks_join_up_and_a_torn_message_is_skipped(size):
    message, torn = np.random.default_rng(0).bytes(size), chunks.cut(bytes(3 * chunks.PAYLOAD_BYTES))
    assembler = chunks.Assembler()
    joined = [assembler.add(chunk) for chunk in (*torn[1:], torn[0], torn[2], *chunks.cut(message))]
    assert [each for each in joined if each is not None] == [message]


def test_no_record_outgrows_the_limit_at_the_most_dimensions():
    wired = Wired(config_with(4096, metric="cosine", shards=2))
    batch = blobs(range(300), 4096)
    wired.feed(msgspec.structs.replace(batch, kept=Texts.from_bytes([b'{"text":"%b"}' % (b"x" * 4000)] * 300)))
    assert sum(len(checkpoint.labels) for checkpoint in wired.settle()) >= 300
    assert chunks.MAX_RECORD_BYTES / 2 < wired.largest_record < chunks.MAX_RECORD_BYTES


def test_repeats_are_dropped_even_within_a_packed_record():
    batch, offsets, marks = blobs(range(6)), np.array([7, 7, 7, 7, 8, 8]), {}

    def unseen(rows, generation=0):
        block = Block.of_records(batch, generation, offsets).take(np.array(rows))
        return unseen_rows(to_shards([block], "blocks", 1)[0].values[0], marks).batch.ids.to_strings()

    assert unseen([0, 1]) == ["0", "1"]
    assert unseen([0, 1, 2, 3, 4]) == ["2", "3", "4"]
    assert unseen([0, 1]) == []
    assert unseen([0], generation=1) == ["0"]
    assert unseen([5]) == []


def test_a_summary_carries_only_the_leaves_that_changed():
    shard, sender, receiver = Shard(Settings(), 64, 0), ReportSender(), ReportReceiver()

    def send():
        pieces = sender.encode(shard.report(whole=True), 0, {})
        return sum(map(len, pieces)), [receiver.add(piece) for piece in pieces][-1]

    def has_it_all():
        return codec.encode(receiver.take()[0].groups[""]) == codec.encode(shard.summary())

    shard.apply(blobs(range(5000), 64))
    shard.summary()  # a young tree's leaves are still being split, which changes them too
    whole, _ = send()
    shard.apply(blobs([1], 64))
    size, taken = send()
    assert taken and size < whole / 100
    assert has_it_all()
    shard.apply(deletes(blobs(range(0, 5000, 50), 64).ids, 64))
    assert send()[0] < whole / 4 and has_it_all()

    sender.encode(shard.report(), 0, {})  # lost on the way
    assert not send()[1] and not receiver.in_step
