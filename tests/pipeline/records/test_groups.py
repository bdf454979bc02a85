"""--group-by, in each form that a record can take."""

import json
import random

import numpy as np
import pytest

from streamproc.engine.settings import Settings
from streamproc.engine.texts import Texts
from streamproc.errors import UserError
from streamproc.pipeline.records.binary import encode_binary
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.placeholders import UNAVAILABLE
from streamproc.pipeline.records.standard import read_standard
from tests.pipeline.records.fetches import codes, decode, points
from tests.pipeline.records.protos import Sale, serializer
from tests.pipeline.records.test_fuzz import damaged
from tests.pipeline.records.test_protobuf import decode as decode_framed
from tests.pipeline.records.test_registry import avro, client, record

TENANT, XY, V = ("tenant",), ("x", "y"), {"vector": [1, 2]}


def groups(decoded):
    return decoded.batch.groups.to_strings()


def test_groups_are_spelled_as_ids_are_and_bad_ones_cost_only_their_record():
    good = [7, 7.0, "7", "07", 7.5, True, "é:\\", "x" * 256]
    bad = [None, "", [1], {"a": 1}, "x" * 257, UNAVAILABLE]
    values = [V | {"tenant": value} for value in good + bad] + [V, V | {"group": "a"}, None]
    decoded = decode(values, group_by=TENANT)
    assert groups(decoded) == ["7", "7", "7", "07", "7.5", "true", "é:\\", "x" * 256, ""]
    assert codes(decoded) == dict.fromkeys(range(len(good), len(values) - 1), "bad_group")
    assert '"tenant"' in decoded.rejects[0].reason
    assert decode(values).batch.groups is None


def test_distinct_values_of_several_fields_never_share_a_name():
    pairs = [("a:b", "c"), ("a", "b:c"), ("a\\", "b"), ("a", ""), ("", "a"), ("a", 7)]
    values = [V | {"at": {"site": site}, "kind": kind} for site, kind in pairs]
    together = groups(decode(values, group_by=("at.site", "kind")))
    assert len(set(together)) == len(pairs) and together[-1] == "a:7"
    assert together == [groups(decode([value], group_by=("at.site", "kind")))[0] for value in values]


def test_two_tenants_ids_stay_apart_in_upserts_and_tombstones():
    rows = [{"tenant": tenant, "id": 1001, "x": 1, "y": 2} for tenant in "ab"]
    keys = [None, None, b'{"id": 1001, "tenant": "a"}', b"b:1001", b"Struct{tenant=b,id=1001}"]
    decoded = decode([*rows, None, None, None], keys, features=XY, id=("tenant", "id"), group_by=TENANT)
    assert [name for name, _ in points(decoded)] == ["a:1001", "b:1001", "a:1001", "b:1001", "b:1001"]
    assert groups(decoded)[:2] == ["a", "b"]


def test_change_events_and_texts():
    row = {"id": 1, "tenant": "a", "x": 1, "y": 2}
    event = {"op": "c", "after": row, "source": {"table": "t"}}
    mongo = event | {"after": json.dumps(row | {"tenant": {"$numberLong": "7"}})}
    values = [event, {"schema": {}, "payload": event}, mongo, {"op": "d", "before": row}]
    decoded = decode(values, features=XY, id=("id",), group_by=("source.table", "tenant"))
    assert groups(decoded) == ["t:a", "t:a", "t:7", ""] and not decoded.rejects
    texts = [{"text": "disk full", "tenant": "a"}, b"a plain line", b"another"]
    decoded = decode(
        texts, [None, b'{"tenant": "b"}', None], Settings("cosine", embedder="log"), dimensions=256, group_by=TENANT
    )
    assert groups(decoded) == ["a", "b"] and codes(decoded) == {2: "bad_group"}


def test_avro_with_the_field_in_its_key_and_protobuf(server):
    key, value = record("Key", tenant="string", id="long"), record("Row", x="double", y="double")
    keys = [server.register(key) + avro(key, {"tenant": "a", "id": 1})]
    values = [server.register(value) + avro(value, {"x": 1, "y": 2})]
    assert groups(decode(values, keys, registry=client(server), features=XY, group_by=TENANT)) == ["a"]
    write = serializer(server, "points", False)
    records = [write(1, Sale(at={}, kind=1)), write(2, Sale(at={}))]
    assert groups(decode_framed(server, records, features=("at.x", "at.y"), group_by=("kind",))) == ["CARD", "CASH"]


def test_a_whole_key_as_the_group():
    values = [V, [V, V], encode_binary(np.ones((1, 2))), V | {"streamproc.group": "own", "other": 1}, V]
    decoded = decode(values, [b"a", b"b", b"c", b"d", None], id=("offset",), group_by=("key",))
    assert groups(decoded) == ["a", "b", "b", "c", "own"] and codes(decoded) == {4: "bad_group"}
    with pytest.raises(UserError, match="a group of its own"):
        Layout(2, group_by=("key",))


def test_binary_records_carry_groups():
    named = encode_binary(np.ones((3, 2)), None, [b"p", b"qq", b"r"], [b"acme", "é".encode(), b"\xff"])
    values = [named, encode_binary(np.ones((1, 2)), groups=[b"b"]), encode_binary(np.ones((1, 2))), named[:-1]]
    decoded = decode(values, group_by=TENANT)
    assert [name for name, _ in points(decoded)] == ["p", "qq", "k1"] and groups(decoded) == ["acme", "é", "b"]
    assert codes(decoded) == {0: "bad_group", 2: "bad_group", 3: "malformed"}


def test_the_quick_reader_takes_groups_and_agrees_with_the_general_parser():
    dice = random.Random(0)
    good = [b'{"tenant": "a b", "vector":[1.5,-20]}', b'{"vector":[1,2],"time":5,"streamproc.group":70}']
    assert read_standard(Texts.from_bytes(good), np.ones(2, np.bool_), 2, "tenant")[0].all()
    values = [b'{"streamproc.group":"a","vector":[1,2],"tenant":"b"}', b'{"tenant":"a","vector":[1,2],"tenant":"b"}']
    values += [b'{"vector":[1,2],"tenant":%b}' % text for text in (b"07", b"0", b"7.0", b"7e1", b"-7", b'"\\u0061"')]
    values += [damaged(dice, dice.choice(good)) for _ in range(3000)]
    quick, general = decode(values, group_by=TENANT), decode(values, group_by=TENANT, time="time")
    assert groups(quick) == groups(general) and points(quick) == points(general)
