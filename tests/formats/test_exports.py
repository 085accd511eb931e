"""The layouts of historians, loggers and database consoles."""

from datetime import UTC, datetime
from math import nan

import numpy as np
import pytest

from tests.formats.samples import read, refusal, warned

START = datetime(2026, 3, 25, 13, tzinfo=UTC).timestamp()
A, B = "2026-03-25 13:00:00", "2026-03-25 13:01:00"
WHOLE, GAP = [[1.5, 61], [2.5, 62]], [[1.5, 61], [nan, 62]]


def beside(heading, first, second):
    return f"{heading},flow,temp\n{first},1.5,61\n{second},2.5,62\n", WHOLE


EXPORTS = {
    "the same times beside each tag": (
        f"flow Time,flow,temp Time,temp\n{A},1.5,{A},61\n{B},2.5,{B},62\n",
        WHOLE,
    ),
    "WinCC": (
        f"VarName;TimeString;VarValue;Validity\nflow;{A};1,5;1\ntemp;{A};61;1\nflow;{B};0;0\n"
        f'temp;{B};62;1\n"$RT_COUNT$";5;;\n',
        GAP,
    ),
    "two ratings, of which one has known codes": (
        f"DateTime,TagName,Value,Quality,OPCQuality\n{A},flow,1.5,0,192\n{A},temp,61,0,192\n"
        f"{B},flow,0,1,24\n{B},temp,62,0,192\n",
        GAP,
    ),
    "a quality code beside each tag": (
        f"time,flow,flow Quality,temp,temp Quality\n{A},1.5,192,61,192\n{B},0,0,62,192\n",
        [[1.5, 61], [nan, 62]],
    ),
    "a quality word beside each tag": (
        f"time,flow,Quality,temp,Quality\n{A},1.5,Good,61,Good\n{B},0,Bad,62,Good\n",
        GAP,
    ),
    "tags under id": (
        f"id,time,value\nflow,{A},1.5\ntemp,{A},61\nflow,{B},2.5\ntemp,{B},62\n",
        WHOLE,
    ),
    "sqlcmd": (
        f"time flow temp\n---- ---- ----\n{A}  1.5   61\n{B} NULL   62\n\n(2 rows affected)\n",
        GAP,
    ),
    "psql": (f" time | flow | temp\n-----+----+---\n {A} | 1.5 | 61\n {B} | | 62\n(2 rows)\n", GAP),
    "limits under the names": (
        f"time,flow,temp\nUnits,m3/h,degC\nMin,0,0\nMax,9,99\n{A},1.5,61\n{B},2.5,62\n",
        WHOLE,
    ),
    "each line saved as one cell": (f'"time,flow,temp"\n"{A},1.5,61"\n"{B},2.5,62"\n', WHOLE),
    "each line saved beside empty cells": (
        f"time,flow,temp;;\n{A},1.5,61;;\n{B},2.5,62;;\n",
        WHOLE,
    ),
    "calendar columns": beside("Year,Month,Day,Hour,Minute", "2026,3,25,13,0", "2026,3,25,13,1"),
    "calendar and clock": beside("Year,Month,Day,Time", "2026,3,25,13:00", "2026,3,25,13:01"),
    "date, hour and minute": beside("Date,Hour,Minute", "2026-03-25,13,0", "2026-03-25,13,1"),
    "PM apart": beside("Date,Time,AM/PM", "2026-03-25,1:00,PM", "2026-03-25,1:01,PM"),
    "offset apart": beside("time,Timezone", "2026-03-25 14:00,+01:00", "2026-03-25 14:01,+01:00"),
    "zone in the name": beside("Time (Europe/Berlin)", "2026-03-25 14:00", "2026-03-25 14:01"),
    "counted under any name": beside("t_stamp", f"{START:.0f}000", f"{START + 60:.0f}000"),
    "PLC literals": beside("time", "DT#2026-03-25-13:00:00", "DT#2026-03-25-13:01:00"),
    "Kibana": beside("time", '"Mar 25, 2026 @ 13:00:00.000"', '"Mar 25, 2026 @ 13:01:00.000"'),
    "Korean": beside("time", "2026-03-25 오후 1:00:00", "2026-03-25 오후 1:01:00"),
    "Chinese": beside("Date,Time", "2026/3/25,下午 1:00:00", "2026/3/25,下午 1:01:00"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export(name):
    content, values = EXPORTS[name]
    table = read(content, timed=True)
    assert table.names == ("flow", "temp")
    np.testing.assert_array_equal(table.values, values)
    assert table.times.tolist() == [START, START + 60]


@pytest.mark.parametrize(
    "header",
    [
        "time,P1,,P2,\n,flow,temp,flow,temp",
        "time,P1,P1,P2,P2\n,flow,temp,flow,temp",
        ",P1,,P2,\ntime,flow,temp,flow,temp",
        ",P1,P1,P2,P2\n,flow,temp,flow,temp\ntime,,,,",
    ],
)
def test_names_in_two_rows_are_joined(header):
    table = read(f"{header}\n{A},1,2,3,4\n{B},5,6,7,9\n", timed=True)
    assert table.names == ("P1 flow", "P1 temp", "P2 flow", "P2 temp")
    assert table.values.tolist() == [[1, 2, 3, 4], [5, 6, 7, 9]]


def test_milliseconds_in_a_column_of_their_own():
    table = read("Date,Time,Millitm,x\n2026-03-25,13:00:00,5,1\n2026-03-25,13:00:00,500,2\n", True)
    assert table.names == ("x",)
    assert table.times.tolist() == [START + 0.005, START + 0.5]


def test_the_hour_is_a_tag_beside_whole_times_and_always_a_feature():
    assert read(f"time,hour,x\n{A},13,1\n{B},13,2\n", timed=True).names == ("hour", "x")
    assert read("date,hour,x\n2026-03-25,13,1\n2026-03-25,14,2\n").names == ("hour", "x")


@pytest.mark.parametrize(("unit", "seconds"), [("s", 1), ("min", 60), ("ms", 0.001)])
def test_elapsed_time_takes_the_unit_in_its_name(unit, seconds):
    table = read(f"Time ({unit}),x\n30000,1\n31000,2\n", timed=True)
    assert table.times.tolist() == [30_000 * seconds, 31_000 * seconds]


def test_two_columns_can_name_a_tag():
    content = f"time,unit,sensor,value\n{A},P1,flow,1\n{A},P2,flow,2\n"
    assert all(part in refusal(content, timed=True) for part in ("second value", "tag=unit,sensor"))
    table = read(content, timed=True, tag="unit,sensor")
    assert (table.names, table.values.tolist()) == (("P1.flow", "P2.flow"), [[1, 2]])


def test_a_column_named_label_can_be_the_tag():
    table = read(f"time,label,value\n{A},a,1\n{A},b,2\n", timed=True, tag="label")
    assert table.names == ("a", "b")


def test_one_quality_column_rates_the_product():
    table = read("x,y,quality\n1,2,good\n3,4,bad\n")
    assert table.values.tolist() == [[1, 2], [3, 4]]


def test_whole_numbers_under_no_name_are_kept_unless_they_number_the_rows():
    assert read("a,,b\n1.5,7,2\n1.6,3,2\n").values.tolist() == [[1.5, 7, 2], [1.6, 3, 2]]


def test_a_first_row_of_error_text_is_no_row_of_units():
    assert read("a,b,label\nOffline,Pt Created,x\n1,2,y\n").labels == ["x", "y"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"Time (CET),x\n{A},1\n", "timezone="),
        (f"t1,x,t2,y\n{A},1,{B},2\n", "time=NAME"),
        ("time x y\n2026-03-25T13:00 1 2\n2026-03-25T13:01   2\n", "which are empty"),
        (f"time,x,y,\n{A},1,500,61,\n{B},900,62,\n", "quotes"),
        ("x\n1,5\n2,5\n", "separator="),
    ],
)
def test_doubt_names_its_remedy(content, expected):
    assert expected in refusal(content, timed=True)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (f"time,x\n{A}+01:00,1\n{B},2\n", {}, "those without are read as UTC"),
        (f"Time (UTC),x\n{A},1\n", {"timezone": "Europe/Berlin"}, "although"),
        ('{"x": [1, 2], "time": 1774425600}', {}, "one row"),
        ("time,x\n2026-03-25 08:00-09:00,1\n2026-03-26 08:00-09:00,2\n", {}, "If it is a period"),
    ],
)
def test_a_reading_that_may_be_wrong_is_reported(content, options, expected):
    assert warned(read(content, timed=True, **options), expected)
