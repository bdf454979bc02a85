import json

import numpy as np
import pytest

from streamproc.files.source import FileError
from tests.files.test_formats import lines, npy, parquet


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.7", "2", "", "n/a", "-0.5", "felt"], [1.7, 2, None, None, -0.5, "felt"]),
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["9007199254740993"], [9007199254740993]),
        (["Oslo", "1984", "NA", "Rome"], ["Oslo", "1984", "NA", "Rome"]),
        (["90210", "02134"], ["90210", "02134"]),
        (["+4722334455"], ["+4722334455"]),
        (["True", "false"], [True, False]),
    ],
)
def test_a_column_of_text_gets_the_type_that_it_implies(read_text, cells, values):
    found = read_text("x\tNote\n" + "".join(f"1\t{cell}\n" for cell in cells), features=("x",), keep=("note",))
    assert json.dumps(found.kept) == json.dumps([{} if value is None else {"note": value} for value in values])


def test_a_long_text_is_cut_to_fit_a_record(read_text):
    assert read_text("x,note\n1," + "a" * 2_000_000, keep=("note",)).kept == [{"note": "a" * 4096}]


def test_an_id_stays_as_typed(read_text):
    assert read_text("id,x\n1.50,1\n", ids=("id",), keep=("id",)).kept == [{"id": "1.50"}]


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "npy"])
def test_a_format_with_types_keeps_them(read_text, tmp_path, kind):
    row = {"mag": 1.5, "count": 3, "code": "12", "ok": True, "tags": ["a"]}
    fields = [("mag", "f8"), ("count", "i8"), ("code", "U2"), ("ok", "?"), ("tags", "U1", (1,)), ("gap", "f8")]
    query = "SELECT 1.5 AS mag, 3 AS count, '12' AS code, true AS ok, ['a'] AS tags, 'nan'::DOUBLE AS gap"
    content = {
        "jsonl": lambda: lines(row | {"gap": None}),
        "parquet": lambda: parquet(tmp_path, query),
        "npy": lambda: npy(np.array([(*row.values(), np.nan)], fields)),
    }[kind]()
    assert json.dumps(read_text(content, features=("mag",), keep=(*row, "gap")).kept) == json.dumps([row])


def test_kept_values_stay_with_their_rows_when_others_are_skipped_or_sorted(read_text):
    found = read_text("at,x,town\n3,1,Oslo\n2,,Rome\n1,1,Bern\n", time="at", keep=("town",), by_time=True)
    assert found.kept == [{"town": "Bern"}, {"town": "Oslo"}]


def test_only_a_column_that_the_user_names_must_be_there(read_text):
    assert read_text("x,town\n1,Oslo\n", likely_keep=("town", "mag")).kept == [{"town": "Oslo"}]
    with pytest.raises(FileError, match="no column 'mag'"):
        read_text("x,town\n1,Oslo\n", keep=("mag",))
