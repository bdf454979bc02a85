"""What the commands that talk to a running service have in common."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import Connection

if TYPE_CHECKING:
    from streamproc.pipeline.kafka.topics import Topics

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C or SIGTERM leaves the block in good order, and counts as success."""

    def stop(*_: object) -> None:
        # Launchers repeat the signal that the terminal sent, and a second one would cut the clean-up short.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield


def existing_topics(connection: Connection, app: str) -> "Topics":
    """Raises UserError unless Kafka answers and a worker has run under this name."""
    from streamproc.pipeline.admin.setup import stored_identity
    from streamproc.pipeline.kafka.topics import Topics

    connection.check()
    identity = stored_identity(connection, Topics(app))
    if identity is None:
        raise UserError(
            f"no worker has run with --app {app} on {connection.broker}, or this user may not see its topics"
        )
    return Topics(app, identity.input_topic)


def point_text(coordinates: list[float], shown: int = 4) -> str:
    return f"({', '.join(f'{x:.5g}' for x in coordinates[:shown])}{', …' * (len(coordinates) > shown)})"
