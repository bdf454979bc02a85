"""A topic reader and its cache that exist only while somebody looks."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from confluent_kafka import KafkaException

from streamproc.pipeline.kafka.reader import Reader

# Far below any tombstone's retention, so a cache that is kept cannot have missed a delete.
IDLE_SECONDS = 120.0

Cache = TypeVar("Cache")
Result = TypeVar("Result")


class OnDemand(Generic[Cache]):
    """Runs blocking calls on the cache one at a time, off the server's loop."""

    def __init__(self, client_config: Mapping[str, Any], make: Callable[[Reader], Cache]) -> None:
        self._client_config, self._make = client_config, make
        self._reader: Reader | None = None
        self._cache: Cache | None = None
        self._turn = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def call(self, use: Callable[[Cache], Result]) -> Result:
        try:
            async with self._turn:
                return await asyncio.to_thread(self._use, use)
        finally:
            if self._expiry:
                self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.release)

    def release(self) -> None:
        if not self._turn.locked():
            self._close()

    def _use(self, use: Callable[[Cache], Result]) -> Result:
        try:
            self._reader = self._reader or Reader(self._client_config)
            self._cache = self._cache or self._make(self._reader)
            return use(self._cache)
        except KafkaException:
            # The cache may be half updated, and the client may keep what it learnt from a stopping broker.
            self._close()
            raise

    def _close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = self._cache = None
