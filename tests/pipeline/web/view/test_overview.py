from itertools import product

import pytest
from confluent_kafka import Producer

from streamproc.pipeline.web.view.overview import trouble
from streamproc.pipeline.web.view.questions import MERGE
from tests.pipeline.web.support import HEALTHY, StandIn
from tests.support import call, eventually

RESTORING = HEALTHY._replace(waiting_for="stored state")


@pytest.mark.parametrize(
    ("own", "owners", "cause"),
    [
        (RESTORING, {0: HEALTHY, 1: HEALTHY, MERGE: HEALTHY}, None),
        (RESTORING, {0: HEALTHY, MERGE: HEALTHY}, "waiting for stored state"),
        (HEALTHY, {0: HEALTHY, 1: RESTORING, MERGE: HEALTHY}, "waiting for stored state"),
        (HEALTHY, {0: HEALTHY, MERGE: HEALTHY}, "1 of 2 shards did not answer"),
        (HEALTHY, {0: HEALTHY, 1: HEALTHY}, "the merge did not answer"),
    ],
)
def test_trouble_is_the_apps_and_not_that_of_the_worker_that_serves(own, owners, cause):
    assert trouble(own, owners, 2, has_model=True) == cause


def test_a_worker_that_has_lost_kafka_says_so_and_shows_nothing(serve_data):
    reply = call(serve_data(StandIn(HEALTHY._replace(broker_up=False))), "/view/overview")
    assert (reply.status, reply.json()) == (503, {"error": "Kafka does not answer"})


def test_others_records_are_passed_over_and_workers_agree_on_the_apps_life(serve_data, connection, app):
    urls = serve_data(), serve_data()
    with Producer(connection.confluent()) as producer:
        producer.produce(f"{app}-settings", b"start")
        for headers in None, {"other": "x"}, {"streamproc.reason": None}, {"streamproc.reason": b"bad \xff"}:
            producer.produce(f"{app}-rejects", b"x", headers=headers)
        for value in None, b"\xff", b"[]", b'{"cluster": 1}':
            for topic, key in product(("events", "clusters", "metrics"), (None, "x", "1")):
                producer.produce(f"{app}-{topic}", value, key)

    def both_answer():
        replies = [call(url, "/view/overview") for url in urls]
        assert [reply.status for reply in replies] == [200, 200]  # a busy broker gives a 503, and a client asks again
        first, second = (reply.json() for reply in replies)
        assert first["rejects"] and first["rejects"]["reasons"] == [["bad \ufffd", 1]]
        assert first["life"] == second["life"] > 0 and first["totals"] is None

    eventually(both_answer)
    assert call(urls[0], "/events").json() == call(urls[0], "/clusters").json() == []
    long_name = call(urls[0], "/clusters/0", {"name": "n" * 201}, "PUT").json()
    assert long_name == {"error": "a name may have 200 characters, and this one has 201"}
    assert call(urls[0], "/view/list?sort=up").json() == {"error": "sort cannot be 'up'"}
