"""`streamproc groups`"""

import sys
from typing import Annotated

from typer import Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.engine.epochs import iso_text
from streamproc.errors import UserError
from streamproc.pipeline.admin.export import read_merge
from streamproc.pipeline.admin.stored_settings import existing_settings
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.web.group_questions import GroupOrder, matching


@with_options(connection=connection_options, app=app_option)
def groups(
    connection: Connection,
    app: str,
    search: Annotated[str, Option(metavar="WORDS", help="Only the groups with these words in their names.")] = "",
    sort: Annotated[GroupOrder, Option(help="By name, the largest first, or the latest point first.")] = "size",
) -> None:
    """Print each group's points, clusters, outliers and advice, as CSV. Needs no running worker."""
    stored = existing_settings(connection, app)
    if not stored.start.layout.group_by:
        raise UserError(f"{app} has no groups, as it has no --group-by")
    found = matching(read_merge(connection, app, stored).groups.values(), search, sort)
    CsvWriter(sys.stdout, ["group", "points", "clusters", "outliers", "last_seen", "advice"]).write(
        (
            *(group.name, group.points, group.clusters, group.outliers),
            None if group.last_seen is None else iso_text(group.last_seen),
            " ".join(group.advice),
        )
        for group in found
    )
    if not found:
        say("No group has these words in its name." if search else "No group has points yet.")
