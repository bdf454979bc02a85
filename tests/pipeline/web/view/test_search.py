import json
from types import SimpleNamespace

import numpy as np
import pytest

from streamproc.engine.texts import Texts
from streamproc.pipeline.web.view.questions import Search
from streamproc.pipeline.web.view.search import search
from streamproc.pipeline.web.view.values import legible, value_texts
from streamproc.pipeline.web.view.words import excerpt, words_of
from tests.pipeline.web.view.test_sampling import in_turns, labelled

COUNT = 5000


@pytest.fixture(scope="module")
def find():
    """Searches a shard in which every fourth point, so one cluster, is near Ridgecrest."""
    kept = [
        {"place": "Straße by Ridgecrest" if row % 4 == 0 else "Anza", "tags": [f"n{row}", 2.5]} for row in range(COUNT)
    ]
    shard, _ = labelled(in_turns(COUNT), kept=list(map(json.dumps, kept)))
    worker = SimpleNamespace(read_shards=lambda read, wanted: {0: read(shard)} if 0 in wanted else {})
    assert search(worker, 1, Search([1], [], None, 1, 1)) is None
    return lambda words, cluster=None, points=COUNT, size=10**9: search(
        worker, 0, Search([0], words_of(words), cluster, points, size)
    )


def test_all_members_values_are_searched_for_all_words_and_field_names_are_not(find):
    found = find("ridgecrest STRASSE")
    cluster = max(found.members, key=found.members.get)
    assert (found.searched, sum(found.members.values())) == (COUNT, COUNT / 4) and found.members[cluster] > 1200
    assert [hit.id for hit in find("n4996 2.5").hits] == ["4996"]
    assert find("ridgecrest anza").members == find("place").members == {}
    newest = [int(hit.id) for hit in find("ridgecrest", cluster).hits]
    assert len(newest) == 50 and newest == sorted(newest, reverse=True) and newest[-1] > 4700


def test_past_either_bound_the_newest_are_searched_and_counted(find):
    by_points, by_bytes = find("n", points=100), find("n", size=5000)
    assert (by_points.points, by_points.searched, sum(by_points.members.values())) == (COUNT, 100, 100)
    assert 80 < by_bytes.searched == sum(by_bytes.members.values()) < 120
    assert find("n4950", points=100).hits and not find("n4899", points=100).hits


def plain_values(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in plain_values(item)]
    return [] if value is None else [value if isinstance(value, str) else json.dumps(value)]


def test_values_are_read_as_a_json_parser_reads_them():
    rng = np.random.default_rng(0)

    def text():
        return "".join(rng.choice(list('"\\:,{[] n\né😀'), rng.integers(1, 6)))

    def value(depth):
        kind, count = rng.integers(6 if depth else 4), rng.integers(4)
        if kind < 4:
            return text() if kind < 2 else [None, True, -1.5e-9, 2**70][count]
        return (
            [value(depth - 1) for _ in range(count)] if kind == 4 else {text(): value(depth - 1) for _ in range(count)}
        )

    rows = [{text(): value(3) for _ in range(row % 4)} for row in range(600)]
    spellings = {"ensure_ascii": False, "separators": (",", ":")}, {"indent": 1, "separators": (" ,", " : ")}
    kept = Texts.from_strings([json.dumps(fields, **spellings[row % 3 % 2]) for row, fields in enumerate(rows)])
    assert list(map(legible, value_texts(kept))) == [" · ".join(plain_values(fields)) for fields in rows]
    assert value_texts(Texts.from_bytes([b"", b'{"a":"\xff\\ud800"}'])) == ["", "\ufffd\ud800"]
    assert value_texts(Texts.blank(0)) == []


@pytest.mark.parametrize(
    ("text", "words", "shown"),
    [
        ("Die Straße ist zu", "strasse", "Die [Straße] ist zu"),
        ("cafe\u0301 au lait, CAFÉ", "lait cafe", "[cafe\u0301] au [lait], [CAFÉ]"),
        ("a.b (c)", "(c", "a.b [(c])"),
        ("x" * 200 + "one" + "y" * 200 + "two", "two one", f"…{'x' * 30}[one]{'y' * 50}…{'y' * 30}[two]"),
    ],
)
def test_an_excerpt_marks_the_words_as_they_were_written(text, words, shown):
    assert "".join(f"[{run}]" if found else run for run, found in excerpt(text, words_of(words))) == shown
