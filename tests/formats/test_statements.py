"""What a file says of itself: its values' quality, its zone, its statistics and its notes."""

from datetime import UTC, datetime
from math import nan

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.formats.samples import read, refusal, warned


def log(header, *lines):
    return f"time,{header}\n" + "".join(f"2026-01-15 09:0{n},{x}\n" for n, x in enumerate(lines))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("dataintegrity", 192, 500),
        ("Quality", 192, 64),
        ("Quality", 100, 0),
        ("Quality", 128, 0),
        ("Quality", "valid", "stale"),
        ("Quality", "\uff27ood", "\uff22ad"),
        ("Quality", "Good", "Uncertain_LastUsableValue"),
        ("Quality", "Good", "Pt Created"),
        ("StatusCode", 0, 0x40000000),
        ("Status", "{ok}", '"{down,stale}"'),
        ("Status", "OK", "Sensor fault"),
        ("IsValid", 1, 0),
        ("Good", True, False),
        ("Questionable", False, True),
        ("q", "good", "bad"),
        ("QC Flag", "Good", "Suspect"),
        ("QC Flag", "PASS", "FAIL"),
        ("OPC Status", 192, 24),
        ("OPC UA Status", "Good", "BadNoCommunication"),
        ("Flag", "", "Bad"),
        ("Flag", "OK", "Invalid"),
        ("Status", "Good", "Scan Off"),
        ("Status", "", "I/O Timeout"),
    ],
)
def test_a_value_that_is_marked_bad_is_missing_in_every_layout(name, good, bad):
    for content in (
        log(f"tag,value,{name}", f"x,1.5,{good}", f"x,0,{bad}"),
        log(f"{name},x", f"{good},1.5", f"{bad},0"),
        log(f"x,x_{name}", f"1.5,{good}", f"0,{bad}"),
        log(f"{name} x,x", f"{good},1.5", f"{bad},0"),
    ):
        table = read(content, timed=True)
        assert table.names == ("x",)
        assert_array_equal(table.values[:, 0], [1.5, nan])


@pytest.mark.parametrize(
    "content",
    [
        log("tag,value,quality", "x,1.5,1", "x,2.5,0"),
        log("tag,value,status", "x,1.5,0x01", "x,2.5,0x00"),
        log("x,x_flag", "1.5,1", "2.5,0"),
        log("x,y,QC Flag", "1.5,3,1", "2.5,4,0"),
        log("x,x (Quality)", "1.5,1", "2.5,0"),
        log("x,x_quality", "1.5,1.0", "2.5,0.0"),
        log("x,Quality,y,Quality", "1.5,1,3.5,0", "2.5,0,4.5,1"),
        log("x,x_quality,y,y_quality", "1.5,1,3.5,1", "2.5,0,4.5,1"),
    ],
)
def test_codes_that_could_mean_either_need_the_good_one(content):
    assert "`good_quality=0` or `good_quality=1`" in refusal(content, timed=True)
    assert_array_equal(read(content, timed=True, good_quality=["1"]).values[:, 0], [1.5, nan])
    assert_array_equal(read(content, timed=True, good_quality=["0"]).values[:, 0], [nan, 2.5])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", 192, 8),
        ("OPC Status", 192, 0),
        ("Flag", "ok", "bad"),
        ("Data Status", "Good", "Bad"),
        ("Status", "Good", "Scan Off"),
    ],
)
def test_one_quality_rates_a_whole_reading(name, good, bad):
    table = read(log(f"a,b,{name}", f"1,2,{good}", f"3,4,{bad}"), timed=True)
    assert_array_equal(table.values, [[1, 2], [nan, nan]])


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), (192, 0)])
@pytest.mark.parametrize("value", ["a", "a (Value)", "a [bar]"])
def test_a_quality_in_brackets_rates_the_column_that_it_names(value, good, bad):
    table = read(log(f"{value},b,a (Quality)", f"1,2,{good}", f"3,4,{bad}"), timed=True)
    assert_array_equal(table.values, [[1, 2], [nan, 4]])


