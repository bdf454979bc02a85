"""What `cluster` and `send` share: the options for files, and telling the user what was made of them."""

import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated

from typer import Argument, Option

from streamproc.cli.terminal import progress_bar, say
from streamproc.cli.units import parse_names
from streamproc.engine.settings import Settings
from streamproc.files.points import FilePoints, read_points
from streamproc.files.request import DecimalMark, Request, TimeFormat
from streamproc.files.review import Proposal, objection, proposals
from streamproc.files.source import FileError
from streamproc.files.table import listed
from streamproc.pipeline.wording import counted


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


@contextmanager
def read_file(request: Request, settings: Settings, command: str, standardize: bool = False) -> Iterator[FilePoints]:
    """Raises FileError, with commands to try instead, if features that the user did not name look wrong."""
    with ExitStack() as stack:
        # So that the spool is removed on SIGTERM too.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, before)
        if "-" in request.files:
            say("Reading standard input to its end.")
        with progress_bar("Reading") as progress:
            points = stack.enter_context(read_points(request, settings, progress))
        _describe(points, request)
        if points.columns.guessed and (reason := objection(points, settings, standardize)):
            offers = [_offer(proposal, points, request, command) for proposal in proposals(points)]
            raise FileError("\n\n".join([reason, *offers]))
        _report_skipped(points)
        yield points


def _describe(points: FilePoints, request: Request) -> None:
    for note in points.table.notes:
        say(note)
    if points.columns.features:
        why = " (the numeric columns; --features chooses others)" if points.columns.guessed else ""
        say(f"Features: {listed(points.feature_names)}{why}")
    if points.columns.not_numeric:
        say(f"Left out as not numeric: {listed(points.table.names_of(points.columns.not_numeric))}")
    if not request.ids and points.table.matches("id"):
        say("The file has an id column, which is used only with --id id.")


def _report_skipped(points: FilePoints) -> None:
    causes = "".join(f"\n  {line}" for line in points.skipped.describe())
    if points.spool.count and not points.usable:
        raise FileError(f"no row can be used:{causes}")
    if causes:
        say(f"Skipped {points.spool.count - points.usable:,} of {counted(points.spool.count, 'row')}:{causes}")


def _offer(proposal: Proposal, points: FilePoints, request: Request, command: str) -> str:
    """The user's own command, with the proposal in it."""
    words, remark = sys.argv[1:], ""
    if proposal.haversine or proposal.standardize or len(proposal.features) < len(points.columns.features):
        words = _without(words, "--scale")
    if not request.ids and points.table.matches("id"):
        words = [*words, "--id", "id"]
    words = [*words, "--features", ",".join(proposal.features)]
    if command == "send" and proposal.haversine:
        remark = ", on a worker with --metric haversine"
    elif command == "send" and proposal.standardize:
        remark = ", on a worker with the --scale that `streamproc cluster --standardize` prints"
    elif proposal.haversine:
        words = [*(word for word in _without(words, "--metric") if word != "--standardize"), "--metric", "haversine"]
    elif proposal.standardize and "--standardize" not in words:
        words.append("--standardize")
    return f"{proposal.purpose}{remark}:\n  streamproc {shlex.join(words)}"


def _without(words: Sequence[str], option: str) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if option not in (before, word.partition("=")[0])]
