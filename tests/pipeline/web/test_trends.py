"""Two days of tickets with a spike, through two real workers. The tests share them, and the last kills them."""

import json
import math
import uuid
from collections import Counter
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.pipeline.producer import PointProducer
from tests.cli.conftest import shell  # noqa: F401
from tests.cli.test_examples import example
from tests.pipeline.web.prometheus import prometheus
from tests.pipeline.web.support import scrape
from tests.pipeline.workers import Output, Workers
from tests.support import ROOT, call, eventually

START, HOUR, DAY = 1_728_000_000, 3600, 86_400
NAME = '=Lost "cards"\\'


@pytest.fixture(scope="module")
def service(broker):
    app, rng, tickets, labels = f"trends-{uuid.uuid4().hex[:8]}", np.random.default_rng(0), {}, {}
    options = "--dimensions", "2", "--shards", "2", "--keep", "plan", "--time", "time", "--window", "1d"

    def send(places, start, hours):
        times = np.sort(START + HOUR * (start + hours * rng.random(len(places)))).round(3).tolist()
        ids, plans = [f"t{len(tickets) + row}" for row in range(len(times))], rng.choice(["free", "pro"], len(times))
        vectors = np.c_[20 * (places % 3), 200 * (places // 3)] + rng.normal(size=(len(places), 2))
        fields = [{"at": time, "plan": plan} for time, plan in zip(times, plans.tolist(), strict=True)]
        with PointProducer(broker, app) as producer:
            producer.upsert(ids, vectors, times, [{"plan": plan} for plan in plans.tolist()])
        tickets.update(zip(ids, fields, strict=True))
        output.wait_for(lambda: set(ids) <= output.labels.keys())
        labels.update({name: label["cluster"] for name, label in output.settle().labels.items()})
        return labels[ids[-1]]

    with Workers(broker, app, *options, forked=True) as workers:
        started = [workers.start(), workers.start()]
        eventually(lambda: [len(worker.series("shard_points")) for worker in started] == [1, 1], 120)
        with Output(broker, app) as output:
            for start in range(0, 48, 12):
                send(rng.integers(12, size=1500), start, 12)
            spiking = int(call(started[0].url, "/predict", {"vector": [0, 0]}).json()["cluster"])
            assert call(started[0].url, f"/clusters/{spiking}", {"name": NAME}, method="PUT").status == 200
            arrived_before = arrivals(started)
            send(np.r_[rng.permutation(np.r_[rng.integers(12, size=125), [0] * 150]), 0], 48, 1)
            output.wait_for(lambda: any(event["type"] == "spiked" for event in output.events))
            yield SimpleNamespace(
                broker=broker,
                app=app,
                workers=started,
                output=output,
                tickets=tickets,
                labels=labels,
                spiking=spiking,
                arrived_before=arrived_before,
            )


def arrivals(workers):
    return sum(value for worker in workers for value in scrape(worker.url, "cluster_arrivals_total"))


def wanted_counts(service, start_of):
    return Counter((service.labels[name], start_of(ticket["at"])) for name, ticket in service.tickets.items())


def members(service):
    """Of the cluster that spiked, the newest first."""
    own = [name for name, label in service.output.labels.items() if label["cluster"] == service.spiking]
    return sorted(own, key=lambda name: -service.tickets[name]["at"])


def test_the_spike_is_announced_once_and_the_example_prints_it(service, tmp_path):
    [spike] = [event for event in service.output.events if event["type"] == "spiked"]
    assert (spike["cluster"], spike["name"], spike["initial"]) == (service.spiking, NAME, False)
    assert spike["count"] > 3 * spike["expected"] and spike["start"] == pytest.approx(START + 48 * HOUR, abs=HOUR / 2)
    assert not any("count" in event for event in service.output.events if event is not spike)
    with example(service, tmp_path, "alert_on_born.py") as alerts:
        alerts.await_output("]\n")
        assert f"cluster {service.spiking} [{NAME!r}" in alerts.output()
        assert str([{"plan": service.tickets[name]["plan"]} for name in members(service)[:5]]) in alerts.output()


def test_any_worker_gives_counts_rises_breakdowns_and_the_newest_members(service):
    hours, clusters, own = (
        wanted_counts(service, lambda at: at // HOUR * HOUR),
        service.output.clusters,
        members(service),
    )
    assert len(service.output.labels) < len(service.tickets) * 0.6
    for worker in service.workers:

        def get(path, url=worker.url):
            return call(url, path).json()

        rows = get("/counts?every=1h")
        assert {(row["cluster"], row["start"]): row["count"] for row in rows} == hours
        assert get("/counts?every=3600&cluster=-1") == [row for row in rows if row["cluster"] == -1]
        theme = clusters[service.spiking]["theme"]
        in_theme = [row for row in rows if clusters.get(row["cluster"], {}).get("theme") == theme]
        assert get(f"/counts?every=1h&theme={theme}") == in_theme
        assert sum(row["count"] for row in get("/counts?by=theme") if row["theme"] == theme) == sum(
            row["count"] for row in in_theme
        )

        trends = get("/trends?every=1h")
        first, second = trends["clusters"][:2]
        assert (first["cluster"], trends["starts"][-1]) == (service.spiking, START + 48 * HOUR)
        assert first["rise"] > 3 > second["rise"] and len(get("/trends")["clusters"]) == len(clusters)
        assert first["counts"] == [hours[service.spiking, start] for start in trends["starts"]]

        (plan, count), (_, others) = Counter(service.tickets[name]["plan"] for name in own).most_common()
        assert get(f"/clusters/{service.spiking}/breakdown?by=plan&limit=1") == {
            "by": "plan",
            "members": len(own),
            "values": [{"value": plan, "count": count}],
            "other": others,
            "exact": True,
        }
        page = get(path := f"/clusters/{service.spiking}/members?order=newest&limit=7")
        listed = page["members"] + get(f"{path}&after={page['next']}")["members"]
        assert [(each["id"], each["time"]) for each in listed] == [(at, service.tickets[at]["at"]) for at in own[:14]]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/counts?every=often", 400, "every must be a duration"),
        ("/counts?every=1ms", 400, "every must be whole seconds"),
        ("/counts?time_zone=Mars/Olympus", 400, "Europe/Berlin"),
        ("/counts?cluster=-2", 400, "cluster must be"),
        ("/counts?by=day", 400, "by must be cluster or theme"),
        ("/trends?until=soon", 400, "until must be a time"),
        ("/clusters/-1/breakdown?by=price", 400, "--keep names: plan"),
        ("/clusters/999/breakdown?by=plan", 404, "no live cluster"),
        ("/outliers?order=oldest", 400, "order must be newest"),
    ],
)
def test_a_bad_parameter_is_named(service, path, status, message):
    reply = call(service.workers[0].url, path)
    assert reply.status == status and message in reply.json()["error"]


@pytest.mark.system("prometheus")
def test_the_panels_and_the_rule_show_the_spike_in_prometheus(service, tmp_path):
    panels = json.loads((ROOT / "grafana/dashboards/streamproc.json").read_text())["panels"]
    rising = panels[[panel["title"] for panel in panels].index("Which are rising?") + 1 :]
    exprs = {panel["title"]: panel["targets"][0]["expr"].replace("$app", service.app) for panel in rising}
    assert arrivals(service.workers) - service.arrived_before == pytest.approx(160, rel=0.2)

    def check():
        shown = {title: query(expr.replace("$__rate_interval", "5m")) for title, expr in exprs.items()}
        assert all(values and all(map(math.isfinite, values)) for values in shown.values())
        assert (shown["Spikes"], shown["Named clusters: points"]) == ([1], [len(members(service))])
        assert sum(shown["Themes: points"]) == sum(service.output.sizes().values())
        assert query(f'ALERTS{{alertname="StreamprocClusterSpiked", name={json.dumps(NAME)}}}') == [1]

    with prometheus(tmp_path, service.workers) as query:
        eventually(check, 30)


def test_the_commands_give_the_same_with_workers_and_after_a_kill(service, shell):  # noqa: F811
    where = f"--broker {service.broker} --app {service.app}"

    def midnight(at):
        moment = datetime.fromtimestamp(at, ZoneInfo("Asia/Kolkata"))
        return moment.replace(hour=0, minute=0, second=0, microsecond=0).isoformat()

    rows = shell(line := f"streamproc counts --every 1d --time-zone Asia/Kolkata {where}").rows
    assert {(int(row["cluster"]), row["start"]): int(row["count"]) for row in rows} == wanted_counts(service, midnight)
    assert {row["name"] for row in rows} == {"", f"'{NAME}"}
    history = shell(f"streamproc history {service.spiking} {where}").rows
    assert (history[0]["type"], history[-1]["type"]) == ("spiked", "born") and int(history[0]["count"]) > 100
    newest = shell(f"streamproc members {service.spiking} --limit 4 {where}").rows
    assert [row["id"] for row in newest] == members(service)[:4]

    for worker in service.workers:
        worker.kill()
    eventually(lambda: json.loads(shell(f"streamproc status --json {where}").out)["workers"] == 0, 30)
    assert shell(line).rows == rows
    shell(f"streamproc export app.model {where}")
    exported = StreamClusterer.load("app.model").counts(HOUR)
    assert {row[:2]: row.count for row in exported} == wanted_counts(service, lambda at: at // HOUR * HOUR)
