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
from streamproc.pipeline.connection import Connection
from streamproc.pipeline.records.fetch import Fetch, RegistryUnavailable
from streamproc.pipeline.records.ids import spell_id
from streamproc.pipeline.records.layout import MAX_RECORD_BYTES, join_id
from streamproc.pipeline.records.rows import ITEM_BITS, Fault, Faults

Reader = Callable[[bytes], bytes]

_FRAME_BYTES = 5  # a zero, then the schema's id
_TIMEOUT_SECONDS = 5
_REFUSAL_SECONDS = 5  # how long an unusable schema id is not asked for again
# The registry's own codes for a subject, version or schema that does not exist. A bare 404 may be a proxy's.
_NOT_FOUND = (40401, 40402, 40403)


def open_registry(connection: Connection) -> "Registry | None":
    """None unless schema.registry.url is set. Sends no request. Raises UserError."""
    return Registry(connection.registry) if "schema.registry.url" in connection.registry else None


class Registry:
    def __init__(self, settings: Mapping[str, str]) -> None:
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
        self._url = own["url"]
        self._avro_reader = avro_reader
        self._reader = lru_cache(1024)(self._load_reader)
        self._reader_or_refusal = lru_cache(1024)(self._try_reader)

    def unframe(self, fetch: Fetch, keyed: bool, faults: Faults) -> Fetch:
        """The fetch as a plain producer would have written it. Blocks, and raises RegistryUnavailable.

        Unless `keyed`, only the keys of tombstones matter. A record at fault gets an empty value.
        """
        keys, values = list(fetch.keys), list(fetch.values)
        for index, (key, value) in enumerate(zip(fetch.keys, fetch.values, strict=True)):
            try:
                if _is_framed(value):
                    values[index] = self._as_json(value or b"")
                if _is_framed(key) and (keyed or value is None):
                    keys[index] = _as_id(self._as_json(key or b""))
            except Fault as fault:
                faults.add([index << ITEM_BITS], fault.code, fault.reason)
                values[index] = b""
        return msgspec.structs.replace(fetch, keys=keys, values=values)

    def _as_json(self, framed: bytes) -> bytes:
        period = int(time.monotonic() / _REFUSAL_SECONDS)
        reader = self._reader_or_refusal(int.from_bytes(framed[1:_FRAME_BYTES], signed=True), period)
        if isinstance(reader, str):
            raise Fault("schema", reader)
        return reader(framed[_FRAME_BYTES:])

    def _try_reader(self, schema_id: int, _period: int) -> Reader | str:
        try:
            return self._reader(schema_id)
        except Fault as fault:
            return f"schema {schema_id}: {fault.reason}"

    def _load_reader(self, schema_id: int) -> Reader:
        schema = self._ask(lambda: self._client.get_schema(schema_id))
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in (None, "AVRO"):
            raise Fault("schema", "only Avro and JSON Schema are supported")
        return self._avro_reader(self._with_references(schema, set()))

    def _with_references(self, schema: Any, seen: set[tuple[str, int]]) -> list[str]:
        """The texts of all that a schema refers to, each before its first use, and then its own."""
        texts = []
        for reference in schema.references or ():
            if (name := (reference.subject, reference.version)) not in seen:
                seen.add(name)
                texts += self._with_references(self._version(*name), seen)
        return [*texts, schema.schema_str]

    def _version(self, subject: str, version: int) -> Any:
        return self._ask(lambda: self._client.get_version(subject, version, deleted=True).schema)

    def _ask(self, request: Callable[[], Any]) -> Any:
        """The schema that `request` returns."""
        try:
            schema = request()
            if not schema.schema_str:
                self._client.clear_caches()  # type: ignore[no-untyped-call]
                raise ValueError("its answer holds no schema")
            return schema
        except Exception as error:  # the client passes on whatever its HTTP and JSON libraries raise
            if getattr(error, "error_code", None) in _NOT_FOUND:
                raise Fault("schema", "the registry does not have it, or one that it refers to") from error
            status = getattr(error, "http_status_code", None)
            cause = f"HTTP {status}" if status else str(error) or type(error).__name__
            hint = "; check basic.auth.user.info" if status in (401, 403) else ""
            raise RegistryUnavailable(f"the Schema Registry at {self._url} is unavailable: {cause}{hint}") from error


def _is_framed(data: bytes | None) -> bool:
    return data is not None and _FRAME_BYTES <= len(data) <= MAX_RECORD_BYTES and data[0] == 0


def _as_id(key_json: bytes) -> bytes:
    """A key that is a record names its point by all of its fields."""
    try:
        key = msgspec.json.decode(key_json)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Fault("bad_id", "the key is not valid JSON") from None
    return join_id([spell_id("key", part) for part in (key.values() if type(key) is dict else [key])]).encode()
