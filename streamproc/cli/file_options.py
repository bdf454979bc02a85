"""The options that `cluster` and `send` share."""

from typing import Annotated

from typer import Argument, Option

from streamproc.cli.units import parse_names
from streamproc.files.request import DecimalMark, Request, TimeFormat


def file_options(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="CSV, TSV, JSON Lines, Parquet or .npy, plain or gzipped; - is standard input. "
            "Several files, or a folder of them, make one table.",
        ),
    ],
    ids: Annotated[
        str | None, Option("--id", metavar="COLUMNS", help="What names a point. A repeated id moves the point.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B,…", help="The columns to cluster by.  [default: the numeric ones]")
    ] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The event time, which governs expiry.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark, if the file leaves it open.")] = None,
    time_format: Annotated[TimeFormat | None, Option(help="How times are written, if the file leaves it open.")] = None,
) -> Request:
    columns = parse_names(ids, "--id"), parse_names(features, "--features"), time
    return Request(tuple(files), *columns, decimal, time_format)
