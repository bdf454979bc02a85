"""The output topics' reader and what it has read, which exist only while somebody looks."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from confluent_kafka import KafkaException

from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import Topics

# Far below any tombstone's retention, so a cache that is kept cannot have missed a delete.
IDLE_SECONDS = 120.0


class Reading(Protocol):
    reader: Reader


Result = TypeVar("Result")
Read = TypeVar("Read", bound=Reading)


class OutputCache(Generic[Read]):
    """Runs blocking calls on what has been read, one at a time, off the server's loop."""

    def __init__(
        self, client_config: Mapping[str, Any], topics: Topics, kind: Callable[[Reader, Topics], Read]
    ) -> None:
        self._client_config, self._topics, self._kind = client_config, topics, kind
        self._outputs: Read | None = None
        self._turn = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def call(self, use: Callable[[Read], Result]) -> Result:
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

    def _use(self, use: Callable[[Read], Result]) -> Result:
        try:
            self._outputs = self._outputs or self._kind(Reader(self._client_config), self._topics)
            return use(self._outputs)
        except KafkaException:
            # The cache may be half updated, and the client may keep what it learnt from a stopping broker.
            self._close()
            raise

    def _close(self) -> None:
        if self._outputs:
            self._outputs.reader.close()
        self._outputs = None
