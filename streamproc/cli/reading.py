"""Reads a file for `cluster` or `send`, and tells the user what was made of it."""

import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from streamproc.engine.settings import Settings
from streamproc.files.points import FilePoints, read_points
from streamproc.files.request import Request
from streamproc.files.review import Proposal, objection, proposals
from streamproc.files.source import FileError, OnProgress
from streamproc.files.table import listed
from streamproc.pipeline.records.layout import join_id
from streamproc.pipeline.wording import counted


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(activity: str) -> Iterator[OnProgress]:
    """Drawn only on a terminal, so that logs stay clean."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=1)
        yield lambda share: bar.update(task, completed=share)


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
            points = stack.enter_context(read_points(request, settings, join_id, progress))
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
