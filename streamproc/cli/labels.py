"""`streamproc labels`"""

import sys
from contextlib import closing
from typing import Annotated

import msgspec
from typer import Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say, until_stopped
from streamproc.pipeline.admin.stored_settings import existing_topics
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.reader import LONG_POLL, Reader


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
    topics = existing_topics(connection, app)
    writer = CsvWriter(sys.stdout, ["id", *_Label.__struct_fields__])
    client_config, found = connection.confluent({"group.id": topics.group}), False
    with closing(Reader(client_config)) as reader:
        bounds = reader.bounds(topics.labels)
        # An id stays in one partition, so only one partition's labels need be in memory.
        for partition, (first, end) in enumerate(bounds):
            latest = {record.key(): record.value() for record in reader.read(topics.labels, partition, first, end)}
            writer.write(_row(key, value) for key, value in latest.items() if value is not None)
            found = found or any(latest.values())
    if not found:
        say(f"No point has a label yet. `streamproc status --app {app}` shows workers, lag and rejects.")
    if follow:
        with until_stopped(), closing(Reader(client_config | LONG_POLL)) as reader:
            reader.follow(topics.labels, [end for _, end in bounds])
            while True:
                sys.stdout.flush()
                writer.write(_row(record.key(), record.value()) for record in reader.poll(0.1))


def _row(key: bytes | None, value: bytes | None) -> tuple[object, ...]:
    label = _decode(value or b"{}")
    return (key or b"").decode(), label.cluster, label.membership, label.nearest, bytes(label.fields).decode() or None
