"""How often rejects are logged, and that none goes uncounted."""

from streamproc.pipeline.tasks.route import Rejected
from streamproc.pipeline.worker.loss_log import RejectLog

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
