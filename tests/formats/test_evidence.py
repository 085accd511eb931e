"""A guess that drops or changes data rests on the values, is reported, and can be turned off."""

from datetime import UTC, datetime
from math import nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.formats.samples import read, refusal, warned


def timed(header, *lines, **options):
    """Read the lines for a monitor, each a minute after the last."""
    mark = ";" if ";" in header else ","
    body = (f"2025-11-17 09:0{n}:00{mark}{line}\n" for n, line in enumerate(lines))
    return read(f"time{mark}{header}\n{''.join(body)}", timed=True, **options)


def moments(table):
    return [f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}" for time in table.times]


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("Water,Water quality", ["7.5,12", "7.6,230", "7.7,55"]),
        ("Link,Link quality", ["1,192", "2,41", "3,150"]),
        ("Web,Web status", ["1.5,200", "2.5,0"]),
        ("Id,Iq", ["0.5,9", "0.7,8"]),
        ("Id,Iq", ["4,9", "5,8", "4,7"]),
        ("Id,Iq", ["12,9", "15,8", "11,7"]),
        ("ms,loss", ["23,0", "118,1"]),
    ],
)
def test_a_name_alone_takes_no_tag_away(header, lines):
    table = timed(header, *lines)
    assert table.names == tuple(header.split(","))
    assert table.values.tolist() == [[float(cell) for cell in line.split(",")] for line in lines]


@pytest.mark.parametrize(
    ("content", "for_monitor", "name"),
    [
        ("time,id,x\n2025-11-17,1,5\n2025-11-18,2,6\n", True, "id"),
        ("time,a,a quality\n2025-11-17,1,192\n2025-11-18,2,24\n", True, "a quality"),
        ("date,hour,x\n2025-11-17,1,5\n2025-11-17,2,6\n", True, "hour"),
        ("date,time,x\n2025-11-17,0.5,5\n2025-11-18,0.25,6\n", True, "time"),
        ("row,x\n1,5\n2,6\n", False, "row"),
        ("date,shift,kg\n2025-11-17,a,1\n2025-11-17,b,2\n", False, "kg"),
    ],
)
def test_a_guess_about_a_column_names_the_option_that_undoes_it(content, for_monitor, name):
    guessed = read(content, for_monitor)
    assert name not in guessed.names
    assert warned(guessed, f"`feature={name}`")
    assert name in read(content, for_monitor, feature=[name]).names


def test_measurements_under_the_names_of_other_things():
    assert read("NO,NO2\n12,1\n15,2\n19,2\n").names == ("NO", "NO2")
    assert read("time,x\n41000,1\n35500,2\n").names == ("time", "x")
    sunshine = read("date,hour,x\n2025-11-17,7,1\n2025-11-18,3,2\n", timed=True)
    assert (sunshine.names, moments(sunshine)[0]) == (("hour", "x"), "2025-11-17 00:00:00")


def test_ids_that_would_overwrite_each_other_are_none():
    table = read("id,x\n" + "P1,1\nP2,2\n" * 2)
    assert (table.ids, table.meta[0]) == (None, {"id": "P1"})
    assert warned(table, "`id=id`")
    assert read("Id,x\n0.5,1\n0.7,2\n").names == ("Id", "x")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("quality", "192.0", "24.0"),
        ("quality", "192,00", "0,00"),
        ("validity", "1.0", "0.0"),
        ("StatusCode", "0", "2150694912"),
    ],
)
def test_a_quality_in_any_spelling(name, good, bad):
    table = timed(f"tag;value;{name}", f"a;1;{good}", f"a;2;{bad}", "a;3;")
    assert_array_equal(table.values[:, 0], [1, nan, 3])


def test_a_count_of_good_parts_rates_nothing():
    assert timed("tag,value,good", "a,1,40", "a,2,0").values.tolist() == [[1], [2]]


