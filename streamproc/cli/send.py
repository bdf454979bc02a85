"""`streamproc send`: a file's rows to the app's input topic."""

import math
import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.reading import file_options, read_file
from streamproc.cli.terminal import progress_bar, say
from streamproc.encoders.embedder import DEFAULT_EMBEDDER
from streamproc.engine.epochs import iso_seconds
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.files.lists import read_json
from streamproc.files.points import FilePoints
from streamproc.files.request import Request
from streamproc.files.spool import SpoolBatch
from streamproc.files.table import listed, loose
from streamproc.pipeline.admin.stored_settings import stored_settings
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.topics import Topics
from streamproc.pipeline.producer import PointProducer
from streamproc.pipeline.records.envelopes import column_name
from streamproc.pipeline.records.keys import as_key
from streamproc.pipeline.records.layout import BY_KEY, GROUP, TEXT
from streamproc.pipeline.wording import counted
from streamproc.units import parse_names

_PACED_BATCHES_A_SECOND = 50
_MOST_NAMES_OFFERED = 12
_MOST_TEXT_CHARACTERS = 20_000  # of a field: more than an embedder reads, and little beside Kafka's limit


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
    embedder: Annotated[
        str | None, Option(metavar="NAME", help="Before a worker has run: send text, for workers with this embedder.")
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Before a worker has run: send gaps and categories too.")
    ] = False,
    allow_regrouping: Annotated[
        bool, Option("--allow-regrouping", help="Before a worker has run: send an id in several groups.")
    ] = False,
    max_groups: Annotated[
        int | None, Option(metavar="N", min=1, help="Before a worker has run: send this many groups at most.")
    ] = None,
) -> None:
    """Send a file's rows to Kafka as points.

    Nothing is sent until the whole file has been read.
    """
    if rate is not None and not 0 < rate < math.inf:
        raise UserError(f"--rate must be a number above 0, not {rate:g}")
    if delete and not request.ids:
        raise UserError("--delete needs --id, to know which points the rows name")
    request = replace(
        request, id_prefix=f"run{secrets.token_hex(6)}-", ids_only=delete, keep=parse_names(keep, "--keep")
    )
    target = _Target(connection, Topics(app, input_topic))
    request = target.adapt_groups(
        target.adapt(request, sort_by_time, embedder, standardize), allow_regrouping, max_groups
    )
    with read_file(request, target.settings, "send") as points:
        if sort_by_time and points.columns.time is None:
            raise UserError("--sort-by-time needs each row's time: name its column with --time")
        target.check(points, request)
        _transmit(points, request, target, sort_by_time, rate)


