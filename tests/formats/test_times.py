from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.formats.samples import read, refusal, warned

BERLIN = ZoneInfo("Europe/Berlin")
AFTERNOON = datetime(2025, 3, 17, 14, 30, tzinfo=UTC).timestamp()


def file(*times, name="time"):
    return f"{name};x\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times))


def instants(*times, **options):
    return read(file(*times), timed=True, **options).times.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-17T14:30Z",
        "2025-03-17 15:30:00+01:00",
        "2025-03-17T09:30:00.0000000-0500",
        "2025-03-17 15:30:00 +0100 CET",
        "2025-03-17T15:30:00+01:00[Europe/Berlin]",
        "2025-03-17 14:30:00 UTC",
        "2025-03-17 14:30:00,000",
        "2025-03-17_14-30-00",
        "2025-3-17 2:30 pm",
        "2025.03.17 14:30:00",
        "17.03.2025 15:30 MEZ",
        "17.3.2025, 14:30 Uhr",
        "17. 3. 2025 14.30.00",
        "Mo, 17.03.2025 14:30",
        "17/03/2025 16:30 UTC+2",
        "17-03-2025 14:30:00:000",
        "3/17/25 2:30:00 p.m.",
        "3/17/2025 2:30\u202fPM",
        "3/17/2025 10:30 AM EDT",
        "14:30:00 17/03/2025",
        "17-MAR-25 02.30.00.000000 PM",
        "17MAR2025:14:30:00",
        "17/Mar/2025:14:30:00 +0000",
        "17. März 2025 14:30",
        "17 mars 2025 14:30",
        "2025-Mar-17 14:30",
        "March 17th, 2025 at 2:30 PM",
        "Mon Mar 17 14:30:00 2025",
        "Mon Mar 17 15:30:00 CET 2025",
        "Mon Mar 17 2025 15:30:00 GMT+0100 (Central European Time)",
        "2025年3月17日 14:30",
        "20250317T143000Z",
        "20250317143000",
        "202503171430",
        "1742221800",
        "1742221800.0",
        "1742221800000",
        "1742221800000000000",
        "45733.604167",
        "45733,6041666667",
    ],
)
def test_spellings(text):
    assert instants(text) == [AFTERNOON]


def test_noon_and_midnight():
    midnight = AFTERNOON - 14.5 * 3600
    times = "3/17/2025 12:00 AM", "3/17/2025 12:00 PM", "3/17/2025 24:00", "3/19/2025"
    assert instants(*times) == [midnight + hours * 3600 for hours in (0, 12, 24, 48)]


@pytest.mark.parametrize(
    "content",
    [
        "Date;Time;x\n17/03/2025;14:30;1",
        "Time;x;Date\n2:30:00 PM;1;2025-03-17 00:00:00",
        "Date;Time;x\n17/03/2025;14.30.00;1",
        "Day;Hour;x\n17 Mar 2025;14:30;1",
        "Date;Time;x\n20250317;14:30:00;1",
        "Date;Time;x\n20250317;143000;1",
        "Date;Time;x\n45733;14:30:00;1",
        "Date;Time;x\n45733;0.604166667;1",
        "Date;Time;x\n2025-03-17;1899-12-30 14:30:00;1",
        "Date;Timestamp;x\n2025-03-17;2025-03-17 14:30:00;1",
        "Date;Timestamp;x\n2025-03-17;1742221800;1",
        ";x\n2025-03-17 14:30;1",
        "Time (UTC+01:00);x\n2025-03-17 15:30;1",
    ],
)
def test_columns(content):
    table = read(content, timed=True)
    assert (table.names, table.times.tolist()) == (("x",), [AFTERNOON])


def test_an_order_that_no_date_proves_needs_the_option():
    assert "dayfirst=true" in refusal(file("03/04/2025 08:00"), timed=True)
    april, march = (instants("03/04/2025", dayfirst=first)[0] for first in (True, False))
    assert april - march == 30 * 86_400
    assert instants("04/04/2025") == instants("2025-04-04")
    assert instants("03/04/2025", "13/04/2025")[0] == april
    assert warned(read(file("03.04.2025"), timed=True), "day first")


def test_a_model_keeps_doubtful_times_as_text():
    table = read(file("03/04/2025 08:00"))
    assert (table.meta, table.times) == ([{"time": "03/04/2025 08:00"}], None)


def test_a_model_keeps_a_small_number_named_time_as_a_feature():
    assert read(file("0.5", "12")).names == ("time", "x")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (file("13/04/2025", "04/14/2025"), {}, "mixes two orders"),
        (file("13/04/2025"), {"dayfirst": False}, "dayfirst=false"),
        (file("2025-03-17", "2025-03-18", "soon"), {}, "Line 4"),
        (file("2025-02-28", "2025-02-30"), {}, "Line 3"),
        (file("2025-02-28 08:00", "March 2025 08:00"), {}, "Line 3"),
        (file("08:00", "08:01"), {}, "no column has the date"),
        (file("2025-03-17 08:00 CST"), {}, "timezone="),
        (file("2025-03-30 02:30"), {"timezone": "Europe/Berlin"}, "does not exist"),
        (file("2025-03-17"), {"timezone": "Mars/Olympus"}, "not a time zone"),
        (file("2025-03-17"), {"timezone": "../x"}, "not a time zone"),
        ("x,y\n1,2\n", {}, "time=NAME"),
        ("from,to,x\n2025-03-17 08:00,2025-03-17 09:00,1\n", {}, "time=NAME"),
    ],
)
def test_refusals(content, options, expected):
    assert expected in refusal(content, timed=True, **options)


