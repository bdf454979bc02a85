"""The settings topic, on real Kafka and with no worker."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.admin import setup
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.admin.stored_settings import IN_USE, START, SettingsLog, Start, stored_settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.topics import Topics, create_missing, partition_counts
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.worker.app_settings import AppDecoder, AppSettings
from tests.pipeline.records.fetches import fetch_of, points
from tests.pipeline.tasks.stored_sample import Sample, path_of

GOOD = {"vector": [1, 2], "place": "here"}


def command(app, settings=None, **layout):
    return WorkerConfig(app, Layout(2, **layout), settings or Settings(shards=2))


def started(connection, config):
    """As much of a worker as deals with settings."""
    clients = SimpleNamespace(connection=connection, config=prepare_topics(connection, config))
    settings = AppSettings(clients)
    return clients, settings, AppDecoder(clients, settings, None)


def test_a_correction_and_a_first_point_exclude_each_other(connection, app):
    *_, stalled = started(connection, command(app, features=("a", "b")))
    stalled.decode(fetch_of([None, {"x": 1}]))
    clients, _, corrected = started(connection, command(app, key_format="string"))
    assert clients.config.epoch == 1
    with pytest.raises(UserError, match="This worker has --features a,b and --key-format auto, so it stops"):
        stalled.decode(fetch_of([GOOD]))
    assert not stored_settings(connection, Topics(app)).in_use

    assert points(corrected.decode(fetch_of([GOOD]))) == [("k0", [1, 2])]
    with pytest.raises(UserError, match="made with --key-format string, but this worker has --key-format auto"):
        prepare_topics(connection, command(app))
    with closing(SettingsLog(connection, Topics(app))) as log:  # as from a worker that looked just before
        assert log.read() == log.append(START, Start.of(command(app)))


def test_a_running_worker_reads_by_the_last_ones_options(connection, app, caplog):
    clients, settings, decoder = started(connection, command(app, id=("n",)))
    decoder.decode(fetch_of([GOOD | {"n": 7}]))
    newer = command(app, Settings(shards=2, window=60), id=("n",), keep=("place",), key_format="int")
    assert prepare_topics(connection, newer) == newer
    settings.refresh()
    assert clients.config == newer
    assert caplog.text.count("--window 60s and --keep place and --key-format int (before: no --window and") == 2
    decoded = decoder.decode(fetch_of([GOOD | {"n": 7}, None], [None, (7).to_bytes(4)]))
    assert points(decoded) == [("7", [1, 2]), ("7", None)]
    assert decoded.batch.kept.to_bytes()[0] == b'{"place":"here"}'


def test_other_shards_can_be_cut_short_and_taken_back(connection, app, monkeypatch):
    def killed(admin, names):
        delete_topics(admin, names[:1])
        raise KeyboardInterrupt

    admin, topics, delete_topics = AdminClient(connection.confluent()), Topics(app), setup.delete_topics
    prepare_topics(connection, command(app))
    write(connection, topics.blocks, b"deletes")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(setup, "delete_topics", killed)
        prepare_topics(connection, command(app, Settings(shards=1)))
    assert topics.state not in partition_counts(admin)
    assert prepare_topics(connection, command(app)).epoch == 2
    assert write(connection, topics.blocks, b"deletes") == 0
    assert partition_counts(admin)[topics.state] == 2


def write(connection, topic, value, key=None):
    producer, offsets = Producer(connection.confluent()), []
    producer.produce(topic, value, key, 0, on_delivery=lambda error, record: offsets.append(error or record.offset()))
    producer.flush(30)
    return offsets[0]


@pytest.fixture
def format_1(connection, app):
    topics = Topics(app)
    create_missing(AdminClient(connection.confluent()), topics.specs(2))
    write(
        connection, topics.settings, msgspec.msgpack.decode(path_of(1).read_bytes(), type=Sample).settings, b"settings"
    )
    return topics


def test_a_format_1_app_starts_as_before_and_keeps_its_ids(connection, app, format_1):
    write(connection, format_1.blocks, b"points")
    for options in ({}, {}, {"key_format": "string"}):
        config = prepare_topics(connection, command(app, **options))
        assert config == command(app, key_format="string")
    keys = [b'{"id":1}', (7).to_bytes(8)]
    assert Decoder(config.layout, config.settings).decode(fetch_of([GOOD] * 2, keys)).batch.ids.to_bytes() == keys
    with pytest.raises(UserError, match="made with --key-format string, but this worker has --key-format long"):
        prepare_topics(connection, command(app, key_format="long"))


def test_a_format_1_app_with_no_point_takes_a_correction(connection, app, format_1):
    corrected = command(app, features=("x", "y"))
    assert prepare_topics(connection, corrected) == replace(corrected, epoch=1)
    with closing(SettingsLog(connection, format_1)) as log:
        assert not log.append(IN_USE, 0).in_use
