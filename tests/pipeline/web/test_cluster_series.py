"""The series of single clusters and themes on `/metrics`."""

from msgspec.structs import replace

from streamproc.engine.messages import Cluster, Event, Round, Statistics
from streamproc.pipeline.metrics import Metrics
from tests.pipeline.web.support import scrape
from tests.support import call

ROUND = Round({}, [], {}, Statistics(1, 0, 0, 0, 0, 0, 0.0, []))


def metrics_of(clusters, *rounds):
    metrics = Metrics("test", 1)
    metrics.own([], merge=True)
    for result in rounds:
        metrics.merged(result, lambda: {cluster.id: cluster for cluster in clusters}, 0.1)
    return metrics


def test_a_metric_has_at_most_100_series_and_a_cluster_that_spiked_is_among_them(serve):
    clusters = [Cluster(n, n + 1, [0.0], 1.0, [], f"name {n}" if n else None, theme=n % 30) for n in range(500)]
    spikes = [Event("spiked", cluster, [], 1, 0.0, 1, [0.0], initial) for cluster, initial in ((0, False), (1, True))]
    metrics = metrics_of(clusters, replace(ROUND, events=spikes, arrivals={0: 40}), replace(ROUND, arrivals={0: 2}))
    url = serve(metrics=metrics).url
    assert len(scrape(url, "cluster_points") + scrape(url, "theme_points")) == 100
    assert scrape(url, "cluster_arrivals_total", cluster="0") == [42]
    assert scrape(url, "cluster_spike_time_seconds") == scrape(url, "cluster_spike_time_seconds", cluster="0") != []
    metrics.own([], merge=False)
    assert scrape(url, "cluster_points") == []


def test_names_go_as_text_only_to_a_scrape_that_may_read_points(serve):
    name = 'Lost "cards"} 1\\'
    metrics = metrics_of([Cluster(7, 9, [0.0], 1.0, [], name, theme=2, theme_name="Lost things")], ROUND)
    assert scrape(serve(metrics=metrics).url, "cluster_info", cluster="7", name=name) == [1]
    url = serve(metrics=metrics, token="secret").url
    assert scrape(url, "cluster_points", cluster="7") == scrape(url, "theme_points", theme="2") == [9]
    for token, names in ("secret", 2), ("wrong", 0), ("", 0):
        assert call(url, "/metrics", Authorization=f"Bearer {token}").text.count('name="Lost') == names
    assert "Lost" not in call(serve(metrics=metrics).url, "/metrics", Host="elsewhere.test").text
