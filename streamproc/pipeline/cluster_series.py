"""Prometheus series for single clusters and themes, in a bounded number."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamproc.engine.messages import Cluster, Round

MOST_SUBJECTS = 100  # clusters and themes together, and so series of one metric
MOST_SPIKES = 20  # of them are for the clusters that spiked last
SPIKE_SECONDS = 3600.0  # for which such a cluster keeps its series


class Subject(NamedTuple):
    kind: str  # cluster or theme
    id: int


class Facts(NamedTuple):
    name: str | None
    size: int


class ClusterSeries:
    """Follows the merge's rounds, and goes through all clusters only for a scrape. Not thread-safe."""

    def __init__(self) -> None:
        self._shown: dict[Subject, Facts] = {}
        self._arrivals: dict[Subject, float] = {}
        self._unshown = Counter[int]()  # arrivals since the last scrape, by cluster
        self._spiked: dict[int, float] = {}  # when, oldest first

    def note(self, result: Round) -> None:
        spikes = [event.cluster for event in result.events if event.type == "spiked" and not event.initial]
        now = time.time()
        earlier = {cluster: at for cluster, at in self._spiked.items() if cluster not in spikes}
        ended = {cluster for cluster, record in result.clusters.items() if record is None}
        spiked = [
            (cluster, at) for cluster, at in (earlier | dict.fromkeys(spikes, now)).items() if cluster not in ended
        ]
        self._spiked = {cluster: at for cluster, at in spiked[-MOST_SPIKES:] if now - at < SPIKE_SECONDS}
        self._unshown.update({cluster: round(count) for cluster, count in result.arrivals.items()})
        for cluster in ended:
            del self._unshown[cluster]

    def _choose(self, clusters: Mapping[int, Cluster]) -> None:
        facts, arrivals = dict[Subject, Facts](), Counter[Subject]()
        themes = defaultdict[int | None, list[Cluster]](list)
        for record in clusters.values():
            themes[record.theme].append(record)
            if record.name or record.id in self._spiked:
                facts[Subject("cluster", record.id)] = Facts(record.name, record.size)
        for theme, members in themes.items():
            if theme is not None:
                facts[Subject("theme", theme)] = Facts(members[0].theme_name, sum(record.size for record in members))
        for cluster, count in self._unshown.items():
            arrivals[Subject("cluster", cluster)] = count
            if cluster in clusters and (theme := clusters[cluster].theme) is not None:
                arrivals[Subject("theme", theme)] += count

        def rank(subject: Subject) -> tuple[bool, bool, bool, int]:
            """Those that have series keep them, so that the choice does not flicker as sizes change."""
            has_spiked = subject.kind == "cluster" and subject.id in self._spiked
            return has_spiked, facts[subject].name is not None, subject in self._shown, facts[subject].size

        self._shown = {subject: facts[subject] for subject in sorted(facts, key=rank)[-MOST_SUBJECTS:]}
        self._arrivals = {subject: self._arrivals.get(subject, 0) + arrivals[subject] for subject in self._shown}
        self._unshown.clear()

    def collect(self, clusters: Mapping[int, Cluster], with_names: bool) -> Iterator[Metric]:
        self._choose(clusters)
        for kind in ("cluster", "theme"):
            prefix = f"streamproc_{kind}"
            sizes = GaugeMetricFamily(f"{prefix}_points", f"Live points of one {kind}.", labels=[kind])
            arrivals = CounterMetricFamily(f"{prefix}_arrivals", f"Upserts in one {kind}, roughly.", labels=[kind])
            names = GaugeMetricFamily(
                f"{prefix}_info", "1. Has the name if the scrape may read it.", labels=[kind, "name"]
            )
            for subject, (name, size) in sorted(self._shown.items()):
                if subject.kind == kind:
                    sizes.add_metric([str(subject.id)], size)
                    arrivals.add_metric([str(subject.id)], self._arrivals[subject])
                    names.add_metric([str(subject.id), name] if name and with_names else [str(subject.id)], 1)
            yield from (sizes, arrivals, names)
        spiked = GaugeMetricFamily(
            "streamproc_cluster_spike_time_seconds", "When a cluster's spike was announced.", labels=["cluster"]
        )
        for cluster, at in self._spiked.items():
            spiked.add_metric([str(cluster)], at)
        yield spiked
