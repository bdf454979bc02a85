"""How an app is doing, as far as Kafka alone can tell."""

from collections import Counter
from contextlib import closing
from typing import Any

import msgspec
from confluent_kafka.admin import AdminClient

from streamproc.pipeline.admin.reset import count_workers
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets
from streamproc.pipeline.kafka.outputs import Outputs, theme_records
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.kafka.topics import Topics

_REJECT_OFFSETS = 10_000
_REASONS = 5


class Reason(msgspec.Struct):
    reason: str
    count: int
    latest: str  # partition:offset in the input


class Rejects(msgspec.Struct):
    count: int
    older_uncounted: bool
    reasons: list[Reason]  # the most frequent
    more_reasons: int


class Report(msgspec.Struct):
    app: str
    input_topic: str
    workers: int
    lag: dict[str, int]
    merge: dict[str, Any] | None  # the last record of the metrics topic
    rejects: Rejects | None  # None for one group
    clusters: list[dict[str, Any]]
    paused: list[str] = []  # a sentence from each worker that is at its memory limit
    themes: list[dict[str, Any]] = []
    group: str | None = None  # if the report is of only one


def read_report(connection: Connection, topics: Topics, group: str | None = None) -> Report:
    """Blocks, and raises KafkaException."""
    workers = count_workers(AdminClient(connection.confluent()), topics)
    # Lag first: if it is 0, what is read afterwards covers all of the input.
    with closing(Offsets(connection, topics)) as offsets:
        lag, paused = offsets.lag()._asdict(), offsets.pauses() if workers else []
    with closing(Reader(connection.confluent({"group.id": topics.group}))) as reader:
        outputs, rejects = Outputs(reader, topics), None if group else _read_rejects(reader, topics.rejects)
        merge, clusters = outputs.totals(), outputs.clusters(group)
    themes = theme_records(clusters)
    return Report(topics.app, topics.points, workers, lag, merge, rejects, clusters, paused, themes, group)


def _read_rejects(reader: Reader, topic: str) -> Rejects:
    counts: Counter[str] = Counter()
    latest, older = {}, False
    for partition, (first, end) in enumerate(reader.bounds(topic)):
        older |= end - first > _REJECT_OFFSETS
        for record in reader.read(topic, partition, max(first, end - _REJECT_OFFSETS), end):
            headers: dict[str, Any] = dict(record.headers() or ())
            reason, *position = (headers[f"streamproc.{name}"].decode() for name in ("reason", "partition", "offset"))
            counts[reason] += 1
            latest[reason] = ":".join(position)
    reasons = [Reason(reason, count, latest[reason]) for reason, count in counts.most_common(_REASONS)]
    return Rejects(counts.total(), older, reasons, len(counts) - len(reasons))
