"""`streamproc reset`."""

from typing import Annotated

from confluent_kafka.admin import AdminClient
from typer import Option, confirm

from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.pipeline.admin.reset import delete_app, topics_to_delete
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.topics import Topics


@with_options(connection=connection_options, app=app_option)
def reset(
    connection: Connection,
    app: str,
    with_points: Annotated[bool, Option("--with-points", help="Delete the topic APP-points too.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete an app's state, labels and other output. Its next worker reads the input from the beginning."""
    connection.check()
    admin, topics = AdminClient(connection.confluent()), Topics(app)
    names = topics_to_delete(admin, topics, with_points)
    if not names:
        say(f"{app} has nothing stored at {connection.broker}.")
        return
    say("\n  ".join([f"This deletes these topics at {connection.broker}:", *names]))
    say(f"Cluster ids and names go with them. `streamproc export FILE --app {app}` keeps a copy.")
    if not with_points:
        say("The input stays, but points that its retention has removed cannot come back.")
    if not yes:
        confirm("Delete them?", abort=True, err=True)
    delete_app(admin, topics, names)
    say(f"Reset {app}.")
