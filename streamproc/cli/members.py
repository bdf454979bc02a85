"""`streamproc members`"""

import heapq
import math
import sys
from contextlib import closing
from typing import Annotated

from typer import Argument, Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.labels import OUTLIER, current_labels
from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.engine.epochs import iso_text
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.reader import Reader


@with_options(connection=connection_options, app=app_option)
def members(
    cluster: Annotated[int, Argument(metavar="ID", min=OUTLIER, help="The cluster; `-- -1` for the outliers.")],
    connection: Connection,
    app: str,
    limit: Annotated[int, Option(metavar="N", min=1, help="The newest so many.")] = 20,
    group: GroupOption = None,
) -> None:
    """Print a cluster's newest members, as CSV. Needs no running worker.

    A time is as it was when the label was published, so a move within the cluster does not renew it.
    """
    _, topics, group_column = existing_app(connection, app, group)
    with closing(Reader(connection.confluent({"group.id": topics.group}))) as reader:
        labels = current_labels(reader, topics.labels, reader.bounds(topics.labels))
        own = (row for row in labels if row[1].cluster == cluster and group in (None, row[1].group))
        newest = heapq.nlargest(limit, own, key=lambda row: -math.inf if row[1].time is None else row[1].time)
    CsvWriter(sys.stdout, ["id", "time", "score", "fields", *group_column]).write(
        (
            *(name, None if label.time is None else iso_text(label.time)),
            *(label.score, bytes(label.fields).decode() or None),
            *(label.group for _ in group_column),
        )
        for name, label in newest
    )
    if len(newest) == limit:
        say(f"These are the newest {limit:,}. --limit gives more, and `streamproc labels --cluster` all.")
    if not newest:
        none = "No point" if group is None else "No point of this group"
        say(f"{none} has the label {cluster}. `streamproc status --app {app}` lists the clusters.")