@pytest.mark.parametrize("first", ["<2,<LOD,low", "n.d.,n.d.,rare", "pending,lost,high", "a,b,7"])
def test_a_first_row_without_numbers_is_a_row(first):
    table = read(f"tin,iron,label\n{first}\n1,2,low\n3,4,high\n")
    assert table.labels == [first.split(",")[-1], "low", "high"]


def test_units_are_known_by_the_whole_row():
    assert len(read("a,b,c\nlost,lost,3\n1,2,3\n")) == 2
    assert len(read("a,b,site\nwet,dry,north\n1,2,north\n")) == 2
    assert len(read("a,b,label\nfloat,float,string\n1,2,x\n")) == 1
    assert warned(read("a,b\nm,s\n1,2\n"), "Line 2", "`skip=false`")
    assert len(read("a,b\nm,s\n1,2\n", skip=False)) == 2


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        ("average,9,1", 4),
        ("max,2,5", 4),
        ("total,3.5,30", 4),
        ("Average,2.33,20", 3),
        ("Total,7,60", 3),
        ("Total,7,", 3),
        ("Count,3,3", 3),
        ("\nTotal,1,1", 3),
    ],
)
def test_a_last_row_is_a_summary_only_if_it_sums_up(last, rows):
    content = f"label,x,y\npoor,1,10\ngood,2,20\ngood,4,30\n{last}\n"
    assert len(read(content)) == rows
    assert warned(read(content), "Line", last.split(",")[0].strip())
    assert len(read(content, skip=False)) == 4


@pytest.mark.parametrize("header", ["day,crew,kg,label", "day,name,value,label", "day,crew,kg,id"])
def test_lines_with_a_label_or_an_id_of_their_own_are_not_pivoted(header):
    lines = (f"2025-11-1{n // 2},{'ab'[n % 2]},{n},r{n}\n" for n in range(6))
    table = read(f"{header}\n{''.join(lines)}")
    assert (table.labels or table.ids) == [f"r{n}" for n in range(6)]


def test_series_that_share_a_tag_are_not_mixed():
    lines = [
        f"{number},2025-11-17T09:0{minute}Z,{10 * number + minute},{field},hall,{probe}\n"
        for number, (field, probe) in enumerate([("rh", "A"), ("rh", "B"), ("t", "A"), ("t", "B")])
        for minute in range(3)
    ]
    content = "table,_time,_value,_field,_measurement,probe\n" + "".join(lines)
    assert "`tag=_field,probe` and `value=_value`" in refusal(content, timed=True)
    table = read(content, timed=True, tag="_field,probe", value="_value")
    assert table.names == ("rh.A", "rh.B", "t.A", "t.B")
    assert_array_equal(table.values, np.add.outer(range(3), [0, 10, 20, 30]))


@pytest.mark.parametrize(
    "content",
    [
        "Date,a,Date,b\n2025-11-17 00:00,1,2025-11-17,5\n2025-11-17 01:00,2,2025-11-18,6\n",
        "time,a,b time,b\n2025-11-17 08:00,1,2025-11-17 08:05,5\n2025-11-17 09:00,2,,\n",
        "ts,a,ts,b\n1763366400,1,1763366405,5\n1763366460,2,1763366470,6\n",
        "Date,Time,a,Time,b\n2025-11-17,08:00,1,08:30,5\n2025-11-17,09:00,2,10:30,6\n",
    ],
)
def test_tables_side_by_side_do_not_share_their_times(content):
    assert "`time=NAME`" in refusal(content, timed=True)


def test_another_date_is_no_second_table():
    table = timed("a,Service date,b", "1,2025-01-05,5", "2,2025-01-05,6")
    assert table.names == ("a", "b")


