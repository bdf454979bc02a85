"""One worker as a company would run it: an OIDC login, topics and ACLs that others made, and Connect's records."""

import base64
import json
import os
import shlex
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, ResourceType

from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import partition_counts
from streamproc.pipeline.records.fetch import VALUE_SCHEMA_ID
from streamproc.pipeline.records.layout import Layout
from tests.commands import run
from tests.pipeline.kafka.secured import as_variables, grant
from tests.pipeline.kafka.token_server import CLIENT_SECRET
from tests.pipeline.records.mock_registry import MockRegistry
from tests.pipeline.records.protos import Sale, serializer
from tests.pipeline.records.test_connect import decimal, struct, unscaled
from tests.pipeline.records.test_registry import avro, record
from tests.pipeline.workers import Output, Workers, wait_for

APP, INPUT, PARTITIONS = "company", "shop.public.sales", 3
TOKEN_SECONDS = 8
PLAN = "topics", "--app", APP, "--shards", 2, "--label-partitions", PARTITIONS, "--input-topic", INPUT


@pytest.fixture(scope="module")
def prepared(secure):
    """What an administrator does with the output of `streamproc topics`."""
    plan, admin = json.loads(run(*PLAN, "--json").stdout), AdminClient(Connection(secure.kafka.address).confluent())
    wanted = [NewTopic(topic["name"], topic["partitions"], config=topic["config"]) for topic in plan["topics"]]
    for created in admin.create_topics([NewTopic(INPUT, PARTITIONS), *wanted]).values():
        created.result()
    table = []
    for acl in plan["acls"]:
        assert (acl["principal"], acl["pattern"] == "prefixed") == (f"User:{APP}", acl["name"].endswith("-"))
        operations = " ".join(acl["operations"]).upper().replace("CONFIGS", "_CONFIGS")
        table.append((ResourceType[acl["resource"].upper().replace("-", "_")], acl["name"], operations))
    grant(secure, APP, APP, table)
    settings = {"security.protocol": "SASL_SSL", "ssl.ca.location": secure.ca, **secure.tokens.login(APP)}
    connection = Connection(secure.kafka.addresses["TOKEN"], settings)
    own = AdminClient(connection.confluent())
    wait_for(lambda: len(partition_counts(own)) == 1 + len(wanted), "the ACLs")
    return SimpleNamespace(plan=plan, settings=settings, connection=connection)


@pytest.fixture(scope="module")
def company(secure, prepared):
    # Wrong guesses at --shards must not stand in the way of the right one.
    for shards, words in (4, "has 2 partitions and needs 4"), (3, "not made for --shards 3"):
        config = WorkerConfig(APP, Layout(2, input_topic=INPUT), Settings(shards=shards))
        with pytest.raises(UserError, match=words):
            prepare_topics(prepared.connection, config)
    options = "--input-topic", INPUT, "--id", "key", "--features", "at.x,price", "--shards", 2
    with MockRegistry() as registry, pytest.MonkeyPatch.context() as patch:
        patch.setattr(secure.tokens, "lifetime", TOKEN_SECONDS)
        extra = {"schema.registry.url": registry.url, "compression.type": "zstd"}
        environment = os.environ | as_variables(prepared.settings | extra)
        with Workers(secure.kafka.addresses["TOKEN"], APP, *options, env=environment) as workers:
            worker = workers.start().wait_ready()
            producer = Producer(Connection(secure.kafka.address).confluent({"partitioner": "murmur2_random"}))
            with Output(secure.kafka.address, APP, INPUT) as output:
                expiry = secure.tokens.issued[-1][2]  # of every token that the worker has started with
                yield SimpleNamespace(worker=worker, registry=registry, producer=producer, output=output, expiry=expiry)


def publish(company, records):
    for key, value, *headers in records:
        company.producer.produce(INPUT, value, key, headers=headers[0] if headers else None)
    assert company.producer.flush(30) == 0


def changes(first):
    """A snapshot of two groups of 100 rows. Then 10 rows move to the other group, and 20 are deleted."""
    dice = np.random.default_rng(first)

    def row(number, group):
        x, cents = dice.normal([30 * group, 3000 * group], [1, 100])
        return {"sale_id": number, "at": {"x": float(x)}, "price": int(cents)}

    rows = {number: row(number, number % 2) for number in range(first, first + 200)}
    yield from ((number, "r", None, after) for number, after in rows.items())
    yield from ((number, "u", rows[number], row(number, 1)) for number in range(first, first + 20, 2))
    yield from ((number, "d", rows[number], None) for number in range(first + 180, first + 200))


def assert_applied(company, first):
    def is_right():
        labels = {n: label for n in range(200) if (label := company.output.labels.get(str(first + n)))}
        # Each row's group, with the cluster that it is in, or else nearest to.
        pairs = {(n % 2 or n < 20, label.get("nearest", label["cluster"])) for n, label in labels.items()}
        return list(labels) == list(range(180)) and len(pairs) == len({cluster for _, cluster in pairs} - {None}) == 2

    company.output.wait_for(lambda: company.output.offsets.lag() == (0, 0) and is_right(), "the two groups")


def test_debezium_in_json_with_its_schemas(company):
    columns = struct(sale_id={"type": "int64"}, at=struct(x={"type": "double"}), price=decimal(2))
    schema, records = struct(before=columns, after=columns, op={"type": "string"}), []
    for number, op, *rows in changes(0):
        before, after = (row and row | {"price": unscaled(row["price"])} for row in rows)
        key = json.dumps({"schema": struct(sale_id={"type": "int64"}), "payload": {"sale_id": number}})
        records.append((key, json.dumps({"schema": schema, "payload": {"before": before, "after": after, "op": op}})))
        records += [(key, None)] * (op == "d")
    publish(company, records)
    assert_applied(company, 0)
    assert not company.output.rejects


