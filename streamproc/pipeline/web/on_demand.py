"""A topic reader and its cache that exist only while somebody looks."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.reader import Reader

# Far below any tombstone's retention, so a cache that is kept cannot have missed a delete.
IDLE_SECONDS = 120.0
MAX_WAITING = 256

Cache = TypeVar("Cache")
Result = TypeVar("Result")


class OnDemand(Generic[Cache]):
    """Runs blocking calls on the cache one at a time, off the server's loop."""

    def __init__(self, client_config: Mapping[str, Any], make: Callable[[Reader], Cache]) -> None:
        self._client_config, self._make = client_config, make
        self._reader: Reader | None = None
        self._cache: Cache | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._expiry: asyncio.TimerHandle | None = None

    async def call(self, use: Callable[[Cache], Result]) -> Result:
        if self._waiting >= MAX_WAITING:
            raise Refusal(503, "too many requests are waiting")
        self._waiting += 1
        try:
            async with self._turn:
                return await asyncio.to_thread(lambda: use(self._open()))
        finally:
            self._waiting -= 1
            if self._expiry:
                self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.release)

    def release(self) -> None:
        if self._reader and not self._waiting:
            self._reader.close()
            self._reader = self._cache = None

    def _open(self) -> Cache:
        self._reader = self._reader or Reader(self._client_config)
        self._cache = self._cache or self._make(self._reader)
        return self._cache