@pytest.mark.parametrize(
    "content",
    [
        log("a,b,Status", "1,2,OK", "3,4,Fault"),
        log("a,Pump status,b,Fan status", "1,OK,2,OK", "3,Fault,4,Down"),
        log("a,Status,b,Status", "1,{ok},2,OK", "3,{alarm},4,High"),
        log("a,b,a status", "1,2,Running", "3,4,Fault"),
        log("a,b,good", "1,2,1", "3,4,0"),
        log("a,b,Flag", "1,2,1", "3,4,0"),
        log("a,b,QC Status", "1,2,PASS", "3,4,FAIL"),
        log("a,b,Flag", "1,2,false", "3,4,true"),
        log("a,b,QC Flag", "1,2,no", "3,4,yes"),
        log("a,b,a_flags", "1,2,false", "3,4,true"),
        log("a,b,q", "1,2,192", "3,4,7.5"),
    ],
)
def test_a_machines_trouble_is_no_bad_value(content):
    assert read(content, timed=True).values[:, :2].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("unset", "raised"), [("false", "true"), ("normal", "fault")])
def test_a_raised_flag_beside_one_value_rates_nothing(unset, raised):
    table = read(log("a,Flag", f"1,{unset}", f"3,{raised}"), timed=True)
    assert table.values[:, 0].tolist() == [1, 3]


def hour(content, **options):
    return datetime.fromtimestamp(read(content, timed=True, **options).times[0], UTC).hour


@pytest.mark.parametrize(
    "content",
    [
        "# Time zone: Europe/Paris\n" + log("x", 1),
        "Site,Mill (Europe/Paris)\n\n" + log("x", 1),
        "# Time base: UTC+1\n# Office: Asia/Tokyo\n" + log("x", 1),
        "Timezone,UTC+01:00\n\n" + log("x", 1),
        "# UTC offset (hours): 1\n" + log("x", 1),
        "# Zeitzone = +01:00\n" + log("x", 1),
        "All times are in GMT+1\n" + log("x", 1),
        "Station,Time Zone,Elevation\nNorth,1,88\n\n" + log("x,y,z", "1,2,3"),
        log("x", 1) + "# Time zone: Europe/Paris\n",
        "time,x\nUTC+1,bar\n2026-01-15 09:00,1\n",
        "time,x\n2026-01-15 09:00:00[Europe/Paris],1\n",
        log("timezone,x", "Europe/Paris,1"),
        log("tz,x", "CET,1"),
        log("tz,x", "Etc/GMT-1,1"),
        "# Time zone: Etc/GMT-1\n" + log("x", 1),
        "Time (Etc/GMT-1),x\n2026-01-15 09:00,1\n",
        "time,x\n2026-01-15 09:00:00[Etc/GMT-1],1\n",
        "All times are local (UTC+1)\n" + log("x", 1),
        "# Site: Mill, UTC+01:00\n" + log("x", 1),
        "time,x\nyyyy-mm-dd hh:mm UTC+1,bar\n2026-01-15 09:00,1\n",
        "time,x\n[UTC+01:00],[bar]\n2026-01-15 09:00,1\n",
        "time,x\n+01:00,bar\n2026-01-15 09:00,1\n",
        "date,time,x\n,local (GMT+1),bar\n2026-01-15,09:00,1\n",
        log("Time Zone,x", "1,1"),
        log("utc_offset_seconds,x", "3600,1"),
    ],
)
def test_a_zone_that_the_file_states_is_used(content):
    assert hour(content) == 8


def test_a_date_alone_takes_the_zone_beside_it():
    assert hour("date,Time Zone,x\n2026/03/25,UTC+01:00,1\n") == 23


@pytest.mark.parametrize(
    "content",
    [
        "# Time zone: CET\n" + log("x", 1),
        "# Time zone: UTC+1, with DST\n" + log("x", 1),
        "# Time zone: Eastern Standard Time\n" + log("x", 1),
        "Time zone,(UTC+01:00) Amsterdam\n\n" + log("x", 1),
        "Time (Pacific Time),x\n2026-01-15 09:00,1\n",
        log("timezone,x", "Europe/Paris,1", "Asia/Tokyo,2"),
        log("UTC offset,x", "200,1"),
        log("tz,x", "SGT,1"),
        "Time (SGT),x\n2026-01-15 09:00,1\n",
        "Time NZST,x\n2026-01-15 09:00,1\n",
        "timestamp_cet,x\n2026-01-15 09:00,1\n",
        "TimeCET,x\n2026-01-15 09:00,1\n",
        "time,x\nNZST,bar\n2026-01-15 09:00,1\n",
        "time,x\nhh:mm (ET),bar\n2026-01-15 09:00,1\n",
        "All times are local (AEST)\n" + log("x", 1),
        "Logger time CET\n" + log("x", 1),
        "Clocks show UTC+1 or UTC+2\n" + log("x", 1),
    ],
)
def test_a_zone_of_several_meanings_needs_the_option(content):
    assert "`timezone=" in refusal(content, timed=True)
    assert hour(content, timezone="+02:00") == 7


