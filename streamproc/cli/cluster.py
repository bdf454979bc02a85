"""`streamproc cluster`: the worker's engine on one file, with no broker."""

import atexit
import gc
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from streamproc.cli.file_options import file_options
from streamproc.cli.options import model_options, with_options
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.files.request import Request


@with_options(request=file_options, settings=model_options)
def cluster(
    request: Request,
    settings: Settings,
    standardize: Annotated[
        bool, Option("--standardize", help="Divide each feature by its standard deviation, and print that --scale.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="CSV", help="Write here instead of to standard output.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Draw the clusters.")] = None,
) -> None:
    """Cluster a file, with no broker.

    Writes CSV that starts id,cluster, one line for each row, in the file's order. -1 is an outlier.
    """
    # Loading numba makes countless objects and no garbage. Searching them, now and at exit, slows a small run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

    from streamproc.cli import clustering
    from streamproc.cli.reading import read_file, say
    from streamproc.files.review import standard_scale
    from streamproc.files.table import listed

    if standardize and (settings.scale or settings.metric == "haversine"):
        raise UserError("--standardize works out a --scale, so it goes with neither --scale nor --metric haversine")
    output = None if output == Path("-") else output
    _check_targets(list(map(Path, request.files)), [path for path in (output, plot) if path])
    request = replace(request, likely_times=("time",) if settings.window or settings.max_points else ())
    with read_file(request, settings, "cluster", standardize) as points:
        if settings.window and points.columns.time is None:
            raise UserError("--window needs each row's time: name its column with --time")
        if standardize and points.usable:
            settings = replace(settings, scale=standard_scale(points))
            say(f"Standardized with --scale {','.join(f'{divisor:g}' for divisor in settings.scale or ())}")
        model = clustering.fit(points, settings)
        tally = clustering.count_labels(points, model)
        try:
            clustering.write_labels(points, model, output)
        finally:  # also when a reader such as `head` stops early
            clustering.summarize(points, model, tally)
            if plot:
                clustering.plot(
                    points, model, tally, settings, listed([Path(file).name for file in request.files], 2), plot
                )


def _check_targets(sources: list[Path], targets: list[Path]) -> None:
    """Fail before the work, not after it."""
    for target in targets:
        if target.is_file() and any(source.is_file() and target.samefile(source) for source in sources):
            raise UserError(f"{target} is the input, and would be overwritten")
        if any(source.resolve() in target.resolve().parents for source in sources):
            raise UserError(f"{target} is in the input folder, where it would replace a part or be read as one")
        if target.is_dir() or not os.access(target if target.exists() else target.parent, os.W_OK):
            raise UserError(f"cannot write {target}: it is a folder, or its folder is missing or read-only")
    if len({target.resolve() for target in targets}) < len(targets):
        raise UserError("--output and --plot name the same file")