def test_zones():
    assert instants("2025-03-17 15:30", timezone="Europe/Berlin") == [AFTERNOON]
    assert instants("2025-03-17 15:30", timezone="+01:00") == [AFTERNOON]
    assert instants("2025-03-17 15:30", timezone=" 01:00") == [AFTERNOON]
    assert instants("2025-03-17 14:30Z", timezone="Asia/Tokyo") == [AFTERNOON]
    assert instants("2025-03-17 22:30 CST", timezone="Asia/Shanghai") == [AFTERNOON]


def local_series(start, minutes, hours=5):
    moments = [start + timedelta(minutes=step) for step in range(0, hours * 60, minutes)]
    texts = [moment.astimezone(BERLIN).strftime("%d.%m.%Y %H:%M") for moment in moments]
    return texts, [moment.timestamp() for moment in moments]


AUTUMN = datetime(2025, 10, 25, 22, tzinfo=UTC)
SPRING = datetime(2025, 3, 29, 22, tzinfo=UTC)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [1, 7, 15, 30, 45, 60])
@pytest.mark.parametrize("start", [AUTUMN, SPRING, AUTUMN + timedelta(minutes=20)])
def test_changes_of_summer_time(start, minutes, direction):
    texts, expected = local_series(start, minutes)
    assert instants(*texts[::direction], timezone="Europe/Berlin") == expected[::direction]


def test_a_repeated_line_does_not_start_the_second_pass():
    texts, expected = local_series(AUTUMN, 10)
    assert (
        instants(*texts[:14], *texts[13:], timezone="Europe/Berlin")
        == expected[:14] + expected[13:]
    )


@pytest.mark.parametrize("by_tag", [False, True])
@pytest.mark.parametrize("minutes", [15, 60])
def test_the_repeated_hour_in_long_form(by_tag, minutes):
    texts, expected = local_series(AUTUMN, minutes)
    lines = [f"{tag};{text};{row}" for row, text in enumerate(texts) for tag in "ab"]
    lines.sort(key=lambda line: line[0] if by_tag else "")
    table = read("tag;time;value\n" + "\n".join(lines), timed=True, timezone="Europe/Berlin")
    assert table.times.tolist() == expected
    assert table.values.tolist() == [[row, row] for row in range(len(texts))]


@pytest.mark.parametrize("minutes", [10, 60])
def test_a_clock_set_back_without_a_zone_is_reported(minutes):
    assert warned(read(file(*local_series(AUTUMN, minutes)[0]), timed=True), "timezone=")


def test_a_row_without_a_time_is_reported():
    table = read(file("2025-03-17", "", "2025-03-18"), timed=True)
    assert table.values.tolist() == [[0], [2]]
    assert warned(table, "Line 3 has no time")


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("time", "2025-03-17 {0:%H:%M}-{1:%H:%M}"),
        ("time", "17.03.2025 {0:%H:%M} - 17.03.2025 {1:%H:%M}"),
        ("time", "3/17/2025 {0:%I:%M %p} to {1:%I:%M %p}"),
        ("date;time", "17.03.2025;{0:%H:%M}-{1:%H:%M}"),
        ("date;slot", "17.03.2025;{0:%H:%M:%S} \u2013 {1:%H:%M:%S}"),
    ],
)
@pytest.mark.parametrize("minutes", [15, 60])
def test_a_period_is_read_as_its_start(name, spelling, minutes):
    edges = [
        datetime(2025, 3, 17, 8, tzinfo=BERLIN) + timedelta(minutes=minutes * n) for n in range(4)
    ]
    content = file(*(spelling.format(*pair) for pair in pairwise(edges)), name=name)
    table = read(content, timed=True, timezone="Europe/Berlin")
    assert table.times.tolist() == [edge.timestamp() for edge in edges[:-1]]
    assert warned(table, "period", "starts")


@pytest.mark.parametrize("spelling", ["2025-03-17T09:3{}-05:00", "2025-03-17 09:3{}:00-05:00"])
def test_an_offset_is_no_period(spelling):
    table = read(file(*map(spelling.format, range(3))), timed=True)
    assert (table.times[0], table.warnings) == (AFTERNOON, [])


@pytest.mark.parametrize("clock", [" 14h00", ";14h00", " 2 PM", ";2pm", ";1400", ";140000"])
def test_a_time_of_day_without_colons(clock):
    content = file(f"2025-03-17{clock}", name=f"date{clock[0]}time")
    assert read(content, timed=True).times.tolist() == [AFTERNOON - 1800]