@pytest.mark.parametrize("spelling", ["25/11/{}", "25-11-{}", "25.11.{}", "25-Nov-{}"])
def test_a_year_that_may_come_first(spelling):
    content = "date,x\n" + "".join(f"{spelling.format(day)} 08:00,1\n" for day in (17, 18))
    assert "`yearfirst=true`" in refusal(content, timed=True)
    assert moments(read(content, True, yearfirst=True))[1] == "2025-11-18 08:00:00"
    assert moments(read(content, True, yearfirst=False))[1] == "2018-11-25 08:00:00"
    assert read(content).findings[0].fixes == [{"yearfirst": True}, {"yearfirst": False}]


def test_days_that_follow_each_other_show_that_the_year_is_last():
    table = read("date,x\n31/12/24,1\n01/01/25,2\n", timed=True)
    assert moments(table) == ["2024-12-31 00:00:00", "2025-01-01 00:00:00"]
    monthly = "".join(f"01.{n % 12 + 1:02}.{20 + n // 12},1\n" for n in range(48))
    assert moments(read(f"date,x\n{monthly}", timed=True))[-1] == "2023-12-01 00:00:00"


@pytest.mark.parametrize(
    "content",
    [
        "Date;Time;x\n14.11.2025;09.05.10;1\n14.11.2025;09.05.20;2\n",
        "Zeit;Datum;x\n09.05.10;14.11.25;1\n09.05.20;14.11.25;2\n",
        "time;x\n14.11.25 09.05.10;1\n14.11.25 09.05.20;2\n",
    ],
)
def test_a_time_of_day_with_dots(content):
    assert moments(read(content, timed=True)) == ["2025-11-14 09:05:10", "2025-11-14 09:05:20"]


def test_hours_and_minutes_with_a_dot_are_no_fraction_of_a_day():
    table = read("Date,Time,x\n2025-11-17,0.30,1\n2025-11-17,1.30,2\n", timed=True)
    assert moments(table) == ["2025-11-17 00:30:00", "2025-11-17 01:30:00"]
    assert "no column has the date" in refusal("time;x\n09.05.00;1\n09.05.30;2\n", timed=True)


@pytest.mark.parametrize("offset", ["-3.5", "-210", "-12600", "-03:30", "-0330"])
def test_an_offset_in_a_column_of_its_own(offset):
    table = timed("UTC offset,x", f"{offset},1")
    assert (table.names, moments(table)) == (("x",), ["2025-11-17 12:30:00"])
    in_utc = read(f"Time (UTC),UTC offset,x\n2025-11-17 09:00,{offset},1\n", timed=True)
    assert moments(in_utc) == ["2025-11-17 09:00:00"]


@pytest.mark.parametrize(
    ("offset", "hour"),
    [("+0300", 6), ("0300", 6), ("+0200", 7), ("-0600", 15), ("-300", 14), ("+01", 8), ("3600", 8)],
)
def test_an_offset_of_four_digits_is_hours_and_minutes(offset, hour):
    assert moments(timed("UTC offset,x", f"{offset},1")) == [f"2025-11-17 {hour:02}:00:00"]


@pytest.mark.parametrize(
    "preamble",
    [
        "Site,Cabinet,Serial,Model\nNorth,B,88,X2\n\n,,10\n\n",
        "Unit,bar,l\nGain,1,1\nZero,0,0\nRate,5,5\nStart,0,0\n[Data]\n",
    ],
)
def test_a_table_of_settings_above_the_data(preamble):
    table = read(preamble + "Step,Error,p\n0.5,0,7\n0.7,1,8\n0.2,0,9\n")
    assert (table.names, len(table)) == (("Step", "Error", "p"), 3)


def test_two_likely_headers_need_the_option():
    content = "Date,Operator,Site\n2025-11-01,Kim,A\nStamp,p,v\n" + "2025-11-17 09:00,1,2\n" * 3
    assert "`header=3`" in refusal(content, timed=True)
    assert read(content, timed=True, header=3).names == ("p", "v")
    assert "`header=3`" in refusal("No,Lat,Lon\n7,50,8\na,b,c\n1,2,3\n4,5,6\n")
    assert "`header=4`" in refusal("a,b\n1,2\n\np,v\n3,4\n")


