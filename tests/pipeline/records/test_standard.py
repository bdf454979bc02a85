"""The quick reader of the standard form, against the general parser."""

import json
import random

import numpy as np
import pytest

from streamproc.engine.texts import Texts
from streamproc.pipeline.records.binary import encode_binary
from streamproc.pipeline.records.standard import read_standard
from tests.pipeline.records.fetches import decode
from tests.pipeline.records.test_fuzz import damaged


def read(values, dimensions):
    return read_standard(Texts.from_bytes(values), np.ones(len(values), np.bool_), dimensions)[:3]


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    doubles = rng.normal(size=60_000) * 10.0 ** rng.integers(-35, 15, 60_000)
    usual = [*map(repr, doubles.tolist()), *map(repr, doubles.astype(np.float32).tolist())]
    halves = [f"{2**52 + step}.{tail}" for step in range(500) for tail in ("5", "49", "51")]
    halves += [
        str((2**53 + 1 + 2 * step << shift) + off) for step in range(9) for shift in range(7) for off in (-1, 0, 1)
    ]
    halves += [f"{2.0**power * (1 - off):.17g}" for power in range(-60, 60) for off in (0, 2**-53)] + [
        "1e23",
        "0." + "9" * 17,
    ]
    mantissas, powers = rng.integers(1, 10 ** rng.integers(1, 19, 60_000)), rng.integers(-345, 290, 60_000)
    texts = [*usual, *halves, *map("{}E{:+}".format, mantissas, powers), "-0", "-0.0", "-0e0", str(2**53 + 2)]
    taken, vectors, _ = read([b'{"vector":[%b]}' % text.encode() for text in texts], 1)
    wanted = np.array([float(json.loads(text)) for text in texts])
    assert vectors.tobytes() == wanted[taken].tobytes()
    assert taken[: len(usual)].mean() > 0.999 and taken[-4:].all()


@pytest.mark.parametrize("seed", range(3))
def test_any_record_gives_what_the_general_parser_gives(seed):
    dice = random.Random(seed)
    good = [b'{"vector":[1.5,-20]}', b' {"vector" : [0.25e-2, 3E+1],\n\t"time": 1584536940123}\r\n']
    odd = ["01", "1.", ".5", "+1", "1e", "-", "1e999", "1,2", "", "true", '"1"', "NaN", "1" * 30, "0." + "0" * 40 + "1"]
    values = [*good, *(b'{"vector":[7,%b]}' % text.encode() for text in odd), good[0] * 2, good[0][:-1], b"}", None]
    values += [damaged(dice, dice.choice(good)) for _ in range(3000)]
    assert read(good, 2)[0].all()
    # A kept field that no record has changes nothing, but one inside the vector rules both quick readers out.
    quick, general = decode(values), decode(values, keep=("vector.absent",))
    assert quick.rejects == general.rejects and quick.offsets.tolist() == general.offsets.tolist()
    for column in ("vectors", "times", "deleted"):
        assert getattr(quick.batch, column).tobytes() == getattr(general.batch, column).tobytes()


def test_float32_stays_float32_beside_deletes_and_widens_beside_float64():
    singles = np.array([[0.1, 0.2]], np.float32)
    values = [encode_binary(singles), None, encode_binary(singles, ids=[b"a"])]
    assert decode(values).batch.vectors.dtype == np.float32
    mixed = decode([*values, {"vector": [0.1, 0.2]}]).batch.vectors
    assert mixed[[0, 3]].tolist() == [*singles.tolist(), [0.1, 0.2]]
