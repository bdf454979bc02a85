"""Whole records: what becomes a row, and what a reject."""

import json
import math
import tracemalloc

import numpy as np
import pytest

from streamproc.engine.settings import Settings
from streamproc.pipeline.records.binary import encode_binary
from streamproc.pipeline.records.layout import MAX_NESTING, MAX_PACKED_POINTS, MAX_RECORD_BYTES
from tests.pipeline.records.fetches import FIRST_OFFSET, PARTITION, STAMP, codes, decode, points

GOOD = {"vector": [1.5, 2]}


def nested(depth):
    return b'{"vector": [1, 2], "other": %b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def test_bad_records_cost_only_themselves():
    decoded = decode([GOOD, b'{"vector": [1,', {"vector": [1]}, {"vector": [1, math.nan]}, None, GOOD])
    assert points(decoded) == [("k0", [1.5, 2]), ("k4", None), ("k5", [1.5, 2])]
    assert (decoded.offsets - FIRST_OFFSET).tolist() == [0, 4, 5]
    assert [(reject.offset - FIRST_OFFSET, reject.code) for reject in decoded.rejects] == [
        (1, "malformed"),
        (2, "wrong_length"),
        (3, "bad_number"),
    ]
    assert set(decoded.batch.sources) == {PARTITION}
    assert set(decoded.batch.stamps) == {STAMP}


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        (b"", "malformed", "null value"),
        (b"null", "malformed", "JSON object"),
        (b"[1.5, 2]", "malformed", "JSON object"),
        (b'{"vector": [1, 2]} {}', "malformed", "not valid JSON"),
        (b'{"vector": [1, 2], "id": "\xff"}', "malformed", "not valid JSON"),
        ({"vector": "1,2"}, "malformed", "array of numbers"),
        ({"x": 1}, "missing_field", "--features"),
        ({"vector": [1, 2, 3]}, "wrong_length", "3 numbers, not 2"),
        ({"vector": [1, None]}, "bad_number", "null"),
        ({"vector": [1, -math.inf]}, "bad_number", "infinite"),
        ({"vector": [1, "2"]}, "bad_number", "text"),
        ({"vector": [1, 10**400]}, "bad_number", "too large"),
        (b'{"vector": [1, 1e999]}', "bad_number", "too large"),
        ({"vector": [1, 1e200]}, "bad_number", "beyond"),
        (b"\0\0\0\0\1abc", "schema", "schema.registry.url"),
        (nested(MAX_NESTING + 1), "too_deep", "64"),
        pytest.param(b"[" * 1_000_000, "too_deep", "64", id="a million brackets"),
        pytest.param(b'[NaN, "' + b'\\"' * 1_000_000, "malformed", "not valid JSON", id="a million quotes"),
        pytest.param(b" " * MAX_RECORD_BYTES + b"{}", "too_large", "4 MiB", id="too many bytes"),
        pytest.param([0] * (MAX_PACKED_POINTS + 1), "too_large", "65,535", id="too many points"),
    ],
)
def test_each_reject_names_its_cause(value, code, words):
    decoded = decode([GOOD, value, GOOD])
    assert codes(decoded) == {1: code}
    assert words in decoded.rejects[0].reason
    assert [name for name, _ in points(decoded)] == ["k0", "k2"]


def test_records_at_the_limits_pass():
    largest = json.dumps(GOOD).encode().ljust(MAX_RECORD_BYTES)
    decoded = decode([nested(MAX_NESTING), {**GOOD, "text": '\\"' + "[" * 500}, largest, [GOOD] * MAX_PACKED_POINTS])
    assert not decoded.rejects
    assert len(set(decoded.batch.ids.to_bytes())) == 3 + MAX_PACKED_POINTS


def test_two_broken_records_do_not_join_into_a_good_one():
    assert codes(decode([b'{"vector": [1', b"2]}", b'{"vector": [1, 2]}, {"vector": [3, 4]}'])).keys() == {0, 1, 2}


def test_nan_outside_the_point_is_harmless():
    decoded = decode([{**GOOD, "battery": math.nan, "note": 'NaN "Infinity"'}], keep=("note",))
    assert json.loads(decoded.batch.kept.to_bytes()[0]) == {"note": 'NaN "Infinity"'}


def test_the_metric_rejects_points_but_never_tombstones():
    assert codes(decode([{"vector": [0, 0]}, None, GOOD], settings=Settings("cosine"))) == {0: "bad_number"}
    assert "latitude" in decode([{"vector": [120, 0]}], settings=Settings("haversine")).rejects[0].reason


def test_a_packed_record_keeps_its_good_points():
    packed = (
        b'[{"id":"a","vector":[1,2]}, {"id":"b","vector":[NaN,2]}, 7, {"vector":[1e999,0]}, {"id":5,"vector":[3,4]}]'
    )
    decoded = decode([GOOD, packed, [], None])
    assert points(decoded) == [("k0", [1.5, 2]), ("a", [1, 2]), ("5", [3, 4]), ("k3", None)]
    (reject,) = decoded.rejects
    assert [part.split(":")[0] for part in reject.reason.split("; ")] == ["point 2", "point 3", "point 4"]


def test_the_reason_for_many_bad_points_stays_short():
    (reject,) = decode([[{}] * 5000]).rejects
    assert reject.reason.endswith("and 4,990 more")
    assert len(reject.reason) < 1500


def test_a_pack_of_empty_points_takes_little_memory():
    features = tuple(f"f{number}" for number in range(1000))
    tracemalloc.start()
    decoded = decode([[dict.fromkeys(features, 1), *[{}] * 20_000]], dimensions=1000, features=features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(decoded.batch), codes(decoded)) == (1, {0: "missing_field"})
    assert peak < 20_000 * 8 * len(features) / 4


def test_the_documented_binary_layout():
    single = bytes.fromhex("f55350 01 0000 0200 0100 0000c03f 00000040")
    assert encode_binary(np.array([[1.5, 2]], np.float32)) == single
    assert points(decode([single])) == [("k0", [1.5, 2])]


def test_all_forms_mix_in_log_order():
    packed = encode_binary(np.array([[0.1, 0.2], [np.nan, 0], [5, 6]]), np.array([7, 8, np.nan]), [b"a", b"b", b"c"])
    single = encode_binary(np.array([[3, 4]], np.float32))
    decoded = decode([single, None, packed, GOOD, single], keys=[b"a"] * 5)
    expected = [("a", [3, 4]), ("a", None), ("a", [0.1, 0.2]), ("c", [5, 6]), ("a", [1.5, 2]), ("a", [3, 4])]
    assert points(decoded) == expected
    assert decoded.batch.times[2:4].tolist() == [7, STAMP / 1000]
    assert decoded.rejects[0].reason == "point 2: a coordinate is not a finite number"


def test_binary_records_must_match_their_header():
    good = encode_binary(np.ones((1, 2)), None, [b"abc"])
    newer = good[:3] + b"\2" + good[4:]
    decoded = decode([good[:-1], good, good + b"x", good[:12], good[:4], newer, encode_binary(np.ones((1, 3)))])
    assert points(decoded) == [("abc", [1, 1])]
    assert codes(decoded) == dict.fromkeys([0, 2, 3, 4, 5], "malformed") | {6: "wrong_length"}


def test_an_empty_fetch():
    assert decode([]).batch.vectors.shape == (0, 2)
