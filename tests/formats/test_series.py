"""No column that tells series apart is dropped, and a column of states is not taken for one."""

import re
from datetime import UTC, datetime
from math import sin
from random import Random

import numpy as np
import pytest

from tests.formats.samples import read, refusal, saved

START = 1_774_425_600


def at(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def series_of(content):
    """Each tag's values, once the advice in any refusal is followed."""
    try:
        table = read(content, timed=True)
    except ValueError as error:
        table = read(content, timed=True, **dict(re.findall(r"`(tag|value)=([^`]+)`", str(error))))
    return {tuple(column[~np.isnan(column)]) for column in table.values.T}


CLOCKS = {
    "shared": lambda series, step: 60 * step,
    "a little apart": lambda series, step: 60 * step + 2.4 * series,
    "in turn": lambda series, step: 60 * step + 20 * series,
    "at two rates": lambda series, step: 60 * step * (1 + series) + series,
    "on change": lambda series, step: 60 * step + Random(100 * series + step).uniform(0, 200),
}
HEADINGS = [
    ("_field", "abc", "_value"),
    ("Pen", "abc", "Level"),
    ("Gerät", "abc", "Wert"),
    ("tagid", [1, 2, 3], "floatvalue"),
    ("device_id", [7, 8, 9], "temp"),
    ("node", [7, 8, 9], "temp"),
    ("id", "abc", "temp"),
]


@pytest.mark.parametrize("order", ["time", "series", "newest", "none"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_series_stay_apart_whatever_their_names_and_times(clock, order):
    points = [
        (CLOCKS[clock](series, step), series, 50.5 * series + step / 8)
        for series in range(3)
        for step in range(12)
    ]
    expected = {tuple(p[2] for p in sorted(points) if p[1] == series) for series in range(3)}
    if order != "series":
        points.sort(reverse=order == "newest")
    if order == "none":
        Random(0).shuffle(points)
    for column, levels, value in HEADINGS:
        lines = [[at(time), "hall", levels[series], number] for time, series, number in points]
        assert series_of(saved([["time", "site", column, value], *lines])) == expected, column


def test_twin_machines_with_several_values_a_line():
    noise = Random(0).random
    lines = [[at(30 * n), f"P{n % 2}", noise(), noise()] for n in range(20)]
    content = saved([["time", "machine", "flow", "temp"], *lines])
    assert "`tag=machine` and `value=flow,temp`" in refusal(content, timed=True)
    assert len(read(content, timed=True, ignore=["machine"])) == 20


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("device", [(60 * n, "ab"[n // 4], n) for n in range(8)]),
        ("well", [(60 * (n // 2) + n % 2, 5 + n % 2, n + 0.5) for n in range(12)]),
        ("what", [(0, letter, 1.5) for letter in "abc"]),
    ],
)
def test_series_in_succession_under_numbers_or_at_one_time(name, lines):
    content = saved([["time", name, "x"], *([at(time), *rest] for time, *rest in lines)])
    assert len(series_of(content.replace(",1.5", ",2.5", 1))) > 1
    assert len(read(content, timed=True, ignore=[name]).names) == 1


def test_a_second_column_parts_one_tags_lines():
    lines = [[at(60 * n + k), "flow", f"hall {k}", n + 9 * k] for n in range(4) for k in range(2)]
    assert "`tag=where,tag`" in refusal(saved([["time", "tag", "where", "value"], *lines]), True)


def test_values_in_a_column_for_each_type():
    lines = [
        [tag, *(("NULL", n + 0.5) if tag == 1 else (n, "NULL")), 192, 1000 * (START + 60 * n) + tag]
        for n in range(3)
        for tag in (1, 2)
    ]
    content = saved([["tagid", "intvalue", "floatvalue", "dataintegrity", "t_stamp"], *lines])
    assert series_of(content) == {(0.5, 1.5, 2.5), (0, 1, 2)}


@pytest.mark.parametrize("second", [3, 700])
def test_a_series_that_starts_far_down_a_long_file(small_chunks, second):
    lines = [[at(10 * n), "a", 1.5, 2] for n in range(700)]
    lines += [[at(10 * n + 1), "b", 1.5, 2] for n in range(second)]
    assert "`tag=Pen`" in refusal(saved([["time", "Pen", "x", "y"], *lines]), timed=True)


@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("operator", lambda n: ["Kim", "Lou"][n // 8 % 2]),
        ("batch_id", lambda n: 100 + n // 5),
        ("pump", lambda n: ["ON", "OFF"][n % 2]),
        ("weekday", lambda n: "MTWHFSU"[n % 7]),
        ("note", lambda n: ["checked", "cleaned"][n % 2] * (n % 5 == 0)),
        ("Marks", lambda n: "{ }" if n else "{start}"),
        ("Trend Flags", lambda n: "{ }" if n % 5 else "{start}"),
        ("rpm", lambda n: 1480 + Random(n).randrange(3)),
        ("label", lambda n: ["ok", "leak"][Random(n).random() < 0.3]),
    ],
)
def test_a_state_is_no_series(name, cell, is_even):
    noise = Random(1).random
    lines = [[at(60 * n + (0 if is_even else 50 * noise())), cell(n), noise()] for n in range(60)]
    lines.append(lines[-1])
    table = read(saved([["time", name, "x"], *lines]), timed=True)
    assert (table.names[-1], len(table)) == ("x", 61)


@pytest.mark.parametrize("clock", ["even", "uneven", "shuffled", "by the minute"])
def test_measurements_in_whole_numbers_are_no_series(clock):
    generator = np.random.default_rng(0)
    flows = generator.normal(700, 30, (400, 1))
    values = (flows * [1, 2, 0.1, 0] + generator.normal(0, 1, (400, 4))).round().astype(int)
    times = {
        "even": np.arange(400),
        "uneven": np.cumsum(generator.integers(1, 9, 400)),
        "shuffled": generator.permutation(400),
        "by the minute": np.arange(400) // 6,
    }
    lines = np.column_stack([START + 60 * times[clock], values]).tolist()
    assert read(saved([["time", *"abcd"], *lines]), timed=True).names == tuple("abcd")


def test_two_columns_name_series_that_have_times_of_their_own():
    lines = [
        [at(60 * n + k), "ab"[k // 5], f"p{k % 5}", k + n / 8] for n in range(6) for k in range(10)
    ]
    assert "`tag=what,where`" in refusal(saved([["time", "what", "where", "value"], *lines]), True)


def test_text_that_flickers_on_one_clock_is_no_series():
    pick = Random(0)
    lines = [[at(600 * n), pick.choice(["N", "NE", "SW"]), pick.random(), 1] for n in range(60)]
    assert read(saved([["time", "wind", "x", "y"], *lines]), timed=True).names == ("x", "y")


@pytest.mark.parametrize(
    ("time", "name", "others"),
    [
        (lambda series, step: 60 * step + 9000 * series, "FT-{}", []),
        (lambda series, step: 3600 * (step // 5) + step % 5 * 10 + 60 * series, "FT-{}", [0.5]),
        (CLOCKS["in turn"], "1{}", [0.5]),
        (CLOCKS["at two rates"], "1{}", [0.5]),
        (CLOCKS["on change"], "1{}", []),
    ],
)
def test_series_under_a_heading_that_says_nothing(time, name, others):
    noise = Random(0).random
    points = sorted((time(k, n), k, 50 * k + noise()) for k in range(3) for n in range(30))
    lines = [[at(second), name.format(k), value, *others] for second, k, value in points]
    found = series_of(saved([["time", "Kanal", "x", "y"][: len(lines[0])], *lines]))
    assert found >= {tuple(p[2] for p in points if p[1] == k) for k in range(3)}


def test_text_that_seldom_changes_does_not_come_round():
    lines = [[at(60 * n), "calm" if n % 40 else "gust", n / 7, 1.5] for n in range(120)]
    assert read(saved([["time", "wind", "x", "y"], *lines]), timed=True).names == ("x", "y")


def test_the_calendar_is_no_series():
    lines = [[at(21600 * n), n % 4, 50.5 * (n % 4), n / 7] for n in range(40)]
    assert len(read(saved([["time", "Viertel", "x", "y"], *lines]), True)) == 40


@pytest.mark.parametrize("clock", [*CLOCKS, "in bursts"])
@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("Label", ["Flow", "Temp"]),
        ("Product", "AB"),
        ("Pen", ["Fault current", "Error rate"]),
        ("Event", "xy"),
        ("Depth", [0.5, 2.5]),
        ("Line", [0, 1]),
    ],
)
def test_series_under_a_states_heading_or_under_decimals(name, levels, clock):
    time = CLOCKS.get(clock, lambda k, n: 3600 * (n // 4) + n % 4 * 10 + 100 * k)
    noise = Random(0).random
    points = sorted((time(k, n), k, 50 * k + noise()) for k in range(2) for n in range(24))
    lines = [[at(second), levels[k], value] for second, k, value in points]
    expected = {tuple(p[2] for p in points if p[1] == k) for k in range(2)}
    assert series_of(saved([["time", name, "x"], *lines])) == expected


def test_series_under_the_heading_of_a_quality():
    lines = [[at(60 * n), name, n + 10 * k + 0.5] for n in range(3) for k, name in enumerate("ab")]
    assert series_of(saved([["time", "Status", "Value"], *lines])) == TWO


def test_many_depths_are_series_to_a_monitor_and_a_feature_to_a_model():
    lines = [[at(3600 * n), k / 4, n + k / 1000] for n in range(3) for k in range(60)]
    content = saved([["time", "Depth", "x"], *lines])
    assert len(series_of(content)) == 60
    assert read(content).names == ("Depth", "x")


@pytest.mark.parametrize("values", ["x", "xy"])
@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize(
    ("name", "usual", "other", "share"),
    [
        ("Alarm", "-", "HIGH", 0.1),
        ("Alarm", 0, 17, 0.15),
        ("Event", "Sample", "Door", 0.12),
        ("Meldung", "none", "Tür", 0.15),
        ("Test", "PASS", "FAIL", 0.4),
        ("Ergebnis", "i.O.", "n.i.O.", 0.3),
    ],
)
def test_marks_and_verdicts_are_no_series_though_the_values_follow_them(
    name, usual, other, share, is_even, values
):
    noise = Random(2).random
    lines = []
    second = 0
    for _ in range(80):
        second += 60 if is_even else 1 + 300 * noise() ** 3
        is_hit = noise() < share
        lines.append(
            [at(second), other if is_hit else usual, *(9 * is_hit + noise() for _ in values)]
        )
    table = read(saved([["time", name, *values], *lines]), timed=True)
    assert (table.names[-1], len(table)) == (values[-1], 80)


def test_a_coarse_value_is_no_series_though_another_is_computed_from_it():
    random = Random(0)
    seconds = sorted(random.sample(range(9000), 80))
    amperes = random.choices([1.1, 1.2, 1.3], k=80)
    lines = [[at(second), amps, 230 * amps] for second, amps in zip(seconds, amperes, strict=True)]
    assert read(saved([["time", "amps", "watts"], *lines]), timed=True).names == ("amps", "watts")


def test_the_sine_of_the_hour_is_no_series():
    noise = Random(0).random
    sines = [round(sin(hour / 24 * 6.28), 3) for hour in range(24)] * 9
    lines = [[at(3600 * n), sine, 20 * sine + noise()] for n, sine in enumerate(sines)]
    assert read(saved([["time", "sine", "load"], *lines]), timed=True).names == ("sine", "load")


def section(series, start=0):
    return "".join(f"{at(start + 60 * n + series)},{10 * series + n}.5\n" for n in range(3))


TWO = {(0.5, 1.5, 2.5), (10.5, 11.5, 12.5)}


@pytest.mark.parametrize(
    ("form", "start"),
    [
        ("Tag: A\ntime,value\n{}\nTag: B\ntime,value\n{}", 0),
        ("Tag: A\ntime,value\n{}\nTag: B\ntime,value\n{}", 9000),
        ("Report\ntime,value\nTag: A\n{}Tag: B\n{}", 9000),
        ("Tag:,A\nUnit:,bar\ntime,value\n{}\nTag:,B\nUnit:,m\ntime,value\n{}", 0),
        ("# device = 1\ntime,flow\n{}# restarted\n# device = 2\n{}", 9000),
        ("Logger: 7\nNorth\ntime,value\n{}\nSouth\ntime,value\n{}", 0),
        ("time,value\nNorth,\n{}South,\n{}", 0),
    ],
)
def test_sections_under_titles_stay_apart(form, start):
    assert series_of(form.format(section(0), section(1, start))) == TWO


def test_a_section_is_named_by_its_title_however_long_the_file(small_chunks):
    body = "".join(f"{at(n)},{n}\n" for n in range(700))
    content = "".join(f"Tag: {tag}\ntime,value\n{body}" for tag in "ABA")
    table = read(content, timed=True)
    assert (table.names, len(table)) == (("A", "B"), 700)
    assert read(content, timed=True, ignore=["(section)"]).names == ("value",)


@pytest.mark.parametrize(("title", "start"), [("Page {}", 9000), ("# Export {}", 0), ("Tag: A", 0)])
def test_pages_and_repeated_exports_are_one_series(title, start):
    content = "".join(f"{title.format(n)}\ntime,x\n{section(0, n * start)}" for n in range(2))
    assert read(content, timed=True).roles == {"time": "time", "x": "feature"}


@pytest.mark.parametrize(("name", "start"), [("Device", 0), ("Device", 9000), ("Wo", 0)])
def test_a_name_on_the_first_line_of_its_group_only(name, start):
    lines = (section(0) + section(1, start)).splitlines()
    named = [
        f"{cell},{line}\n" for cell, line in zip(["P1", "", "", "P2", "", ""], lines, strict=True)
    ]
    assert series_of(f"{name},time,flow\n{''.join(named)}") == TWO
