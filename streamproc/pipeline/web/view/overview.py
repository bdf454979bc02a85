"""The totals, and all that tells whether they are current."""

import asyncio
import shlex
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets, partitions_of
from streamproc.pipeline.kafka.outputs import Outputs, Record
from streamproc.pipeline.kafka.reader import TIMEOUT, Reader
from streamproc.pipeline.records.layout import BY_KEY, TEXT, Layout
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.group_questions import GroupsListed, ListGroups, totals_of
from streamproc.pipeline.web.output_cache import OutputCache
from streamproc.pipeline.web.protocol import Health, Worker
from streamproc.pipeline.web.view.questions import MERGE, AskShards, Ping, Pong

NAMED_DIMENSIONS = 32  # more are not worth showing one by one
_REJECT_OFFSETS = 100  # of each partition; a rejected record may be large
_REASONS = 5


class Overview:
    def __init__(
        self,
        worker: Worker,
        connection: Connection,
        config: WorkerConfig,
        outputs: OutputCache[Outputs],
        ask: AskShards,
        asker: Asker,
    ) -> None:
        self._worker, self._connection, self._config = worker, connection, config
        self._outputs, self._ask, self._asker = outputs, ask, asker
        self._offsets: Offsets | None = None
        self._offset_thread = ThreadPoolExecutor(1, "view")
        self._life: int | None = None
        self._rejects: Record | None = None
        self._reject_bounds: list[tuple[int, int]] = []

    async def read(self, group: str | None) -> Record:
        """Of one group, or else of the app. What was rejected or dropped is the app's alone to show."""
        totals, rejects, bounds = await self._outputs.call(self._read_outputs)
        progress = asyncio.wrap_future(self._offset_thread.submit(self._progress, bounds))
        answers, input_progress = await asyncio.gather(self._ask(Ping(merge=totals is not None)), progress)
        pongs = [answer for answer in answers if isinstance(answer, Pong)]
        owners, shards = {pong.shard: pong.health for pong in pongs}, self._config.settings.shards
        if group is not None:
            totals, rejects = totals and await self._totals_of(group, totals), None
        return {
            "group": group,
            "about": describe(self._config, self._connection.broker),
            "life": self._life,
            "time": time.time(),
            "totals": totals,
            "rejects": rejects,
            "input": input_progress,
            "trouble": trouble(self._worker.health(), owners, shards, has_model=totals is not None),
            "applied": {pong.shard: pong.applied for pong in pongs},
        }

    def close(self) -> None:
        if self._offsets:
            self._offset_thread.submit(self._offsets.close)  # after any call that is under way
        self._offset_thread.shutdown(wait=False)

    async def _totals_of(self, group: str, totals: Record) -> Record:
        found = (await self._asker.owner(ListGroups(1, group), GroupsListed, "the merge")).groups
        return totals_of(group, next(iter(found), None)) | {"model": totals["model"], "time": totals["time"]}

    def _read_outputs(self, outputs: Outputs) -> tuple[Record | None, Record | None, list[tuple[int, int]]]:
        topics, input_bounds = self._config.topics, []
        self._life = self._life or _life_id(outputs.reader, topics.settings)
        if (bounds := outputs.reader.bounds(topics.rejects)) != self._reject_bounds:
            self._rejects, self._reject_bounds = _latest_rejects(outputs.reader, topics.rejects, bounds), bounds
        if self._worker.health().waiting_for != "the input topic":
            with suppress(KafkaException):  # a worker with no shard does not know that the topic is missing
                input_bounds = outputs.reader.bounds(topics.points)
        return outputs.totals(), self._rejects, input_bounds

    def _progress(self, bounds: list[tuple[int, int]]) -> Record | None:
        """Sums of input offsets: those below which every label is committed, and the ends."""
        if not bounds:
            return None
        self._offsets = self._offsets or Offsets(self._connection, self._config.topics, TIMEOUT)
        commits = self._offsets.committed(partitions_of(self._config.topics.points, len(bounds)))
        done = (min(bounds[number][1], max(bounds[number][0], at.offset)) for (_, number), at in commits.items())
        return {"done": sum(done), "end": sum(end for _, end in bounds)}


def trouble(own: Health, owners: dict[int, Health], shards: int, has_model: bool) -> str | None:
    """Why the app is not keeping its result current, given the health of each task's owner that answered."""
    if paused := next((health for health in owners.values() if health.paused), None):
        used, budget = paused.memory_bytes / 1e6, paused.memory_budget_bytes / 1e6
        return f"input is paused, as state takes {used:,.1f} MB of --max-memory {budget:,.1f} MB"
    silent = len(set(range(shards)) - owners.keys())
    for health in [*owners.values(), own] if silent else owners.values():
        if health.waiting_for:
            return f"waiting for {health.waiting_for}"
    if silent:
        return f"{silent} of {shards} shards did not answer"
    return "the merge did not answer" if has_model and MERGE not in owners else None


def describe(config: WorkerConfig, broker: str) -> Record:
    layout, settings = config.layout, config.settings
    text = layout.text or ((TEXT,) if settings.embedder else ())
    options = ["--broker", broker, "--app", config.app]
    options += ["--input-topic", layout.input_topic] if layout.input_topic else []
    options += ["--id", layout.id_rule] if layout.id_fields else []
    return {
        "app": config.app,
        "metric": settings.metric,
        "scale": settings.scale,
        "recent": settings.recent,
        "dimensions": layout.dimensions,
        "features": _feature_names(layout, settings.metric) if layout.dimensions <= NAMED_DIMENSIONS else [],
        "topic": config.topics.points,
        "fields": [*layout.features, *text, *layout.id_fields, *layout.group_fields, *filter(None, [layout.time])],
        "kept": layout.keep,
        "text": text,
        "plain": not (layout.features or settings.embedder),
        "grouped": bool(layout.group_by),
        "keyed": layout.id == BY_KEY,
        "send": shlex.join(["streamproc", "send", "FILE", *options]),
    }


def _feature_names(layout: Layout, metric: str) -> list[str]:
    if len(layout.features) == layout.dimensions:
        return list(layout.features)
    if metric == "haversine":
        return ["latitude", "longitude"]
    [array] = layout.features if len(layout.features) == 1 else ["vector"]
    return [f"{array}[{item}]" for item in range(layout.dimensions)]


def _life_id(reader: Reader, settings_topic: str) -> int | None:
    """Tells an app from those of its name before a reset: the millisecond of its first stored settings."""
    first, end = reader.bounds(settings_topic)[0]
    times = [record.timestamp()[1] for record in reader.read(settings_topic, 0, first, end)]
    return next(iter(times), None)


def _latest_rejects(reader: Reader, topic: str, bounds: list[tuple[int, int]]) -> Record | None:
    reasons, latest = Counter[str](), 0
    for partition, (first, end) in enumerate(bounds):
        for record in reader.read(topic, partition, max(first, end - _REJECT_OFFSETS), end):
            headers: dict[str, Any] = dict(record.headers() or ())
            if reason := headers.get("streamproc.reason"):  # anyone may write to the topic
                reasons[reason.decode(errors="replace")] += 1
                latest = max(latest, record.timestamp()[1])
    common = reasons.most_common(_REASONS)
    return {"topic": topic, "read": reasons.total(), "reasons": common, "time": latest / 1000} if reasons else None
