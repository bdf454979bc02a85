"""`streamproc history`"""

import sys
from contextlib import closing
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.engine.epochs import iso_text
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.web.history import MOST_OFFSETS, History

_COLUMNS = (
    "time",
    "type",
    "cluster",
    "parents",
    "size",
    "name",
    "title",
    "initial",
    "start",
    "seconds",
    "count",
    "expected",
)


@with_options(connection=connection_options, app=app_option)
def history(
    connection: Connection,
    app: str,
    cluster: Annotated[
        int | None, Argument(metavar="[ID]", min=0, help="Only this cluster's, as itself or as a parent.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=1, max=MOST_OFFSETS, help="The newest so many.")] = 1000,
    group: GroupOption = None,
) -> None:
    """Print the clusters' events as CSV, the newest first. Needs no running worker."""
    _, topics, group_column = existing_app(connection, app, group)
    with closing(Reader(connection.confluent({"group.id": topics.group}))) as reader:
        events = History(reader, topics).events(cluster, limit + 1, group)
    columns = [*_COLUMNS, *group_column]
    CsvWriter(sys.stdout, columns).write(_cells(msgspec.json.decode(event), columns) for event in events[:limit])
    if len(events) > limit:
        say("There are older events: raise --limit.")
    elif not events:
        none = "No event" if group is None else "No event of this group"
        say(f"{none} has happened yet." if cluster is None else f"{none} names the cluster {cluster}.")


def _cells(event: dict[str, Any], columns: list[str]) -> list[object]:
    times = {name: iso_text(event[name]) for name in ("time", "start") if name in event}
    shown = event | times | {"parents": " ".join(map(str, event["parents"]))}
    return [shown.get(column) for column in columns]
