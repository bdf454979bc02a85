"""Each option of the model reaches the engine, and survives the way through Kafka."""

import json

import numpy as np
import pytest

from streamproc.engine.settings import MERGES
from streamproc.pipeline.producer import PointProducer
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import wait_for


def test_every_view_agrees_once_input_stops(service):
    worker = service.start("--scale", "1000,1", "--keep", "place")
    points = blob("a", [0, 0], spread=[1000, 1]) | blob("b", [0, 30], spread=[1000, 1]) | {"far": [0, 1e6]}
    service.send({name: {"vector": vector, "place": name.upper()} for name, vector in points.items()})
    output = service.output.settle(401)

    assert service.groups() == ["a", "b"]
    assert output.labels["far"]["cluster"] == -1 and output.labels["far"]["nearest"] in output.clusters
    assert output.labels["a-7"].keys() == {"cluster", "previous", "membership", "score", "time", "model", "fields"}
    assert output.labels["a-7"]["fields"] == {"place": "A-7"}
    for cluster, record in output.clusters.items():
        assert 800 < record["radius"] < 1200
        assert {output.labels[name]["cluster"] for name in record["exemplars"]} == {cluster}
        assert record["fields"] == {name: {"place": name.upper()} for name in record["exemplars"]}
    assert output.clusters.keys() <= {event["cluster"] for event in output.events if event["type"] == "born"}
    assert json.loads(worker.get("/points/a-7")[1])["cluster"] == output.labels["a-7"]["cluster"]
    assert worker.series("clusters") == [2] and sum(worker.series("shard_points")) == 401
    assert worker.series("outliers") == [401 - sum(output.sizes().values())] == [output.metrics[-1]["outliers"]]

    rounds = len(output.metrics)
    output.poll(1.5)
    assert len(output.metrics) == rounds


def test_settings_change_on_stored_state_while_the_topic_is_idle(service):
    worker = service.start()
    service.send(blob("a", [0, 0]) | blob("b", [20, 0]) | blob("c", [200, 0]))
    output = service.output.settle(600)
    far = output.labels["c-0"]["cluster"]
    assert service.groups() == ["a", "b", "c"]

    changes = [(["--clusters", "2"], ["ab", "c"])]
    changes += [(["--clusters", "3", "--merge", merge], ["a", "b", "c"]) for merge in MERGES[1:]]
    for options, groups in changes:
        model = output.metrics[-1]["model"]
        worker.stop()
        assert worker.returncode == 0
        worker = service.start(*options)
        output.wait_for(lambda model=model: output.metrics[-1]["model"] > model, f"a model with {options}")
        output.settle(600, quiet=0.3)
        assert service.groups() == groups, options
        assert output.sizes()[far] > 100


def test_a_window_expires_points_across_the_date_line(service):
    service.start("--metric", "haversine", "--window", "1h")
    old = blob("a", [10, 20], spread=0.1)
    new = {name: [lat, (lon + 180) % 360 - 180] for name, (lat, lon) in blob("b", [0, 180], spread=0.1).items()}
    service.send({name: {"vector": vector, "time": 1000} for name, vector in old.items()})
    service.output.settle(200)
    service.send({name: {"vector": vector, "time": 9000} for name, vector in new.items()} | {"pole": [120, 0]})
    output = service.output
    output.wait_for(lambda: output.labels.keys() == new.keys(), "tombstones for the old points")
    [cluster] = output.settle(200).clusters.values()
    assert abs(cluster["centroid"][1]) == pytest.approx(180, abs=0.1)
    assert [reject.key() for reject in output.rejects] == [b"pole"]


def test_cosine_at_the_most_dimensions_fits_a_default_broker(service):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(3, 4096)).repeat(150, axis=0) + random.normal(0, 0.3, (450, 4096))).astype("f4")
    names = [f"{'abc'[row // 150]}-{row}" for row in range(450)]
    options = "--dimensions", "4096", "--metric", "cosine"
    worker = service.start(*options)
    with PointProducer(service.broker, service.app, form="binary") as producer:
        producer.upsert(names, vectors)
        service.output.settle(450)
        worker.stop()
        service.start(*options)
        producer.upsert(["a-double"], 2 * vectors[:1])
    output = service.output.settle(451)
    assert service.groups() == ["a", "b", "c"]
    assert output.labels["a-double"]["cluster"] == output.labels["a-0"]["cluster"]


def test_the_memory_limit_pauses_input_and_loses_nothing(service):
    options = "--dimensions", "64", "--max-memory", "12MB", "--shards", "2"
    worker = service.start(*options)
    names = [str(number) for number in range(60_000)]
    with PointProducer(service.broker, service.app, form="binary") as producer:
        producer.upsert(names, np.random.default_rng(0).normal(size=(len(names), 64)))
    worker.wait_log("Input is paused")
    assert "80%" in worker.log() and "--window or --max-points" in worker.log()
    output = service.output
    output.wait_for(lambda: output.labels and output.agrees())
    wait_for(lambda: sum(worker.series("lag_records")) > 0)
    assert len(output.labels) < 30_000 and worker.get("/healthz")[0] == 200

    worker.stop()
    worker = service.start(*options, "--max-points", "1000")
    output.settle(1000)
    assert sum(worker.series("shard_points")) == 1000
