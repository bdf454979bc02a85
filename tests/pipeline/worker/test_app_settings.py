"""An app has one set of settings, whichever workers come and go."""

import asyncio
import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from faust.types import TP

from streamproc.pipeline.worker import ownership
from tests.pipeline.tasks.support import config_with
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import wait_for


def test_the_last_workers_options_count_on_every_worker(service):
    first = service.start("--window", "1h", "--clusters", "2")
    service.send({name: {"vector": vector, "time": 1000} for name, vector in blob("a", [0, 0]).items()})
    service.send({name: {"vector": vector, "time": 1000} for name, vector in blob("b", [20, 0]).items()})
    output = service.output.settle(400)
    assert service.groups() == ["a", "b"]

    second = service.start("--window", "1d", "--clusters", "1")
    for worker in (first, second):
        worker.wait_log("--clusters 1 and --window 86400s (before: --clusters 2 and --window 3600s)")
    second.wait_ready().kill()  # so that the first worker restores shards
    output.wait_for(lambda: service.groups() == ["ab"], "one cluster, with no new input")
    service.send({name: {"vector": vector, "time": 9000} for name, vector in blob("c", [10, 0]).items()})
    output.settle(600)


@pytest.mark.parametrize("shards", ["4", "2"])
def test_a_corrected_command_reads_the_input_from_its_start(service, shards):
    """The wrong worker is still running, and has read every record and applied the deletes."""
    rows = {number: {"id": number, "x": x, "y": y} for number, (x, y) in enumerate(blob("a", [0, 0]).values())}
    keys = {number: json.dumps({"id": number}) for number in rows}
    service.send({keys[number]: {"op": "c", "before": None, "after": row} for number, row in rows.items()})
    service.send({keys[number]: {"op": "d", "before": rows[number], "after": None} for number in range(50)})
    service.send({keys[number]: None for number in range(50)})
    wrong = service.start("--features", "x,y,z", "--dimensions", "3")
    service.output.wait_for(lambda: len(service.output.rejects) == 200 and service.output.offsets.lag() == (0, 0))
    vars(service).pop("output").__exit__()

    service.start("--features", "x,y", "--id", "after.id", "--shards", shards).wait_ready()
    assert wait_for(wrong.poll) == 1 and "started it over with --dimensions 2" in wrong.log()
    output = service.output.settle(150)
    assert output.labels.keys() == set(map(str, range(50, 200)))
    assert len(output.rejects) == 200


@pytest.mark.parametrize(("changed_at", "restores", "runs"), [(None, 1, True), (1, 0, False), (2, 1, False)])
def test_a_shard_never_runs_after_a_restore_under_old_options(monkeypatch, changed_at, restores, runs):
    """The options change before or during the restore, and only the worker's own look at them can tell."""

    def look():
        if settings.refresh.call_count == changed_at:
            clients.config = replace(clients.config, settings=config_with(window=3600).settings)

    async def rebalance():
        await owner.claim({shard})
        return await owner.restore()

    table = Mock(**{"take.return_value.bytes_read": 0})
    restore = Mock()
    monkeypatch.setattr(ownership, "StateTable", Mock(return_value=table))
    monkeypatch.setattr(ownership, "take_over", Mock())
    monkeypatch.setattr(ownership.Ownership, "_restore", restore)
    clients, settings = Mock(config=config_with(window=1)), Mock(refresh=Mock(side_effect=look))
    shard = TP(clients.config.topics.state, 0)
    owner = ownership.Ownership(Mock(), clients, settings, Mock())
    may_run = asyncio.run(rebalance())
    assert (restore.call_count, shard in owner.runners, may_run) == (restores, runs, runs)