def test_debezium_in_avro(company):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    columns = record("Value", sale_id="long", at=record("At", x="double"), price=price)
    schema, key = (
        record("Envelope", before=["null", columns], after=["null", "Value"], op="string"),
        record("Key", sale_id="long"),
    )
    frame, key_frame = company.registry.register(schema, "db.Envelope"), company.registry.register(key, "db.Key")
    records = []
    for number, op, *rows in changes(1000):  # with no tombstones, so the events alone delete
        before, after = (row and row | {"price": base64.b64decode(unscaled(row["price"]))} for row in rows)
        value = frame + avro(schema, {"before": before, "after": after, "op": op})
        records.append((key_frame + avro(key, {"sale_id": number}), value))
    publish(company, records)
    assert_applied(company, 1000)
    assert not company.output.rejects


def as_protobuf(company, first, in_headers):
    write = serializer(company.registry, INPUT, in_headers)
    for number, _, _, row in changes(first):
        price = row and {"value": base64.b64decode(unscaled(row["price"])), "scale": 2}
        yield write(number, row and Sale(**row | {"price": price}))


def test_protobuf_with_schema_ids_in_headers(company):
    records = list(as_protobuf(company, 2000, in_headers=True))
    key, _, headers = records[0]
    publish(company, [*records, (key, b"\xff", headers), (b"odd", b"{", [(b"\xff", b"")])])
    assert_applied(company, 2000)
    company.output.wait_for(lambda: len(company.output.rejects) == 2, "the rejects")
    kept = {reject.key(): dict(reject.headers()).get(VALUE_SCHEMA_ID) for reject in company.output.rejects}
    assert kept == {key: dict(headers)[VALUE_SCHEMA_ID], b"odd": None}


def test_both_clients_go_on_after_their_tokens_have_expired(secure, company):
    time.sleep(max(0, company.expiry + 1 - time.time()))
    publish(company, as_protobuf(company, 3000, in_headers=False))
    assert_applied(company, 3000)
    renewed = {"urllib" in agent for _, agent, expires in secure.tokens.issued if expires > company.expiry}
    assert renewed == {True, False}  # for aiokafka, and by librdkafka itself
    log = company.worker.log()
    assert log.count("Restored shard") == 2 and "Cannot" not in log, log
    assert not any(secret in log for secret in (CLIENT_SECRET, *(token for token, *_ in secure.tokens.issued)))


def test_labels_are_partitioned_as_java_partitions_their_keys(secure, company):
    names = [f"joined-{number}" for number in range(30)]
    publish(company, [(name, b'{"vector": [0, 0]}') for name in names])
    company.output.wait_for(lambda: company.output.labels.keys() >= set(names), "the labels")
    with closing(Reader(Connection(secure.kafka.address).confluent({"group.id": "tests"}))) as reader:
        points, labels = (
            [
                {r.key() for r in reader.read(topic, n, *ends) if r.key().startswith(b"joined")}
                for n, ends in enumerate(reader.bounds(topic))
            ]
            for topic in (INPUT, f"{APP}-labels")
        )
    assert points == labels and len(points) == PARTITIONS and all(points)


def test_the_worker_trims_with_these_acls_and_answers_questions(company):
    topics, offsets = company.output.topics, company.output.offsets
    publish(company, [("asked", b'{"vector": [0, 0]}')])
    wait_for(lambda: all(offsets.first([(name, 0)])[name, 0] for name in (topics.blocks, topics.summaries)), "trimming")
    wait_for(lambda: company.worker.get("/points/asked")[0] == 200, "the point")
    assert {company.worker.get(path)[0] for path in ("/clusters", "/events", "/outliers")} == {200}


def test_the_script_says_what_the_json_does(prepared):
    lines = [shlex.split(line) for line in run(*PLAN).stdout.splitlines() if line.startswith("kafka-")]

    def values(words, option):
        return [words[place + 1] for place, word in enumerate(words) if word == option]

    topics = [
        {
            "name": values(w, "--topic")[0],
            "partitions": int(*values(w, "--partitions")),
            "config": dict(v.split("=") for v in values(w, "--config")),
        }
        for w in lines
        if w[0] == "kafka-topics.sh"
    ]
    assert topics == [{key: topic[key] for key in topics[0]} for topic in prepared.plan["topics"]]
    acls = [
        (
            kind,
            name,
            values(words, "--operation"),
            *values(words, "--resource-pattern-type"),
            *values(words, "--allow-principal"),
        )
        for words in lines
        for kind in ("topic", "group", "transactional-id")
        for name in values(words, f"--{kind}")
        if words[0] == "kafka-acls.sh"
    ]
    fields = "resource", "name", "operations", "pattern", "principal"
    assert acls == [tuple(map(acl.get, fields)) for acl in prepared.plan["acls"]]


def test_the_labels_topic_keeps_the_partitions_that_it_was_made_with(connection, app):
    def prepare(asked=None, shards=2):
        return prepare_topics(connection, WorkerConfig(app, Layout(2), Settings(shards=shards), label_partitions=asked))

    admin, labels = AdminClient(connection.confluent()), f"{app}-labels"
    assert [prepare(5).label_partitions, prepare().label_partitions, prepare(shards=1).label_partitions] == [5] * 3
    assert partition_counts(admin)[labels] == 5
    with pytest.raises(UserError, match="made with 5 partitions, and --label-partitions 6 cannot change that"):
        prepare(6, shards=1)
    admin.create_partitions([NewPartitions(labels, 6)])[labels].result()
    wait_for(lambda: partition_counts(admin)[labels] == 6)
    with pytest.raises(UserError, match="has 6 partitions and needs 5"):
        prepare(shards=1)
