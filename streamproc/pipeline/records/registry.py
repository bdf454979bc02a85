"""Records from Schema Registry serializers, turned into plain JSON. Needs the `registry` extra.

Only the configured registry is ever asked: Avro references are looked up there by subject and version, and JSON is
not validated against its schema, so no `$ref` is followed.
"""

import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.records.fetch import Fetch, RegistryUnavailable
from streamproc.pipeline.records.layout import MAX_RECORD_BYTES
from streamproc.pipeline.records.rows import ITEM_BITS, Fault, Faults

Reader = Callable[[bytes], bytes]

_FRAME_BYTES = 5  # a zero, then the schema's id
_AVRO = (None, "AVRO")
_TIMEOUT_SECONDS = 5
_REFUSAL_SECONDS = 5  # how long an unusable schema id is not asked for again
# The registry's own codes for a subject, version or schema that does not exist. A bare 404 may be a proxy's.
_NOT_FOUND = (40401, 40402, 40403)


def open_registry(connection: Connection, topic: str) -> "Registry | None":
    """None unless schema.registry.url is set. Sends no request. Raises UserError."""
    return Registry(connection.registry, topic) if "schema.registry.url" in connection.registry else None


class Registry:
    def __init__(self, settings: Mapping[str, str], topic: str) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            from streamproc.pipeline.records.avro import avro_reader
        except ImportError as error:
            raise UserError('schema.registry.url needs the `registry` extra: pip install ".[registry]"') from error
        own = {name.removeprefix("schema.registry."): value for name, value in settings.items()}
        if "@" in own["url"] or not all(
            url.strip().startswith(("http://", "https://")) for url in own["url"].split(",")
        ):
            raise UserError("schema.registry.url must be an http(s) URL; put any password in basic.auth.user.info")
        try:
            self._client = SchemaRegistryClient({**own, "timeout": _TIMEOUT_SECONDS, "max.retries": 0})
        except (ValueError, OSError) as error:
            raise UserError(f"cannot use the Schema Registry's settings: {error}") from error
        self._url, self._topic = own["url"], topic
        self._avro_reader = avro_reader
        self._reader = lru_cache(1024)(self._load_reader)
        self._reader_or_refusal = lru_cache(1024)(self._try_reader)

    def unframe(self, fetch: Fetch, faults: Faults) -> Fetch:
        """The fetch with its values as JSON, or empty where at fault. Blocks, and raises RegistryUnavailable."""
        values, subject = list(fetch.values), f"{self._topic}-value"
        for index, value in enumerate(fetch.values):
            try:
                if is_framed(value):
                    values[index] = self._as_json(value or b"", subject)
            except Fault as fault:
                faults.add([index << ITEM_BITS], fault.code, fault.reason)
                values[index] = b""
        return msgspec.structs.replace(fetch, values=values)

    def key_as_json(self, framed: bytes) -> bytes:
        """Blocks, and raises Fault or RegistryUnavailable."""
        return self._as_json(framed, f"{self._topic}-key")

    def _as_json(self, framed: bytes, subject: str) -> bytes:
        period = int(time.monotonic() / _REFUSAL_SECONDS)
        reader = self._reader_or_refusal(int.from_bytes(framed[1:_FRAME_BYTES], signed=True), subject, period)
        if isinstance(reader, str):
            raise Fault("schema", reader)
        return reader(framed[_FRAME_BYTES:])

    def _try_reader(self, schema_id: int, subject: str, _period: int) -> Reader | str:
        try:
            return self._reader(schema_id, subject)
        except Fault as fault:
            return f"schema {schema_id}: {fault.reason}"

    def _load_reader(self, schema_id: int, subject: str) -> Reader:
        """An id is unique only within a schema context, and the registry finds the context by the subject."""
        context = ""
        try:
            schema = self._schema(lambda: self._client.get_schema(schema_id, subject))
        except Fault:  # the producer may name its subjects after the record, and not the topic
            schema = self._schema(lambda: self._client.get_schema(schema_id))
        else:
            if schema.references and schema.schema_type in _AVRO:
                context = self._context(schema_id, subject)
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in _AVRO:
            raise Fault("schema", "only Avro and JSON Schema are supported")
        return self._avro_reader(self._with_references(schema, context, set()))

    def _context(self, schema_id: int, subject: str) -> str:
        try:
            subjects = self._ask(lambda: self._client.get_subjects_by_schema_id(schema_id, subject, deleted=True))
        except Fault:
            return ""
        return next(map(_context_of, subjects), "")

    def _with_references(self, schema: Any, context: str, seen: set[tuple[str, int]]) -> list[str]:
        """The texts of all that a schema refers to, each before its first use, and then its own."""
        texts = []
        for reference in schema.references or ():
            subject = reference.subject if _context_of(reference.subject) else context + reference.subject
            if (name := (subject, reference.version)) not in seen:
                seen.add(name)
                texts += self._with_references(self._version(*name), _context_of(subject), seen)
        return [*texts, schema.schema_str]

    def _version(self, subject: str, version: int) -> Any:
        return self._schema(lambda: self._client.get_version(subject, version, deleted=True).schema)

    def _schema(self, request: Callable[[], Any]) -> Any:
        def checked() -> Any:
            schema = request()
            if not schema.schema_str:
                self._client.clear_caches()  # type: ignore[no-untyped-call]
                raise ValueError("its answer holds no schema")
            return schema

        return self._ask(checked)

    def _ask(self, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except Exception as error:  # the client passes on whatever its HTTP and JSON libraries raise
            if getattr(error, "error_code", None) in _NOT_FOUND:
                raise Fault("schema", "the registry does not have it, or one that it refers to") from error
            status = getattr(error, "http_status_code", None)
            cause = f"HTTP {status}" if status else str(error) or type(error).__name__
            hint = "; check basic.auth.user.info" if status in (401, 403) else ""
            raise RegistryUnavailable(f"the Schema Registry at {self._url} is unavailable: {cause}{hint}") from error


def is_framed(data: bytes | None) -> bool:
    return data is not None and _FRAME_BYTES <= len(data) <= MAX_RECORD_BYTES and data[0] == 0


def _context_of(subject: str) -> str:
    """`:.sales:` for `:.sales:orders-value`; empty if the subject names none."""
    return subject[: subject.find(":", 1) + 1] if subject.startswith(":.") else ""
