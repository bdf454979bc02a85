import gzip

import duckdb
import pytest

from streamproc.files.source import FileError
from tests.files.reading import read


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str) and ".parquet" in name:
            duckdb.sql(content).write_parquet(str(path))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def test_a_folder_as_spark_writes_it(write):
    write("out/part-10.snappy.parquet", "SELECT 6 AS y, 'c' AS id, 5.5 AS x")
    write("out/part-2.snappy.parquet", "FROM (VALUES ('a', 1, 2), ('b', 3, 4)) t(id, x, y)")
    write("out/part-0.snappy.parquet", "SELECT 'z' AS id, 1 AS x, 2 AS y LIMIT 0")
    write("out/_temporary/0/part-3.parquet", "SELECT 'unfinished' AS id, 1 AS x, 2 AS y")
    write("out/.part-2.snappy.parquet.crc", b"crc\x00\xff")
    write("out/_SUCCESS", b"")
    found = read("out", ids=("id",))
    assert (found.all_ids, found.vectors) == (["a", "b", "c"], [[1, 2], [3, 4], [5.5, 6]])
    assert found.notes == ["Read 3 files as one table."]


def test_partition_folders_are_columns(write):
    write("out/site=a%2Fb/day=2020-01-01/part.parquet", "SELECT 1 AS x")
    write("out/site=007/day=2020-01-02/part.parquet", "SELECT 2 AS x")
    write("out/site=__HIVE_DEFAULT_PARTITION__/day=2020-01-02/part.parquet", "SELECT 3 AS x")
    found = read("out", ids=("site",), time="day")
    assert (found.ids, found.vectors, found.times) == (["007", "a/b"], [[2], [1]], [1577923200, 1577836800])
    assert found.skipped[0].startswith("1 with no id in site, first at row 1 of out/site=__HIVE")


def test_each_file_has_its_own_format_spelling_and_column_order(write):
    files = [
        write("c.csv", "x,y\n1.5,2\n"),
        write("a.csv.gz", gzip.compress(b"Title\nY;X\n4;3,5\n")),
        write("b.jsonl", '{"y": 6, "x": 5.5}\n'),
    ]
    found = read(files)
    assert (found.all_ids, found.vectors) == (["1", "2", "3"], [[1.5, 2], [3.5, 4], [5.5, 6]])
    assert found.notes[1].startswith("a.csv.gz: The header is on line 2")


def test_one_files_decimal_mark_does_not_decide_anothers(write):
    files = [write("a", "x,y\n1.5,2\n"), write("b", "x;y\n1,234;2\n"), write("c", "x,y\n22.235,2\n")]
    assert read(files).vectors == [[1.5, 2], [1.234, 2], [22.235, 2]]


def test_a_later_file_settles_day_against_month(write):
    files = [write("a", "at,x\n02/01/1970,1\n"), write("b", "at,x\n13/01/1970,1\n")]
    assert read(files, time="at").times == [86400, 12 * 86400]


def test_a_column_that_one_file_lacks_is_said(write):
    found = read([write("a", "x,y\n1,2\n"), write("b", "x\n3\n")])
    assert found.notes[1] == "b: There is no column y."
    assert found.skipped == ["1 with no number in y, first at line 2 of b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out/b.csv", 'x\n1\n"2\n', "out/b.csv: line 3 has a quote"),
        ("out/b.parquet", b"PAR1 cut short", "out/b.parquet: the Parquet file cannot be read"),
        ("out/_delta_log/0.json", "{}", "out is a Delta table"),
        ("out/_SUCCESS", "", "the folder out holds no file with data"),
    ],
)
def test_an_error_names_the_part(write, name, content, message):
    write(name, content)
    with pytest.raises(FileError, match=message):
        read("out")