@pytest.mark.parametrize(
    "content",
    [
        "# Exported 2026-02-01 13:06 GMT+2 by Pump/Flow\n" + log("x", 1),
        "# Time zone: CET\ntime,x\n2026-01-15T09:00Z,1\n",
        "# Times are in seconds\ntime,x\n1768467600,1\n",
        "# Timestamps are the start of each interval\n" + log("x", 1),
        "time,x,y\n,CET,m\n2026-01-15 09:00+00:00,1,2\n",
        log("zone,offset,x", "HOT,2,1"),
        "Export time,2026-02-01 13:06:10,CET\n\n" + log("x", 1),
        "# Times of the wet test, west line\n" + log("x", 1),
        "Sample time: 10 s; pump CST-101\n" + log("x", 1),
        "Site,WEST\n\n" + log("x", 1),
        "Cycle time (CT), PET\n\n" + log("x", 1),
        "Viscosity over time (cSt)\n" + log("x", 1),
        "Standard time per part: 12 s\n" + log("x", 1),
        "Server: plant-utc-01\n" + log("x", 1),
        "Zeit (Ist),x\n2026-01-15 09:00,1\n",
        "START_TIME,x\n2026-01-15 09:00,1\n",
    ],
)
def test_other_remarks_move_no_time(content):
    assert hour(content) == 9


@pytest.mark.parametrize("direction", [1, -1])
def test_a_repeated_hour_that_is_sorted_by_the_clock(direction):
    lines = ["00:30,1", "01:00,2", "01:00,4", "01:30,3", "01:30,5", "02:00,6"][::direction]
    content = "time,x\n" + "".join(f"2026-10-25 {line}\n" for line in lines)
    table = read(content, timed=True, timezone="Europe/Lisbon")
    assert (table.times - table.times.min()).tolist() == list(1800 * (table.values[:, 0] - 1))


SAMPLES = "K1,3.1,40\nK2,0.9,32\nK3,3.5,39\nK4,2.5,49\n"
DESCRIBED = pd.DataFrame({"a": [3.1, 0.9, 3.5, 2.5], "b": [40, 32, 39, 49]}).describe()


@pytest.mark.parametrize(
    "body",
    [
        SAMPLES + "Number,4,4\nAverage,2.5,40\nRange,2.6,17\nStd dev.,1.14,6.98\nRSD(%),45.7,17\n",
        SAMPLES + "Mean (n=4),2.5,40\nLOD,0.1,1\nS.D.,1.14,6.98\nSpec limit,9,99\n",
        SAMPLES + DESCRIBED.to_csv(header=False),
        SAMPLES + "\nMittelwert,2.5,40\nStabw,1.14,6.98\n",
        SAMPLES + "Mean,2.5,40\nAnalyst: Kim\n",
        SAMPLES + ",10,160\n",
        SAMPLES + ",10.0,160\n,2.5,40\n",
        SAMPLES + ",0.9,32\n,3.5,49\n,2.5,40\n",
        SAMPLES + "Sums,10,160\nAverages,2.5,40\n",
        SAMPLES + "Gesamtergebnis,10,160\n",
        SAMPLES + "合計,10,160\n",
        SAMPLES + "Count,4,4\nYhteensä,2.5,160\nTolerance,1,1\n",
        "Min,0.9,32\nMax,3.5,49\n" + SAMPLES,
        "K1,3.1,40\nK2,0.9,32\nA Total,4,72\nK3,3.5,39\nK4,2.5,49\nB Total,6,88\nTotal,10,160\n",
        "K1,3.1,40\nK2,0.9,32\nMean,2,36\nCV,78,16\nK3,3.5,39\nK4,2.5,49\nMean,3,44\nCV,24,16\n",
    ],
)
def test_statistics_are_no_samples(body):
    table = read(f"Sample,Fe,Cu\n{body}")
    assert table.values[:, 1].tolist() == [40, 32, 39, 49]
    assert warned(table, "summary", "`skip=false`")


def test_a_last_row_of_sums_needs_no_name(small_chunks):
    assert len(read("x;y\n1,5;900\n2,25;1.200\n4;30\n7,75;2.130\n")) == 3
    assert len(read("who,x,y\nAnn,1.5,9\nBo,2,12\nCy,4,30\nRazem,7.5,51\n")) == 3
    lines = "".join(f"{n % 7},{n % 5}.5\n" for n in range(1400))
    assert len(read(f"x,y\n{lines}4200,3500\n")) == 1400


