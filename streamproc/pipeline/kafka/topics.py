"""The names and settings of an app's topics, and their creation and verification."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from streamproc.errors import UserError
from streamproc.pipeline.kafka.client_settings import BATCH_BYTES, MAX_RECORD_BYTES

REQUEST_SECONDS = 20.0
DEFAULT_SHARDS = 4

_MINUTE = 60_000
_DAY = 24 * 60 * _MINUTE
# Kafka neither compacts nor deletes the segment that it is writing, and the default one holds a gigabyte.
_SMALL_SEGMENTS = {"segment.bytes": 16 << 20, "segment.ms": 10 * _MINUTE}
_FOREVER = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
_LATEST = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.2, **_SMALL_SEGMENTS}
_STATE = {**_LATEST, "min.compaction.lag.ms": 0, "delete.retention.ms": 10 * _MINUTE}
_LABELS = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": 60 * _MINUTE,  # a reader that is less than an hour behind sees every change
    "delete.retention.ms": 7 * _DAY,
    "segment.bytes": 128 << 20,
    "segment.ms": _DAY,
}
_SETTING_REFUSED = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)

log = logging.getLogger(__name__)


class TopicSpec(NamedTuple):
    partitions: int
    config: Mapping[str, object]
    vital: bool = True  # results would be wrong without its records, or with other partitions or another policy

    def untuned(self) -> "TopicSpec":
        """With only the settings that decide whether records are kept."""
        needed = _FOREVER if self.vital else {"cleanup.policy"}
        return self._replace(config={key: value for key, value in self.config.items() if key in needed})


def _named(suffix: str) -> "cached_property[str]":
    return cached_property(lambda topics: topics.named(suffix))


@dataclass(frozen=True)
class Topics:
    """Raises UserError if the input is one of the topics that the app writes."""

    app: str
    input_topic: str | None = None

    labels = _named("labels")
    clusters = _named("clusters")
    events = _named("events")
    metrics = _named("metrics")
    rejects = _named("rejects")
    blocks = _named("blocks")
    summaries = _named("summaries")
    models = _named("models")
    state = _named("state")
    merge_state = _named("merges")
    queries = _named("queries")
    settings = _named("settings")
    workers = _named("workers")  # no topic, but the group in which Faust shares out the tasks

    def __post_init__(self) -> None:
        if self.input_topic in self.specs(1):
            raise UserError(f"--input-topic cannot be {self.input_topic}, which the app itself writes")

    def named(self, suffix: str) -> str:
        return f"{self.app}-{suffix}"

    @property
    def group(self) -> str:
        """Holds the offsets of the input and of the blocks, for lag monitors. It has no members."""
        return self.app

    @property
    def points(self) -> str:
        return self.input_topic or self.named("points")

    def specs(self, shards: int, label_partitions: int | None = None) -> dict[str, TopicSpec]:
        """Every topic that the app writes."""
        return {
            self.labels: TopicSpec(label_partitions or shards, _LABELS),
            self.clusters: TopicSpec(1, {**_LATEST, "segment.bytes": 1 << 20, "delete.retention.ms": 7 * _DAY}),
            self.events: TopicSpec(1, {}, vital=False),
            self.metrics: TopicSpec(1, {}, vital=False),
            self.rejects: TopicSpec(1, {"cleanup.policy": "delete"}, vital=False),
            self.blocks: TopicSpec(shards, {**_FOREVER, **_SMALL_SEGMENTS}),
            self.summaries: TopicSpec(1, {**_FOREVER, **_SMALL_SEGMENTS}),
            self.models: TopicSpec(shards, _STATE),
            self.state: TopicSpec(shards, _STATE),
            self.merge_state: TopicSpec(1, _STATE),
            self.queries: TopicSpec(1, {"retention.ms": _MINUTE, "segment.ms": _MINUTE}, vital=False),
            self.settings: TopicSpec(1, _FOREVER),
        }


def points_spec(partitions: int) -> TopicSpec:
    return TopicSpec(partitions, {"cleanup.policy": "delete"})


def partition_counts(admin: AdminClient) -> dict[str, int]:
    """By topic. Asking for all of them keeps a broker from creating one on demand."""
    return {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=REQUEST_SECONDS).topics.items()}


def create_points_topic(admin: AdminClient, topics: Topics, partitions: int = DEFAULT_SHARDS) -> None:
    """Make sure that the input exists. A topic of the user's own is never created."""
    if topics.input_topic is None:
        create_missing(admin, {topics.points: points_spec(partitions)})
    elif topics.input_topic not in partition_counts(admin):
        raise UserError(f"the input topic {topics.input_topic} does not exist, or this user may not describe it")


