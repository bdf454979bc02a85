import json
import time
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamproc.engine.settings import Settings
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.topics import Topics, create_points_topic, partition_counts
from streamproc.pipeline.records.layout import Layout

READINGS = "id,time,x,y\n007,2020-01-03,1,2\n008,2020-01-01,3,5\n007,2020-01-02,4,1\n"
NEW_YEAR = 1577836800


@pytest.fixture
def send(shell, broker, app):
    def send(content, options="", code=0):
        Path("in.csv").write_text(content)
        return shell(f"streamproc send in.csv --broker {broker} --app {app} {options}", code)

    return send


@pytest.fixture
def topic(connection, app):
    """Reads back the input topic, which has one partition so that all order shows."""
    create_points_topic(AdminClient(connection.confluent()), Topics(app), 1)

    def read():
        consumer = Consumer(connection.confluent({"group.id": "reader", "fetch.wait.max.ms": 10}))
        start = TopicPartition(f"{app}-points", 0, 0)
        consumer.assign([start])
        records = consumer.consume(consumer.get_watermark_offsets(start, 10)[1], 20)
        consumer.close()
        read.stamps = [record.timestamp()[1] / 1000 for record in records]
        return [(record.key().decode(), record.value() and json.loads(record.value())) for record in records]

    return read


def test_rows_become_keyed_vectors_in_the_files_order(send, topic):
    result = send(READINGS.replace("time", "seen"), "--id id")
    assert topic() == [("007", {"vector": [1, 2]}), ("008", {"vector": [3, 5]}), ("007", {"vector": [4, 1]})]
    assert result.out == ""
    assert "Features: x, y" in result.err and "Sent 3 points" in result.err


def test_it_works_before_any_worker_and_says_how_to_start_one(send, connection, app):
    result = send(READINGS, "--id id")
    assert f"{app}-points" in partition_counts(AdminClient(connection.confluent()))
    assert result.offers == [f"streamproc worker --broker {connection.broker} --app {app} --features x,y"]
    result = send('id,text,vector\n7,Lost card,"[1, 2, 3]"\n', "--id id")
    assert "Left out as not numeric: text" in result.err and result.offers[0].endswith("--dimensions 3")


def test_event_time_is_sorted_and_stays_out_of_the_kafka_timestamp(send, topic):
    began = time.time() - 1
    send(READINGS, "--id id --time time --sort-by-time")
    assert [value["time"] - NEW_YEAR for _, value in topic()] == [0, 86400, 172800]
    assert min(topic.stamps) > began


def test_a_time_column_is_carried_before_any_worker_asks_for_it(send, topic):
    result = send("id,time,x\na,2020-01-01,1\nb,soon,2\n", "--id id")
    assert topic() == [("a", {"vector": [1], "time": NEW_YEAR}), ("b", {"vector": [2], "time": None})]
    assert "1 row with none will get the time of sending" in result.err


def test_a_windowed_worker_gets_the_rows_times_and_fields_that_the_file_implies(send, topic, connection, app):
    layout = Layout(2, ("x", "mag"), time="seen", keep=("place", "mag", "depth", "seen"))
    prepare_topics(connection, WorkerConfig(app, layout, Settings(window=3600)))
    result = send("id,Seen,x,Mag,Place\na,01.01.2020,1,1.7,Oslo\nb,,2,2,Rome\nc,2020-01-01,3,2,\n", "--id id")
    assert topic() == [
        ("a", {"vector": [1, 1.7], "time": NEW_YEAR, "place": "Oslo", "mag": 1.7, "seen": NEW_YEAR}),
        ("c", {"vector": [3, 2], "time": NEW_YEAR, "mag": 2, "seen": "2020-01-01"}),
    ]
    assert "1 with no date or time in Seen" in result.err
    assert "The workers keep depth, which the file lacks" in result.err
    result = send("id,x,mag,Place,net\nd,1,2,Bern,ch\n", "--id id --keep Place,net")
    assert topic()[2] == ("d", {"vector": [1, 2], "place": "Bern", "net": "ch"})
    assert "do not keep net" in result.err and "points expire by the time of sending" in result.err


