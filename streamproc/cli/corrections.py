"""`streamproc corrections`, and what `merge`, `split` and `assign` share."""

import secrets
from typing import Annotated, Any

import msgspec
from typer import Option

from streamproc.cli.asking import ask_workers
from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import printable, say
from streamproc.engine.corrections import Correction, Request, Unknown
from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.web import corrections as remote

_SHOWN_POINTS = 5


@with_options(connection=connection_options, app=app_option)
def corrections(
    connection: Connection,
    app: str,
    undo: Annotated[int | None, Option(metavar="N", help="Undo the correction with this number.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the records as JSON.")] = False,
    group: GroupOption = None,
) -> None:
    """List the merges, splits and assignments in force, or undo one. Needs a running worker."""
    if group is not None:
        if undo is not None:
            raise UserError("a correction's number is the app's: leave out --group with --undo")
        existing_app(connection, app, group)
    if undo is not None:
        record = ask_workers(connection, app, "undo a correction", lambda asker: remote.undo(asker, undo))
        say(f"Undid correction {record.id}: {_in_words(record)}.")
        return
    records = ask_workers(connection, app, "list the corrections", lambda asker: remote.listing(asker, group))
    if as_json:
        print(msgspec.json.encode(records).decode())
    elif not records:
        say("There are no corrections.")
    else:
        for record in records:
            where = f" in {printable(record.group)}" if record.group else ""
            print(f"{record.id:>4}  {_in_words(record)}{where}{' (pending)' * record.pending}")


def correct(connection: Connection, app: str, **parts: Any) -> None:
    """Store the correction that `Request.of` makes of these parts."""
    try:
        request, token = Request.of(**parts), secrets.token_hex(8)
    except (Unknown, ValueError) as error:
        raise UserError(str(error)) from error
    record = ask_workers(connection, app, "store a correction", lambda asker: remote.make(asker, request, token))
    say(f"Correction {record.id}: {_in_words(record)}. `streamproc corrections --undo {record.id}` takes it back.")


def _in_words(record: Correction) -> str:
    if record.assign is None:
        return f"{'merge' if record.merge else 'split'} {' '.join(map(str, record.clusters))}"
    more = f" and {len(record.assign) - _SHOWN_POINTS:,} more" if len(record.assign) > _SHOWN_POINTS else ""
    return f"assign {' '.join(map(printable, record.assign[:_SHOWN_POINTS]))}{more} to {record.to}"
