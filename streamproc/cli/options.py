"""The options that several commands share, each declared once.

A group is a function whose parameters are options. `with_options` adds them to a command, which gets the result.
"""

import inspect
import re
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from streamproc.encoders.embedder import DEFAULT_EMBEDDER
from streamproc.encoders.tables.schema import Choice, parse_choices
from streamproc.engine.settings import MERGES, METRICS, Settings
from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import DEFAULT_BROKER, Connection
from streamproc.pipeline.records.layout import BY_KEY, KEY_FORMATS, Layout
from streamproc.units import parse_duration, parse_names, parse_numbers

Command = Callable[..., None]
GroupBy = Annotated[
    str | None, Option(metavar="FIELDS", help="Cluster the points of each value of these fields as if they were alone.")
]
AllowRegrouping = Annotated[
    bool, Option("--allow-regrouping", help="Move a point whose id comes with another group, and do not refuse it.")
]


def with_options(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command by the options of its group."""

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run(**given: Any) -> None:
            built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()}
            command(**given, **built)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in members.get(name, {name: own}).values()
        ]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def connection_options(
    broker: Annotated[str | None, Option(metavar="HOST:PORT", help=f"Kafka.  [default: {DEFAULT_BROKER}]")] = None,
    kafka_config: Annotated[
        Path | None, Option(metavar="FILE", help="Kafka client properties, for TLS, SASL and the Schema Registry.")
    ] = None,
) -> Connection:
    return Connection.load(broker, kafka_config)


def app_option(
    app: Annotated[str, Option(metavar="NAME", help="The name that all of this service's topics start with.")] = (
        "streamproc"
    ),
) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", app):
        raise UserError(f"--app must be up to 200 letters, digits, dots, dashes and underscores, not {app!r}")
    return app


def label_partitions_option(
    label_partitions: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Of the labels topic, when it is made.  [default: one a shard]"),
    ] = None,
) -> int | None:
    return label_partitions


def model_options(
    metric: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METRICS)}.")] = Settings.metric,
    scale: Annotated[str | None, Option(metavar="A,B,…", help="Divide each feature by this.")] = None,
    shards: Annotated[int, Option(metavar="N", help="Parts that the points are divided into.")] = Settings.shards,
    clusters: Annotated[int | None, Option(metavar="K", help="Exactly this many clusters.")] = None,
    themes: Annotated[
        int | None, Option(metavar="N", help="This many themes above the clusters.  [default: their square root]")
    ] = None,
    min_cluster_size: Annotated[int | None, Option(metavar="N", help="Smaller groups are not clusters.")] = None,
    detail: Annotated[float, Option(metavar="X", help="Above 1 is finer, below 1 coarser.")] = Settings.detail,
    outlier_sensitivity: Annotated[
        float, Option(metavar="X", help="Above 1 flags more outliers, below 1 fewer.")
    ] = Settings.outlier_sensitivity,
    merge: Annotated[
        str | None,
        Option(metavar="NAME", help=f"One of {', '.join(MERGES)}.  [default: valley; fuzzy for chars and log]"),
    ] = None,
    window: Annotated[str | None, Option(metavar="DURATION", help="Expire points older than this, as in 24h.")] = None,
    max_gap: Annotated[
        float | None,
        Option(metavar="D", help="Points that no chain of steps within this distance links are never one cluster."),
    ] = None,
    max_leaves: Annotated[
        int | None, Option(metavar="N", help="The most leaves, which bounds how many clusters are told apart.")
    ] = None,
    max_points: Annotated[int | None, Option(metavar="N", help="Expire the oldest points beyond this many.")] = None,
    allow_regrouping: AllowRegrouping = False,
    max_groups: Annotated[
        int, Option(metavar="N", help="With --group-by, take no new group beyond this many.")
    ] = Settings.max_groups,
    embedder: Annotated[
        str | None,
        Option(
            metavar="NAME", help="For text: minilm, chars, log, a Hugging Face name or a folder.  [default: minilm]"
        ),
    ] = None,
) -> Settings:
    divisors = None if scale is None else parse_numbers(scale, "--scale")
    seconds = None if window is None else parse_duration(window, "--window")
    return _settings(
        metric=metric.lower(),
        scale=divisors,
        shards=shards,
        n_clusters=clusters,
        n_themes=themes,
        min_cluster_size=min_cluster_size,
        detail=detail,
        outlier_sensitivity=outlier_sensitivity,
        merge=merge and merge.lower(),
        embedder=embedder,
        window=seconds,
        max_points=max_points,
        max_leaves=max_leaves,
        max_gap=max_gap,
        allow_regrouping=allow_regrouping,
        max_groups=max_groups,
    )


def with_embedder(settings: Settings, has_text: bool, has_numbers: bool) -> Settings:
    """Text with no numbers beside it gets the default embedder."""
    if settings.embedder and has_numbers:
        raise UserError("--embedder makes the vectors, so it goes with neither --features nor --dimensions")
    is_implied = has_text and not has_numbers and not settings.embedder
    return _settings(**vars(settings) | {"embedder": DEFAULT_EMBEDDER}) if is_implied else settings


def _settings(**values: Any) -> Settings:
    try:
        return Settings.of(values)
    except ValueError as error:
        setting, complaint = str(error).split(" ", 1)
        raise UserError(f"--{setting.removeprefix('n_').replace('_', '-')} {complaint}") from error


worker_model_options = partial(model_options, shards=4)


def table_options(
    standardize: Annotated[
        bool, Option("--standardize", help="Learn each column's scale, skew, categories and gaps, and print them.")
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=KIND[:WEIGHT]", help="Standardize a column as a number, log or category. Repeatable."),
    ] = None,
) -> dict[str, Choice] | None:
    """The user's choices, or None without --standardize."""
    if column and not standardize:
        raise UserError("--column overrides a choice of --standardize, and so needs it")
    pairs = [each.rpartition("=") for each in column or ()]
    if not all(name.strip() for name, _, _ in pairs):
        raise UserError("--column takes NAME=number, NAME=log or NAME=category, as in --column plan=category:2")
    return parse_choices({name.strip(): choice for name, _, choice in pairs}) if standardize else None


def layout_options(
    dimensions: Annotated[int | None, Option(metavar="N", help="How many numbers a point has.")] = None,
    features: Annotated[
        str | None,
        Option(metavar="FIELDS", help='The fields to cluster, as in temp,position.lat.  [default: "vector"]'),
    ] = None,
    input_topic: Annotated[
        str | None, Option(metavar="TOPIC", help="Read this existing topic.  [default: APP-points]")
    ] = None,
    id: Annotated[
        str | None, Option(metavar="RULE", help="What names a point: key, offset, or fields.  [default: key]")
    ] = None,
    key_format: Annotated[
        str, Option(metavar="NAME", help=f"How keys are written: {', '.join(KEY_FORMATS)}.")
    ] = Layout.key_format,
    time: Annotated[str | None, Option(metavar="FIELD", help="The field with the event time.  [default: time]")] = None,
    keep: Annotated[str | None, Option(metavar="FIELDS", help="Fields to copy into labels and exemplars.")] = None,
    text: Annotated[
        str | None, Option(metavar="FIELDS", help="The text to cluster. With --features, it gives only keywords.")
    ] = None,
    group_by: GroupBy = None,
) -> Layout:
    paths = parse_names(features, "--features")
    if dimensions is None and not paths:
        raise UserError(
            'say what to cluster: --dimensions N for {"vector": […]} records, --features a,b,c, or --text FIELD'
        )
    if input_topic and id is None:
        raise UserError(
            "with --input-topic, say what a point is: --id offset (each record is a new point), "
            "--id key (a record moves the point with its key), or --id FIELD[,FIELD]"
        )
    dimensions = len(paths) if dimensions is None else dimensions
    rule, kept = parse_names(id, "--id") or BY_KEY, parse_names(keep, "--keep")
    texts, groups = parse_names(text, "--text"), parse_names(group_by, "--group-by")
    return Layout(dimensions, paths, rule, time, kept, input_topic, key_format.lower(), texts, groups)
