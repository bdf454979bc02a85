"""The output topics' reader and what it has read, which exist only while somebody looks."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from streamproc.pipeline.kafka.outputs import Outputs
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import Topics

# Far below any tombstone's retention, so a cache that is kept cannot have missed a delete.
IDLE_SECONDS = 120.0

Result = TypeVar("Result")


class OutputCache:
    """Runs blocking calls on `Outputs` one at a time, off the server's loop."""

    def __init__(self, client_config: Mapping[str, Any], topics: Topics) -> None:
        self._client_config, self._topics = client_config, topics
        self._outputs: Outputs | None = None
        self._turn = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def call(self, use: Callable[[Outputs], Result]) -> Result:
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

    def _use(self, use: Callable[[Outputs], Result]) -> Result:
        try:
            self._outputs = self._outputs or Outputs(Reader(self._client_config), self._topics)
            return use(self._outputs)
        except KafkaException:
            # The cache may be half updated, and the client may keep what it learnt from a stopping broker.
            self._close()
            raise

    def _close(self) -> None:
        if self._outputs:
            self._outputs.reader.close()
        self._outputs = None
