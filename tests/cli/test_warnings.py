"""What a user is told when the options do not fit the input, or the broker is late."""

import logging
import socket
import time

import pytest

from streamproc.cli import status
from streamproc.cli.demo import own_command
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.admin.status import Reason, Rejects, Report
from streamproc.pipeline.kafka import connection
from streamproc.pipeline.records.absent import ENOUGH_POINTS
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.route import Rejected
from streamproc.pipeline.worker.loss_log import RejectLog
from tests.pipeline.records.fetches import fetch_of

BAD = Rejected(None, None, [("streamproc.reason", b'"lat" is missing')], "missing_field")


def test_rejects_are_logged_once_a_minute_and_none_goes_uncounted(caplog):
    rejects = RejectLog("app-rejects")
    for second in range(30):
        rejects.note(100, [BAD], second)
    assert len(caplog.messages) == 1 and '1 of 100. The usual reason: "lat" is missing' in caplog.text
    rejects.note(0, [], 60)
    rejects.note(100, [], 200)
    assert len(caplog.messages) == 2 and "29 of 2,900" in caplog.text and "Most" not in caplog.text


def test_mostly_rejects_are_named_at_once_even_after_a_good_run(caplog):
    rejects = RejectLog("app-rejects")
    rejects.note(1_000_000, [], 0)
    rejects.note(1, [BAD], 100)
    for second in range(101, 130):
        rejects.note(605, [BAD] * 605, second)
    assert len(caplog.messages) == 2 and "Most records are being rejected (605 of 605)" in caplog.messages[1]


@pytest.mark.parametrize(("time_field", "absent"), [("sen", ["sen", "plac"]), ("seen", ["plac"])])
def test_a_field_that_no_record_has_is_named_once(caplog, time_field, absent):
    decoder = Decoder(Layout(1, ("x",), time=time_field, keep=("plac", "rare")), Settings())
    decoder.decode(fetch_of([{"x": 1, "rare": 0}] + [{"rejected": 1}] * ENOUGH_POINTS))
    assert not caplog.messages
    for _ in range(3):
        decoder.decode(fetch_of([{"x": 1, "seen": 5, "place": "here"}] * ENOUGH_POINTS))
    assert [message.split('"')[1] for message in caplog.messages] == absent


def test_a_refused_connection_is_tried_again_only_when_asked(caplog, monkeypatch):
    monkeypatch.setattr(connection, "_REFUSED_SECONDS", 0)
    caplog.set_level(logging.INFO)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for seconds, notices in ((0, 0), (1.2, 1)):
            started = time.monotonic()
            with pytest.raises(UserError, match="Connection refused; check --broker"):
                connection.Connection(f"127.0.0.1:{closed.getsockname()[1]}").check(0.3, await_start=seconds)
            assert time.monotonic() - started > seconds
            assert caplog.text.count("waiting up to") == notices


def test_status_counts_the_reasons_that_it_leaves_out():
    rejects = Rejects(9, False, [Reason("bad", 7, "1:74")], 2)
    report = Report("app", "app-points", 0, {"input": 1, "blocks": 0}, None, rejects, [])
    texts = [text for _, text in status._facts(report)]
    assert texts[-2:] == ["7 like the record at partition 1, offset 74: bad", "and 2 more reasons"]
    assert "1 input record, 0 blocks" in texts


def test_the_demo_suggests_the_launcher_that_started_it(monkeypatch):
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    assert own_command() == "uv run streamproc"
