"""Connect's and Debezium's decimals and times, in JSON and in Avro."""

import base64
import json

import pytest

from tests.pipeline.records.fetches import codes, decode, points
from tests.pipeline.records.test_registry import avro, client, record

CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."
VARIABLE = f"{DEBEZIUM}data.VariableScaleDecimal"


def struct(**fields):
    return {"type": "struct", "fields": [{"field": name, **kind} for name, kind in fields.items()]}


def decimal(scale):
    return {"type": "bytes", "name": f"{CONNECT}Decimal", "parameters": {"scale": str(scale)}}


def unscaled(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def as_row(schema, row):
    return {"schema": schema, "payload": row}


def as_event(schema, row):
    envelope = struct(before=schema, after=schema, op={"type": "string"}, ts_ms={"type": "int64"})
    return {"schema": envelope, "payload": {"before": None, "after": row, "op": "c", "ts_ms": 5000}}


@pytest.mark.parametrize("wrap", [as_row, as_event])
@pytest.mark.parametrize("rule", ["key", "id"])
def test_decimals_are_numbers_in_features_ids_keys_and_kept_fields(wrap, rule):
    large = 10**25 + 1
    schema = struct(id=decimal(0), x=decimal(2), y={"name": VARIABLE}, z={"type": "array", "items": decimal(1)})
    row = {"id": unscaled(large), "x": unscaled(-1234), "y": {"scale": 3, "value": unscaled(5)}, "z": [unscaled(15)]}
    key = json.dumps(as_row(struct(id=decimal(0)), {"id": unscaled(large)})).encode()
    values = [wrap(schema, row), wrap(schema, row | {"x": 7.5}), None]
    decoded = decode(values, [key] * 3, dimensions=3, features=("x", "y", "z"), id=(rule,), keep=("x",))
    assert points(decoded) == [(str(large), [-12.34, 0.005, 1.5]), (str(large), [7.5, 0.005, 1.5]), (str(large), None)]
    assert json.loads(decoded.batch.kept.to_bytes()[0]) == {"x": -12.34}


def test_a_decimal_that_cannot_be_read_is_a_reject():
    values = [
        as_row(struct(x=decimal(2)), {"x": "not base64"}),
        as_row(struct(x=decimal(10**9)), {"x": "1234"}),
        as_row(struct(x={"name": f"{CONNECT}Decimal"}), {"x": "1234"}),
        as_row(struct(x=decimal(-900)), {"x": "AQ=="}),
        {"x": unscaled(1234)},
        as_row({"fields": 7}, {"x": 1}),
    ]
    decoded = decode(values, dimensions=1, features=("x",))
    assert (list(codes(decoded)), points(decoded)) == ([0, 1, 2, 3, 4], [("k5", [1])])
    assert "decimal.handling.mode" in decoded.rejects[4].reason


@pytest.mark.parametrize(("wrap", "path"), [(as_row, "at"), (as_event, "at"), (as_event, "payload.after.at")])
def test_a_times_unit_is_the_one_that_its_schema_names(wrap, path):
    day = 86_400
    times = {
        f"{CONNECT}Date": 20_000,
        f"{DEBEZIUM}time.Date": -3,
        f"{CONNECT}Timestamp": 1500,
        f"{DEBEZIUM}time.MicroTimestamp": 2_500_000,
        f"{DEBEZIUM}time.NanoTimestamp": 10**9,
        f"{DEBEZIUM}time.ZonedTimestamp": "1970-01-01T01:00:07+01:00",
        "unknown": 1_700_000_000_000,
    }
    values = [wrap(struct(at={"name": name}), {"x": 1, "at": time}) for name, time in times.items()]
    batch = decode([{"op": "d", "before": {}}, *values], dimensions=1, features=("x",), time=path).batch
    assert batch.times[1:].tolist() == [20_000 * day, -3 * day, 1.5, 2.5, 1, 7, 1_700_000_000]


def test_debeziums_own_types_in_avro(server):
    price = record(VARIABLE, scale="int", value="bytes") | {"connect.name": VARIABLE}
    day = {"type": "int", "connect.name": f"{DEBEZIUM}time.Date"}
    row = record("db.Value", id=price, price=["null", VARIABLE], day=day)
    envelope = record("db.Envelope", before=["null", row], after=["null", "db.Value"], op="string")
    key_schema, name = record("db.Key", id=price), {"scale": 0, "value": b"\7"}
    after = {"id": name, "price": {"scale": 1, "value": b"\xfb"}, "day": 2}
    key = server.register(key_schema, "points-key") + avro(key_schema, {"id": name})
    frame = server.register(envelope)
    events = [{"before": None, "after": after, "op": "r"}, {"before": after, "after": None, "op": "d"}]
    values = [*(frame + avro(envelope, event) for event in events), None]
    decoded = decode(values, [key] * 3, registry=client(server), dimensions=1, features=("price",), time="day")
    assert points(decoded) == [("7", [-0.5]), ("7", None), ("7", None)]
    assert decoded.batch.times[0] == 2 * 86_400
