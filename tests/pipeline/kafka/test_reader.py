"""The one topic reader sees committed records only, in a range or as they come."""

from contextlib import closing

from streamproc.pipeline.kafka.reader import LONG_POLL, Reader
from tests.pipeline.web.support import Writer, create_topics
from tests.support import eventually


def test_aborted_and_open_transactions_are_neither_shown_nor_waited_for(connection, app):
    create_topics(connection, app, labels=1)
    topic, writer, config = f"{app}-labels", Writer(connection, app), connection.confluent({"group.id": app})
    with closing(Reader(config)) as reader, closing(Reader(config | LONG_POLL)) as follower:

        def keys(stop=None):
            [(first, end)] = reader.bounds(topic)
            return [record.key() for record in reader.read(topic, 0, first, stop or end)]

        writer.commit("labels", [("a", 1), ("b", 1)])
        writer.abort("labels", [("aborted", 1)])
        writer.begin("labels", [("c", 1)])
        eventually(lambda: keys() == [b"a", b"b"])
        assert keys(stop=1) == [b"a"]
        follower.follow(topic, [1])
        writer.producer.commit_transaction()
        eventually(lambda: keys() == [b"a", b"b", b"c"])

        followed = []
        eventually(lambda: followed.extend(follower.poll(0.1)) or len(followed) >= 2)
        assert [record.key() for record in followed] == [b"b", b"c"]
