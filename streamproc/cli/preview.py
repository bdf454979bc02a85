"""`streamproc preview`"""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import msgspec
from typer import Context, Option

from streamproc.cli.inheritance import as_typed, given_options, inherit_settings
from streamproc.cli.options import GroupBy, app_option, connection_options, model_options, with_options
from streamproc.cli.terminal import printable, say
from streamproc.engine.settings import FIXED
from streamproc.errors import UserError
from streamproc.pipeline.admin.export import read_model
from streamproc.pipeline.admin.preview import Preview, preview_of
from streamproc.pipeline.admin.stored_settings import differences, existing_settings
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.wording import counted
from streamproc.units import parse_names

_ENDINGS_SHOWN = 10
_INHERITED = {*FIXED, "max_leaves", "recent"}  # a worker must repeat the first, and works out the next from its memory


@with_options(connection=connection_options, app=app_option, typed=as_typed(model_options))
def preview(
    context: Context,
    connection: Connection,
    app: str,
    typed: dict[str, Any],
    group_by: GroupBy = None,
    group: Annotated[str | None, Option(metavar="NAME", help="Count only this group's points and clusters.")] = None,
    json: Annotated[bool, Option("--json", help="Print one JSON object, with every cluster that would end.")] = False,
) -> None:
    """Show what other options would do to the clusters and labels. Changes nothing.

    As for a worker, an option that is left out has its default. Only the fixed ones and --max-leaves are the
    app's unless given.
    """
    model_options(**typed)  # so that a bad option is refused before Kafka is asked
    stored = existing_settings(connection, app)
    current = stored.start.all_settings
    typed["embedder"] = typed["embedder"] or current.embedder  # for what it implies
    settings = model_options(**typed)
    own = {name.removeprefix("n_") for name in asdict(settings).keys() - _INHERITED}
    settings = inherit_settings(settings, current, own | given_options(context))
    fields = stored.start.fixed_settings.group_by
    sides = (current, fields), (settings, parse_names(group_by, "--group-by") or fields)
    has, wanted = differences(*({name: getattr(side, name) for name in FIXED} | {"group_by": by} for side, by in sides))
    if wanted:
        raise UserError(f"{app} has {has}, which cannot change in place: {wanted} needs a new --app")
    if group is not None and not fields:
        raise UserError(f"{app} has no --group-by, so --group names nothing")
    result = preview_of(read_model(connection, app, stored), settings, group)
    if json:
        print(msgspec.json.encode(result).decode())
        return
    has, wanted = differences(asdict(current), asdict(settings))
    print(f"{'options':<10}{wanted} (now: {has})" if wanted else f"{'options':<10}the same as now")
    for name, text in _facts(result):
        print(f"{name:<10}{printable(text)}")
    say("Nothing was changed.")


def _facts(result: Preview) -> Iterator[tuple[str, str]]:
    before, after = result.before, result.after
    yield "clusters", f"{after.clusters:,} (now: {before.clusters:,})"
    yield "outliers", f"{after.outliers:,} (now: {before.outliers:,})"
    yield "labels", f"{result.relabelled:,} of {before.points:,} would change ({result.relabelled / before.points:.1%})"
    if result.expired:
        yield "points", f"{result.expired:,} would expire, and could not come back"
    yield "ids", f"{result.kept_ids:,} would stay, {result.new_ids:,} begin, and {len(result.ended):,} end"
    for ending in result.ended[:_ENDINGS_SHOWN]:
        title = f"cluster {ending.cluster}" + (f' "{ending.name}"' if ending.name else "")
        title += f" of the group {ending.group}" if ending.group else ""
        fate = "dies" if ending.into is None else f"goes into cluster {ending.into}"
        yield "", f"{title}, with {counted(ending.size, 'point')}, {fate}"
    if len(result.ended) > _ENDINGS_SHOWN:
        yield "", f"and {len(result.ended) - _ENDINGS_SHOWN:,} more, which --json lists"
    yield from (("advice", advice) for advice in result.advice)
