"""Debezium's placeholder for a large value that an update left alone, from the record to the stored point."""

import base64
import json

import pytest

from streamproc.engine.messages import MAX_KEPT_BYTES
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.pipeline.wire.blocks import Block, to_shards, unseen_rows
from tests.pipeline.records.fetches import decode
from tests.pipeline.records.test_envelopes import event, wrapped

TEXT = "__debezium_unavailable_value"
FORMS = [TEXT, base64.b64encode(TEXT.encode()).decode(), TEXT.encode().hex(), [TEXT], list(TEXT.encode()), {TEXT: TEXT}]


def apply(shard, rows, wrap=dict, keep=("body", "title")):
    """Returns the kept fields of the point `a`, which every row is about."""
    values = [row and wrap({"x": 1} | row) for row in rows]
    shard.apply(decode(values, [b"a"] * len(rows), dimensions=1, features=("x",), keep=keep).batch)
    [kept] = shard.summary().cells.member_kept.to_bytes()
    return json.loads(kept) if kept else None


@pytest.mark.parametrize("wrap", [dict, lambda row: wrapped(event("u", after=row))], ids=["flattened", "enveloped"])
@pytest.mark.parametrize("placeholder", FORMS)
def test_the_value_stays_within_a_batch_across_batches_and_after_a_restore(wrap, placeholder):
    shard, first, update = Shard(Settings(), 1, 0), {"body": "long", "title": "old"}, {"body": placeholder, "title": 2}
    assert apply(shard, [first, update, update], wrap) == {"body": "long", "title": 2}
    shard = Shard.restore(Settings(), 1, 0, shard.parts(1 << 20))
    assert apply(shard, [{"body": placeholder}], wrap) == {"body": "long"}
    assert apply(shard, [update, {"body": "new"}, update], wrap) == {"body": "new", "title": 2}


def test_a_value_that_was_never_seen_or_was_deleted_is_left_out():
    shard = Shard(Settings(), 1, 0)
    assert apply(shard, [{"body": TEXT, "title": 1}]) == {"title": 1}
    assert apply(shard, [{"body": "long"}, None, {"body": TEXT}]) is None


def test_the_right_rows_are_completed_among_rejects_and_deletes_and_after_the_trip_in_a_block():
    shard, layout = Shard(Settings(), 1, 0), {"dimensions": 1, "features": ("x",), "keep": ("body",)}
    fetches = [
        decode([{"x": 1, "body": "long"}, {"x": 2, "body": "old"}], [b"a", b"b"], **layout),
        decode([None], [b"c"], **layout),
        decode([{"x": "bad"}, None, {"x": 1, "body": TEXT}, {"x": 2}], [b"c", b"d", b"a", b"b"], **layout),
    ]
    blocks = [Block.of_records(each.batch, generation, each.offsets) for generation, each in enumerate(fetches)]
    [write] = to_shards(blocks, "blocks", 1)
    shard.apply(unseen_rows(write.values[0], {}).batch)
    assert shard.lookup(Texts.from_strings(["a", "b"])).kept.to_bytes() == [b'{"body":"long"}', b""]


def test_more_kept_fields_than_before_stay_within_the_limit():
    shard, names = Shard(Settings(), 1, 0), tuple("abcdefgh")
    apply(shard, [dict.fromkeys(names, "x" * 2000)], keep=names[:4])
    fields = apply(shard, [dict.fromkeys(names, "y" * 2000) | dict.fromkeys(names[:4], TEXT)], keep=names)
    assert len(json.dumps(fields)) <= MAX_KEPT_BYTES and fields["h"].startswith("yyy")
