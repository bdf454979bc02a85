import json
import random

import pytest

from streamproc.pipeline.kafka.reader import Reader
from streamproc.pipeline.web import label_index
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.label_index import LabelIndex
from tests.pipeline.web.support import Writer, create_topics, eventually


class CountingReader(Reader):
    records = 0

    def read(self, *where):
        for record in super().read(*where):
            self.records += 1
            yield record


@pytest.fixture
def writer(connection, app):
    create_topics(connection, app, labels=2)
    return Writer(connection, app)


@pytest.fixture
def reader(connection, app):
    made = CountingReader(connection.confluent({"group.id": app}))
    yield made
    made.close()


def find(index, key):
    return json.loads(index.find(key.encode()) or "null")


def settle(writer, index, mark):
    """A commit's markers reach the partitions a moment after it returns. These keys cover both partitions."""
    writer.commit("labels", [(key, {"mark": mark}) for key in "wxyz"])
    eventually(lambda: all(find(index, key) == {"mark": mark} for key in "wxyz"))


@pytest.mark.parametrize(("remembered", "hash_bits"), [(100_000, 32), (40, 32), (100_000, 5)])
def test_the_last_committed_record_is_found(writer, reader, app, monkeypatch, remembered, hash_bits):
    monkeypatch.setattr(label_index, "_FIRST_SPAN", 16)
    monkeypatch.setattr(label_index, "_fingerprint", lambda key: hash(key) % 2**hash_bits)
    index, truth, chance = LabelIndex(reader, f"{app}-labels", remembered), {}, random.Random(0)
    for step in range(3):
        records = [(f"p{chance.randrange(150)}", chance.choice([None, {"n": n}, {"n": -n}])) for n in range(100)]
        writer.commit("labels", records)
        writer.abort("labels", [(key, {"aborted": True}) for key, _ in records])
        truth.update(records)
        settle(writer, index, step)
        for key in ("never", *chance.sample(sorted(truth), 10)):
            assert find(index, key) == truth.get(key)
        assert sum(len(span.offsets) for span in index._known.values()) <= remembered


def test_an_open_transaction_is_neither_shown_nor_waited_for(writer, reader, app):
    index = LabelIndex(reader, f"{app}-labels")
    settle(writer, index, "old")
    writer.begin("labels", [("x", {"mark": "new"})])
    assert find(index, "x") == {"mark": "old"}
    writer.producer.commit_transaction()
    eventually(lambda: find(index, "x") == {"mark": "new"})


def test_only_the_first_search_reads_the_topic_and_a_long_one_gives_up(writer, reader, app, monkeypatch):
    writer.commit("labels", [(f"p{number}", {"n": number}) for number in range(30_000)])
    settle(writer, LabelIndex(reader, f"{app}-labels"), 0)
    index, reader.records = LabelIndex(reader, f"{app}-labels"), 0
    assert find(index, "p29999") == {"n": 29999}
    assert reader.records < 5000
    assert [find(index, f"p{number}") for number in range(8)] == [{"n": number} for number in range(8)]
    reader.records = 0
    assert (find(index, "p100"), find(index, "never"), reader.records) == ({"n": 100}, None, 1)
    monkeypatch.setattr(label_index, "MAX_SECONDS", 0)
    with pytest.raises(Refusal, match="too long"):
        LabelIndex(reader, f"{app}-labels").find(b"never")
