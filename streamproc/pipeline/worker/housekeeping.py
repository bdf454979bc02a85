"""Chores that follow the checkpoints: the group's offsets, trimming internal topics, forgetting deletes.

No result depends on any of them happening, so one that fails holds up no other, and is done at the next turn.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from msgspec.structs import replace

from streamproc.pipeline.kafka.offsets import Commit, InputNote, Partition, ShardNote, partitions_of
from streamproc.pipeline.tasks.positions import Position
from streamproc.pipeline.tasks.shard import ShardTask
from streamproc.pipeline.tasks.tombstones import GRACE_SECONDS, LEAST_GRACE_SECONDS
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.loss_log import DropLog
from streamproc.pipeline.worker.memory import MemoryBudget, why_paused
from streamproc.pipeline.worker.ownership import Ownership
from streamproc.pipeline.worker.routing import GroupView, Router

_TIMEOUT = 3.0
_TURN_SECONDS = 1.0
_SHARED_TURN_SECONDS = 0.15  # routers wait to hear how far the shards of other workers are
_TRIM_SECONDS = 3.0
_RENEW_SECONDS = 3600.0  # Kafka expires the offsets of a group that has no members
_QUIET_SECONDS = 600.0
_START = Position("", 0, 0)

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class Housekeeping:
    def __init__(self, clients: Clients, ownership: Ownership, router: Router, memory: MemoryBudget) -> None:
        self._admin, self._metrics, self._topics = clients.admin, clients.metrics, clients.config.topics
        self._offsets, self._ownership, self._router, self._memory = clients.offsets, ownership, router, memory
        self._clients = clients
        self._blocks = partitions_of(self._topics.blocks, clients.config.settings.shards)
        self._commits: dict[Partition, Commit] = {}  # as last read
        self._trimmed: dict[Partition, int] = {}
        self._renewed_at = self._trimmed_at = self._probed_at = time.monotonic()
        self._warned_at: dict[tuple[str, int], float] = {}
        self._drop_log = DropLog()
        self.broker_up = True

    async def run(self) -> None:
        await asyncio.gather(self._take_turns(), self._watch_broker(), self._sweep_tombstones())

    async def _watch_broker(self) -> None:
        """A commit has no time limit and holds its client, so an outage can hold up the turn that would notice it."""
        while True:
            await asyncio.sleep(_TURN_SECONDS)
            if self.broker_up and time.monotonic() > self._probed_at + _TIMEOUT:
                await asyncio.to_thread(self._probe, lambda: self._admin.list_topics(self._topics.blocks, _TIMEOUT))

    async def _take_turns(self) -> None:
        while True:
            await self.turn()
            is_shared = 0 < len(self._ownership.shards) < len(self._blocks)
            await asyncio.sleep(_SHARED_TURN_SECONDS if is_shared else _TURN_SECONDS)

    async def turn(self) -> None:
        self._log_losses()
        ends = await asyncio.to_thread(self._probe, lambda: self._offsets.end(self._blocks))
        if ends is None:
            return
        reached = await asyncio.to_thread(self._read_group)
        tasks = [runner.task for runner in self._ownership.shards.values() if not runner.lost]
        own = self._own_offsets(tasks, reached)
        routed = [at for at in self._inputs if any(at[1] in task.committed.positions for task in tasks)]
        used = {at: commit.offset for at, commit in own.items() if at[0] == self._topics.blocks}
        if merge := self._ownership.merge:
            used[self._topics.summaries, 0] = merge.next_summary
        published = await asyncio.to_thread(self._publish, own)
        await asyncio.to_thread(self._measure_lag, own, routed, ends)
        await asyncio.to_thread(self._trim, used, _TRIM_SECONDS if published else 0)

    @property
    def _inputs(self) -> list[Partition]:
        return partitions_of(self._topics.points, self._router.reader.partitions)

    def _log_losses(self) -> None:
        self._drop_log.note(self._metrics.intake, time.monotonic())
        tasks = self._ownership.shard_tasks
        overwrites, upserts = sum(task.overwrites for task in tasks), sum(task.upserts for task in tasks)
        self._drop_log.note_overwrites(overwrites, upserts, self._clients.config.layout.id_rule)

    def _own_offsets(self, tasks: list[ShardTask], reached: Mapping[int, int]) -> dict[Partition, Commit]:
        """Below each, every point has a committed label."""
        paused = why_paused(self._memory, self._clients.config.settings, len(tasks)) if self._memory.full else ""
        labelled = {**reached, **{task.index: task.committed.labelled for task in tasks}}
        passed, own = self._router.watermarks.labelled(labelled), {}
        for task in tasks:
            note = ShardNote(task.progress.next_block, paused)
            own[self._topics.blocks, task.index] = note.at(task.committed.labelled)
            for number, stored in task.committed.positions.items():
                if number in passed:
                    position = min(stored, passed[number], key=lambda at: at.offset)  # rejects leave with `stored`
                elif stored.generation != self._router.group.inputs.get(number, stored).generation:
                    position = Position(stored.topic_id, stored.generation, 0)  # the group's offset is of an old log
                else:
                    continue
                if number < self._router.reader.partitions:
                    input_note = InputNote(task.committed.epoch, position.generation, position.stamp)
                    own[self._topics.points, number] = input_note.at(position.offset)
        return own

    async def _sweep_tombstones(self) -> None:
        while True:
            sweeps = {task.index: task.sweep for task in self._ownership.shard_tasks if task.sweep.open()}
            if not (sweeps and self._inputs):
                await asyncio.sleep(LEAST_GRACE_SECONDS)
                continue
            grace = await self._wait_out_grace()
            with suppress(KafkaException):
                behind = await self._stamps_behind()
                ends = await asyncio.to_thread(self._offsets.end, self._blocks)
                for shard, sweep in sweeps.items():
                    sweep.schedule(behind, ends[self._topics.blocks, shard], grace)

    async def _wait_out_grace(self) -> int:
        """Returns the grace that deletes get, which is the least one if memory has no room for them."""
        for _ in range(0, GRACE_SECONDS, LEAST_GRACE_SECONDS):
            await asyncio.sleep(LEAST_GRACE_SECONDS)
            if sum(task.shard.deleted_bytes for task in self._ownership.shard_tasks) > self._memory.room_for_deletes:
                self._warn(
                    ("remember deletes", 0),
                    f"Remembered deletes have filled --max-memory, and are forgotten after {LEAST_GRACE_SECONDS} s. "
                    "An insert that comes later than that on another partition would bring its point back",
                )
                return LEAST_GRACE_SECONDS
        return GRACE_SECONDS

    async def _stamps_behind(self) -> list[int]:
        """The timestamp reached in each input partition that is not routed to its end, by any worker."""
        ends = await asyncio.to_thread(self._offsets.end, self._inputs)
        await asyncio.sleep(3 * _TURN_SECONDS)  # for the offsets to get there and be read, if their routers keep up
        reached = self._router.group.inputs
        return [at.stamp for (_, number), end in ends.items() if (at := reached.get(number, _START)).offset < end]

    def _probe(self, ask: Callable[[], Answer]) -> Answer | None:
        answer = None
        try:
            answer = ask()
            if not self.broker_up:
                log.info("Kafka answers again")
        except KafkaException as error:
            if self.broker_up:
                log.warning("Kafka does not answer: %s", error.args[0].str())
        self.broker_up, self._probed_at = answer is not None, time.monotonic()
        return answer

    def _read_group(self) -> dict[int, int]:
        """Tell the router how far the shards are. Returns the offset up to which each has labelled its blocks."""
        points, reached = self._inputs, {}
        self._commits = {}
        with self._chore(f"read the offsets of the group {self._topics.group}"):
            self._commits = self._offsets.committed([*self._blocks, *points])
        with self._chore(f"read the offsets of {self._topics.blocks}"):
            # Owners trim what they have labelled, so this tells of them even while the group takes no commits.
            reached = self._offsets.first(self._blocks)
        commits = {at: self._commits.get(at, Commit(0)) for at in (*self._blocks, *points)}
        labelled = {at[1]: max(reached.get(at, 0), commits[at].offset) for at in self._blocks}
        notes = {at[1]: ShardNote.of(commits[at]) for at in self._blocks if at[1] not in self._ownership.shards}
        others = {at: replace(note, next_block=max(labelled[at], note.next_block)) for at, note in notes.items()}
        self._router.group = GroupView({at[1]: self._position(commits[at]) for at in points}, others)
        return labelled

    def _position(self, commit: Commit) -> Position:
        note = InputNote.of(commit)
        is_current = note.epoch == self._clients.config.epoch
        return Position("", note.generation, commit.offset, note.stamp) if is_current else _START

    def _publish(self, own: Mapping[Partition, Commit]) -> bool:
        renew = time.monotonic() > self._renewed_at + _RENEW_SECONDS
        with self._chore(f"publish the offsets of the group {self._topics.group}, so its lag is out of date"):
            if changed := {at: commit for at, commit in own.items() if renew or self._commits.get(at) != commit}:
                self._offsets.commit(changed)
                self._renewed_at = time.monotonic() if renew else self._renewed_at
            return True
        return False

    def _measure_lag(
        self, own: Mapping[Partition, Commit], routed: list[Partition], block_ends: Mapping[Partition, int]
    ) -> None:
        blocks = {at[1]: max(0, end - own[at].offset) for at, end in block_ends.items() if at in own}
        self._metrics.set_lag("blocks", blocks)
        with self._chore(f"read the offsets of {self._topics.points}"):
            # Until its router has passed a watermark, a partition is as far as its last owner said.
            commits, first, ends = {**self._commits, **own}, self._offsets.first(routed), self._offsets.end(routed)
            done = {at: max(first[at], commits.get(at, Commit(0)).offset) for at in routed}
            self._metrics.set_lag("input", {at[1]: max(0, ends[at] - done[at]) for at in routed})

    def _trim(self, used: Mapping[Partition, int], interval: float) -> None:
        moved = {at: offset for at, offset in used.items() if offset > self._trimmed.get(at, 0)}
        if not moved or time.monotonic() < self._trimmed_at + interval:
            return
        self._trimmed_at = time.monotonic()
        for topic in {topic for topic, _ in moved}:
            offsets = {at: offset for at, offset in moved.items() if at[0] == topic}
            with self._chore(f"trim {topic}, which grows until that works"):
                self._admin.list_topics(topic, _TIMEOUT)  # the call below would not notice a new leader
                trims = [TopicPartition(*at, offset) for at, offset in offsets.items()]
                for done in self._admin.delete_records(trims, request_timeout=_TIMEOUT, operation_timeout=1).values():
                    done.result()
                self._trimmed |= offsets

    @contextmanager
    def _chore(self, what: str) -> Iterator[None]:
        """Turns a failure into a warning, of which each kind is repeated only now and then."""
        try:
            yield
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            self._warn((what, error.code()), f"Cannot {what}: {error.str()}")

    def _warn(self, kind: tuple[str, int], message: str) -> None:
        if time.monotonic() > self._warned_at.get(kind, -math.inf) + _QUIET_SECONDS:
            self._warned_at[kind] = time.monotonic()
            log.warning("%s", message)
