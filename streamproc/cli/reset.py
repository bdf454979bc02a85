"""`streamproc reset`."""

import sys
from typing import Annotated

from typer import Option, confirm

from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.pipeline.kafka.connection import Connection


@with_options(connection=connection_options, app=app_option)
def reset(
    connection: Connection,
    app: str,
    with_points: Annotated[bool, Option("--with-points", help="Delete the topic APP-points too.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete an app's state, labels and other output. Its next worker reads the input from the beginning."""
    from confluent_kafka.admin import AdminClient

    from streamproc.pipeline.admin.reset import delete_app, doomed_topics
    from streamproc.pipeline.kafka.topics import Topics

    connection.check()
    admin, topics = AdminClient(connection.confluent()), Topics(app)
    names = doomed_topics(admin, topics, with_points)
    if not names:
        print(f"{app} has nothing stored at {connection.broker}.", file=sys.stderr)
        return
    print(f"This deletes these topics at {connection.broker}:", *names, sep="\n  ", file=sys.stderr)
    if not with_points:
        print("The input stays, but points that its retention has removed cannot come back.", file=sys.stderr)
    if not yes:
        confirm("Delete them?", abort=True, err=True)
    delete_app(admin, topics, names)
    print(f"Reset {app}.", file=sys.stderr)
