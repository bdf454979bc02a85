"""Writing points to a worker's input topic."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np
from confluent_kafka import KafkaError, Message, Producer
from confluent_kafka.admin import AdminClient
from numpy.typing import ArrayLike, NDArray

from streamproc.engine.inputs import Ids, as_ids
from streamproc.engine.messages import MAX_GROUP_BYTES, MAX_ID_BYTES
from streamproc.engine.settings import MAX_DIMENSIONS
from streamproc.engine.texts import Texts
from streamproc.errors import UserError
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.validation import as_matrix
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.topics import Topics, batch_bytes, create_points_topic, partition_counts
from streamproc.pipeline.records.binary import encode_binary
from streamproc.pipeline.records.keys import as_key
from streamproc.pipeline.records.layout import GROUP, KEY_FORMATS
from streamproc.pipeline.records.rows import pick

Form = Literal["json", "packed", "binary"]
Fields = Sequence[Mapping[str, Any]]

_PACKED_SHARE = 0.75  # of a batch; with one more point of any size, a record stays under 512 KiB
_SETTINGS = {
    "enable.idempotence": True,  # retries neither reorder nor repeat an id's records
    # A partition that is still being made can refuse one batch and take the next, and the first then seems a repeat.
    "max.in.flight.requests.per.connection": 1,
    "partitioner": "murmur2_random",  # as Java's
    "linger.ms": 10,
    "queue.buffering.max.kbytes": 64 * 1024,
    "delivery.report.only.error": True,
}


class DeliveryError(UserError):
    """Kafka refused some records, or did not confirm them in time."""


class _Point(msgspec.Struct, omit_defaults=True, gc=False):
    vector: list[float]
    time: float | None = None
    id: str | None = None
    group: str | None = msgspec.field(default=None, name=GROUP)


class PointProducer:
    """Sends points as one JSON record each (`json`), or many to a record (`packed`, `binary`).

    Sending is asynchronous. A record that Kafka has not confirmed within `timeout` seconds makes a later call raise
    DeliveryError; once `flush` has returned, or the `with` block has ended, every record is stored.
    """

    def __init__(
        self,
        connection: Connection | str,
        app: str = "streamproc",
        topic: str | None = None,
        form: Form = "json",
        timeout: float = 60,
        key_format: str = "string",
    ) -> None:
        if key_format not in KEY_FORMATS:
            raise UserError(f"the key format must be one of {', '.join(KEY_FORMATS)}, not {key_format!r}")
        if form not in get_args(Form):
            raise UserError(f"the form must be one of {', '.join(get_args(Form))}, not {form!r}")
        connection = Connection.load(connection) if isinstance(connection, str) else connection
        connection.check()
        topics, admin = Topics(app, topic), AdminClient(connection.confluent())
        create_points_topic(admin, topics)
        self.topic = topics.points
        self._form, self._key_format = form, key_format
        self._partitions = partition_counts(admin)[self.topic]
        self._batch_bytes = batch_bytes(admin, self.topic)
        failures: list[KafkaError] = []

        def report(error: KafkaError, _: Message) -> None:
            failures.append(error)

        self._failures = failures
        deadline = {"message.timeout.ms": int(timeout * 1000), "on_delivery": report}
        self._producer = Producer(connection.confluent(_SETTINGS | deadline | {"batch.size": self._batch_bytes}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.flush()
        else:
            self._producer.flush(2)

    def upsert(
        self,
        ids: Ids,
        vectors: ArrayLike,
        times: ArrayLike | None = None,
        fields: Fields | None = None,
        groups: Ids | None = None,
    ) -> None:
        """Add or move points. Blocks while the send queue is full.

        `times` are seconds since 1970, NaN for none. `fields` has a mapping for each point, for the workers' --keep.
        `groups` has each point's value of their --group-by, or a tuple of values if that has several fields.
        """
        names = _names(ids)
        keys = self._keys(names)
        if not keys:
            return
        try:
            points = as_matrix(vectors)
        except ValueError as error:
            raise UserError(f"vectors must be rows of equal length: {error}") from None
        seconds = None if times is None else np.asarray(times, np.float64)
        if points.ndim != 2 or len(points) != len(keys) or points.dtype.kind not in "fiu":
            raise UserError(f"vectors must be {len(keys)} rows of numbers, not {points.dtype} of shape {points.shape}")
        if not 1 <= points.shape[1] <= MAX_DIMENSIONS:
            raise UserError(f"points must have 1 to {MAX_DIMENSIONS} dimensions, not {points.shape[1]}")
        if seconds is not None and seconds.shape != (len(keys),):
            raise UserError(f"times must be {len(keys)} numbers, not of shape {seconds.shape}")
        if fields is not None and (len(fields) != len(keys) or self._form == "binary"):
            raise UserError(f"fields must be {len(keys)} mappings, and need the form json or packed")
        named = None if groups is None else _groups(groups, len(keys))
        if self._form == "json":
            self._send(keys, _as_json(points, seconds, [None] * len(keys), fields, named))
        elif self._form == "packed":
            texts = _as_json(points, seconds, list(map(bytes.decode, names)), fields, named)
            for partition, rows in self._packs(keys, _lengths(texts) + 1):
                self._send([None], [b"[%b]" % b",".join(pick(texts, rows))], partition)
        else:
            sizes = _lengths(names) + 8 * points.shape[1] + 10 + (_lengths(named) + 2 if named else 0)
            for partition, rows in self._packs(keys, sizes):
                texts_of_rows = pick(names, rows), named and pick(named, rows)
                value = encode_binary(points[rows], None if seconds is None else seconds[rows], *texts_of_rows)
                self._send([None], [value], partition)

    def upsert_records(self, ids: Ids, records: Fields) -> None:
        """Add or move points that are texts or table rows, such as `{"text": "…"}`. Each goes as one JSON object."""
        if len(keys := self._keys(_names(ids))) != len(records):
            raise UserError(f"there are {len(keys)} ids but {len(records)} records")
        self._send(keys, list(map(msgspec.json.encode, records)))

    def delete(self, ids: Ids) -> None:
        self._send(keys := self._keys(_names(ids)), [None] * len(keys))

    def flush(self) -> None:
        """Block until Kafka has stored every record."""
        while self._producer.flush(0.2):
            self._raise_failures()
        self._raise_failures()

    def _keys(self, names: list[bytes]) -> list[bytes]:
        return names if self._key_format == "string" else [as_key(name, self._key_format) for name in names]

    def _packs(self, keys: list[bytes], sizes: Ints) -> Iterator[tuple[int, Ints]]:
        """Each id goes to the partition that it would have as a key, where log order settles its revisions."""
        partitions = Texts.from_bytes(keys).partitions(self._partitions)
        for partition in np.unique(partitions).tolist():
            rows = np.flatnonzero(partitions == partition)
            packs = np.cumsum(sizes[rows]) // math.ceil(_PACKED_SHARE * self._batch_bytes)
            for pack in np.split(rows, np.flatnonzero(np.diff(packs)) + 1):
                yield partition, pack

    def _send(self, keys: Iterable[bytes | None], values: Iterable[bytes | None], partition: int = -1) -> None:
        produce, topic = self._producer.produce, self.topic
        for key, value in zip(keys, values, strict=True):
            while True:
                try:
                    produce(topic, value, key, partition)
                    break
                except BufferError:
                    self._producer.poll(0.05)
                    self._raise_failures()
        self._producer.poll(0)
        self._raise_failures()

    def _raise_failures(self) -> None:
        if self._failures:
            count, cause = len(self._failures), self._failures[0].str()
            self._failures.clear()
            raise DeliveryError(f"Kafka did not confirm {count:,} of the records sent to {self.topic}: {cause}")


def _names(ids: Ids) -> list[bytes]:
    try:
        keys = as_ids(ids).to_bytes()
    except ValueError as error:
        raise UserError(str(error)) from None
    if not all(keys):
        raise UserError(f"an id must have 1 to {MAX_ID_BYTES} bytes")
    return keys


def _groups(groups: Ids, count: int) -> list[bytes]:
    try:
        names = as_ids(groups).to_bytes()
    except ValueError:
        names = []
    if len(names) != count or not all(names) or max(map(len, names)) > MAX_GROUP_BYTES:
        raise UserError(f"groups must be {count} texts, numbers or tuples of them, of 1 to {MAX_GROUP_BYTES} bytes")
    return names


def _as_json(
    points: NDArray[Any],
    seconds: Floats | None,
    ids: Sequence[str | None],
    fields: Fields | None,
    groups: list[bytes] | None,
) -> list[bytes]:
    times = [None] * len(points) if seconds is None else seconds.tolist()
    names = [None] * len(points) if groups is None else list(map(bytes.decode, groups))
    values = map(_Point, points.tolist(), times, ids, names)
    if fields is None:
        return list(map(msgspec.json.encode, values))
    return [
        msgspec.json.encode({**kept, **msgspec.to_builtins(value)}) for kept, value in zip(fields, values, strict=True)
    ]


def _lengths(items: list[bytes]) -> Ints:
    return np.fromiter(map(len, items), np.int64, len(items))
