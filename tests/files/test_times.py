import time

import pytest

from streamproc.files.source import FileError

MARCH_2, MARCH_21, EVENING = 1583107200, 1584748800, 19 * 3600 + 50 * 60


def times(read_text, *cells, **options):
    return read_text("at\tx\n" + "".join(f"{cell}\t1\n" for cell in cells), time="at", **options)


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-03-02", "2020-03-21"),
        ("2020/03/02", "2020/3/21"),
        ("2020.03.02", "2020.03.21"),
        ("02/03/2020", "21/03/2020"),
        ("3/2/2020", "3/21/2020"),
        ("3/2/20", "3/21/20"),
        ("02-03-2020", "21-03-2020"),
        ("02.03.2020", "21.3.2020"),
        ("2 Mar 2020", "March 21, 2020"),
        ("02-Mar-20", "21-Mar-20"),
        ("20200302", "20200321"),
        (MARCH_2, MARCH_21),
        (MARCH_2 * 1000, MARCH_21 * 1000),
        (MARCH_2 * 10**9, MARCH_21 * 10**9),
    ],
)
def test_dates(read_text, cells):
    assert times(read_text, *cells).times == [MARCH_2, MARCH_21]


@pytest.mark.parametrize(
    "cell",
    [
        "2020-03-21T19:50:00.000Z",
        "2020-03-21 19:50",
        "2020-03-21 19:50:00 UTC",
        "2020-03-22T01:20:00+05:30",
        "2020-03-21T14:50:00-0500",
        "3/21/2020 7:50 PM",
        "21.03.2020, 19:50",
        "Sat, 21 Mar 2020 20:50:00 +0100",
        "Sat Mar 21 2020 20:50:00 GMT+0100",
        "20200321195000",
    ],
)
def test_times_do_not_depend_on_the_machines_zone(read_text, cell, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT")
        time.tzset()
        found = times(read_text, cell).times
    time.tzset()
    assert found == [MARCH_21 + EVENING]


def test_a_late_row_settles_day_against_month(read_text, monkeypatch):
    monkeypatch.setattr("streamproc.files.delimited.CHUNK_CELLS", 20)
    assert times(read_text, *["02/03/2020"] * 50, "21/03/2020").times == [MARCH_2] * 50 + [MARCH_21]


def test_day_against_month_is_not_guessed(read_text):
    with pytest.raises(FileError, match=r"'02/03/2020' in column at is ambiguous.*--time-format day-first"):
        times(read_text, "03/03/2020", "02/03/2020")
    assert times(read_text, "02/03/2020", time_format="day-first").times == [MARCH_2]
    assert times(read_text, "03/02/2020", time_format="month-first").times == [MARCH_2]


def test_a_short_year_between_dashes_may_come_first(read_text):
    with pytest.raises(FileError, match="--time-format year-first"):
        times(read_text, "20-03-21")
    assert times(read_text, "20-03-21", time_format="year-first").times == [MARCH_21]


def test_spreadsheet_days_against_seconds_are_not_guessed(read_text):
    with pytest.raises(FileError, match="--time-format spreadsheet"):
        times(read_text, 43892, 43911)
    assert times(read_text, 43892, "43911,5", time_format="spreadsheet").times == [MARCH_2, MARCH_21 + 43200]
    assert times(read_text, 43892, time_format="seconds").times == [43892]
    assert times(read_text, 43892, 0.5).times == [43892, 0.5]


@pytest.mark.parametrize("cell", ["soon", "", "2020-02-30", "13/13/2020", "2020-03-21 10:00 IST"])
def test_a_row_with_no_time_is_skipped(read_text, cell):
    found = times(read_text, "21/03/2020", cell)
    assert found.times == [MARCH_21]
    assert found.skipped[0].startswith("1 with no date or time in at, first at line 3")


def test_sorting_keeps_the_order_of_ties(read_text):
    rows = 25_000
    found = times(read_text, *(row % 3 for row in range(rows)), by_time=True)
    assert found.ids == [str(row + 1) for first in range(3) for row in range(first, rows, 3)]
