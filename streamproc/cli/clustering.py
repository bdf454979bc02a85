"""The steps of `streamproc cluster`."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np

from streamproc import StreamClusterer
from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.reading import progress_bar, say
from streamproc.cli.running import point_text
from streamproc.engine.messages import NO_LABEL, OUTLIER
from streamproc.engine.settings import Settings
from streamproc.engine.warmup import is_warm, warm_up
from streamproc.errors import UserError
from streamproc.files.points import FilePoints
from streamproc.files.spool import SpoolBatch
from streamproc.pipeline.wording import counted

_LISTED_CLUSTERS = 10


def fit(points: FilePoints, settings: Settings) -> StreamClusterer:
    if points.usable and not is_warm():
        say("Compiling the engine for this machine. That happens once, and takes about a minute.")
        warm_up(settings.merge)
    model, now, ahead = StreamClusterer(**asdict(settings)), time.time(), 0
    with progress_bar("Clustering") as progress:
        for rows in points.spool.batches(progress=progress):
            ids, vectors, times, *_ = rows.only_usable()
            try:
                model.upsert(ids, vectors, None if points.columns.time is None else times, received=now)
            except ValueError as error:  # standardizing can push a coordinate out of range
                raise UserError(f"the points cannot be clustered: {error}") from error
            ahead += int(np.count_nonzero(times > now))
        model.refresh()
    if ahead and settings.window:
        say(f"{counted(ahead, 'row')} had a time in the future. The window ends no later than now.")
    return model


def count_labels(points: FilePoints, model: StreamClusterer) -> Counter[int]:
    """The number of points with each label. NO_LABEL counts those that expired."""
    hashes, labels = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for rows in points.spool.batches():
        ids = rows.only_usable().ids
        hashes.append(np.fromiter(map(hash, ids), np.int64))
        labels.append(model.details(ids).cluster)
    _, firsts = np.unique(np.concatenate(hashes), return_index=True)
    return Counter(np.concatenate(labels)[firsts].tolist())


def write_labels(points: FilePoints, model: StreamClusterer, path: Path | None) -> None:
    with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as stream:
        writer = CsvWriter(stream, ["id", "cluster", "membership", "nearest"])
        for rows in points.spool.batches():
            writer.write(_lines(rows, model))
        stream.flush()


def _lines(rows: SpoolBatch, model: StreamClusterer) -> Iterator[tuple[object, ...]]:
    found = model.details(rows.only_usable().ids)
    details = zip(found.cluster.tolist(), found.membership.round(3).tolist(), found.nearest.tolist(), strict=True)
    for name, usable in zip(rows.ids, rows.usable.tolist(), strict=True):
        cluster, membership, nearest = next(details) if usable else (NO_LABEL, None, None)
        if cluster == NO_LABEL:
            yield name, None, None, None
        else:
            yield name, cluster, membership, nearest if cluster == OUTLIER and nearest != OUTLIER else None


def summarize(points: FilePoints, model: StreamClusterer, tally: Counter[int]) -> None:
    if moves := points.usable - tally.total():
        say(f"{counted(moves, 'row')} repeated an id and moved its point. Each row shows its id's final label.")
    if tally[NO_LABEL]:
        say(f"{counted(tally[NO_LABEL], 'point')} expired. Their rows have an empty label.")
    if late := model.intake.expired:
        say(f"{counted(late, 'row')} came when the window had already passed that time.")
    if late := model.intake.displaced:
        say(f"{counted(late, 'row')} came when --max-points was already filled with newer ones.")
    say(_headline(tally) + ".")
    largest = sorted(model.clusters.values(), key=lambda cluster: -cluster.size)
    for cluster in largest[:_LISTED_CLUSTERS]:
        where = f"around {point_text(cluster.centroid)}, radius {cluster.radius:.3g}"
        say(f"  cluster {cluster.id}: {counted(cluster.size, 'point')} {where}")
    if len(largest) > _LISTED_CLUSTERS:
        say(f"  and {len(largest) - _LISTED_CLUSTERS:,} more")
    for advice in model.advice:
        say(f"Advice: {advice}")


def plot(
    points: FilePoints, model: StreamClusterer, tally: Counter[int], settings: Settings, name: str, path: Path
) -> None:
    from streamproc.files.plot import draw, save  # matplotlib is slow to import

    if not tally.keys() - {NO_LABEL}:
        say("There are no points to plot.")
        return
    ids, vectors = points.spool.latest(
        lambda ids: model.details(ids).cluster != NO_LABEL, tally.total() - tally[NO_LABEL]
    )
    sizes = {label: size for label, size in tally.items() if label != NO_LABEL}
    sampled = f" ({len(ids):,} drawn)" if len(ids) < sum(sizes.values()) else ""
    title = f"{'standard input' if name == '-' else name}: {_headline(tally)}{sampled}"
    save(draw(vectors, model.labels(ids), sizes, points.axis_names, settings, title), path)
    say(f"Drew {path}.")


def _headline(tally: Counter[int]) -> str:
    clusters, live = len(tally.keys() - {OUTLIER, NO_LABEL}), tally.total() - tally[NO_LABEL]
    return f"{counted(clusters, 'cluster')} and {counted(tally[OUTLIER], 'outlier')} in {counted(live, 'point')}"
