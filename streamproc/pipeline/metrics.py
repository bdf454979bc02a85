"""Prometheus metrics. A worker reports only the shards and the merge that it owns, so sums over workers are right."""

import threading
import time
from collections import Counter as Tally
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric

from streamproc.engine.messages import NO_LABEL, Batch, Cluster, Intake, LabelChanges, Round, Statistics
from streamproc.pipeline.cluster_series import ClusterSeries
from streamproc.pipeline.records.fetch import REJECT_CODES
from streamproc.pipeline.wording import DROP_CAUSES

_PREFIX = "streamproc_"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_EVENT_TYPES = ("born", "merged", "split", "died", "returned", "spiked")
_LABEL_KINDS = ("first", "changed", "fields", "removed")
_SIZE_QUANTILES = {"smallest": 0.0, "median": 0.5, "largest": 1.0}


class ShardGauges(NamedTuple):
    points: int
    leaves: int
    state_bytes: int
    label_backlog: int
    model: int


_SHARD_HELP = {
    "points": "Live points.",
    "leaves": "Leaves of the GMM tree.",
    "state_bytes": "Memory that the points and the tree take.",
    "label_backlog": "Labels that may still wait to be published.",
    "model": "The last model applied.",
}


class Metrics:
    """Call each method once a batch, from any thread. None blocks or raises."""

    def __init__(self, app: str, shards: int) -> None:
        self._app, self._shard_count = app, shards
        self._lock = threading.Lock()
        self._shards: dict[int, ShardGauges] = {}
        self._lag: dict[str, dict[int, int]] = {}
        self._merge: tuple[Statistics, Callable[[], Mapping[int, Cluster]]] | None = None
        self._owns_merge, self._series = False, ClusterSeries()
        self.applied_by_shard: Tally[int] = Tally()  # the live view's rate
        self.intake = Intake()  # what this process has committed
        self._registry = CollectorRegistry()
        ProcessCollector(namespace="streamproc", registry=self._registry)
        self._records = self._counter("input_records", "Records read from the input topic.")
        self._rejects = self._counter("rejects", "Records written to the rejects topic.", "reason", REJECT_CODES)
        self._updates = self._counter("updates", "Points handed to a shard.", "operation", ("upsert", "delete"))
        self._dropped = self._counter("dropped", "Updates that had no effect.", "cause", DROP_CAUSES)
        self._unknown = self._counter("unknown_tombstones", "Deletes of ids that had no point.")
        self._truncated = self._counter("truncated_texts", "Texts of which the embedder read only the beginning.")
        self._labels = self._counter("labels", "Label records committed.", "kind", _LABEL_KINDS)
        self._events = self._counter("events", "Cluster events.", "type", _EVENT_TYPES)
        self._written = self._counter("checkpoint_bytes", "State written by checkpoints.")
        self._restored = self._counter("recovery_bytes", "State read by recoveries.")
        self._latency = self._histogram("latency", "From a checkpoint's oldest input record to its commit.")
        self._checkpoints = self._histogram("checkpoint", "Time that a checkpoint's transaction took.")
        self._merges = self._histogram("merge", "Time that a merge took.")
        self._recoveries = self._histogram("recovery", "Time from an assignment to restored state.")

    def routed(self, records: int) -> None:
        self._records.inc(records)

    def rejected(self, reason: str, count: int = 1) -> None:
        """`reason` comes from a small fixed set, and never holds a user's text."""
        self._rejects.labels(reason).inc(count)

    def applied(self, shard: int, batch: Batch) -> None:
        deletes = int(np.count_nonzero(batch.deleted))
        self._updates.labels("upsert").inc(len(batch) - deletes)
        self._updates.labels("delete").inc(deletes)
        self.applied_by_shard[shard] += len(batch)

    def took_in(self, intake: Intake) -> None:
        """Call with what a checkpoint took in, once it is committed."""
        for cause in DROP_CAUSES:
            self._dropped.labels(cause).inc(getattr(intake, cause))
        self._unknown.inc(intake.unknown_tombstones)
        self._truncated.inc(intake.truncated)
        with self._lock:
            self.intake += intake

    def published(self, changes: LabelChanges) -> None:
        """Call once the labels are committed."""
        removed = int(np.count_nonzero(changes.cluster == NO_LABEL))
        first = int(np.count_nonzero((changes.previous == NO_LABEL) & (changes.cluster != NO_LABEL)))
        fields = int(np.count_nonzero(changes.cluster == changes.previous))
        counts = first, len(changes) - first - removed - fields, fields, removed
        for kind, count in zip(_LABEL_KINDS, counts, strict=True):
            self._labels.labels(kind).inc(count)

    def checkpointed(self, seconds: float, state_bytes: int, oldest_stamp: int | None) -> None:
        """`oldest_stamp` is the lowest Kafka timestamp, in ms, of the input that it holds; None if it holds none."""
        self._checkpoints.observe(seconds)
        self._written.inc(state_bytes)
        if oldest_stamp is not None and oldest_stamp >= 0:
            self._latency.observe(max(0.0, time.time() - oldest_stamp / 1000))

    def recovered(self, seconds: float, state_bytes: int) -> None:
        """Call after each rebalance, also when there was nothing to restore."""
        self._recoveries.observe(seconds)
        self._restored.inc(state_bytes)

    def merged(self, result: Round, clusters: Callable[[], Mapping[int, Cluster]], seconds: float) -> None:
        """Call after every round, with what gives all live clusters to a scrape."""
        if result.models:
            self._merges.observe(seconds)
        for event in result.events:
            self._events.labels(event.type).inc()
        with self._lock:
            if self._owns_merge:
                self._merge = result.statistics, clusters
                self._series.note(result)

    def own(self, shards: Collection[int], merge: bool) -> None:
        """Say what this worker owns now. All other gauges vanish, and late updates of them are ignored."""
        with self._lock:
            self._shards = {shard: self._shards.get(shard, ShardGauges(0, 0, 0, 0, 0)) for shard in shards}
            self._owns_merge = merge
            if not merge:
                self._merge, self._series = None, ClusterSeries()

    def set_shard(self, shard: int, gauges: ShardGauges) -> None:
        with self._lock:
            if shard in self._shards:
                self._shards[shard] = gauges

    def set_lag(self, stage: str, by_partition: Mapping[int, int]) -> None:
        """Replace a stage's lag, in records: `input` for route, and `blocks` for the shards."""
        with self._lock:
            self._lag[stage] = dict(by_partition)

    def collect(self, *others: Metric, with_names: bool = False) -> Iterator[Metric]:
        """Every family, with `others`, labelled with the app so that apps can share a Prometheus."""
        with self._lock:
            series = self._series.collect(self._merge[1]() if self._merge else {}, with_names)
            gauges = [*self._ownership_gauges(), *self._merge_gauges(), *series]
        for family in (*self._registry.collect(), *gauges, *others):
            family.samples = [
                sample._replace(labels={"app": self._app, **sample.labels})
                for sample in family.samples
                if not sample.name.endswith("_created")
            ]
            yield family

    def _ownership_gauges(self) -> Iterator[Metric]:
        yield gauge("shards", "Shards that the app has.", self._shard_count)
        yield gauge("merge_owner", "1 on the worker that runs the merge.", self._owns_merge)
        for field, text in _SHARD_HELP.items():
            values = {(str(shard),): getattr(gauges, field) for shard, gauges in self._shards.items()}
            yield _labelled_gauge(f"shard_{field}", text, ("shard",), values)
        lag = {(stage, str(part)): count for stage, parts in self._lag.items() for part, count in parts.items()}
        yield _labelled_gauge(
            "lag_records", "Records from the first on whose labels are not committed.", ("stage", "partition"), lag
        )

    def _merge_gauges(self) -> Iterator[Metric]:
        if self._merge is None:
            return
        statistics, sizes = self._merge[0], [cluster.size for cluster in self._merge[1]().values()]
        yield gauge("model", "The latest model's version.", statistics.model)
        yield gauge("points", "Points that the last merge saw.", statistics.points)
        yield gauge("clusters", "Live clusters.", statistics.clusters)
        yield gauge("outliers", "Points that are outliers.", statistics.outliers)
        yield gauge("cq_ratio", "Distance within clusters over distance between them.", statistics.cq)
        yield gauge("advice", "Warnings that name a setting to change.", len(statistics.advice))
        ranked = {(rank,): float(np.quantile(sizes, share)) for rank, share in _SIZE_QUANTILES.items() if sizes}
        yield _labelled_gauge("cluster_size_points", "Cluster sizes.", ("rank",), ranked)

    def _counter(self, name: str, text: str, label: str = "", values: Collection[str] = ()) -> Counter:
        counter = Counter(_PREFIX + name, text, [label] if label else [], registry=self._registry)
        for value in values:
            counter.labels(value)  # starts at zero, as Prometheus cannot see the rise to a series' first value
        return counter

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(f"{_PREFIX}{name}_seconds", text, buckets=_SECONDS, registry=self._registry)


def gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(_PREFIX + name, text, value=float(value))


def _labelled_gauge(name: str, text: str, labels: tuple[str, ...], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(_PREFIX + name, text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
