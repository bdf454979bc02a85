"""The programs in examples/, run as commands."""

import json
import subprocess
import sys

import numpy as np
import pytest

from streamproc.pipeline.producer import PointProducer
from tests.commands import running
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def example(service, tmp_path, name):
    return running(tmp_path / name, EXAMPLES / name, service.broker, service.app, program=[sys.executable])


def test_the_example_producer_moves_and_deletes(service):
    labels = service.output.labels
    assert "sensor-1" not in labels
    assert labels["sensor-0"]["cluster"] == max(
        service.output.clusters, key=lambda cluster: -abs(service.output.clusters[cluster]["centroid"][0] - 30)
    )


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