def test_features_that_differ_from_the_workers_are_named(send, connection, app):
    prepare_topics(connection, WorkerConfig(app, Layout(2, ("lat", "lno")), Settings("haversine")))
    table = "id,lat,lon,depth\na,1,2,3\n"
    assert "because the file lacks the workers' lno" in send(table, "--id id", code=1).err
    assert "are lat, lno. They will get lat, lon in" in send(table, "--id id --features lat,lon").err


def test_several_files_with_kept_columns_before_any_worker(send, topic):
    Path("more.jsonl").write_text('{"id": "b", "x": 2, "place": "Rome"}\n')
    result = send("id,x,place\na,1,Oslo\n", "more.jsonl --id id --keep place")
    assert topic() == [("a", {"vector": [1], "place": "Oslo"}), ("b", {"vector": [2], "place": "Rome"})]
    assert result.offers[0].endswith("--features x --keep place")


def test_an_id_that_the_workers_keys_cannot_hold_means_that_nothing_is_sent(send, topic, connection, app):
    prepare_topics(connection, WorkerConfig(app, Layout(1, key_format="long"), Settings()))
    assert "seven" in send("id,x\n" + "1,1\n" * 10_001 + "seven,1\n", "--id id", code=1).err
    assert topic() == []


def test_a_second_run_never_overwrites_the_first(send, topic):
    assert "unique to this run" in send(READINGS).err
    send(READINGS)
    assert len(dict(topic())) == 6


def test_deletes_need_only_their_joined_ids(send, topic):
    send("site,sensor,x\na:b,c,\na,b:c,1\n", "--id site,sensor --delete")
    assert topic() == [(r"a\:b:c", None), (r"a:b\:c", None)]


def test_the_rate_spreads_records_out(send, topic):
    send("x\n" + "1\n" * 11, "--rate 20")
    assert len(topic()) == 11
    assert topic.stamps[-1] - topic.stamps[0] > 0.25  # a sleep's lower bound holds on any machine


def test_a_fault_late_in_the_file_means_that_nothing_is_sent(send, topic):
    assert "line 30002" in send("x,y\n" + "1,2\n" * 30_000 + '"1,2\n', code=1).err
    assert topic() == []


def test_the_offered_command_sends_a_file_that_was_stopped(send, shell, topic):
    result = send("id,age,income\na,30,20000\nb,50,90000\nc,41,35000\n", code=1)
    assert topic() == []
    shell(result.offers[0])
    assert dict(topic())["b"] == {"vector": [50, 90000]}


def test_features_follow_the_workers(send, topic, connection, app):
    prepare_topics(connection, WorkerConfig(app, Layout(2, ("lat", "lon")), Settings("haversine")))
    content = "id,Lon,depth,Lat\na,100,7,10\nb,100,7,120\n"
    assert "latitude is outside" in send(content, "--id id").err
    send(content, "--id id --features lon,lat")
    assert topic() == [("a", {"vector": [10, 100]})] * 2


def test_points_that_the_workers_would_reject_or_never_read_are_not_sent(send, topic, connection, app):
    prepare_topics(connection, WorkerConfig(app, Layout(3), Settings()))
    assert "take 3 numbers a point, and these features have 2" in send(READINGS, code=1).err
    assert f"read {app}-points, not other" in send(READINGS, "--input-topic other", code=1).err
    assert topic() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [("--delete", "--delete needs --id"), ("--rate 0", "--rate must be"), ("--sort-by-time", "with --time")],
)
def test_options_that_cannot_work(send, options, message):
    assert message in send("x,y\n1,2\n", options, code=1).err


def test_groups_go_by_the_workers_fields_and_limits(send, topic, connection, app):
    table = "id,kind,site,x\n1,a,7,1\n1,b,7,2\n2,,7,3\n"
    result = send(table, "--id id --group-by site,kind --features x --allow-regrouping")
    assert result.offers[0].endswith("--features x --group-by site,kind --allow-regrouping")
    prepare_topics(connection, WorkerConfig(app, Layout(1, ("x",), group_by=("kind", "site")), Settings()))
    result = send(table, "--id id")
    assert "--id kind,site,id" in result.err and "1 with no group in kind" in result.err
    assert "a column for each field" in send(table, "--group-by kind", code=1).err
    assert [value["streamproc.group"] for _, value in topic()] == ["7:a", "7:b", "a:7"]
