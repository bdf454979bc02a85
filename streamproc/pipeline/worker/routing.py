"""The route agent's work: from the input topic to the blocks topic, for as long as a term lasts."""

import asyncio
import logging
import time
from collections.abc import Callable

from confluent_kafka import KafkaException

from streamproc.errors import UserError
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import RegistryUnavailable
from streamproc.pipeline.tasks.positions import reconcile
from streamproc.pipeline.tasks.route import Routed, route
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputChanged, InputReader
from streamproc.pipeline.worker.ownership import Term
from streamproc.pipeline.worker.reject_log import RejectLog
from streamproc.pipeline.worker.runners import rest

log = logging.getLogger(__name__)


class _Interrupted(Exception):
    """Nothing was routed of what was last read, and the cause may pass."""


class Router:
    """`held_up` says whether the shards are too far behind, or too full, for more input."""

    def __init__(self, clients: Clients, decoder: Decoder, held_up: Callable[[], bool]) -> None:
        self._clients, self._config, self._decoder, self._held_up = clients, clients.config, decoder, held_up
        self.reader = InputReader(clients)
        self.trouble: str | None = None
        self._reject_log = RejectLog(self._config.topics.rejects)

    async def run(self, term: Term) -> None:
        """Raises UserError if input was lost before it was read."""
        async with term.routing:
            while term.shards and not term.over.is_set():
                try:
                    await self._open(term)
                    await self._follow(term)
                except InputChanged:
                    pass
                except _Interrupted as error:
                    if self.trouble is None:
                        log.warning("Cannot read %s, and will keep trying: %s", self._config.topics.points, error)
                    self.trouble = "the input topic"
                    await rest(term.over, 0.5)
            self.trouble = None
            await asyncio.to_thread(self.reader.release)

    async def _open(self, term: Term) -> None:
        tasks = [runner.task for runner in term.shards]
        try:
            logs = await asyncio.to_thread(
                self.reader.describe, [task.index for task in tasks], self._config.settings.shards
            )
        except KafkaException as error:
            raise _Interrupted(error.args[0].str()) from error
        outcomes = [reconcile(task.progress.positions, logs[task.index]) for task in tasks]
        self._report_gaps([gap for _, gaps in outcomes for gap in gaps])
        for task, (positions, _) in zip(tasks, outcomes, strict=True):
            task.progress.positions = positions
        # Blocks must carry no generation that a crash could give to another topic.
        await asyncio.gather(*(runner.checkpoint() for runner in term.shards))
        if any(runner.lost for runner in term.shards):
            await term.over.wait()
            return
        positions = {number: at for task in tasks for number, at in task.progress.positions.items()}
        await asyncio.to_thread(self.reader.open, positions)

    def _report_gaps(self, gaps: list[str]) -> None:
        if gaps and not self._config.skip_lost_input:
            raise UserError(
                f"{'; '.join(gaps)}. To go on with what the topic holds now, start once with --skip-lost-input"
            )
        for gap in gaps:
            log.warning("%s; going on, as --skip-lost-input is set", gap)

    async def _follow(self, term: Term) -> None:
        tasks = {runner.task.index: runner.task for runner in term.shards}
        while not term.over.is_set():
            if self._held_up() or any(task.crowded for task in tasks.values()):
                await rest(term.over, 0.1)
                continue
            for routed in await asyncio.to_thread(self._route_some):
                tasks[routed.partition % self._config.settings.shards].take_routed(routed)
            self.trouble = None

    def _route_some(self) -> list[Routed]:
        try:
            fetches, ends = self.reader.read()
        except KafkaException as error:
            raise _Interrupted(error.args[0].str()) from error
        try:
            progress = route(self._config, self._decoder, self._clients.plain, fetches)
        except RegistryUnavailable as error:
            raise _Interrupted(error) from error
        records = sum(len(fetch.offsets) for fetch in fetches)
        self._clients.metrics.routed(records)
        self._reject_log.note(records, [reject for routed in progress for reject in routed.rejects], time.monotonic())
        return [*progress, *(Routed(partition, end) for partition, end in ends.items())]
