"""`streamproc status`"""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from typer import Option

from streamproc.cli.one_group import GroupOption, existing_app
from streamproc.cli.options import app_option, connection_options, with_options
from streamproc.cli.terminal import point_text, printable
from streamproc.pipeline.admin.status import Report, read_report
from streamproc.pipeline.admin.stored_settings import StoredSettings
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.wording import DROP_CAUSES, counted

_ROWS_SHOWN = 20
_NUMBERS = ("cluster", "theme", "clusters", "size", "recent", "radius")


@with_options(connection=connection_options, app=app_option)
def status(
    connection: Connection,
    app: str,
    json: Annotated[bool, Option("--json", help="Print one JSON object, with every cluster and theme.")] = False,
    ended: Annotated[bool, Option("--ended", help="List the ended clusters that may return, and no more.")] = False,
    group: GroupOption = None,
) -> None:
    """Show the themes, clusters, lag, rejects and dropped input. Needs no running worker."""
    stored, topics, _ = existing_app(connection, app, group)
    if ended:
        _print_ended(connection, app, stored, group, json)
        return
    report = read_report(connection, topics, group)
    if group is not None and report.merge is not None:
        report.merge = {name: report.merge[name] for name in ("model", "time")} | _totals(
            connection, app, stored, group
        )
    if json:
        print(msgspec.json.encode(report).decode())
        return
    for name, text in _facts(report):
        print(f"{name:<10}{printable(text)}")
    for records, cells in (report.themes, _theme_cells), (report.clusters, _cluster_cells):
        if records:
            largest = sorted(records, key=lambda record: -record["size"])
            print("", *_table(largest, cells, "smaller ones", with_groups=group is None), sep="\n")


def _totals(connection: Connection, app: str, stored: StoredSettings, group: str) -> dict[str, Any]:
    from streamproc.pipeline.admin.export import read_merge  # these load the engine, which takes seconds
    from streamproc.pipeline.web.group_questions import totals_of

    return totals_of(group, read_merge(connection, app, stored).groups.get(group))


def _print_ended(connection: Connection, app: str, stored: StoredSettings, group: str | None, json: bool) -> None:
    from streamproc.pipeline.admin.export import read_merge
    from streamproc.pipeline.wire.outputs import ended_record

    ended = read_merge(connection, app, stored).ended
    records = [ended_record(record) for _, record in sorted(ended.items()) if group in (None, record.group)]
    if json:
        print(msgspec.json.encode({"app": app, "ended": records}).decode())
    elif records:
        latest = sorted(records, key=lambda record: (record["name"] is None, -record["model"]))
        print(*_table(latest, _ended_cells, "more", with_groups=group is None), sep="\n")
    else:
        print("No ended cluster is remembered.")


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    merge, rejects = report.merge, report.rejects
    yield "app", f"{report.app}, reading {report.input_topic}"
    if report.group is not None:
        is_empty = merge is not None and not merge["points"]
        yield "group", report.group + ", which has no points; `streamproc groups` lists those that have" * is_empty
    yield "workers", str(report.workers or "none running")
    yield "lag", f"{counted(report.lag['input'], 'input record')}, {counted(report.lag['blocks'], 'block')}"
    yield from (("paused", sentence) for sentence in report.paused)
    if merge is None:
        yield "model", "none yet"
    else:
        yield "model", f"{merge['model']}, merged {timedelta(seconds=max(0, round(time.time() - merge['time'])))} ago"
        yield "points", f"{merge['points']:,}, including {counted(merge['outliers'], 'outlier')}"
        if report.group is None and merge.get("groups"):
            yield "groups", f"{merge['groups']:,}, which `streamproc groups` lists"
        yield from _drops(merge.get("intake", {}))
        yield from (("advice", advice) for advice in merge["advice"])
    yield "clusters", f"{len(report.clusters):,}"
    if rejects is None:
        return
    yield "rejects", f"{'over ' * rejects.older_uncounted}{rejects.count:,}"
    for reason in rejects.reasons:
        partition, offset = reason.latest.split(":")
        yield "", f"{reason.count:,} like the record at partition {partition}, offset {offset}: {reason.reason}"
    if rejects.more_reasons:
        yield "", f"and {counted(rejects.more_reasons, 'more reason')}"


def _drops(intake: dict[str, int]) -> Iterator[tuple[str, str]]:
    counts = {text: intake[cause] for cause, text in DROP_CAUSES.items() if intake.get(cause)}
    if counts:
        yield "dropped", f"{sum(counts.values()):,} of {counted(intake['upserts'] + intake['tombstones'], 'update')}"
        yield from (("", f"{count:,} {text}") for text, count in counts.items())
    if cut := intake.get("truncated"):
        yield "texts", f"{cut:,} of {intake['upserts']:,} were longer than the embedder reads"
    if 2 * intake.get("unknown_tombstones", 0) > intake.get("tombstones", 0):
        yield "deletes", f"{intake['unknown_tombstones']:,} of {intake['tombstones']:,} were for unknown ids"


def _table(
    records: list[dict[str, Any]],
    cells_of: Callable[[dict[str, Any]], dict[str, str]],
    others: str,
    with_groups: bool = True,
) -> Iterator[str]:
    cells = [
        {"group": _shortened(with_groups * (record.get("group") or ""), 30)} | cells_of(record)
        for record in records[:_ROWS_SHOWN]
    ]
    columns = [name for name in cells[0] if any(row[name] for row in cells)]
    rows = [columns, *([printable(row[name]) for name in columns] for row in cells)]
    sides = [">" if name in _NUMBERS else "<" for name in columns]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
    if len(records) > len(cells):
        yield f"and {len(records) - len(cells):,} {others}, which --json lists"


def _ended_cells(record: dict[str, Any]) -> dict[str, str]:
    return {
        "cluster": str(record["cluster"]),
        "name": _shortened(record["name"] or "", 40),
        "title": _shortened(record["title"] or "", 60),
        "size": "" if record["size"] is None else f"{record['size']:,}",
        "ended": time.strftime("%Y-%m-%d %H:%M", time.localtime(record["time"])),
        "how": "died" if record["merged_into"] is None else f"merged into {record['merged_into']}",
    }


def _theme_cells(theme: dict[str, Any]) -> dict[str, str]:
    return {
        "theme": str(theme["theme"]),
        "name": _shortened(theme["name"] or "", 40),
        "title": _shortened(theme["title"] or "", 60),
        "clusters": f"{len(theme['clusters']):,}",
        "size": f"{theme['size']:,}",
        "recent": f"{theme['recent']:,}",
    }


def _cluster_cells(cluster: dict[str, Any]) -> dict[str, str]:
    """Where there is a title or kept text, it says more than the centroid and the exemplars' ids do."""
    kept = [", ".join(map(str, fields.values())) for fields in cluster.get("fields", {}).values() if fields]
    title = cluster.get("title") or ""
    examples = list(dict.fromkeys(kept))[: 1 if title else 2] or cluster["exemplars"][:3]
    return {
        "cluster": str(cluster["cluster"]),
        "name": _shortened(cluster.get("name") or "", 40),
        "title": _shortened(title, 60),
        "theme": "" if cluster.get("theme") is None else str(cluster["theme"]),
        "size": f"{cluster['size']:,}",
        "recent": f"{cluster['recent']:,}" if "recent" in cluster else "",
        "radius": f"{cluster['radius']:.3g}",
        "centroid": "" if kept or title else point_text(cluster["centroid"]),
        "exemplars": (" | " if kept else ", ").join(_shortened(text, 60) for text in examples),
    }


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
