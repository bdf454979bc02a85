"""What `cluster` and `send` share: the options for files, and telling the user what was made of them."""

import atexit
import gc
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamproc.cli.terminal import progress_bar, say
from streamproc.engine.settings import Settings
from streamproc.files.groups import look_alikes
from streamproc.files.points import FilePoints, read_points
from streamproc.files.request import DecimalMark, Request, TimeFormat
from streamproc.files.review import Proposal, is_prose, objection, proposals
from streamproc.files.source import FileError
from streamproc.files.table import listed
from streamproc.pipeline.wording import counted
from streamproc.units import parse_names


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
    time: Annotated[str | None, Option(metavar="COLUMN", help="The event time.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark, if the file leaves it open.")] = None,
    time_format: Annotated[TimeFormat | None, Option(help="How times are written, if the file leaves it open.")] = None,
    text: Annotated[
        str | None, Option(metavar="COLUMNS", help="The text to cluster. With --features, it gives only keywords.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="COLUMNS", help="Cluster the rows of each value of these as if they were alone.")
    ] = None,
) -> Request:
    columns = parse_names(ids, "--id"), parse_names(features, "--features"), time
    texts, groups = parse_names(text, "--text"), parse_names(group_by, "--group-by")
    return Request(tuple(files), *columns, decimal, time_format, text=texts, group_by=groups)


@contextmanager
def read_file(request: Request, settings: Settings, command: str) -> Iterator[FilePoints]:
    """Raises FileError, with commands to try instead, if features that the user did not name look wrong."""
    # Loading kernels and reading rows make countless objects and no garbage, so searching them is a waste, at exit too.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    with ExitStack() as stack:
        # So that the spool is removed on SIGTERM too.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, before)
        if "-" in request.files:
            say("Reading standard input to its end.")
        try:
            with progress_bar("Reading") as progress:
                points = stack.enter_context(read_points(request, settings, progress))
        except FileError as error:
            if request.embeds or request.features or not any(".log" in Path(file).suffixes for file in request.files):
                raise
            raise FileError(f"{error}\n\n{_lines_offer()}") from error
        if points.columns.guessed and is_prose(points):
            raise FileError(f"the file seems to hold lines of text, and not a table.\n\n{_lines_offer()}")
        _describe(points, request)
        if points.columns.guessed and (reason := objection(points, settings, request.as_cells)):
            offers = [_offer(proposal, points, request, command) for proposal in proposals(points)]
            raise FileError("\n\n".join([reason, *offers]))
        _report_skipped(points, request)
        yield points


def _describe(points: FilePoints, request: Request) -> None:
    for note in points.table.notes:
        say(note)
    if points.columns.features:
        guess = "all the columns" if request.as_cells else "the numeric columns"
        why = f" ({guess}; --features chooses others)" if points.columns.guessed else ""
        say(f"Features: {listed(points.feature_names)}{why}")
    if points.columns.groups:
        say(f"Groups: {len(points.groups):,}, by {listed(points.table.names_of(points.columns.groups))}")
    if pairs := look_alikes(points.groups):
        spellings = listed([f"{first!r} and {second!r}" for first, second in pairs], 6)
        say(f"  These differ only in spelling, and stay apart: {spellings}")
    if points.columns.not_numeric:
        say(f"Left out as not numeric: {listed(points.table.names_of(points.columns.not_numeric))}")
        if not request.as_cells:
            say("  --standardize reads such columns as categories, and --text COLUMN as prose.")
    if not request.ids and points.table.matches("id"):
        say("The file has an id column, which is used only with --id id.")


def _report_skipped(points: FilePoints, request: Request) -> None:
    causes = "".join(f"\n  {line}" for line in points.skipped.describe())
    if not request.as_cells and any(reason.startswith("no number in") for reason in points.skipped.counts):
        causes += "\n  --standardize estimates gaps, and reads a column of text as categories."
    if points.spool.count and not points.usable:
        raise FileError(f"no row can be used:{causes}")
    if causes:
        say(f"Skipped {points.spool.count - points.usable:,} of {counted(points.spool.count, 'row')}:{causes}")


def _lines_offer() -> str:
    words = [word for word in sys.argv[1:] if word != "--standardize"]
    return f"To cluster its lines by their templates:\n  streamproc {shlex.join(words)} --embedder log"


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
        remark = ", on a worker with --standardize"
    elif proposal.haversine:
        words = [*(word for word in _without(words, "--metric") if word != "--standardize"), "--metric", "haversine"]
    elif proposal.standardize and "--standardize" not in words:
        words.append("--standardize")
    return f"{proposal.purpose}{remark}:\n  streamproc {shlex.join(words)}"


def _without(words: Sequence[str], option: str) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if option not in (before, word.partition("=")[0])]
