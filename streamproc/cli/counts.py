"""`streamproc counts`"""

import asyncio
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Annotated, Literal

from confluent_kafka.admin import AdminClient
from typer import Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say
from streamproc.engine.trends.counts import Counted, Lineage, Periods, Selection
from streamproc.errors import UserError
from streamproc.pipeline.admin.export import read_model
from streamproc.pipeline.admin.reset import count_workers
from streamproc.pipeline.admin.stored_settings import StoredSettings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.outputs import Outputs
from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.exchange import Exchange
from streamproc.pipeline.web.parameters import MAX_ID
from streamproc.pipeline.web.trends import ask_counts, ask_lineage
from streamproc.units import parse_duration

Select = Callable[[Lineage], Selection]


@with_options(connection=connection_options, app=app_option)
def counts(
    connection: Connection,
    app: str,
    every: Annotated[str, Option(metavar="DURATION", help="The period, such as 15m, 1d or 1w.")] = "1d",
    cluster: Annotated[int | None, Option(metavar="ID", min=-1, max=MAX_ID, help="Only this. -1 is outliers.")] = None,
    theme: Annotated[int | None, Option(metavar="ID", min=0, help="Only this theme's clusters.")] = None,
    by: Annotated[Literal["cluster", "theme"], Option(help="What a row counts.")] = "cluster",
    time_zone: Annotated[str | None, Option(metavar="NAME", help="Such as Europe/Berlin. [default: UTC]")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="From the period of this time, as 2026-03-01.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to just before this time.")] = None,
    group: GroupOption = None,
) -> None:
    """Print how many points each cluster had in each period, as CSV. Expired points count too.

    It asks the workers. If none runs, it reads the app's whole state, as `export` does.
    """
    try:
        periods = Periods.of(parse_duration(every, "--every"), time_zone, since, until)
    except ValueError as error:
        raise UserError(str(error)) from error

    def select(lineage: Lineage) -> Selection:
        return Selection.of(lineage, cluster, theme, by, group)

    stored, _, group_column = existing_app(connection, app, group)
    config = stored.config(app)
    has_workers = count_workers(AdminClient(connection.confluent()), config.topics) > 0
    counted = asyncio.run(_from_workers(connection, config, periods, select, group)) if has_workers else None
    counted = counted or _from_state(connection, app, stored, periods, select)
    with closing(Reader(connection.confluent({"group.id": config.topics.group}))) as reader:
        outputs = Outputs(reader, config.topics)
        records = outputs.themes(group) if by == "theme" else outputs.clusters(group)
    words, text = {record[by]: (record.get("name"), record.get("title")) for record in records}, cache(periods.text)
    CsvWriter(sys.stdout, [by, "start", "count", "name", "title", *group_column]).write(
        (label, text(start), count, *words.get(label, (None, None)), *own_group)
        for label, start, count, *own_group in counted.rows(periods)
    )
    if note := counted.caveat(periods) if len(counted.tally) else "No point counts there.":
        say(note)


async def _from_workers(
    connection: Connection, config: WorkerConfig, periods: Periods, select: Select, group: str | None
) -> Counted | None:
    """None if they do not answer, or the answer is too large for them."""
    exchange = Exchange(
        connection.confluent({"group.id": config.topics.group}), config.topics.queries, lambda _: iter(())
    )
    asker = Asker(exchange, lambda _: iter(()), config.settings.shards)
    try:
        return await ask_counts(asker, periods, select(await ask_lineage(asker, group)))
    except Refusal:
        return None
    finally:
        await exchange.close()


def _from_state(connection: Connection, app: str, stored: StoredSettings, periods: Periods, select: Select) -> Counted:
    _, shards, coordinator = read_model(connection, app, stored)
    shards = list(shards)
    selection = select(coordinator.overview.lineage if coordinator else Lineage())
    return Counted.total([shard.counts(periods, selection) for shard in shards])