@pytest.mark.parametrize(
    "body",
    [
        "1,2\n2,4\n3,6\n",
        "1,10\n3,30\n5,20\n3,20\n",
        "100,100\n100,200\n200,100\n200,200\n150,150\n",
        "1.25,7.5\n2.5,1.25\n4.75,3.5\n8.5,3.25\n",
        "0,0\n" * 9,
        "A,50\nB,100\nC,150\nD,300\n",
        "S1,0\nS2,1\nS3,0\nS4,1\nS5,0\nControl,2\n",
        "42,47\n58,26\n23,49\n,41\n",
        "10.25,310.5\n30.75,120.5\n50.5,470.5\n30.50,300.5\n",
    ],
)
def test_a_sample_that_is_like_a_statistic_by_chance_stays(body):
    assert len(read(f"x,y\n{body}")) == body.count("\n")


def test_a_row_with_the_samples_label_is_a_sample():
    assert len(read("x,y,label\n100,10,a\n200,20,a\n300,30,b\n600,60,b\n")) == 4


def test_statistics_named_in_the_second_column_or_between_days():
    assert len(read("lot,run,x,y\nA,1,1,5\nA,2,3,7\nA,Mean,2,6\nB,1,4,4\n")) == 3
    lines = "2026-01-15,1\nDaily total,1\n2026-01-16,2\nDaily total,2\n"
    assert len(read(f"time,x\n{lines}", timed=True)) == 2


def test_a_sample_after_a_subtotal_or_with_a_rare_label_stays(small_chunks):
    assert len(read("Sample,x,y\nK1,1,5\nK2,3,7\nMean,2,6\nBlank,0,0\nK3,4,4\n")) == 4
    assert len(read("x,label\n" + "1,low\n2,high\n" * 200 + "7,max\n")) == 401


def test_samples_that_are_only_named_like_statistics_stay():
    names = ["Max", "Min", "Ann", "Bo", "Range Rover", "Cy", "N", "SD"]
    lines = "".join(f"{name},{n * n},{n % 3}.5\n" for n, name in enumerate(names))
    assert read(f"label,x,y\n{lines}").labels == names


@pytest.mark.parametrize(
    "note",
    [
        "run,by,day,,shift\nsee,note,,,below\n",
        "Operator:,Kim,Date:,today\n",
        '"Made by Ames",Brook,Cole,Dunn,Eve\n',
        "% Source: Ames, Brook, Cole, Dunn\n",
    ],
)
def test_a_note_above_the_names_is_not_taken_for_them(note):
    assert read(f"{note}Sample,Line,Fe,Cu\nK1,a,1,2\nK2,b,3,4\n").names == ("Fe", "Cu")


def test_a_note_as_wide_as_the_table_needs_the_option():
    assert "`header=2`" in refusal("Made by Ames,Brook,Cole\nSample,Fe,Cu\nK1,1,2\nK2,3,4\n")
    assert read("flow,heat,load\ngpm,degF,kW\n1,2,3\n").names == ("flow", "heat", "load")
    assert "ARFF" in refusal("% Ames, Brook\n@RELATION pumps\n@attribute x real\n@data\n1,2\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["101,205,307", "102,206,308"],
        ["101,205,307", "410", ""],
        ["101,205", "410"],
        ["101,205,307", "0"],
        ["101,205,307", "0.0", "12", "1001", "101,205"],
        ["101,205,307", "001,002"],
        ["101 205 307", "101 205"],
    ],
)
def test_a_list_of_codes_is_no_huge_number(cells):
    table = read("x,codes\n" + "".join(f'0.5,"{cell}"\n' for cell in cells))
    assert table.names == ("x",)
    assert warned(table, "`feature=codes`")


def test_thousands_are_no_list():
    assert read('n\n"101,205,307"\n"12,205,307"\n').values[0, 0] == 101_205_307
    assert read('n\n"101,205,307"\n"101,005,307"\n').values[0, 0] == 101_205_307
    assert read('n\n"101,205,307"\n', decimal="point").values[0, 0] == 101_205_307


def test_notes_under_a_table_may_stand_in_any_column():
    assert len(read("part,line,x,y\nA1,east,1,2\nChecked\n,by Kim\n,,on site\n")) == 1
