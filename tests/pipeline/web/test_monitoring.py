import subprocess
import time

import numpy as np
import pytest

from streamproc.engine.messages import (
    NO_LABEL,
    Cluster,
    Event,
    Intake,
    LabelChanges,
    Round,
    Statistics,
    deletes,
    upserts,
)
from streamproc.engine.texts import Texts
from streamproc.pipeline.metrics import Metrics, ShardGauges
from streamproc.pipeline.web.protocol import WebOptions
from streamproc.pipeline.web.server import WebServer
from tests.pipeline.web.support import HEALTHY, StandIn, scrape
from tests.support import call

CLUSTERS = {number: Cluster(number, size, [0.0], 1.0, []) for number, size in enumerate([10, 20, 70])}
BORN = Event("born", 2, [], 7, 0.0, 70, [0.0], False)
ROUND = Round({}, [BORN], {}, Statistics(7, 105, 3, 5, 40, 0, 0.25, ["set --scale"]))


@pytest.fixture
def metrics():
    made = Metrics("test", 4)
    made.own([0, 1], merge=True)
    made.set_shard(0, ShardGauges(60, 25, 6000, 0, 7))
    made.set_shard(1, ShardGauges(45, 15, 4500, 0, 7))
    made.set_lag("input", {0: 3, 1: 4})
    made.merged(ROUND, lambda: CLUSTERS, 0.1)
    return made


def test_the_merge_is_described_with_no_series_for_each_cluster(serve, metrics):
    url = serve(metrics=metrics).url
    assert [scrape(url, name, app="test") for name in ("clusters", "outliers", "advice")] == [[3], [5], [1]]
    assert scrape(url, "cluster_size_points") == [10, 20, 70]
    assert scrape(url, "events_total") == [1, 0, 0, 0, 0, 0]
    assert [scrape(url, "events_total", type=kind) for kind in ("born", "returned", "spiked")] == [[1], [0], [0]]


def test_gauges_of_lost_work_vanish_and_late_updates_do_not_bring_them_back(serve, metrics):
    url = serve(metrics=metrics).url
    assert scrape(url, "shard_points") == [60, 45]
    metrics.own([1], merge=False)
    metrics.set_lag("input", {1: 4})
    metrics.set_shard(0, ShardGauges(61, 25, 6000, 0, 7))
    metrics.merged(ROUND, lambda: CLUSTERS, 0.1)
    assert scrape(url, "shard_points") == [45]
    assert scrape(url, "lag_records") == [4]
    assert scrape(url, "clusters") == scrape(url, "cluster_size_points") == []


def test_updates_and_labels_are_counted_by_kind(serve, metrics):
    ids = Texts.from_strings(list("abcdef"))
    metrics.applied(0, upserts(ids, np.zeros((6, 2))))
    metrics.applied(1, deletes(ids.take(np.arange(2)), 2))
    cluster, previous = np.array([[1, -1, 2, 2, -1, NO_LABEL], [NO_LABEL, NO_LABEL, 2, 1, 2, 1]], np.int32)
    metrics.published(LabelChanges(ids, cluster, previous, cluster, *np.ones((3, 6)), Texts.blank(6), 1))
    url = serve(metrics=metrics).url
    assert [scrape(url, "updates_total", operation=name) for name in ("upsert", "delete")] == [[6], [2]]
    kinds = "first", "changed", "fields", "removed"
    assert [scrape(url, "labels_total", kind=kind) for kind in kinds] == [[2], [2], [1], [1]]


def test_dropped_updates_are_counted_by_cause_from_zero(serve, metrics):
    metrics.took_in(Intake(upserts=9, tombstones=5, expired=4, overtaken=1, unknown_tombstones=3))
    url = serve(metrics=metrics).url
    causes = "expired", "displaced", "overtaken"
    assert [scrape(url, "dropped_total", cause=cause) for cause in causes] == [[4], [0], [1]]
    assert scrape(url, "unknown_tombstones_total") == [3]


def test_latency_skips_records_with_no_timestamp_and_is_never_negative(serve, metrics):
    for stamp in (None, -1, (time.time() + 3600) * 1000, (time.time() - 100) * 1000):
        metrics.checkpointed(0.01, 10, stamp)
    url = serve(metrics=metrics).url
    assert scrape(url, "checkpoint_seconds_count") == [4]
    assert scrape(url, "latency_seconds_count") == [2]
    assert 100 <= scrape(url, "latency_seconds_sum")[0] < 200


@pytest.mark.parametrize(
    ("change", "live", "readiness"),
    [
        ({}, 200, "ok"),
        ({"waiting_for": "stored state", "recovering": True}, 200, "waiting for stored state"),
        ({"broker_up": False}, 200, "waiting for Kafka"),
        ({"alive": False}, 503, "the main loop has stalled"),
    ],
)
def test_probes_and_gauges_follow_health(serve, change, live, readiness):
    url = serve(StandIn(HEALTHY._replace(**change))).url
    assert call(url, "/healthz").status == live
    assert call(url, "/readyz")[:2] == (200 if readiness == "ok" else 503, f"{readiness}\n")
    assert scrape(url, "ready") == [readiness == "ok"]


def test_a_port_that_is_taken_raises(serve):
    with pytest.raises(OSError, match="in use"):
        WebServer(WebOptions(port=serve().port), StandIn(), Metrics("test", 1)).start()


@pytest.mark.system("promtool")
def test_names_follow_the_prometheus_conventions(serve, metrics):
    text = call(serve(metrics=metrics).url, "/metrics").text
    assert all(line.startswith(("# ", "streamproc_")) for line in text.splitlines())
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
