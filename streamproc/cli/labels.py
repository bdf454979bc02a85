"""`streamproc labels`"""

import sys
from contextlib import closing
from typing import Annotated

import msgspec
from typer import Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.running import existing_topics, until_stopped
from streamproc.pipeline.kafka.connection import Connection


class _Label(msgspec.Struct, gc=False):
    cluster: int | None = None
    membership: float | None = None
    nearest: int | None = None
    fields: msgspec.Raw = msgspec.Raw()


_decode = msgspec.json.Decoder(_Label).decode


@with_options(connection=connection_options, app=app_option)
def labels(
    connection: Connection,
    app: str,
    follow: Annotated[
        bool, Option("--follow", help="Then print each change, until Ctrl-C. A deleted point has no cluster.")
    ] = False,
) -> None:
    """Print every live point's current label, as CSV."""
    from streamproc.pipeline.kafka.following import Follower
    from streamproc.pipeline.kafka.reader import Reader

    topics = existing_topics(connection, app)
    writer = CsvWriter(sys.stdout, ["id", *_Label.__struct_fields__])
    found = False
    with closing(Reader(connection.confluent({"group.id": topics.group}))) as reader:
        bounds = [reader.bounds(topics.labels, partition) for partition in range(reader.partitions(topics.labels))]
        # An id stays in one partition, so only one partition's labels need be in memory.
        for partition, (first, end) in enumerate(bounds):
            latest = {record.key(): record.value() for record in reader.read(topics.labels, partition, first, end)}
            writer.write(_row(key, value) for key, value in latest.items() if value is not None)
            found = found or any(latest.values())
    if not found:
        print(
            f"No point has a label yet. `streamproc status --app {app}` shows workers, lag and rejects.",
            file=sys.stderr,
        )
    if follow:
        ends = [end for _, end in bounds]
        with until_stopped(), closing(Follower(connection, topics.group, topics.labels, ends)) as follower:
            while True:
                sys.stdout.flush()
                writer.write(_row(record.key(), record.value()) for record in follower.poll(0.1))


def _row(key: bytes | None, value: bytes | None) -> tuple[object, ...]:
    label = _decode(value or b"{}")
    return (key or b"").decode(), label.cluster, label.membership, label.nearest, bytes(label.fields).decode() or None
