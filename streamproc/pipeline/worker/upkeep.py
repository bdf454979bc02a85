"""Chores that follow the checkpoints: offsets for lag monitors, trimming internal topics, forgetting deletes.

No result depends on any of them happening, so one that fails is simply done at the next turn.
"""

import asyncio
import logging
import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from streamproc.pipeline.lag import Commit, Partition, partitions_of
from streamproc.pipeline.tasks.forgetting import GRACE_SECONDS
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputReader
from streamproc.pipeline.worker.ownership import Ownership

_TIMEOUT = 3.0
_TRIM_SECONDS = 3.0
_RENEW_SECONDS = 3600.0  # Kafka expires the offsets of a group that has no members
_BLOCKS_AHEAD = 128  # for each shard that may be routing
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_MEMBER_ID)

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, clients: Clients, ownership: Ownership, reader: InputReader) -> None:
        self._admin, self._metrics, self._topics = clients.admin, clients.metrics, clients.config.topics
        self._offsets, self._ownership, self._reader = clients.offsets, ownership, reader
        self._blocks = partitions_of(self._topics.blocks, clients.config.settings.shards)
        self._trimmed: dict[Partition, int] = {}
        self._renewed_at = self._trimmed_at = time.monotonic()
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
            await asyncio.sleep(GRACE_SECONDS)
            if not (sweeps and self._reader.partitions):
                continue
            try:
                behind = await self._stamps_behind()
                ends = await asyncio.to_thread(self._offsets.end, self._blocks)
            except KafkaException:
                continue
            for task in sweeps:
                task.forgetting.schedule(behind, ends[self._topics.blocks, task.index])

    async def _stamps_behind(self) -> list[int]:
        """The timestamp reached in each input partition that is not routed to its end, by any worker."""
        partitions = partitions_of(self._topics.points, self._reader.partitions)
        ends = await asyncio.to_thread(self._offsets.end, partitions)
        await asyncio.sleep(2)  # for the offsets to get there, if their routers keep up
        commits = await asyncio.to_thread(self._offsets.committed, partitions)
        behind = [commit for at, commit in commits.items() if commit.offset < ends[at]]
        return [int(commit.note) if commit.note.isdigit() else 0 for commit in behind]

    def _turn(self, own: Mapping[Partition, Commit], read: Mapping[Partition, int]) -> None:
        ends = self._probe()
        commits = self._offsets.committed({*self._blocks, *own})
        renew = time.monotonic() > self._renewed_at + _RENEW_SECONDS
        if changed := {at: commit for at, commit in own.items() if renew or commits[at] != commit}:
            self._offsets.commit(changed)
            self._renewed_at = time.monotonic() if renew else self._renewed_at
        commits.update(own)
        waiting = max(ends[at] - commits[at].offset for at in self._blocks)
        self.shards_behind = waiting > _BLOCKS_AHEAD * len(self._blocks)
        ends |= self._offsets.end(own.keys() - ends.keys())
        for stage, topic in (("input", self._topics.points), ("blocks", self._topics.blocks)):
            lag = {at[1]: max(0, ends[at] - commit.offset) for at, commit in own.items() if at[0] == topic}
            self._metrics.set_lag(stage, lag)
        self._trim(read)

    def _probe(self) -> dict[Partition, int]:
        try:
            ends = self._offsets.end(self._blocks)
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
        if not moved or time.monotonic() < self._trimmed_at + _TRIM_SECONDS:
            return
        self._trimmed_at = time.monotonic()
        for topic in {topic for topic, _ in moved}:
            self._admin.list_topics(topic, _TIMEOUT)  # the call below would not notice a new leader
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
