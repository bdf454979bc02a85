"""`streamproc send`: a file's rows to the app's input topic."""

import math
import secrets
from dataclasses import replace
from typing import Annotated

from typer import Option

from streamproc.cli.file_options import file_options
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.units import parse_names
from streamproc.errors import UserError
from streamproc.files.request import Request
from streamproc.pipeline.kafka.connection import Connection


@with_options(request=file_options, connection=connection_options, app=app_option)
def send(
    request: Request,
    connection: Connection,
    app: str,
    keep: Annotated[
        str | None, Option(metavar="COLUMNS", help="Columns to carry along.  [default: those that the workers keep]")
    ] = None,
    sort_by_time: Annotated[bool, Option("--sort-by-time", help="Send the oldest rows first.")] = False,
    delete: Annotated[bool, Option("--delete", help="Delete the points that the rows name.")] = False,
    rate: Annotated[float | None, Option(metavar="N", help="Rows a second.  [default: no limit]")] = None,
    input_topic: Annotated[str | None, Option(metavar="TOPIC", help="Send here instead of to <app>-points.")] = None,
) -> None:
    """Send a file's rows to Kafka as points.

    Nothing is sent until the whole file has been read.
    """
    from streamproc.cli import sending
    from streamproc.cli.reading import read_file

    if rate is not None and not 0 < rate < math.inf:
        raise UserError(f"--rate must be a number above 0, not {rate:g}")
    if delete and not request.ids:
        raise UserError("--delete needs --id, to know which points the rows name")
    request = replace(
        request, id_prefix=f"run{secrets.token_hex(6)}-", ids_only=delete, keep=parse_names(keep, "--keep")
    )
    target = sending.Target.find(connection, app, input_topic)
    request = target.adapt(request, sort_by_time)
    with read_file(request, target.settings, "send") as points:
        if sort_by_time and points.columns.time is None:
            raise UserError("--sort-by-time needs each row's time: name its column with --time")
        target.check(points, request)
        sending.transmit(points, request, target, sort_by_time, rate)
