"""`streamproc cluster`: the worker's engine on one file, with no broker."""

import os
import sys
import time
import unicodedata
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from typer import Option

from streamproc import StreamClusterer
from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.options import model_options, table_options, with_embedder, with_options
from streamproc.cli.reading import file_options, read_file
from streamproc.cli.terminal import point_text, printable, progress_bar, say
from streamproc.encoders.tables.schema import Choice
from streamproc.engine.messages import NO_LABEL, OUTLIER, Cluster
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.engine.warmup import is_warm, warm_up
from streamproc.errors import UserError
from streamproc.files.points import FilePoints
from streamproc.files.request import Request
from streamproc.files.spool import SpoolBatch
from streamproc.files.table import listed
from streamproc.kernels.arrays import Bools
from streamproc.pipeline.wording import counted

_LISTED = 10  # groups, clusters or themes
_TEXTS_AT_ONCE = 4096  # so that the progress bar moves


class _Shown(NamedTuple):
    """One group's result; that of the whole file if it has no groups."""

    group: str | None
    clusters: list[Cluster]  # the largest first
    points: int

    @property
    def outliers(self) -> int:
        return self.points - sum(cluster.size for cluster in self.clusters)

    def __str__(self) -> str:
        clusters, outliers = counted(len(self.clusters), "cluster"), counted(self.outliers, "outlier")
        return f"{clusters} and {outliers} in {counted(self.points, 'point')}"


@with_options(request=file_options, settings=model_options, standardize=table_options)
def cluster(
    request: Request,
    settings: Settings,
    standardize: dict[str, Choice] | None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="CSV", help="Write here instead of to standard output.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Draw the clusters.")] = None,
    group: Annotated[
        str | None,
        Option(metavar="NAME", help="The group whose clusters are listed and drawn.  [default: the largest]"),
    ] = None,
) -> None:
    """Cluster a file, with no broker.

    Writes CSV that starts id,cluster, one line for each row, in the file's order. -1 is an outlier.
    """
    settings = with_embedder(settings, bool(request.text), bool(request.features))
    if standardize is not None and (settings.scale or settings.metric != "euclidean" or request.text):
        raise UserError("--standardize goes with none of --scale, --metric, --text and --embedder")
    if group is not None and not request.group_by:
        raise UserError("--group chooses among the groups of --group-by, and so needs it")
    group = group and unicodedata.normalize("NFC", group)  # as the file's names are
    output = None if output == Path("-") else output
    _check_targets(list(map(Path, request.files)), [path for path in (output, plot) if path])
    request = replace(request, likely_times=("time",) if settings.window or settings.max_points else ())
    request = replace(request, embeds=bool(settings.embedder), as_cells=standardize is not None, choices=standardize)
    with read_file(request, settings, "cluster") as points:
        if settings.window and points.columns.time is None:
            raise UserError("--window needs each row's time: name its column with --time")
        if group is not None and group not in points.groups:
            raise UserError(f"there is no group {group!r}. The groups are {printable(listed(list(points.groups)))}")
        if points.schema:
            settings = replace(settings, schema=points.schema)
            say(
                "Standardized (--column overrides a choice):"
                + "".join(f"\n  {printable(line)}" for line in points.schema.described())
            )
        model = _fit(points, settings)
        try:
            _write_labels(points, model, output)
        finally:  # also when a reader such as `head` stops early
            _report_losses(points, model)
            shown = _summarize(model, group)
            if plot:
                _plot(points, model, shown, settings, listed([Path(file).name for file in request.files], 2), plot)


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


def _fit(points: FilePoints, settings: Settings) -> StreamClusterer:
    if points.usable and not is_warm():
        say("Compiling the engine for this machine. That happens once, and takes about a minute.")
        warm_up(settings.merge)
    model, now, ahead = StreamClusterer.from_settings(settings), time.time(), 0
    with progress_bar("Clustering") as progress:
        size = _TEXTS_AT_ONCE if settings.embedder else None
        for rows in map(SpoolBatch.only_usable, points.spool.batches(size, progress=progress)):
            if not rows.ids:
                continue
            given: Any = rows.joined_texts if settings.embedder else rows.cells if settings.schema else rows.vectors
            texts = rows.joined_texts if points.columns.text and not settings.embedder else None
            times = None if points.columns.time is None else rows.times
            try:
                model.upsert(rows.ids, given, times, received=now, texts=texts, groups=rows.groups or None)
            except UserError:
                raise
            except ValueError as error:  # standardizing can push a coordinate out of range
                raise UserError(f"the points cannot be clustered: {error}") from error
            ahead += int(np.count_nonzero(rows.times > now))
        if points.usable and 0 < len(points.feature_names) == points.columns.dimensions:
            model.feature_names_in_ = np.array(points.feature_names, object)  # for its advice
        model.refresh()
    if ahead and settings.window:
        say(f"{counted(ahead, 'row')} had a time in the future. The window ends no later than now.")
    return model


def _write_labels(points: FilePoints, model: StreamClusterer, path: Path | None) -> None:
    header = ["id", "cluster", "membership", "nearest", "score", *["group"] * bool(points.columns.groups)]
    with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as stream:
        writer = CsvWriter(stream, header)
        for rows in points.spool.batches(bare=True):
            writer.write_columns(_label_columns(rows, model))
        stream.flush()


