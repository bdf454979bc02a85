"""Lifting vectors out of records, against the general parser."""

import random

import numpy as np
import pytest

from streamproc.engine import codec
from streamproc.engine.texts import Texts
from streamproc.pipeline.records.documents import Parser
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.records.lifting import VectorLifter
from tests.pipeline.records.fetches import decode, points
from tests.pipeline.records.test_fuzz import damaged

USUAL = [
    b'{"text": "a \\"vector\\":[7,8] \xc3\xa9", "n": 1, "at": "2024-10-04", "vector": [1.5, -2e-33]}',
    b'{"vector":[0.12345678901234567,2],"other":[3,4],"text":"b","n":"x","at":1584536940123,"tenant":7}',
    b'[{"vector":[1,2],"n":1,"tenant":"t"},\n{"text":"c","vector":[3,4],"n":2,"id":"p"}]',
]
NESTED = b'{"text":"d","n":5,"tenant":"u","doc":{"embedding":[5,6]}}'
TRICKY = [
    b'{"vector":[1,2],"vector":[3,4]}',
    b'{"vector":[1,2],"vec\\u0074or":[3,4]}',
    b'{"vector":[1,2],"vector":null}',
    b'{"text":{"vector":[1,2]},"vector":[3,4]}',
    b'{"text":{"vector":[1,2]}}',
    b'{"text":{"a\\"vector":[1,2]},"vector":[3,true]}',
    b'{"vector":[1,2]5}',
    b'{"vector":[1,2].0}',
    b'{"vector":[1,2,3]}',
    b'{"vector":[1,2],"text":NaN}',
    b'{"vector":[1,2],"__deleted":"true","n":3}',
    b'{"vector":[1,2],"doc":{"embedding":[5,6]}}',
    b'{"vector":[1,2],"doc":{"embedding":"5"}}',
    b'{"op":"u","before":{"vector":[1,2],"n":1},"after":{"vector":[3,4],"n":2},"source":{}}',
    b'[{"vector":[1,2],"text":{"vector":[3,4]}},{"text":"none"}]',
    b'[{"vector":[1,2]},7,{"vector":[3,4],"__op":"d"}]',
    b'[[{"vector":[1,2]}]]',
    b'"vector":[1,2]' * 50,
    b'{"vector":[1,2],"text":"' + b"[" * 50,
    None,
]
LAYOUTS = [
    {},
    {"keep": ("text", "n"), "time": "at"},
    {"text": ("text",), "id": ("n",)},
    {"keep": ("text",), "group_by": ("tenant",)},
    {"features": ("doc.embedding",), "keep": ("text",)},
    {"features": ("vector.0",)},
]


@pytest.mark.parametrize("fields", LAYOUTS)
def test_any_record_gives_what_the_general_parser_gives(fields, monkeypatch):
    dice = random.Random(0)
    values = [*USUAL, NESTED, *TRICKY]
    values += [damaged(dice, dice.choice([*USUAL, NESTED])) for _ in range(2000)]
    assert VectorLifter.suits(Layout(2, **fields))
    lifted = decode(values, **fields)
    monkeypatch.setattr(VectorLifter, "suits", lambda layout: False)
    general = decode(values, **fields)
    assert lifted.rejects == general.rejects and lifted.offsets.tolist() == general.offsets.tolist()
    assert codec.encode(lifted.batch) == codec.encode(general.batch)


@pytest.mark.parametrize("fields", LAYOUTS[:-1])
def test_usual_records_are_lifted_whatever_else_is_read(fields):
    layout, values = Layout(2, **fields), [*USUAL, NESTED]
    taken, documents, vectors = VectorLifter(layout, Parser(layout)).read(
        Texts.from_bytes(values), np.ones(4, np.bool_)
    )
    assert taken.tolist() == [True, True, True, "features" in fields] and len(documents.places) == len(vectors)
    assert vectors[:4].tolist() == [[1.5, -2e-33], [0.12345678901234567, 2], [1, 2], [3, 4]]


def test_a_field_that_is_kept_from_in_or_around_the_vector_keeps_its_numbers():
    decoded = decode([NESTED], features=("doc.embedding",), keep=("doc",))
    assert points(decoded) == [("k0", [5, 6])] and decoded.batch.kept.to_bytes() == [b'{"doc":{"embedding":[5,6]}}']
    assert decode([{"vector": [1, 2]}], keep=("vector.1",)).batch.kept.to_bytes() == [b'{"vector.1":2}']
