"""`--group`, which narrows a command's list to one group."""

from typing import Annotated, NamedTuple

from typer import Option

from streamproc.pipeline.admin.stored_settings import StoredSettings, existing_settings
from streamproc.pipeline.group_filter import checked_group
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.topics import Topics

GroupOption = Annotated[
    str | None, Option("--group", metavar="NAME", help="Only this group, in an app with --group-by.")
]


class ExistingApp(NamedTuple):
    stored: StoredSettings
    topics: Topics
    group_column: list[str]  # for a CSV header; empty in an app without groups


def existing_app(connection: Connection, app: str, group: str | None) -> ExistingApp:
    """Raises UserError if there is no such app, or it can have no such group."""
    stored = existing_settings(connection, app)
    layout = stored.start.layout
    checked_group(group, bool(layout.group_by))
    return ExistingApp(stored, Topics(app, layout.input_topic), ["group"] * bool(layout.group_by))
