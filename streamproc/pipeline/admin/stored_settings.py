"""The settings topic: what each worker was started with, and which of that counts.

Everyone reads the records by the same rules, so their order settles every race:
1. Until the app is in use, a start that reads the input differently replaces the settings and begins a new epoch.
2. A worker marks its epoch as in use before it routes a first point. The mark counts only if that epoch is current.
3. From then on a start changes the options alone, and counts only if it agrees with the fixed settings.
4. A seed names the saved model that an app starts from. It begins an epoch that is in use, unless one is already.
5. The first schema that was learnt for some features is the one that every `--standardize` takes.
"""

import time
from contextlib import closing
from dataclasses import replace as replace_fields
from typing import Self

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace

from streamproc.encoders.tables.schema import Choice, Schema
from streamproc.engine import codec
from streamproc.engine.settings import FIXED, Settings
from streamproc.errors import UserError
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import REQUEST_SECONDS, Topics, partition_counts
from streamproc.pipeline.kafka.transactions import Write, deliver
from streamproc.pipeline.records.layout import BY_KEY, Layout

FORMAT_1, START, IN_USE, RESHARDED = b"settings", b"start", b"in use", b"resharded"  # the records' keys
SEED, SCHEMA = b"seed", b"schema"
FORMAT_2_SCALE = b"scale"  # an app that came to use it has it in its settings too

_OPTION_NAMES = {"id_rule": "id", "n_clusters": "clusters", "n_themes": "themes", "schema": "standardize"}


class FixedSettings(msgspec.Struct, frozen=True):
    """What gives stored points their meaning. Format 1 stored nothing else."""

    dimensions: int
    features: tuple[str, ...]
    id_rule: str
    input_topic: str | None
    metric: str
    scale: tuple[float, ...] | None
    shards: int
    embedder: str | None = None
    fingerprint: str | None = None
    schema: Schema | None = None
    text: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: WorkerConfig) -> Self:
        layout, settings = config.layout, config.settings
        source = layout.dimensions, tuple(layout.features), layout.id_rule, layout.input_topic
        return cls(
            *source, **{name: getattr(settings, name) for name in FIXED}, text=layout.text, group_by=layout.group_by
        )

    @property
    def by_key(self) -> bool:
        return (self.id_rule,) == BY_KEY


class Start(msgspec.Struct, frozen=True):
    """What a worker was started with. The defaults stand for format 1."""

    fixed_settings: FixedSettings = msgspec.field(name="identity")
    settings: Settings = Settings()
    keep: tuple[str, ...] = ()
    time: str | None = None
    key_format: str = "string"
    has_registry: bool = False
    label_partitions: int | None = None  # None for one a shard

    @classmethod
    def of(cls, config: WorkerConfig, has_registry: bool = False) -> Self:
        layout = config.layout
        reading = layout.keep, layout.time, layout.key_format, has_registry
        return cls(FixedSettings.of(config), config.settings, *reading, config.label_partitions)

    @property
    def layout(self) -> Layout:
        fixed = self.fixed_settings
        reading = tuple(fixed.id_rule.split(",")), self.time, self.keep, fixed.input_topic, self.key_format
        return Layout(fixed.dimensions, fixed.features, *reading, text=fixed.text, group_by=fixed.group_by)

    @property
    def all_settings(self) -> Settings:
        """Format 1 has the fixed ones only in `fixed_settings`."""
        return replace_fields(self.settings, **{name: getattr(self.fixed_settings, name) for name in FIXED})

    @property
    def fixed(self) -> dict[str, object]:
        """What cannot change once a point is stored."""
        reads_keys = self.fixed_settings.by_key or self.fixed_settings.group_by == BY_KEY
        keys = {"key_format": self.key_format} if reads_keys else {}
        return msgspec.structs.asdict(self.fixed_settings) | keys

    @property
    def options(self) -> dict[str, object]:
        """What may change at any time."""
        model = {name: value for name, value in vars(self.settings).items() if name not in FIXED}
        return model | {"keep": self.keep, "time": self.time, "key_format": self.key_format}

    def reads_like(self, other: "Start") -> bool:
        return replace(self, settings=other.settings, keep=other.keep) == other


class Seed(msgspec.Struct, frozen=True):
    epoch: int  # whose settings suit the model
    digest: str


class Learnt(msgspec.Struct, frozen=True):
    source: tuple[str, tuple[str, ...], int]  # the input topic, the features and the dimensions
    choices: dict[str, Choice]
    schema: Schema


class StoredSettings(msgspec.Struct, frozen=True):
    """What the records add up to."""

    start: Start  # the last one that counted
    epoch: int = 0
    in_use: bool = False
    resharding: bool = False  # topics may still have the partitions of another --shards
    from_format_1: bool = False
    has_options: bool = True  # false until a worker of a later format has started
    seed: str = ""  # the digest of the saved model that the app started from

    def config(self, app: str) -> WorkerConfig:
        return WorkerConfig(app, self.start.layout, self.start.all_settings, epoch=self.epoch)

    def applied_to(self, config: WorkerConfig) -> WorkerConfig:
        start = self.start
        layout = replace_fields(config.layout, keep=start.keep, time=start.time, key_format=start.key_format)
        return replace_fields(config, layout=layout, settings=start.settings, epoch=self.epoch)

    def after(self, start: Start) -> "StoredSettings":
        if self.in_use or start.reads_like(self.start):
            return replace(self, start=start, has_options=True) if start.fixed == self.start.fixed else self
        resharding = self.resharding or start.fixed_settings.shards != self.start.fixed_settings.shards
        return StoredSettings(start, self.epoch + 1, resharding=resharding)


