"""The warning about a `--time` or `--keep` field that no record has."""

import pytest

from streamproc.engine.settings import Settings
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.optional_fields import ENOUGH_POINTS
from tests.pipeline.records.fetches import fetch_of


@pytest.mark.parametrize(("time_field", "absent"), [("sen", ["sen", "plac"]), ("seen", ["plac"])])
def test_a_field_that_no_record_has_is_named_once(caplog, time_field, absent):
    decoder = Decoder(Layout(1, ("x",), time=time_field, keep=("plac", "rare")), Settings())
    decoder.decode(fetch_of([{"x": 1, "rare": 0}] + [{"rejected": 1}] * ENOUGH_POINTS))
    assert not caplog.messages
    for _ in range(3):
        decoder.decode(fetch_of([{"x": 1, "seen": 5, "place": "here"}] * ENOUGH_POINTS))
    assert [message.split('"')[1] for message in caplog.messages] == absent