@pytest.mark.parametrize(
    "cells",
    [("900 W", "2 kW"), ("950 ms", "1.2 s"), ("20 °C", "70 °F"), ("980", "1.2 K"), ("0.5", "45 %")],
)
def test_units_that_differ_are_refused(cells):
    lines = "".join(f"2025-11-1{n},{cell},1\n" for n, cell in enumerate(cells))
    assert "The units differ in 'a'" in refusal(f"time,a,b\n{lines}", timed=True)


def test_a_number_before_a_word_is_text():
    assert timed("priority,b", "1 High,1", "2 Low,2").names == ("b",)


@pytest.mark.parametrize(
    ("code", "cell"), [("-9.999", "-9.999"), ("-9999", "-9.999"), ("-99,999", "-99,9990")]
)
def test_a_code_for_no_value_is_read_as_the_file_is(code, cell):
    table = timed("a;b", "1,5;1", f"{cell};1", decimal="comma", missing=[code])
    assert_array_equal(table.values[:, 0], [1.5, nan])


def test_a_code_for_no_value_proves_no_decimal_mark():
    table = timed("a;b", "1,250;0,5", "-999.9;1", missing=["-999.9"])
    assert_array_equal(table.values[:, 0], [1.25, nan])


def test_a_code_for_no_value_in_single_precision():
    frame = pd.DataFrame({"x": np.array([1.5, -999.9], np.float32)})
    assert_array_equal(read(frame.to_parquet(), missing=["-999.9"]).values[:, 0], [1.5, nan])


def test_a_list_is_no_number():
    content = 'x,valves\n0.5,"1,2"\n0.7,3\n'
    table = read(content)
    assert (table.names, table.meta[0]) == (("x",), {"valves": "1,2"})
    assert warned(table, "`feature=valves`")
    assert read(content, feature=["valves"]).values[0, 1] == 1.2


def test_labels_lose_a_zero_only_where_all_are_whole_numbers():
    assert read("x,label\n1,2.0\n2,2.1\n").labels == ["2.0", "2.1"]
    assert read("x,label\n1,2.0\n2,new\n").labels == ["2.0", "new"]


@pytest.mark.parametrize(
    ("date", "day"),
    [
        ("17/03/25", "2025-03-17"),
        ("25/03/24", "2024-03-25"),
        ("25/03/30", "2030-03-25"),
        ("25/03/68", "2068-03-25"),
        ("25/03/69", "1969-03-25"),
        ("25-Mar-72", "1972-03-25"),
    ],
)
def test_a_lone_date_ends_with_its_year_whenever_it_is_read(date, day):
    table = read(f"time,x\n{date} 08:00,1\n", timed=True)
    assert moments(table) == [f"{day} 08:00:00"]
    assert warned(table, "`yearfirst=true`")


def test_a_date_of_six_digits_is_no_count_of_seconds():
    assert "Six digits" in refusal("date,x\n240720,1\n240721,2\n", timed=True)


@pytest.mark.parametrize("currents", [(0, 0, 0), (-9, -4, 2)])
def test_a_current_in_whole_amperes_is_no_id(currents):
    assert timed("Iq,Id", *(f"1.5,{current}" for current in currents)).names == ("Iq", "Id")


@pytest.mark.parametrize(
    ("good", "bad"),
    [("0xC0", "0x18"), ("0x00000000", "0x80310000"), ("0", "2150694912"), ("0", "-2144272384")],
)
def test_codes_of_quality_in_hexadecimal_or_with_a_sign(good, bad):
    for table in (
        timed("tag,value,status", f"flow,1,{good}", f"flow,2,{bad}"),
        timed("flow,flow status", f"1,{good}", f"2,{bad}"),
    ):
        assert_array_equal(table.values, [[1], [nan]])


