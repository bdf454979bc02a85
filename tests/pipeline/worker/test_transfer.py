"""Between Kafka and a notebook, on a real broker: export, preview, --from-model and --standardize."""

import json
import re
import threading
from contextlib import closing
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine import codec
from streamproc.engine.settings import Settings
from streamproc.pipeline.admin import standardize
from streamproc.pipeline.admin.setup import prepare_topics
from streamproc.pipeline.admin.stored_settings import FORMAT_2_SCALE, IN_USE, SEED, Seed, SettingsLog, existing_settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.topics import partition_counts
from streamproc.pipeline.records.layout import Layout
from tests.cli.conftest import shell  # noqa: F401
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import Output, Workers, wait_for

CENTRES = {"a": [0, 0], "b": [30, 0], "c": [0, 30]}


def clusters_of(labels):
    return {name: label["cluster"] for name, label in labels.items()}


def test_an_export_under_load_goes_on_with_other_shards(service, shell, tmp_path):  # noqa: F811
    service.start("--shards", "4", "--keep", "note")
    for name, centre in CENTRES.items():
        service.send(blob(name, centre, 700))
    old, where = service.output.settle(2100), f"--broker {service.broker} --app {service.app}"
    named = old.labels["b-0"]["cluster"]
    shell(f"streamproc name {named} 'Lost cards' {where}")
    assert "no live cluster has the id 99" in shell(f"streamproc name 99 x {where}", code=1).err

    seen = old.settle().label_records, dict(old.clusters)
    text = shell(f"streamproc preview --clusters 1 {where}").out
    assert "1 (now: 3)" in text and "1 would stay, 0 begin, and 2 end" in text and "--clusters 1 (now: no" in text
    assert json.loads(shell(f"streamproc preview --json {where}").out)["ended"] == []
    assert "needs a new --app" in shell(f"streamproc preview --metric cosine {where}", code=1).err
    assert (old.settle(quiet=0.3).label_records, old.clusters) == seen

    sent, stop = {f"{name}-{row}" for name in CENTRES for row in range(700)}, threading.Event()

    def load():
        producer = service.producer()
        for turn in count():
            points = blob(f"a{turn}", CENTRES["a"], 40, 0.5) | {f"c-{turn}": None}
            service.send(points, producer)
            sent.symmetric_difference_update(points)
            if stop.wait(0.02):
                return

    loading = threading.Thread(target=load)
    loading.start()
    try:
        old.wait_for(lambda: len(old.labels) > 2500)
        shell(f"streamproc export backup {where}")
        exported = len(sent)
        wait_for(lambda: len(sent) > exported + 200)
    finally:
        stop.set()
        loading.join()
    model = StreamClusterer.load(tmp_path / "backup")
    assert 2500 < model.n_points < len(sent) and model.clusters[named].name == "Lost cards"
    assert model.predict([CENTRES["b"]]) == named
    moved, held = [f"a-{row}" for row in range(50)], model.n_points  # they came through every input partition
    model.upsert(moved, np.array(list(blob("moved", CENTRES["b"], 50, 0.3).values())))
    model.delete([f"b-{row}" for row in range(50)])
    assert set(model.labels(moved)) == {named} and model.n_points == held - 50

    options = "--from-model", tmp_path / "backup", "--input-topic", service.topics.points, "--shards", "3"
    with Workers(service.broker, f"{service.app}-new", *options, forked=True) as workers:
        first = workers.start()
        first.wait_log("Imported")
        first.kill()
        workers.start()
        with Output(service.broker, f"{service.app}-new", service.topics.points) as new:
            new.settle(len(sent))
            assert new.labels.keys() == sent and clusters_of(new.labels) == clusters_of(old.settle(len(sent)).labels)
            assert new.clusters[named]["name"] == "Lost cards"
            flood = "spiked", new.labels["a-0"]["cluster"]  # which the load is, if it lasts long enough
            events = [event for event in new.events if (event["type"], event["cluster"]) != flood]
            assert [(event["type"], event["initial"]) for event in events] == [("born", True)] * 3
            assert new.metrics[-1]["intake"]["upserts"] < len(sent) - 2100  # it did not read from the start

            workers.started[-1].stop()
            (tmp_path / "backup").unlink()
            workers.start().wait_ready().wait_log("--from-model is ignored")
            service.send({"last": CENTRES["b"]})
            assert new.settle(len(sent) + 1).labels["last"]["cluster"] == named


