"""What the decoder takes and what it gives."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from confluent_kafka import Message

from streamproc.engine.messages import Batch
from streamproc.kernels.arrays import Ints

RejectCode = Literal[
    "too_large",
    "too_deep",
    "malformed",
    "missing_field",
    "wrong_length",
    "bad_number",
    "bad_id",
    "bad_time",
    "bad_group",
    "schema",
    "unsupported",
    "regrouped",  # a shard finds these two
    "too_many_groups",
]
REJECT_CODES: tuple[str, ...] = get_args(RejectCode)
KEY_SCHEMA_ID, VALUE_SCHEMA_ID = _SCHEMA_HEADERS = "__key_schema_id", "__value_schema_id"


class Fetch(msgspec.Struct, frozen=True, eq=False):
    """Records of one partition, in log order."""

    partition: int
    generation: int  # how often the topic was deleted and made again
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    offsets: Ints
    stamps: Ints  # Kafka timestamps, in milliseconds
    schema_ids: Mapping[int, Mapping[str, bytes]] = {}  # the headers that name a schema, by index

    @classmethod
    def from_messages(cls, messages: Sequence[Message], generation: int, with_schemas: bool = False) -> "Fetch":
        """`messages` has at least one record, and no error events."""
        first, last = messages[0].offset() or 0, messages[-1].offset() or 0
        has_gaps = last - first + 1 != len(messages)
        return cls(
            messages[0].partition() or 0,
            generation,
            list(map(Message.key, messages)),
            list(map(Message.value, messages)),
            np.fromiter(map(Message.offset, messages), np.int64) if has_gaps else np.arange(first, last + 1),
            np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages)),
            _schema_ids(messages) if with_schemas else {},
        )


def _schema_ids(messages: Sequence[Message]) -> dict[int, dict[str, bytes]]:
    found = {}
    for index, message in enumerate(messages):
        try:
            headers: Any = message.headers() or ()
        except (UnicodeDecodeError, SystemError):  # a header's name is not UTF-8
            continue
        if frames := {name: value for name, value in headers if name in _SCHEMA_HEADERS and value}:
            found[index] = frames
    return found


class Reject(msgspec.Struct, frozen=True):
    """A record that is bad, or that has bad points packed among good ones."""

    index: int  # in the fetch
    offset: int
    code: RejectCode
    reason: str


class Decoded(msgspec.Struct, frozen=True, eq=False):
    batch: Batch
    offsets: Ints  # of each row's record
    rejects: list[Reject]
    raw: Sequence[Any] | None = None  # as in `Updates`


class RegistryUnavailable(Exception):
    """Nothing is known to be wrong with the records: wait, and decode the same fetch again."""
