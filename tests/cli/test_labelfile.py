import io

import pytest

from streamproc.cli.labelfile import CsvWriter


@pytest.mark.parametrize("text", ["a:b", "=1", " @x", "-5", "-x", "+", "a,b", 'a"b', "a\nb", "\tb", "a;b", "é"])
def test_columns_are_written_as_rows_are(text):
    columns = [["plain", text, ""], [None, -1, 7], [0.125, 1.0, None]]
    by_row, by_column = io.StringIO(), io.StringIO()
    CsvWriter(by_row, "abc").write(zip(*columns, strict=True))
    CsvWriter(by_column, "abc").write_columns(columns)
    assert by_column.getvalue() == by_row.getvalue()