class _Target:
    """Where points go, and what the app's workers expect of them, if one has ever run."""

    def __init__(self, connection: Connection, topics: Topics) -> None:
        connection.check()
        stored = stored_settings(connection, topics)
        self.connection, self.topics, self.workers = connection, topics, stored.start if stored else None
        self.embedder: str | None = None
        self.settings, self.key_format, self.time_field, self.expires_points = Settings(), "auto", "time", False
        if workers := self.workers:
            fixed = workers.fixed_settings
            # Other programs may read a topic of the user's own, so it is never written to unasked.
            if (read := Topics(topics.app, fixed.input_topic).points) != topics.points:
                raise UserError(
                    f"the workers of {topics.app} read {read}, not {topics.points}. To send there: --input-topic {read}"
                )
            self.settings, self.key_format = (
                Settings(fixed.metric, fixed.scale, schema=fixed.schema),
                workers.key_format,
            )
            self.embedder = fixed.embedder
            self.time_field = workers.time or "time"
            self.expires_points = bool(workers.settings.window or workers.settings.max_points)

    def adapt(self, request: Request, by_time: bool, embedder: str | None, standardize: bool) -> Request:
        """Ask for the columns that the workers use, by their names and in their order."""
        wants_text = bool(embedder or (request.text and not request.features))
        if self.workers is None:
            self.embedder = embedder or (DEFAULT_EMBEDDER if wants_text else None)
        elif embedder not in (None, self.embedder):
            has = f"--embedder {self.embedder}" if self.embedder else "no --embedder"
            raise UserError(f"the workers of {self.topics.app} have {has}. Nothing was sent")
        elif standardize and not self.settings.schema:
            raise UserError(f"the workers of {self.topics.app} take neither gaps nor categories. Nothing was sent")
        if self.embedder and (request.features or standardize):
            raise UserError("an embedder takes text alone, so leave out --features and --standardize")
        features, keep = (self.workers.fixed_settings.features, self.workers.keep) if self.workers else ((), ())
        order, spelled = list(map(loose, features)), {loose(name): name for name in keep}
        if sorted(map(loose, request.features)) == sorted(order):  # a vector has no names, only an order
            request = replace(request, features=tuple(sorted(request.features, key=lambda n: order.index(loose(n)))))
        return replace(
            request,
            likely_features=features,
            likely_text=self.workers.fixed_settings.text if self.workers else (),
            embeds=bool(self.embedder) and not request.ids_only,
            as_cells=standardize or bool(self.settings.schema),
            keep=tuple(spelled.get(loose(name), name) for name in request.keep),
            likely_keep=() if request.keep else keep,
            # Even if nothing needs the times now: a worker with a window may start later.
            likely_times=(self.time_field, "time") if by_time or not request.ids_only else (),
            time_optional=not (request.time or by_time or self.expires_points),
        )

    def adapt_groups(self, request: Request, allow_regrouping: bool, max_groups: int | None) -> Request:
        """Ask for the workers' group columns, in their order, and take their limits."""
        app, workers = self.topics.app, self.workers
        limits = workers.settings if workers else Settings(allow_regrouping=allow_regrouping)
        if workers and (allow_regrouping > limits.allow_regrouping or max_groups not in (None, limits.max_groups)):
            raise UserError(
                f"--allow-regrouping and --max-groups are for the workers of {app} to set. Nothing was sent"
            )
        most = max_groups or limits.max_groups
        self.settings = replace(self.settings, allow_regrouping=limits.allow_regrouping, max_groups=most)
        if workers is None or request.ids_only:
            return request
        fields, own = workers.fixed_settings.group_by, request.group_by
        if own and not fields:
            raise UserError(f"the workers of {app} have no --group-by, so they would mix the groups. Nothing was sent")
        if own and fields != BY_KEY and len(own) != len(fields):
            raise UserError(f"the workers of {app} have --group-by {','.join(fields)}: name a column for each field")
        if fields and not own:
            say(f"The workers group by {listed(fields)}; --group-by names other columns to take their place.")
        order = [loose(column_name(path)) for path in fields]
        if sorted(map(loose, own)) == sorted(order):
            own = tuple(sorted(own, key=lambda name: order.index(loose(name))))
        return replace(request, group_by=own or tuple(map(column_name, fields)))

    def text_fields(self, points: FilePoints) -> Sequence[str]:
        """Where the workers look for text, or will."""
        if self.workers is None:
            return [points.table.handle(column) for column in points.columns.text]
        return self.workers.fixed_settings.text or (TEXT,)

    def check(self, points: FilePoints, request: Request) -> None:
        """Raise UserError if the workers cannot take these points, and say what they will miss."""
        columns, workers = points.columns, self.workers
        for rows in points.spool.batches() if self.key_format not in ("auto", "string") else ():
            for name in rows.only_usable().ids:
                as_key(name.encode(), self.key_format)  # raises now, and not with half of the file sent
        if request.ids_only:
            return
        if workers and columns.dimensions not in (0, wanted := workers.fixed_settings.dimensions):
            raise UserError(
                f"the workers of {self.topics.app} take {counted(wanted, 'number')} a point, "
                f"and these features have {columns.dimensions}. Nothing was sent. Choose others with --features"
            )
        named, own = request.likely_features, points.feature_names
        if len(named) == len(own) and list(map(loose, named)) != list(map(loose, own)):
            say(f"The workers' features are {listed(named)}. They will get {listed(own)} in their place.")
        if columns.time is not None:
            undated = f"; {counted(points.undated, 'row')} with none will get the time of sending"
            say(f"Event time: {points.table.name(columns.time)}{undated if points.undated else ''}")
        elif self.expires_points:
            say(f"The file has no column {self.time_field}, so points expire by the time of sending; see --time.")
        if workers and columns.text and not (self.embedder or workers.fixed_settings.text):
            say("The workers have no --text, so they will not read the text.")
        if columns.kept:
            say(f"Kept: {listed(list(columns.kept))}")
        if workers and (lacking := [name for name in workers.keep if name not in columns.kept]):
            why = "--keep leaves out" if request.keep else "the file lacks"
            say(f"The workers keep {listed(lacking)}, which {why}. These points' labels go without.")
        if workers and (unused := [name for name in columns.kept if name not in workers.keep]):
            say(f"The workers do not keep {listed(unused)}; their own --keep chooses what labels show.")


