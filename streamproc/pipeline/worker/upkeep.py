"""Chores that follow the checkpoints: offsets for lag monitors, trimming internal topics, forgetting deletes.

No result depends on any of them happening, so one that fails is simply done at the next turn.
"""

import asyncio
import logging
import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from streamproc.pipeline.lag import Commit, Partition, commit_offsets, committed, end_offsets, partitions_of
from streamproc.pipeline.tasks.forgetting import END_OF_TIME
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputReader
from streamproc.pipeline.worker.ownership import Ownership

_TIMEOUT = 3.0
_RENEW_SECONDS = 3600.0  # Kafka expires the offsets of a group that has no members
_BLOCKS_AHEAD = 128  # for each shard that may be routing
_GRACE_SECONDS = 10.0  # for a producer to deliver an insert that a delete has overtaken
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_MEMBER_ID)

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, clients: Clients, ownership: Ownership, reader: InputReader) -> None:
        self._admin, self._metrics, self._topics = clients.admin, clients.metrics, clients.config.topics
        self._ownership, self._reader = ownership, reader
        self._blocks = partitions_of(self._topics.blocks, clients.config.settings.shards)
        self._trimmed: dict[Partition, int] = {}
        self._renewed_at = time.monotonic()
        self._refusals: set[str] = set()
        self.broker_up = True
        self.shards_behind = False

    async def keep_up(self) -> None:
        while True:
            await self.turn()
            await asyncio.sleep(1)

    async def turn(self) -> None:
        runners = [runner for runner in self._ownership.shards.values() if not runner.lost]
        own = {(self._topics.blocks, runner.task.index): Commit(runner.committed.next_block) for runner in runners}
        merge = self._ownership.merge
        read = {at: commit.offset for at, commit in own.items()}
        if merge and not merge.lost:
            read[self._topics.summaries, 0] = merge.next_summary
        for runner in runners:
            for number, position in runner.committed.positions.items():
                if number < self._reader.partitions:
                    own[self._topics.points, number] = Commit(position.offset, str(position.stamp))
        try:
            await asyncio.to_thread(self._turn, own, read)
        except KafkaException as error:
            self._note(error.args[0])

    async def forget_deletes(self) -> None:
        while True:
            sweeps = [runner.task for runner in self._ownership.shards.values() if runner.task.forgetting.open()]
            await asyncio.sleep(_GRACE_SECONDS)
            if not (sweeps and self._reader.partitions):
                continue
            try:
                stamp = await self._routed_through()
                ends = await asyncio.to_thread(end_offsets, self._admin, self._blocks)
            except KafkaException:
                continue
            for task in sweeps:
                task.forgetting.schedule(stamp, ends[self._topics.blocks, task.index])

    async def _routed_through(self) -> int:
        """A timestamp that every input partition has been routed past, unless it has been routed to its end."""
        ends = await asyncio.to_thread(
            end_offsets, self._admin, partitions_of(self._topics.points, self._reader.partitions)
        )
        await asyncio.sleep(2)  # for the offsets to get there, if their routers keep up
        commits = await asyncio.to_thread(committed, self._admin, self._topics.group)
        behind = [commit for at, end in ends.items() if (commit := commits.get(at, Commit(-1))).offset < end]
        stamps = [int(commit.note) if commit.note.isdigit() else 0 for commit in behind]
        return min((stamp - int(1000 * _GRACE_SECONDS) for stamp in stamps), default=END_OF_TIME)

    def _turn(self, own: Mapping[Partition, Commit], read: Mapping[Partition, int]) -> None:
        ends = self._probe()
        commits = committed(self._admin, self._topics.group, _TIMEOUT)
        renew = time.monotonic() > self._renewed_at + _RENEW_SECONDS
        if changed := {at: commit for at, commit in own.items() if renew or commits.get(at) != commit}:
            commit_offsets(self._admin, self._topics.group, changed, _TIMEOUT)
            self._renewed_at = time.monotonic() if renew else self._renewed_at
        commits.update(own)
        waiting = max(ends[at] - commits.get(at, Commit(0)).offset for at in self._blocks)
        self.shards_behind = waiting > _BLOCKS_AHEAD * len(self._blocks)
        ends |= end_offsets(self._admin, own.keys() - ends.keys(), _TIMEOUT)
        for stage, topic in (("input", self._topics.points), ("blocks", self._topics.blocks)):
            lag = {at[1]: max(0, ends[at] - commit.offset) for at, commit in own.items() if at[0] == topic}
            self._metrics.set_lag(stage, lag)
        self._trim(read)

    def _probe(self) -> dict[Partition, int]:
        try:
            ends = end_offsets(self._admin, self._blocks, _TIMEOUT)
        except KafkaException as error:
            if self.broker_up:
                log.warning("Kafka does not answer: %s", error.args[0].str())
            self.broker_up = False
            raise
        if not self.broker_up:
            log.info("Kafka answers again")
        self.broker_up = True
        return ends

    def _trim(self, read: Mapping[Partition, int]) -> None:
        moved = {at: offset for at, offset in read.items() if offset > self._trimmed.get(at, 0)}
        if moved:
            trims = [TopicPartition(*at, offset) for at, offset in moved.items()]
            for trimmed in self._admin.delete_records(trims, request_timeout=_TIMEOUT, operation_timeout=1).values():
                trimmed.result()
            self._trimmed |= moved

    def _note(self, error: KafkaError) -> None:
        if error.code() in _REFUSALS and error.name() not in self._refusals:
            self._refusals.add(error.name())
            log.warning(
                "Cannot publish the group %s's offsets or trim internal topics: %s", self._topics.group, error.str()
            )
