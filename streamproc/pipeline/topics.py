"""The names and settings of an app's topics, and their creation and verification."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from streamproc.errors import UserError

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


class Layout(NamedTuple):
    partitions: int
    config: Mapping[str, object]
    vital: bool = True  # results would be wrong without its records, or with other partitions or another policy


@dataclass(frozen=True)
class Topics:
    """Raises UserError if the input is one of the topics that the app writes."""

    app: str
    input_topic: str | None = None

    def __post_init__(self) -> None:
        if self.input_topic in self.layouts(1):
            raise UserError(f"--input-topic cannot be {self.input_topic}, which the app itself writes")

    def named(self, suffix: str) -> str:
        return f"{self.app}-{suffix}"

    @property
    def group(self) -> str:
        """Holds the offsets of the input and of the blocks, for lag monitors. It has no members."""
        return self.app

    @property
    def workers(self) -> str:
        """The group in which Faust shares out the tasks."""
        return self.named("workers")

    @property
    def points(self) -> str:
        return self.input_topic or self.named("points")

    @property
    def labels(self) -> str:
        return self.named("labels")

    @property
    def clusters(self) -> str:
        return self.named("clusters")

    @property
    def events(self) -> str:
        return self.named("events")

    @property
    def metrics(self) -> str:
        return self.named("metrics")

    @property
    def rejects(self) -> str:
        return self.named("rejects")

    @property
    def blocks(self) -> str:
        return self.named("blocks")

    @property
    def summaries(self) -> str:
        return self.named("summaries")

    @property
    def models(self) -> str:
        return self.named("models")

    @property
    def state(self) -> str:
        return self.named("state")

    @property
    def merge_state(self) -> str:
        return self.named("merges")

    @property
    def settings(self) -> str:
        return self.named("settings")

    def layouts(self, shards: int) -> dict[str, Layout]:
        """Every topic that the app writes."""
        return {
            self.labels: Layout(shards, _LABELS),
            self.clusters: Layout(1, {**_LATEST, "segment.bytes": 1 << 20, "delete.retention.ms": 7 * _DAY}),
            self.events: Layout(1, {}, vital=False),
            self.metrics: Layout(1, {}, vital=False),
            self.rejects: Layout(1, {"cleanup.policy": "delete"}, vital=False),
            self.blocks: Layout(shards, {**_FOREVER, **_SMALL_SEGMENTS}),
            self.summaries: Layout(1, {**_FOREVER, **_SMALL_SEGMENTS}),
            self.models: Layout(shards, _STATE),
            self.state: Layout(shards, _STATE),
            self.merge_state: Layout(1, _STATE),
            self.named("queries"): Layout(1, {"retention.ms": _MINUTE, "segment.ms": _MINUTE}, vital=False),
            self.settings: Layout(1, _FOREVER),
        }


def partition_counts(admin: AdminClient) -> dict[str, int]:
    """By topic. Asking for all of them keeps a broker from creating one on demand."""
    return {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=REQUEST_SECONDS).topics.items()}


def create_points_topic(admin: AdminClient, topics: Topics, partitions: int = DEFAULT_SHARDS) -> None:
    """Make sure that the input exists. A topic of the user's own is never created."""
    if topics.input_topic is None:
        create_missing(admin, {topics.points: Layout(partitions, {"cleanup.policy": "delete"})})
    elif topics.input_topic not in partition_counts(admin):
        raise UserError(f"the input topic {topics.input_topic} does not exist, or this user may not describe it")


def create_missing(admin: AdminClient, layouts: Mapping[str, Layout]) -> None:
    """Create with the broker's default replication, and return once the topics can be seen."""
    existing = partition_counts(admin)
    missing = [
        NewTopic(name, layout.partitions, config={key: str(value) for key, value in layout.config.items()})
        for name, layout in layouts.items()
        if name not in existing
    ]
    if not missing:
        return
    for name, created in admin.create_topics(missing, request_timeout=REQUEST_SECONDS).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise UserError(f"cannot create the topic {name}: {error.args[0].str()}") from error
    deadline = time.monotonic() + REQUEST_SECONDS
    while unseen := layouts.keys() - partition_counts(admin).keys():
        if time.monotonic() > deadline:
            raise UserError(f"the topic {min(unseen)} was created, but the broker does not list it")
        time.sleep(0.05)


def verify(admin: AdminClient, layouts: Mapping[str, Layout]) -> None:
    """Raise UserError if a topic, made by someone else or altered since, would lose or misplace records."""
    vital = {name: layout for name, layout in layouts.items() if layout.vital}
    counts = partition_counts(admin)
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in vital]
    for resource, described in admin.describe_configs(resources, request_timeout=REQUEST_SECONDS).items():
        name, layout, actual = resource.name, vital[resource.name], described.result()
        if counts[name] != layout.partitions:
            raise UserError(
                f"the topic {name} has {counts[name]} partitions and needs {layout.partitions}: "
                "use another --app, or start over with `streamproc reset`"
            )
        for key in _FOREVER.keys() & layout.config.keys():
            if actual[key].value != str(layout.config[key]):
                raise UserError(
                    f"the topic {name} has {key}={actual[key].value}, which can lose data: "
                    f"set it to {layout.config[key]}"
                )