def _transmit(points: FilePoints, request: Request, target: _Target, by_time: bool, rate: float | None) -> None:
    if not request.ids and points.usable:
        first, last = f"{request.id_prefix}1", f"{request.id_prefix}{points.spool.count}"
        say(
            f"With no --id, the rows get ids unique to this run, {first} to {last}. Sending them again adds new points."
        )
    size = None if rate is None else max(1, int(rate / _PACED_BATCHES_A_SECOND))
    topics, sent = target.topics, 0
    kept_times = points.columns.kept.keys() & {"time", target.time_field}
    producer = PointProducer(target.connection, topics.app, topics.input_topic, key_format=target.key_format)
    with producer, progress_bar("Sending") as bar:
        start = time.monotonic()
        for rows in map(SpoolBatch.only_usable, points.spool.batches(size, by_time, bar)):
            if rate:
                time.sleep(max(0, start + sent / rate - time.monotonic()))
            if request.ids_only:
                producer.delete(rows.ids)
            elif points.columns.text or request.as_cells:
                producer.upsert_records(rows.ids, _records(rows, kept_times, target.text_fields(points)))
            else:
                times = None if points.columns.time is None or "time" in kept_times else rows.times
                producer.upsert(rows.ids, rows.vectors, times, _fields(rows, kept_times) or None, rows.groups or None)
            sent += len(rows.ids)
    noun = "delete" if request.ids_only else "point"
    say(f"Sent {counted(sent, noun)} to {topics.points} in {time.monotonic() - start:.1f} s.")
    if target.workers is None and sent and not request.ids_only:
        source = f" --input-topic {topics.input_topic} --id key" if topics.input_topic else ""
        options = f"--broker {target.connection.broker} --app {topics.app}{source}"
        say("No worker has run yet. The points wait for one:")
        keep = f" --keep {shlex.quote(','.join(points.columns.kept))}" if points.columns.kept else ""
        say(f"  streamproc worker {options} {shlex.join(_reading_options(points, request, target))}{keep}")


def _reading_options(points: FilePoints, request: Request, target: _Target) -> list[str]:
    text = ["--text", ",".join(target.text_fields(points))] if points.columns.text else []
    groups = _group_options(points, target.settings) if points.columns.groups else []
    if target.embedder:
        return [*text, "--embedder", target.embedder, *groups]
    return [*_shape_option(points).split(), *text, *["--standardize"] * request.as_cells, *groups]


def _group_options(points: FilePoints, settings: Settings) -> list[str]:
    fields = ",".join(map(points.table.handle, points.columns.groups))
    most = ["--max-groups", str(settings.max_groups)] * (settings.max_groups != Settings.max_groups)
    # To a worker, `key` is the record's key. Any other field does, as these records name their groups themselves.
    return [
        "--group-by",
        "group" if (fields,) == BY_KEY else fields,
        *["--allow-regrouping"] * settings.allow_regrouping,
        *most,
    ]


def _shape_option(points: FilePoints) -> str:
    """With names where that is short and needs no quoting, as the view and the advice use them."""
    names = points.axis_names
    if len(names) <= _MOST_NAMES_OFFERED and len(set(names)) == len(names) and all(map(str.isidentifier, names)):
        return f"--features {','.join(names)}"
    return f"--dimensions {len(names)}"


def _records(rows: SpoolBatch, kept_times: set[str], text_fields: Sequence[str]) -> list[dict[str, Any]]:
    """Whole records. If the workers have another number of text fields, their first gets all the text."""
    records = _fields(rows, kept_times) or [{} for _ in rows.ids]
    columns: list[Sequence[str]] = list(zip(*rows.texts, strict=True))
    for name, texts in zip(
        text_fields, columns if len(columns) == len(text_fields) else [rows.joined_texts], strict=False
    ):
        for record, text in zip(records, texts, strict=False):
            record[name] = text[:_MOST_TEXT_CHARACTERS]
    for record, vector, words, seconds in zip(
        records, rows.vectors.tolist(), rows.cells.words, rows.times.tolist(), strict=True
    ):
        # Even an empty one marks the standard form, whose key and "time" count whatever --id and --time name.
        record["vector"] = [words.get(place, number) for place, number in enumerate(vector)] if words else vector
        if "time" not in kept_times and not math.isnan(seconds):
            record["time"] = seconds
    for record, group in zip(records, rows.groups, strict=False):
        record[GROUP] = group
    return records


def _fields(rows: SpoolBatch, kept_times: set[str]) -> list[dict[str, Any]]:
    """The kept values. Workers read the event time from a kept time field, so it must hold just that."""
    records = list(map(read_json, rows.kept))
    for fields, seconds in zip(records, rows.times.tolist(), strict=False):
        for name in kept_times:
            text = fields.get(name)
            if not (isinstance(text, str) and not text.isdecimal() and iso_seconds(text) == seconds):
                fields[name] = None if math.isnan(seconds) else seconds
    return records
