"""What the producer writes to real Kafka is what the decoder reads."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka.admin import AdminClient

from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import TopicSpec, create_missing
from streamproc.pipeline.producer import DeliveryError, PointProducer
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import Layout
from tests.pipeline.records.fetches import points


def partitions(connection, topic):
    with closing(Reader(connection.confluent({"group.id": topic}))) as reader:
        return [list(reader.read(topic, n, *bounds)) for n, bounds in enumerate(reader.bounds(topic))]


@pytest.mark.parametrize(("form", "dtype"), [("json", "f8"), ("packed", "f8"), ("binary", "f8"), ("binary", "f4")])
def test_every_form_arrives_exactly_and_in_order(connection, app, form, dtype):
    ids = [f"é{number}" for number in range(150)]
    vectors = np.random.default_rng(0).normal(size=(150, 4096)).astype(dtype)
    vectors[3, 0] = np.nan
    with PointProducer(connection, app, form=form) as producer:
        producer.upsert(ids, vectors, np.where(np.arange(150) % 2, 1e9 + 0.5, np.nan))
        producer.delete(ids[:20])
        producer.upsert(ids[:10], vectors[100:110])

    decoder, history, times, rejects = Decoder(Layout(4096), Settings()), {}, [], []
    for number, records in enumerate(partitions(connection, producer.topic)):
        assert max(len(record) for record in records) < 512 * 1024
        decoded = decoder.decode(Fetch.from_messages(records, 0))
        assert set(decoded.batch.ids.partitions(4)) == {number}
        times += decoded.batch.times.tolist()
        rejects += decoded.rejects
        for name, vector in points(decoded):
            history.setdefault(name, []).append(vector)
    assert [reject.code for reject in rejects] == ["bad_number"]
    assert times.count(1e9 + 0.5) == 74
    for row, name in enumerate(ids):
        sent = (
            [vectors[row].tolist()] * (row != 3) + [None] * (row < 20) + [vectors[100 + row % 10].tolist()] * (row < 10)
        )
        assert history[name] == sent


@pytest.mark.parametrize("form", ["json", "packed"])
def test_fields_and_the_key_format_reach_the_worker(connection, app, form):
    with PointProducer(connection, app, form=form, key_format="long") as producer:
        producer.upsert(["12345678"], [[1, 2]], [5], [{"at.depth": 3}])
        producer.delete(["12345678"])
    [records] = filter(None, partitions(connection, producer.topic))
    layout = Layout(2, id=("serial",), keep=("at.depth",), key_format="long")
    decoded = Decoder(layout, Settings()).decode(Fetch.from_messages(records, 0))
    assert points(decoded) == [("12345678", [1, 2]), ("12345678", None)]
    assert (decoded.batch.times[0], decoded.batch.kept.to_bytes()[0]) == (5, b'{"at.depth":3}')


@pytest.mark.parametrize("form", ["json", "packed", "binary"])
def test_batches_fit_a_topic_with_a_small_limit(connection, app, form):
    create_missing(AdminClient(connection.confluent()), {app: TopicSpec(1, {"max.message.bytes": 20_000})})
    with PointProducer(connection, topic=app, form=form) as producer:
        producer.upsert([str(number) for number in range(5000)], np.ones((5000, 8)))
    [records] = partitions(connection, app)
    assert len(Decoder(Layout(8), Settings()).decode(Fetch.from_messages(records, 0)).batch) == 5000


def test_groups_arrive_in_every_form(connection, app):
    for form in "json", "packed", "binary":
        with PointProducer(connection, app, form=form) as producer:
            producer.upsert(zip([form] * 2, [1, 2], strict=True), [[1], [2]], groups=[7.0, ("a:", 1)])
    for bad in ["a", "b"], [""], [None], ["x" * 257]:
        with pytest.raises(UserError, match="groups must be 1 "):
            producer.upsert(["a"], [[1]], groups=bad)
    decoder = Decoder(Layout(1, group_by=("tenant",)), Settings())
    fetches = [Fetch.from_messages(records, 0) for records in partitions(connection, producer.topic) if records]
    groups = [group for fetch in fetches for group in decoder.decode(fetch).batch.groups.to_strings()]
    assert sorted(groups) == ["7"] * 3 + ["a\\::1"] * 3


def test_a_record_that_kafka_refuses_is_an_error(connection, app):
    create_missing(AdminClient(connection.confluent()), {app: TopicSpec(1, {"max.message.bytes": 500})})
    with pytest.raises(DeliveryError, match="too large"), PointProducer(connection, topic=app) as producer:
        producer.upsert(["a"], np.ones((1, 1000)))


def test_bad_arguments_send_nothing(connection, app):
    with PointProducer(connection, app) as producer:
        for arguments in [
            (["a", ""], [[1], [2]]),
            ([None], [[1]]),
            ("a", [[1]]),
            (["a"], [1, 2]),
            (["a"], [[1]], [1, 2]),
        ]:
            with pytest.raises(UserError):
                producer.upsert(*arguments)
        producer.delete([str(number) for number in range(40)])
    assert [record.value() for records in partitions(connection, producer.topic) for record in records] == [None] * 40


def test_ids_and_vectors_may_be_columns(connection, app):
    with PointProducer(connection, app, form="packed") as producer:
        producer.upsert(pa.chunked_array([["a"]]), pa.array([[1.0, 2.0]]))
        with pytest.raises(UserError, match="row 1 has no list"):
            producer.upsert(["a", "b"], pa.array([[1.0, 2.0], None]))
    [records] = filter(None, partitions(connection, producer.topic))
    assert list(points(Decoder(Layout(2), Settings()).decode(Fetch.from_messages(records, 0)))) == [("a", [1, 2])]