def create_missing(admin: AdminClient, specs: Mapping[str, TopicSpec]) -> None:
    """Create with the broker's default replication, and return once the topics can be seen."""
    existing = partition_counts(admin)
    missing = {name: spec for name, spec in specs.items() if name not in existing}
    if not missing:
        return
    errors = _create(admin, missing)
    # Managed clusters limit the settings that a topic may have.
    if refused := {name: error for name, error in errors.items() if error.code() in _SETTING_REFUSED}:
        errors = {name: error for name, error in errors.items() if name not in refused}
        errors |= _create(admin, {name: missing[name].untuned() for name in refused})
    if errors:
        error = errors[min(errors)]
        denied = error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
        hint = " `streamproc topics` prints what an administrator must make" if denied else ""
        raise UserError(f"cannot create the topic {min(errors)}: {error.str()}{hint}")
    if refused:
        log.warning(
            "Made %s with the broker's own segment and compaction settings, as it refused others: %s",
            ", ".join(sorted(refused)),
            refused[min(refused)].str(),
        )
    deadline = time.monotonic() + REQUEST_SECONDS
    while unseen := specs.keys() - partition_counts(admin).keys():
        if time.monotonic() > deadline:
            raise UserError(f"the topic {min(unseen)} was created, but the broker does not list it")
        time.sleep(0.05)


def read_settings(
    admin: AdminClient, names: Iterable[str], timeout: float = REQUEST_SECONDS
) -> dict[str, dict[str, str]]:
    """By topic. A managed cluster may leave some out. Raises KafkaException."""
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    return {
        resource.name: {key: entry.value for key, entry in described.result().items() if entry.value is not None}
        for resource, described in admin.describe_configs(resources, request_timeout=timeout).items()
    }


def batch_bytes(admin: AdminClient, name: str) -> int:
    """The largest batch to send to a topic, as far as this user may read its limit."""
    try:
        limit = int(read_settings(admin, [name])[name].get("max.message.bytes", MAX_RECORD_BYTES))
    except KafkaException:
        return BATCH_BYTES
    return max(1, min(limit, MAX_RECORD_BYTES) * BATCH_BYTES // MAX_RECORD_BYTES)


def verify(admin: AdminClient, specs: Mapping[str, TopicSpec]) -> None:
    """Raise UserError if a topic, made by someone else or altered since, would refuse, lose or misplace records."""
    counts = partition_counts(admin)
    for name, actual in read_settings(admin, specs).items():
        if (limit := int(actual.get("max.message.bytes", MAX_RECORD_BYTES))) < MAX_RECORD_BYTES:
            raise UserError(
                f"the topic {name} has max.message.bytes={limit}, which is too small: set it to {MAX_RECORD_BYTES} or "
                "more on every topic that the app writes, or raise the broker's message.max.bytes"
            )
        if not (spec := specs[name]).vital:
            continue
        if counts[name] != spec.partitions:
            raise UserError(
                f"the topic {name} has {counts[name]} partitions and needs {spec.partitions}: "
                "check --shards, use another --app, or start over with `streamproc reset`"
            )
        for key, needed in spec.untuned().config.items():
            if key in actual and actual[key] != str(needed):
                raise UserError(f"the topic {name} has {key}={actual[key]}, which can lose data: set it to {needed}")


def _create(admin: AdminClient, specs: Mapping[str, TopicSpec]) -> dict[str, KafkaError]:
    """Returns why, for each topic that does not exist afterwards."""
    wanted = [
        NewTopic(name, spec.partitions, config={key: str(value) for key, value in spec.config.items()})
        for name, spec in specs.items()
    ]
    errors = {}
    for name, created in admin.create_topics(wanted, request_timeout=REQUEST_SECONDS).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                errors[name] = error.args[0]
    return errors
