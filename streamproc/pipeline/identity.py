"""The settings that give stored points their meaning. The first worker records them, and all others must agree."""

from collections.abc import Mapping
from contextlib import closing

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamproc.engine import codec
from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.connection import Connection
from streamproc.pipeline.lag import Offsets, partitions_of
from streamproc.pipeline.tasks.writes import Write, deliver
from streamproc.pipeline.topics import (
    REQUEST_SECONDS,
    Topics,
    create_missing,
    create_points_topic,
    partition_counts,
    verify,
)

_WAYS_OUT = "use another --app, or start over with `streamproc reset --app {}`"


class Identity(msgspec.Struct, frozen=True):
    dimensions: int
    features: tuple[str, ...]
    id_rule: str
    input_topic: str | None
    metric: str
    scale: tuple[float, ...] | None
    shards: int

    @classmethod
    def of(cls, config: WorkerConfig) -> "Identity":
        layout, settings = config.layout, config.settings
        source = layout.dimensions, tuple(layout.features), layout.id_rule, layout.input_topic
        return cls(*source, settings.metric, settings.scale, settings.shards)

    def require(self, wanted: "Identity", app: str) -> None:
        """Raise UserError, naming each difference, unless a worker that wants this can use the stored state."""
        differing = [name for name in self.__struct_fields__ if getattr(self, name) != getattr(wanted, name)]
        if differing:
            stored, given = (" and ".join(side._as_option(name) for name in differing) for side in (self, wanted))
            raise UserError(
                f"the stored state of {app} was made with {stored}, but this worker has {given}. "
                f"Nothing was changed. Start it with the stored settings, {_WAYS_OUT.format(app)}"
            )

    def _as_option(self, name: str) -> str:
        option, value = "--" + name.removesuffix("_rule").replace("_", "-"), getattr(self, name)
        if not value:
            return f"no {option}"
        return f"{option} {','.join(map(str, value)) if isinstance(value, tuple) else value}"


def stored_identity(connection: Connection, topics: Topics) -> Identity | None:
    """None if no worker has run. Raises UserError if the record is damaged."""
    admin = AdminClient(connection.confluent())
    if not _hold_records(connection, topics, partition_counts(admin), topics.settings):
        return None
    reading = {"group.id": topics.group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    consumer = Consumer(connection.confluent(reading))
    try:
        # The first record, so that two workers which start at once agree on whose settings count.
        consumer.assign([TopicPartition(topics.settings, 0, 0)])
        record = consumer.poll(REQUEST_SECONDS)
    finally:
        consumer.close()
    if record is None or record.error():
        raise UserError(f"cannot read the topic {topics.settings}: {record.error() if record else 'no answer'}")
    try:
        return codec.decode(record.value() or b"", Identity)
    except codec.FormatError as error:
        raise UserError(f"cannot use the topic {topics.settings}: {error}") from error


def prepare_topics(connection: Connection, config: WorkerConfig) -> None:
    """Create what is missing. Raises UserError, and discards nothing, if what is stored does not suit `config`."""
    admin, topics, wanted = AdminClient(connection.confluent()), config.topics, Identity.of(config)
    layouts = topics.layouts(wanted.shards)
    stored = stored_identity(connection, topics)
    if stored is not None:
        stored.require(wanted, config.app)
    _refuse_partial_state(connection, admin, topics)
    create_points_topic(admin, topics, wanted.shards)
    if stored is None:
        create_missing(admin, {topics.settings: layouts[topics.settings]})
        _record(connection, topics, wanted).require(wanted, config.app)
    create_missing(admin, layouts)
    verify(admin, layouts)


def _record(connection: Connection, topics: Topics, identity: Identity) -> Identity:
    producer = Producer(connection.confluent({"enable.idempotence": True, "message.timeout.ms": 30_000}))
    deliver(producer, [Write(topics.settings, 0, [b"settings"], [codec.encode(identity)])])
    return stored_identity(connection, topics) or identity


def _refuse_partial_state(connection: Connection, admin: AdminClient, topics: Topics) -> None:
    if _hold_records(connection, topics, partition_counts(admin), topics.state, topics.merge_state):
        counts = partition_counts(admin)  # again, as another worker may have set up meanwhile
        missing = [name for name, layout in topics.layouts(1).items() if layout.vital and name not in counts]
        if missing:
            raise UserError(
                f"{topics.app} has stored state, but its topic {missing[0]} is gone: {_WAYS_OUT.format(topics.app)}"
            )


def _hold_records(connection: Connection, topics: Topics, counts: Mapping[str, int], *names: str) -> bool:
    partitions = [at for name in names for at in partitions_of(name, counts.get(name, 0))]
    with closing(Offsets(connection, topics)) as offsets:
        return any(offsets.end(partitions).values())