def _label_columns(rows: SpoolBatch, model: StreamClusterer) -> list[Sequence[Any]]:
    found = model.details(rows.only_usable().ids)
    places, is_live = np.flatnonzero(rows.usable), found.cluster != NO_LABEL

    def column(values: Any, shown: Bools, others: Sequence[str] | None = None) -> list[Any]:
        cells = np.full(len(rows.ids), None) if others is None else np.array(others, object)
        cells[places[shown]] = values[shown]
        return list(cells.tolist())

    columns: list[Sequence[Any]] = [
        rows.ids,
        column(found.cluster, is_live),
        column(found.membership.round(3), is_live),
        column(found.nearest, (found.cluster == OUTLIER) & (found.nearest != OUTLIER)),
        column(found.score.round(3), is_live),
    ]
    if not rows.groups:
        return columns
    final = found.groups or Texts.blank(len(found))  # which is not the row's own, if its point was regrouped
    return [*columns, column(np.array(final.to_strings(), object), is_live, rows.groups)]


def _count_ids(points: FilePoints) -> int:
    if not points.columns.ids:
        return points.usable
    hashes = [np.fromiter(map(hash, rows.only_usable().ids), np.int64) for rows in points.spool.batches(bare=True)]
    ordered = np.sort(np.concatenate([np.empty(0, np.int64), *hashes]))
    return len(ordered) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _report_losses(points: FilePoints, model: StreamClusterer) -> None:
    ids = _count_ids(points)
    if moves := points.usable - ids:
        say(f"{counted(moves, 'row')} repeated an id and moved its point. Each row shows its id's final label.")
    if expired := ids - model.n_points:
        window = f" The window is {model.window:,.10g} seconds." if model.window else ""
        say(f"{counted(expired, 'point')} expired. Their rows have an empty label.{window}")
    if late := model.intake.expired:
        say(f"{counted(late, 'row')} came when the window had already passed that time, and so expired at once.")
    if late := model.intake.displaced:
        say(f"{counted(late, 'row')} came when --max-points was already filled with newer ones.")
    if cut := model.intake.truncated:
        say(f"{counted(cut, 'text')} had more than the embedder reads, and counted by the beginning alone.")


def _summarize(model: StreamClusterer, group: str | None) -> _Shown:
    """Print the totals, the largest groups, and the clusters of one of them. Returns that one."""
    shown = _Shown(None, sorted(model.clusters.values(), key=lambda cluster: -cluster.size), model.n_points)
    groups = sorted((each for each in model.groups.values() if each.name and each.points), key=lambda it: -it.points)
    say(f"{shown} of {counted(len(groups), 'group')}." if groups else f"{shown}.")

    def of_group(name: str) -> _Shown:
        points = next((each.points for each in groups if each.name == name), 0)
        return _Shown(name, [cluster for cluster in shown.clusters if cluster.group == name], points)

    if groups:
        _list([f"group {printable(each.name)}: {of_group(each.name)}" for each in groups[:_LISTED]], len(groups))
        shown = of_group(group or groups[0].name)
        say(f"In group {printable(shown.group or '')}{'' if group else ' (--group chooses another)'}:")
    _list([_described(cluster, not model.embedder) for cluster in shown.clusters[:_LISTED]], len(shown.clusters))
    themes = sorted((each for each in model.themes.values() if each.group == shown.group), key=lambda it: -it.size)
    for theme in themes[:_LISTED]:
        if theme.title:
            say(f"  theme {theme.id}: {counted(len(theme.clusters), 'cluster')}: {printable(theme.title)}")
    own = [advice for each in groups if each.name == shown.group for advice in each.advice]
    for advice in dict.fromkeys([*model.advice, *own]):
        say(f"Advice: {printable(advice)}")
    return shown


def _list(lines: list[str], total: int) -> None:
    for line in [*lines, *[f"and {total - len(lines):,} more"] * (total > len(lines))]:
        say(f"  {line}")


def _described(cluster: Cluster, with_place: bool) -> str:
    where = f" around {point_text(cluster.centroid)}, radius {cluster.radius:.3g}" if with_place else ""
    title = f": {printable(cluster.title)}" if cluster.title else ""
    return f"cluster {cluster.id}: {counted(cluster.size, 'point')}{where}{title}"


def _plot(points: FilePoints, model: StreamClusterer, shown: _Shown, settings: Settings, name: str, path: Path) -> None:
    from streamproc.files.plot import draw, save  # matplotlib is slow to import

    def is_drawn(ids: list[str]) -> Bools:
        found = model.details(ids)
        in_group = np.array(found.groups.to_strings(), object) == shown.group if found.groups else True
        return np.asarray((found.cluster != NO_LABEL) & in_group)

    if not shown.points:
        say("There are no points to plot.")
        return
    ids, vectors = points.spool.latest(is_drawn, shown.points)
    names = points.axis_names
    if settings.schema and all(column.kind != "category" for column in settings.schema.columns):
        vectors = Space(settings, len(names)).to_user(model.vectors(ids))  # with the gaps filled
    elif settings.schema or settings.embedder:  # no axis means anything, so they are drawn as three or more are
        vectors = np.pad(model.vectors(ids), ((0, 0), (0, 2)))
        names, settings = [""] * vectors.shape[1], Settings()
    sizes = {cluster.id: cluster.size for cluster in shown.clusters} | (
        {OUTLIER: shown.outliers} if shown.outliers else {}
    )
    sampled = f" ({len(ids):,} drawn)" if len(ids) < shown.points else ""
    of_group = "" if shown.group is None else f", group {printable(listed([shown.group]))}"
    title = f"{'standard input' if name == '-' else name}{of_group}: {shown}{sampled}"
    titles = {cluster.id: cluster.title for cluster in shown.clusters if cluster.title}
    save(draw(vectors, model.labels(ids), sizes, names, settings, title, titles), path)
    say(f"Drew {path}.")
