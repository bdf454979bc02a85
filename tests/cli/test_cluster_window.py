"""What `cluster` says of rows that a limit leaves out."""

from pathlib import Path

import pytest


def write(*times):
    rows = [f"{time},{row % 7},{row % 5}" for time in times for row in range(200)]
    Path("in.csv").write_text("\n".join(["time,x,y", *rows]), encoding="utf-8")


@pytest.mark.parametrize("option", ["--window 1h", "--max-points 200"])
def test_rows_that_come_too_late_are_counted(shell, option):
    write("2020-01-03", "2020-01-02", "2020-01-01")
    said = shell(f"streamproc cluster in.csv {option}").err
    assert "400 rows came when" in said and "Advice: Most points" in said
    assert ("The window is 3,600 seconds" in said) == ("--window" in option)


def test_rows_from_the_future_move_the_window_no_further_than_now(shell):
    write("2990-01-01", "2999-01-01")
    result = shell("streamproc cluster in.csv --window 1h")
    assert all(row["cluster"] for row in result.rows) and "400 rows had a time in the future" in result.err