@pytest.mark.parametrize("top", ["name,x,y\nAnn,-,-", "class,x,y\ncat,pending,pending"])
def test_a_first_row_that_awaits_its_values_holds_no_units(top):
    assert len(read(f"{top}\nb,1,2\nc,3,4\n")) == 3


def test_a_tag_whose_unit_changes_in_a_column_of_its_own():
    lines = "2025-11-17,a,980,kPa\n2025-11-18,a,1.02,MPa\n2025-11-18,b,3,m\n"
    assert "units differ" in refusal(f"time,tag,value,unit\n{lines}", timed=True)
    assert "units differ" in refusal("p,label\n980 kPa,a\n1.02 MPa,b\n")


def test_words_for_a_quality():
    table = timed("tag,value,quality", "a,1,Good", "a,2,Not Connected", "a,3,Comm Failure")
    assert_array_equal(table.values[:, 0], [1, nan, nan])
    assert read("oil,oil quality\n1,good\n2,bad\n").values.tolist() == [[1], [2]]


def test_a_longer_list_shows_that_the_others_are_lists():
    assert read("x;valves\n1;1,2\n2;3,4\n3;1,2,3\n").names == ("x",)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("flow,temp,flow_quality,temp_quality", "1,2,192,192", "3,4,0,192"),
        ("flow,temp,Flow status,Temp status", "1,2,Good,Good", "3,4,Bad,Good"),
        ("flow.Quality,flow,temp.Quality,temp", "192,1,192,2", "0,3,192,4"),
        ("flow,temp,flow quality", "1,2,192", "3,4,0"),
    ],
)
def test_a_quality_rates_the_column_that_it_names_wherever_that_is(header, first, second):
    table = timed(header, first, second)
    assert table.names == ("flow", "temp")
    assert_array_equal(table.values, [[1, 2], [nan, 4]])


def test_one_unknown_code_on_every_line_is_reported():
    assert warned(timed("tag,value,quality", "a,1,24", "a,2,24"), "not known")
    assert not warned(timed("tag,value,statuscode", "a,1,0", "a,2,0"), "not known")


def test_qualities_by_other_names_with_one_tag_a_line():
    for name in ("TagQuality", "Data Quality", "value quality"):
        table = timed(f"tag,value,{name}", "a,1,Good", "a,2,Bad")
        assert_array_equal(table.values, [[1], [nan]])
    lines = "a,1,192,2,192", "a,3,0,4,192"
    table = timed("pump,f,f quality,t,t quality", *lines, tag="pump", value="f,t")
    assert_array_equal(table.values, [[1, 2], [nan, 4]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Time (UTC+5.5),x\n{},1\n", "03:30"),
        ("Time (UTC\u221205:00),x\n{},1\n", "14:00"),
        ("Time (UTC + 2),x\n{},1\n", "07:00"),
        ("Time (UTC+300),x\n{},1\n", "06:00"),
        ("Date/Time-UTC,x\n{},1\n", "09:00"),
        ("Time (+01:00),x\n{},1\n", "08:00"),
        ("time (gmt+2),x\n{},1\n", "07:00"),
        ("Time (US/Eastern),x\n{},1\n", "14:00"),
        ("Time (America/Port-au-Prince),x\n{},1\n", "14:00"),
        ("Time (GMT),UTC offset,x\n{},+01:00,1\n", "09:00"),
        ("time,x\n{} (CET),1\n", "08:00"),
        ("time,x\n{} (Mon),1\n", "09:00"),
    ],
)
def test_a_zone_in_any_spelling(content, expected):
    table = read(content.format("2025-11-17 09:00:00"), timed=True)
    assert moments(table) == [f"2025-11-17 {expected}:00"]


def test_a_zone_of_several_meanings_in_the_name_needs_the_option():
    assert "`timezone=" in refusal("Time (CST),x\n2025-11-17 09:00,1\n", timed=True)
