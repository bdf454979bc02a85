"""`streamproc labels`"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Annotated

import msgspec
from typer import Option

from streamproc.cli.labelfile import CsvWriter
from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import say, until_stopped
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.reader import LONG_POLL, Reader

OUTLIER = -1  # the engine has it too, but loads numba


class _Label(msgspec.Struct, gc=False):
    cluster: int | None = None
    membership: float | None = None
    nearest: int | None = None
    fields: msgspec.Raw = msgspec.Raw()
    score: float | None = None
    time: float | None = None
    group: str | None = None


_Row = tuple[str, _Label]
_decode = msgspec.json.Decoder(_Label).decode


@with_options(connection=connection_options, app=app_option)
def labels(
    connection: Connection,
    app: str,
    follow: Annotated[
        bool, Option("--follow", help="Then print each change, until Ctrl-C. A deleted point has no cluster.")
    ] = False,
    cluster: Annotated[
        int | None, Option(metavar="ID", min=OUTLIER, help="Only this cluster. -1 lists outliers, highest score first.")
    ] = None,
    group: GroupOption = None,
) -> None:
    """Print every live point's current label, as CSV.

    A score is as it was when the label was published. HTTP and the live view work it out afresh.
    """
    _, topics, group_column = existing_app(connection, app, group)
    header = ["id", "cluster", "membership", "nearest", "fields", "score", *group_column]
    writer, cells = CsvWriter(sys.stdout, header), partial(_cells, len(header))
    client_config, shown = connection.confluent({"group.id": topics.group}), _Selection(cluster, group)
    with closing(Reader(client_config)) as reader:
        bounds = reader.bounds(topics.labels)
        current = shown.among(current_labels(reader, topics.labels, bounds))
        if cluster == OUTLIER:
            current = iter(sorted(current, key=lambda row: -(row[1].score or 0)))
        writer.write(map(cells, current))
    if not shown.found and group is not None:
        label = "a label" if cluster is None else f"the label {cluster}"
        say(f"No point of the group {group!r} has {label}. `streamproc groups --app {app}` lists them.")
    elif not shown.found and cluster is None:
        say(f"No point has a label yet. `streamproc status --app {app}` shows workers, lag and rejects.")
    elif not shown.found:
        say(f"No point has the label {cluster}. `streamproc status --app {app}` lists the clusters.")
    if follow:
        with until_stopped(), closing(Reader(client_config | LONG_POLL)) as reader:
            reader.follow(topics.labels, [end for _, end in bounds])
            while True:
                sys.stdout.flush()
                writer.write(map(cells, shown.among(_row(each.key(), each.value()) for each in reader.poll(0.1))))


class _Selection:
    """Lets through the labels of one cluster, one group or all, and the change with which a point leaves those."""

    def __init__(self, cluster: int | None, group: str | None) -> None:
        self._cluster, self._group, self._members, self.found = cluster, group, set[str](), False

    def among(self, rows: Iterable[_Row]) -> Iterator[_Row]:
        for name, label in rows:
            if self._cluster is not None or self._group is not None:
                if self._cluster in (None, label.cluster) and self._group in (None, label.group):
                    self._members.add(name)
                elif name in self._members:
                    self._members.remove(name)
                else:
                    continue
            self.found = True
            yield name, label


def current_labels(reader: Reader, topic: str, bounds: list[tuple[int, int]]) -> Iterator[_Row]:
    # An id stays in one partition, so only one partition's labels need be in memory.
    for partition, (first, end) in enumerate(bounds):
        latest = {record.key(): record.value() for record in reader.read(topic, partition, first, end)}
        yield from (_row(key, value) for key, value in latest.items() if value is not None)


def _row(key: bytes | None, value: bytes | None) -> _Row:
    return (key or b"").decode(), _decode(value or b"{}")


def _cells(columns: int, row: _Row) -> tuple[object, ...]:
    name, label = row
    fields = bytes(label.fields).decode() or None
    return (name, label.cluster, label.membership, label.nearest, fields, label.score, label.group)[:columns]
