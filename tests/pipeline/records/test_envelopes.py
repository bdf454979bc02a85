"""Debezium's change events and Kafka Connect's wrapper."""

import json
import math

import pytest

from tests.pipeline.records.fetches import codes, decode, points

XY = ("x", "y")


def event(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "t", "ts_ms": 5}, "op": op, "ts_ms": 6}


def wrapped(payload):
    return {"schema": {"type": "struct", "fields": []}, "payload": payload}


def row(number, **more):
    return {"id": number, "x": number, "y": 2, **more}


@pytest.mark.parametrize(
    ("wrap", "prefix"), [(dict, ""), (dict, "after."), (wrapped, ""), (wrapped, "after."), (wrapped, "payload.after.")]
)
@pytest.mark.parametrize("by_key", [False, True])
def test_every_change_applies_with_no_reject(wrap, prefix, by_key):
    changes = [
        (1, event("r", after=row(1, battery=math.nan))),
        (2, event("c", after=row(2))),
        (2, event("u", row(2), row(2, y=3))),
        (1, event("d", {"id": 1, "x": None, "y": None})),
        (1, None),
        (2, event("d")),
    ]
    values, keys = (
        [value and wrap(value) for _, value in changes],
        [json.dumps(wrap({"id": n})).encode() for n, _ in changes],
    )
    decoded = decode(values, keys, features=(f"{prefix}x", f"{prefix}y"), id=("key" if by_key else f"{prefix}id",))
    assert not decoded.rejects
    assert points(decoded) == [("1", [1, 2]), ("2", [2, 2]), ("2", [2, 3]), ("1", None), ("1", None), ("2", None)]


def test_the_former_row_names_the_point_that_ends():
    values = [event("u", row(1), row(2)), event("d", row(3)), event("d", {"x": 1})]
    decoded = decode(values, [b"\xff", None, None], features=XY, id=("source.table", "id"))
    assert points(decoded) == [("t:1", None), ("t:2", [2, 2]), ("t:3", None)]
    assert codes(decoded) == {2: "bad_id"}


def test_the_rows_columns_come_before_the_envelopes():
    value = wrapped(event("c", after=row(1, source="web")))
    batch = decode([value], features=XY, time="source.ts_ms", keep=("source", "op")).batch
    assert batch.times.tolist() == [5]
    assert json.loads(batch.kept.to_bytes()[0]) == {"source": "web", "op": "c"}


def test_wrapped_rows_mix_with_plain_ones():
    values = [wrapped(row(1)), row(2, op="d", before=1), wrapped({"vector": [3, 2]}), {"schema": None, "payload": None}]
    assert points(decode(values, features=XY)) == [("k0", [1, 2]), ("k1", [2, 2]), ("k2", [3, 2]), ("k3", None)]


def test_what_cannot_be_applied_is_a_reject():
    values = [event("t"), wrapped(event("m")), event("c", after={"x": 1}), event("d", row(1)), {"op": "d"}, wrapped(7)]
    decoded = decode(values, features=XY, id=("offset",))
    assert not len(decoded.batch)
    assert list(codes(decoded).values()) == ["unsupported"] * 2 + ["missing_field", "bad_id"] + ["missing_field"] * 2
    assert "truncate" in decoded.rejects[0].reason