def test_a_bad_file_is_refused_before_anything_is_written_and_a_good_one_goes_live(service, connection, tmp_path):
    points = np.array([vector for name, centre in CENTRES.items() for vector in blob(name, centre).values()])
    model = StreamClusterer(scale=[1, 2]).fit(points)
    model.rename(model.labels_[0], "first")
    model.save(good := tmp_path / "good")
    StreamClusterer().save(tmp_path / "empty")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-9])
    (tmp_path / "foreign").write_bytes(codec.encode(7))
    refusals = {
        "cut short": ("--from-model", tmp_path / "cut"),
        "malformed": ("--from-model", tmp_path / "foreign"),
        "holds no points": ("--from-model", tmp_path / "empty"),
        "No such file": ("--from-model", tmp_path / "missing"),
        "made with --metric euclidean, but this worker has --metric cosine": (
            "--from-model",
            good,
            "--metric",
            "cosine",
        ),
        "made with --scale 1.0,2.0": ("--from-model", good, "--scale", "1,1"),
        "made with --dimensions 2": ("--from-model", good, "--dimensions", "3"),
    }
    for cause, worker in [(cause, service.start(*options)) for cause, options in refusals.items()]:
        assert worker.wait(60) == 1 and cause in worker.log()
    assert not [topic for topic in partition_counts(service.admin) if topic.startswith(service.app)]

    for _ in range(2):
        service.start("--from-model", good)
    assert clusters_of(service.output.settle(600).labels) == dict(zip(model.ids, model.labels(model.ids), strict=True))
    assert service.output.clusters[model.labels_[0]]["name"] == "first"
    assert existing_settings(connection, service.app).start.fixed_settings.shards == 4


def test_a_worker_without_the_file_does_not_take_an_unfinished_import_for_an_empty_app(service, connection):
    prepare_topics(connection, WorkerConfig(service.app, Layout(2), Settings(shards=4)))
    settings_log = SettingsLog(connection, service.topics)
    settings_log.append(SEED, Seed(0, "abc"))
    settings_log.close()
    worker = service.start()
    assert worker.wait(60) == 1 and "import has not finished" in worker.log()


def test_workers_agree_on_a_schema_and_keep_it(service, connection):
    def scale_of(worker):
        worker.wait_log("Standardized 2:")
        return tuple(re.findall(r"divided by (\S+)", worker.log()))

    def send(name, centre, size):
        service.send({key: [1000 * x, y] for key, (x, y) in blob(name, centre, size).items()})

    workers = [service.start("--standardize") for _ in range(2)]
    for worker in workers:
        worker.wait_log("Waiting for 1000 points")
    send("a", [0, 0], 500), send("b", [0, 20], 500)
    [scale] = set(map(scale_of, workers))
    assert list(map(float, scale)) == pytest.approx([1000, 10], rel=0.1)
    service.output.settle(1000)
    assert service.groups() == ["a", "b"]
    for worker in workers:
        worker.kill()
    send("c", [50, 0], 500)
    assert scale_of(service.start("--standardize")) == scale


def test_a_long_backlog_is_sampled_from_end_to_end(service, connection, monkeypatch):
    monkeypatch.setattr(standardize, "MOST_POINTS", 1200)
    service.send({str(row): [row, 7] for row in range(20_000)} | {"broken": b"{"}, partition=0)
    config = standardize.standardized(connection, WorkerConfig(service.app, Layout(2), Settings()), None, {})
    assert [column.scale for column in config.settings.schema.columns] == pytest.approx((20_000 / 12**0.5, 1), rel=0.03)


def test_an_app_that_has_a_stored_scale_keeps_it(service, connection):
    config = WorkerConfig(service.app, Layout(2), Settings(metric="cosine"))
    prepare_topics(connection, replace(config, settings=Settings(metric="cosine", scale=(5.0, 2.0))))
    with closing(SettingsLog(connection, service.topics)) as settings_log:
        settings_log.write(FORMAT_2_SCALE, {"source": (service.topics.points, (), 2), "divisors": (5.0, 2.0)})
        settings_log.write(IN_USE, 0)
    settings = standardize.standardized(connection, config, None, {}).settings
    assert (settings.scale, settings.schema) == ((5, 2), None)
