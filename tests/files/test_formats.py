import gzip
import io
import json
import os
import threading
import tracemalloc

import duckdb
import numpy as np
import pytest

from streamproc.engine.settings import Settings
from streamproc.files.points import read_points
from streamproc.files.request import Request
from streamproc.files.source import FileError
from tests.files.reading import read

VECTORS = [[1.5, 2.0], [3.0, 4.0]]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def parquet(folder, query):
    duckdb.sql(query).write_parquet(str(folder / "made.parquet"))
    return (folder / "made.parquet").read_bytes()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "npy", "parquet"])
def test_every_format_gzipped_and_on_standard_input(kind, piped, packed, tmp_path, read_text, monkeypatch):
    content = {
        "csv": lambda: b"x,y\n1.5,2\n3,4\n",
        "jsonl": lambda: lines({"x": 1.5, "y": 2}, {"y": 4, "x": 3}).encode(),
        "npy": lambda: npy(VECTORS),
        "parquet": lambda: parquet(tmp_path, "FROM (VALUES (1.5, 2), (NULL, NULL), (3, 4)) t(x, y)"),
    }[kind]()
    content = gzip.compress(content) if packed else content
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    found = read("-") if piped else read_text(content)
    assert (found.all_ids, found.vectors) == (["1", "2"], VECTORS)


@pytest.mark.parametrize("kind", ["csv", "bare csv", "jsonl", "json lists", "npy", "npy fields", "parquet"])
def test_true_and_false_are_1_and_0(kind, tmp_path, read_text):
    rows = [(True, False), (False, True)]
    content = {
        "csv": lambda: "red,blue\nTrue,FALSE\nfalse,tRUE\n",
        "bare csv": lambda: "True;False\nFalse;True\n",
        "jsonl": lambda: lines({"red": True, "blue": "False"}, {"red": False, "blue": True}),
        "json lists": lambda: lines(*rows),
        "npy": lambda: npy(rows),
        "npy fields": lambda: npy(np.array(rows, [("red", "?"), ("blue", "?")])),
        "parquet": lambda: parquet(tmp_path, "FROM (VALUES (true, [false]), (false, [true])) t(red, blue)"),
    }[kind]()
    assert read_text(content).vectors == [[1, 0], [0, 1]]


def test_true_is_no_time(read_text):
    assert read_text(lines({"x": 1, "at": True}, {"x": 2, "at": 5}), time="at").times == [5]


def test_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["x,y\n1.5,2\n3,4\n"], daemon=True).start()
    assert read(tmp_path / "pipe").vectors == VECTORS


@pytest.mark.parametrize(
    ("records", "features"),
    [
        ([{"vector": vector, "year": 2020} for vector in VECTORS], ["vector"]),
        (VECTORS, ["vector"]),
        ([{"at": {"x": x, "y": y}, "ok": "yes"} for x, y in VECTORS], ["at.x", "at.y"]),
        ([{"x": str(x), "y": str(y), "tags": ["a"]} for x, y in VECTORS], ["x", "y"]),
    ],
)
def test_shapes_of_json(read_text, records, features):
    found = read_text(lines(*records))
    assert (found.features, found.vectors) == (features, VECTORS)


def test_bad_json_lines_cost_only_themselves(read_text):
    good = lines({"id": 7, "x": 1}, {"id": "007", "x": 2}, {"id": 2**70, "x": 3})
    bad = '{"id": "a", "x": NaN}\n\n{}\n{"id": "b", "x": "high"}\n{"id": "c", "x"\n' + "[" * 5000 + "\n"
    found = read_text(good + bad + lines({"id": "d", "x": 10**400}), ids=("id",))
    assert found.all_ids == ["7", "007", str(2**70), "a", "b", "", "", "d"]
    assert found.skipped == [
        "3 with no number in x, first at line 4: 'nan'",
        "2 with a fault (broken JSON), first at line 8",
    ]


def test_json_lines_that_start_in_mid_line(read_text):
    assert read_text('2, "y": 1}\n' + lines(*VECTORS)).vectors == VECTORS


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_array_is_refused_with_a_cure(read_text, indent):
    with pytest.raises(FileError, match="jq -c"):
        read_text(json.dumps([{"x": 1, "v": [1, 2]}, {"x": 2}], indent=indent))


@pytest.mark.parametrize("array", [np.asfortranarray(VECTORS), np.array(VECTORS, ">f4"), np.array(VECTORS, "f2")])
def test_layouts_of_npy(read_text, array):
    assert read_text(npy(array)).vectors == VECTORS


def test_npy_with_named_fields(read_text):
    array = np.array([("007", "1970-01-02", [1.5, 2])], [("id", "S3"), ("day", "M8[D]"), ("v", "f4", (2,))])
    found = read_text(npy(array), ids=("id",), time="day")
    assert (found.ids, found.times, found.vectors) == (["007"], [86400], VECTORS[:1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}, {}])), "Python objects"),
        (npy(np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (npy(np.zeros((9, 2)))[:-8], "damaged"),
        (npy(np.zeros((2, 4097))), "1 to 4096 dimensions"),
        (b"PAR1 and no more", "Parquet file cannot be read"),
    ],
    ids=range(5),
)
def test_unusable_binary_files(read_text, content, message):
    with pytest.raises(FileError, match=message):
        read_text(content)


def test_parquet_types(tmp_path, read_text):
    query = """SELECT 9007199254740993 AS id, TIMESTAMPTZ '1970-01-01 01:01:00+01' AS seen, true AS flag,
               {'x': 1.5::DECIMAL(4, 2), 'name': 'a'} AS at, [2, 3]::FLOAT[] AS v, ['a'] AS tags"""
    found = read_text(parquet(tmp_path, query), ids=("id",), time="seen")
    assert (found.ids, found.times) == (["9007199254740993"], [60])
    assert (found.features, found.vectors) == (["flag", "at.x", "v"], [[1, 1.5, 2, 3]])


def test_parquet_names_are_neither_sql_nor_patterns(tmp_path):
    folder = tmp_path / "year=2020"
    folder.mkdir()
    (folder / "it's [a]*.parquet").write_bytes(parquet(tmp_path, 'SELECT 1 AS "a""; DROP x; --"'))
    (folder / "it's ab.parquet").write_bytes(parquet(tmp_path, "SELECT 2 AS other"))
    found = read(folder / "it's [a]*.parquet")
    assert (found.features, found.vectors) == (['a"; DROP x; --'], [[1]])


@pytest.mark.parametrize("row", ["a,1.5,2\n", '{"id": "a", "x": 1.5}\n'])
def test_memory_does_not_grow_with_the_file(tmp_path, row, monkeypatch):
    monkeypatch.setattr("streamproc.files.delimited.CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr("streamproc.files.jsonlines.CHUNK_CHARACTERS", 5000)

    def peak(rows):
        (tmp_path / "points").write_text(row * rows)
        tracemalloc.start()
        with read_points(Request((str(tmp_path / "points"),)), Settings()) as points:
            assert points.usable == rows
            most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(20_000) < 1.5 * peak(2_000)
