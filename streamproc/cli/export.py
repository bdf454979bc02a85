"""`streamproc export`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.errors import UserError
from streamproc.pipeline.admin.export import export_model
from streamproc.pipeline.admin.stored_settings import existing_settings
from streamproc.pipeline.kafka.connection import Connection


@with_options(connection=connection_options, app=app_option)
def export(
    file: Annotated[Path, Argument(metavar="FILE", help="Replaced in one step, if it exists.")],
    connection: Connection,
    app: str,
    group: Annotated[str | None, Option(metavar="NAME", help="Only this group, with nothing of the others.")] = None,
) -> None:
    """Save a copy of an app's model, for Python or a new app.

    The copy is consistent, also while workers run. `StreamClusterer.load` and `worker --from-model` open it.
    """
    if (file.exists() and not file.is_file()) or not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise UserError(f"cannot write {file}: it is not a plain file, or its folder is missing or read-only")
    try:
        export_model(connection, app, existing_settings(connection, app), file, group)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from error
    subject = app if group is None else f"the group {group!r} of {app}"
    say(f"Saved {subject} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")
