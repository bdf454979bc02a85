"""`streamproc labels`, against a running worker."""

import csv
import io
import json
import signal

from tests.commands import run, running


def test_labels_prints_each_live_point_once(service, shell):
    service.send(("007", {"x": 0, "y": 0, "place": 'a "b", c'}), ("=1+1", {"x": 1e6, "y": 0}), ("-5", {"x": 0, "y": 0}))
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
    assert text.splitlines()[0].endswith(",score") and float(rows["'=1+1"]["score"]) > 1000
    for cluster in labels["007"]["cluster"], -1:
        chosen = shell(f"streamproc labels --cluster {cluster} {' '.join(service.options)}").rows
        assert {row["id"] for row in chosen} == {name for name, row in rows.items() if row["cluster"] == str(cluster)}
    assert chosen == sorted(chosen, key=lambda row: -float(row["score"]))


def test_labels_follows_changes(service, tmp_path):
    with running(tmp_path / "labels", "labels", "--follow", *service.options) as command:
        command.await_output("\nsensor-2,")
        service.send(("visitor", {"x": 0, "y": 0}))
        command.await_output("\nvisitor,")
        service.send(("visitor", None))
        command.await_output("\nvisitor,,,,,\n")
        command.send_signal(signal.SIGINT)
        assert command.wait(20) == 0


def test_an_unknown_app_is_named(broker, app):
    assert f"no worker has run with --app {app}" in run("labels", "--broker", broker, "--app", app, code=1).stderr