def with_record(stored: StoredSettings | None, key: bytes | None, value: bytes) -> StoredSettings:
    """Raises FormatError."""
    if key == FORMAT_1:
        return stored or StoredSettings(
            Start(codec.decode(value, FixedSettings)), from_format_1=True, has_options=False
        )
    if key == START:
        start = codec.decode(value, Start)
        return stored.after(start) if stored else StoredSettings(start)
    if key == SEED and stored is not None:
        seed = codec.decode(value, Seed)
        counts = seed.epoch == stored.epoch and not stored.in_use
        return replace(stored, epoch=stored.epoch + 1, in_use=True, seed=seed.digest) if counts else stored
    epoch = codec.decode(value, int)
    if stored is None or key not in (IN_USE, RESHARDED):
        raise codec.FormatError("a record is missing or foreign")
    if epoch != stored.epoch:
        return stored
    return replace(stored, in_use=True) if key == IN_USE else replace(stored, resharding=False)


class SettingsLog:
    """The topic must exist. Methods block, and raise KafkaException if there is no answer. Not thread-safe."""

    def __init__(self, connection: Connection, topics: Topics, timeout: float = REQUEST_SECONDS) -> None:
        self._connection, self._topics, self._timeout = connection, topics, timeout
        self._offsets = Offsets(connection, topics, timeout)
        self._stored: StoredSettings | None = None
        self._next = 0
        self.learnt: list[Learnt] = []  # as of the last read

    def read(self) -> StoredSettings | None:
        """As of now; None if no worker has run. Raises UserError if a record is damaged."""
        [end] = self._offsets.end([(self._topics.settings, 0)]).values()
        if self._next < end:
            try:
                self._read_to(end)
            except codec.FormatError as error:
                raise UserError(f"cannot use the topic {self._topics.settings}: {error}") from error
        return self._stored

    def append(self, key: bytes, value: object) -> StoredSettings:
        """Returns what counts afterwards, which tells whether this record did."""
        self.write(key, value)
        assert self._stored is not None
        return self._stored

    def write(self, key: bytes, value: object) -> None:
        """Returns once the record has been read back."""
        writing = {"enable.idempotence": True, "message.timeout.ms": 30_000}
        record = Write(self._topics.settings, 0, [key], [codec.encode(value)])
        [offset] = deliver(Producer(self._connection.confluent(writing)), [record])
        self.read()
        while self._next <= offset:
            time.sleep(0.05)  # a new leader may not show the record at once
            self.read()

    def close(self) -> None:
        self._offsets.close()

    def _read_to(self, end: int) -> None:
        topic, settings = self._topics.settings, {"group.id": self._topics.group, "auto.offset.reset": "error"}
        with closing(Reader(self._connection.confluent(settings), self._timeout)) as reader:
            for record in reader.read(topic, 0, self._next, end):
                if record.key() == SCHEMA:
                    self.learnt.append(codec.decode(record.value() or b"", Learnt))
                elif record.key() != FORMAT_2_SCALE:
                    self._stored = with_record(self._stored, record.key(), record.value() or b"")
                self._next = (record.offset() or 0) + 1
        if self._next < end:
            raise KafkaException(KafkaError(KafkaError._FAIL, f"cannot read {topic} to its end"))


def stored_settings(connection: Connection, topics: Topics) -> StoredSettings | None:
    """None if no worker has run. Raises UserError if a record is damaged."""
    if topics.settings not in partition_counts(AdminClient(connection.confluent())):
        return None
    with closing(SettingsLog(connection, topics)) as log:
        return log.read()


def existing_settings(connection: Connection, app: str) -> StoredSettings:
    """Raises UserError unless Kafka answers and a worker has run under this name."""
    connection.check()
    stored = stored_settings(connection, Topics(app))
    if stored is None:
        raise UserError(
            f"no worker has run with --app {app} on {connection.broker}, or this user may not see its topics"
        )
    return stored


def differences(ours: dict[str, object], theirs: dict[str, object]) -> tuple[str, str]:
    """Each side's differing values, as a command line spells them; empty if there are none."""
    names = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    if "embedder" in names:  # which sets these
        names = [name for name in names if name not in ("fingerprint", "dimensions", "metric")]
    first, second = (" and ".join(_as_option(name, side[name]) for name in names) for side in (ours, theirs))
    return first, second


def _as_option(name: str, value: object) -> str:
    option = "--" + _OPTION_NAMES.get(name, name).replace("_", "-")
    if name == "fingerprint":
        return f"an embedder whose files have the fingerprint {value}" if value else "no --embedder"
    if value is None or value is False or value == ():
        return f"no {option}"
    if value is True or isinstance(value, Schema):
        return option
    if isinstance(value, tuple):
        return f"{option} {','.join(map(str, value))}"
    text = f"{value:.15g}" if isinstance(value, float) else value
    return f"{option} {text}s" if name in ("window", "recent") else f"{option} {text}"
