import random

import pytest

from streamproc.files.source import FileError

SAMPLES = [
    b"id,time,x,y\na,2020-03-21 10:00,1.5,2\nb,21/03/2020,3,4\n",
    b'Title\nid;time;x\n"a";21 Mar 2020;1.234,5\nb;1584748800;(2)\nTotal;;3\n',
    b'{"id": "a", "time": 20200321, "x": [1, 2], "p": {"q": 3}}\n{"id": 7, "time": "3/21/20", "x": "[3, 4]"}\n',
    b"1 2\n3 4\n",
]
PIECES = [*(bytes([byte]) for byte in b',;\t "\n\r#[]{}-.:/09e\\\x00\xff'), b"1e999", b"null", b"sep=", b"\\ud800", b""]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read_text):
    chance, outcomes = random.Random(0), set()
    for _ in range(600):
        content = bytearray(chance.choice(SAMPLES))
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(content))
            content[at : at + chance.choice([0, 1, 3, 40])] = chance.choice(PIECES)
        options = chance.choice([{}, {"ids": ("id",), "time": "time"}, {"features": ("x",)}])
        try:
            outcomes.add(bool(read_text(bytes(content), **options).ids))
        except FileError:
            outcomes.add("refused")
    assert outcomes == {True, False, "refused"}
