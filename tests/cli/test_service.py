"""`labels`, `status`, the examples and the registry, against one running worker. Each test adds points of its own."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Producer

from streamproc.pipeline.producer import PointProducer
from tests.cli.commands import run, running
from tests.pipeline.records.mock_registry import MockRegistry
from tests.pipeline.records.test_registry import PAYLOAD, VECTOR
from tests.pipeline.workers import Output, Workers

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def service(broker):
    """A worker that has clustered what examples/produce.py sends."""
    app = f"test-{uuid.uuid4().hex[:10]}"
    with MockRegistry() as registry:
        environment = os.environ | {"STREAMPROC_KAFKA_SCHEMA_REGISTRY_URL": registry.url}
        with Workers(broker, app, "--features", "x,y", "--keep", "place", env=environment) as workers:
            worker = workers.start().wait_ready()
            subprocess.run([sys.executable, EXAMPLES / "produce.py", broker, app], check=True)
            with Output(broker, app) as output:
                output.settle(399)
                options = "--broker", broker, "--app", app
                yield SimpleNamespace(
                    broker=broker, app=app, options=options, output=output, worker=worker, registry=registry
                )


def send(service, *records):
    producer = Producer({"bootstrap.servers": service.broker})
    for key, value in records:
        producer.produce(f"{service.app}-points", json.dumps(value) if isinstance(value, dict) else value, key, 0)
    assert producer.flush(30) == 0


def example(service, tmp_path, name):
    return running(tmp_path / name, EXAMPLES / name, service.broker, service.app, program=[sys.executable])


def test_the_example_producer_moves_and_deletes(service):
    labels = service.output.labels
    assert "sensor-1" not in labels
    assert labels["sensor-0"]["cluster"] == max(
        service.output.clusters, key=lambda cluster: -abs(service.output.clusters[cluster]["centroid"][0] - 30)
    )


def test_labels_prints_each_live_point_once(service):
    send(
        service, ("007", {"x": 0, "y": 0, "place": 'a "b", c'}), ("=1+1", {"x": 1e6, "y": 0}), ("-5", {"x": 0, "y": 0})
    )
    service.output.wait_for(lambda: {"007", "=1+1", "-5"} <= service.output.labels.keys())
    labels = service.output.settle().labels
    text = run("labels", *service.options).stdout
    assert text.startswith("id,cluster,")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(text))}
    assert text.count("\n") == 1 + len(labels)
    assert {name.removeprefix("'"): int(row["cluster"]) for name, row in rows.items()} == {
        name: label["cluster"] for name, label in labels.items()
    }
    assert json.loads(rows["007"]["fields"]) == {"place": 'a "b", c'}
    assert rows["'=1+1"]["nearest"] == str(labels["=1+1"]["nearest"])


def test_labels_follows_changes(service, tmp_path):
    with running(tmp_path / "labels", "labels", "--follow", *service.options) as command:
        command.await_output("\nsensor-2,")
        send(service, ("visitor", {"x": 0, "y": 0}))
        command.await_output("\nvisitor,")
        send(service, ("visitor", None))
        command.await_output("\nvisitor,,,,\n")
        command.send_signal(signal.SIGINT)
        assert command.wait(20) == 0


def test_status_agrees_with_the_topics(service):
    send(service, ("a", b"{"), ("b", {"x": 1}), ("c", {"x": 2}))
    output = service.output
    output.wait_for(lambda: len(output.rejects) == 3)
    output.settle()
    report = json.loads(run("status", "--json", *service.options).stdout)
    assert {cluster["cluster"]: cluster["size"] for cluster in report["clusters"]} == output.sizes()
    assert (report["workers"], report["lag"], report["rejects"]["count"]) == (1, {"input": 0, "blocks": 0}, 3)
    text = run("status", *service.options).stdout
    offset = dict(output.rejects[-1].headers())["streamproc.offset"].decode()
    assert f'2 like the record at partition 0, offset {offset}: "y" is missing' in text
    assert f"points    {len(output.labels)}," in text
    assert len(text.partition("exemplars\n")[2].splitlines()) == len(output.clusters)


def test_an_unknown_app_is_named(broker, app):
    assert f"no worker has run with --app {app}" in run("labels", "--broker", broker, "--app", app, code=1).stderr


def test_a_worker_waits_out_a_registry_outage(service):
    registry, output = service.registry, service.output
    rejects = len(output.settle(quiet=0.1).rejects)
    registry.outage = (503, "busy", {})
    send(service, ("avro", registry.register(VECTOR) + PAYLOAD), ("after", {"x": 0, "y": 0}))
    output.wait_for(lambda: len(registry.requests) >= 2, "a retry")
    assert "Schema Registry" in service.worker.log()
    registry.outage = None
    output.wait_for(lambda: {"avro", "after"} <= output.labels.keys())
    assert len(output.rejects) == rejects


def test_the_label_table_and_the_alert(service, tmp_path):
    output = service.output
    with (
        example(service, tmp_path, "label_table.py") as table,
        example(service, tmp_path, "alert_on_born.py") as alerts,
    ):
        with PointProducer(service.broker, service.app, form="binary") as producer:
            producer.upsert([f"new-{n}" for n in range(200)], np.random.default_rng(0).normal(-60, 1, (200, 2)))
        output.wait_for(lambda: output.labels.get("new-0", {}).get("cluster", -1) >= 0)
        labels = output.settle().labels
        clusters = sorted(label["cluster"] for label in labels.values())
        table.await_output(f"{len(labels)} points: { {cluster: clusters.count(cluster) for cluster in clusters} }")
        alerts.await_output(f"ALERT: cluster {labels['new-0']['cluster']} ")
        initial = [event["cluster"] for event in output.events if event["initial"]]
        assert not any(f"cluster {cluster} " in alerts.output() for cluster in initial)


@pytest.mark.system("kcat")
def test_the_same_with_kcat(service):
    def kcat(action):
        command = ["sh", EXAMPLES / "kcat.sh", action, service.broker, service.app]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    kcat("send")
    service.output.wait_for(lambda: {"north", "south"} <= service.output.labels.keys())
    kcat("delete")
    service.output.wait_for(lambda: "south" not in service.output.labels)
    labels = service.output.settle().labels
    rows = [line.split("\t") for line in kcat("table").splitlines()]
    assert {name: json.loads(label) for name, label in rows} == labels


def test_the_embeddings_example():
    done = subprocess.run([sys.executable, EXAMPLES / "text_embeddings.py"], check=True, capture_output=True, text=True)
    count, billing, billing_again, login, delivery = (int(line.split()[0]) for line in done.stdout.splitlines())
    assert count == len({billing, login, delivery} - {-1}) == 3
    assert billing == billing_again
