"""The steps of `streamproc send`."""

import time
from dataclasses import dataclass, replace
from typing import Self

from streamproc.cli.reading import progress_bar, say
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.files.points import Points
from streamproc.files.request import Request
from streamproc.files.table import loose
from streamproc.pipeline.connection import Connection
from streamproc.pipeline.identity import Identity, stored_identity
from streamproc.pipeline.producer import PointProducer
from streamproc.pipeline.topics import Topics
from streamproc.pipeline.wording import counted

_PACED_BATCHES_A_SECOND = 50


@dataclass(frozen=True)
class Target:
    """Where points go, and what the app's workers expect of them, if one has ever run."""

    connection: Connection
    topics: Topics
    identity: Identity | None

    @classmethod
    def find(cls, connection: Connection, app: str, input_topic: str | None) -> Self:
        connection.check()
        topics = Topics(app, input_topic)
        identity = stored_identity(connection, topics)
        # Other programs may read a topic of the user's own, so it is never written to unasked.
        if identity and (read := Topics(app, identity.input_topic).points) != topics.points:
            raise UserError(
                f"the workers of {app} read {read}, not {topics.points}. To send there: --input-topic {read}"
            )
        return cls(connection, topics, identity)

    @property
    def settings(self) -> Settings:
        return Settings(self.identity.metric, self.identity.scale) if self.identity else Settings()

    def adapt(self, request: Request) -> Request:
        """A vector has no names, so its order must be that of the workers' --features."""
        theirs = self.identity.features if self.identity else ()
        if request.features and sorted(map(loose, request.features)) == sorted(map(loose, theirs)):
            order = [loose(name) for name in theirs]
            return replace(request, features=tuple(sorted(request.features, key=lambda name: order.index(loose(name)))))
        return replace(request, likely_features=theirs)

    def check(self, points: Points) -> None:
        dimensions = points.columns.dimensions
        if self.identity and dimensions not in (0, self.identity.dimensions):
            raise UserError(
                f"the workers of {self.topics.app} take {counted(self.identity.dimensions, 'number')} a point, and "
                f"these features have {dimensions}. Nothing was sent. Choose others with --features"
            )


def transmit(points: Points, request: Request, target: Target, by_time: bool, rate: float | None) -> None:
    if not request.ids and points.usable:
        first, last = f"{request.id_prefix}1", f"{request.id_prefix}{points.spool.count}"
        say(
            f"With no --id, the rows get ids unique to this run, {first} to {last}. Sending them again adds new points."
        )
    size = None if rate is None else max(1, int(rate / _PACED_BATCHES_A_SECOND))
    topics, sent = target.topics, 0
    with PointProducer(target.connection, topics.app, topics.input_topic) as producer, progress_bar("Sending") as bar:
        start = time.monotonic()
        for rows in points.spool.batches(size, by_time, bar):
            ids, vectors, times, _ = rows.only_usable()
            if rate:
                time.sleep(max(0, start + sent / rate - time.monotonic()))
            if request.ids_only:
                producer.delete(ids)
            else:
                producer.upsert(ids, vectors, None if points.columns.time is None else times)
            sent += len(ids)
    noun = "delete" if request.ids_only else "point"
    say(f"Sent {counted(sent, noun)} to {topics.points} in {time.monotonic() - start:.1f} s.")
    if target.identity is None and sent and not request.ids_only:
        source = f" --input-topic {topics.input_topic} --id key" if topics.input_topic else ""
        options = f"--broker {target.connection.broker} --app {topics.app}{source}"
        say("No worker has run yet. The points wait for one:")
        say(f"  streamproc worker {options} --dimensions {points.columns.dimensions}")
