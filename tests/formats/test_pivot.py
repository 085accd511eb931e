"""Long form, and sorting by time."""

from io import BytesIO
from math import nan

import numpy as np
import pandas as pd
import pytest

from nearwise_service.formats import FileLimits, Table, open_table
from nearwise_service.formats.columns.pivot import in_time_order
from tests.formats.samples import (
    LABELS,
    MOMENTS,
    NAMES,
    VALUES,
    assert_clean,
    read,
    refusal,
    saved,
    warned,
)

LINES = [
    [moment.isoformat(), name, value, label]
    for moment, values, label in zip(MOMENTS, VALUES, LABELS, strict=True)
    for name, value in zip(NAMES, values, strict=True)
]


@pytest.mark.parametrize(
    "header",
    [
        ["Timestamp", "TagName", "Value"],
        ["_time", "_field", "_value"],
        ["when", "what", "how much"],
    ],
)
@pytest.mark.parametrize("by_tag", [False, True])
def test_long_form_equals_wide(header, by_tag):
    lines = sorted(LINES, key=lambda line: NAMES.index(line[1])) if by_tag else LINES
    assert warned(assert_clean(saved([[*header, "label"], *lines])), "one tag")


def test_options_name_the_columns():
    content = saved([["time", "a", "b", "label", "c"], *([*line, 7] for line in LINES)])
    assert_clean(content, tag="a", value="b")


def test_one_of_the_two_options_is_enough():
    content = "time,what,x,y\n2025-01-01,a,1,2\n2025-01-02,a,3,4\n"
    assert read(content, timed=True, value="x").names == ("a",)
    assert read(content, timed=True, tag="what").names == ("a.x", "a.y")


def test_numbered_tags():
    table = read("time,TagId,Value\n2025-01-01,7,1\n2025-01-01,9,2\n", timed=True)
    assert (table.names, table.values.tolist()) == (("7", "9"), [[1, 2]])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Validity", 1, 0),
        ("Quality", 192, 0),
        ("Quality", "Good", "Bad_NoCommunication"),
        ("Good", True, False),
    ],
)
def test_bad_quality_is_missing(name, good, bad):
    lines = [
        ["2025-01-01", "a", 1, good],
        ["2025-01-01", "b", 2, good],
        ["2025-01-02", "a", 3, bad],
    ]
    table = read(saved([["time", "tag", "value", name], *lines]), timed=True)
    np.testing.assert_array_equal(table.values, [[1, 2], [nan, nan]])
    assert warned(table, "Line 4", name)


def test_conflicts_and_tags_without_numbers_are_reported():
    table = read(
        "time,tag,value\n2025-01-01,a,1\n2025-01-01,a,2\n2025-01-01,mode,auto\n", timed=True
    )
    assert (table.names, table.values.tolist()) == (("a",), [[1]])
    assert warned(table, "Line 3", "second value")
    assert warned(table, "Tags left out", "'mode'")


def test_a_tag_in_two_spellings_is_reported():
    table = read("time,tag,value\n2025-01-01,flow,1\n2025-01-02,Flow,2\n", timed=True)
    assert warned(table, "'Flow'", "another tag")


def test_a_wide_file_with_such_names_stays_wide():
    assert read("time,name,value,x\n2025-01-01,a,1,2\n2025-01-02,a,3,4\n", timed=True).names == (
        "value",
        "x",
    )
    table = read("time,x,crew\n2025-01-01,1,a\n2025-01-01,2,a\n2025-01-02,3,b\n2025-01-03,4,b\n")
    assert table.names == ("x",)


def test_a_long_file_sorted_by_tag_comes_out_in_parts(small_chunks):
    lines = (
        f"{1_700_000_000 + row},t{tag},{row + tag}\n" for tag in range(40) for row in range(50)
    )
    with open_table(BytesIO(f"time,tag,value\n{''.join(lines)}".encode()), timed=True) as reader:
        parts = list(reader.tables())
    assert len(parts) > 1
    np.testing.assert_array_equal(Table.join(parts).values, np.add.outer(range(50), range(40)))


def test_time_order_is_stable():
    parts = [
        Table(("x",), np.array([[0.0], [nan]]), times=np.array([9.0, 2])),
        Table(("x",), np.array([[2.0], [3]]), times=np.array([2.0, 1])),
    ]
    (table,) = in_time_order(iter(parts))
    assert table.times.tolist() == [1, 2, 2, 9]
    np.testing.assert_array_equal(table.values[:, 0], [3, nan, 2, 0])


def test_resampling_holds_each_value_as_pandas_does(small_chunks):
    generator = np.random.default_rng(0)
    times = pd.to_datetime(1.7e9 + generator.choice(50_000, 900, replace=False), unit="s")
    log = pd.DataFrame({"time": times, "tag": generator.choice(list("abc"), 900)})
    log["value"] = generator.normal(size=900).round(3)
    wide = log.pivot(index="time", columns="tag", values="value")
    grid = pd.date_range(times.min().ceil("min"), times.max(), freq="min")
    expected = wide.ffill().reindex(grid, method="ffill")
    for content in (log.to_csv(index=False), wide[::-1].to_csv(na_rep="NULL")):
        assert warned(read(content, timed=True), "resample=")
        table = read(content, timed=True, resample="1min")
        assert table.times.tolist() == [moment.timestamp() for moment in grid]
        np.testing.assert_array_equal(table.values, expected[list(table.names)])


@pytest.mark.parametrize("bad", ["9,0", "Bad Input,192", "-200,192", ",192"])
def test_a_bad_value_ends_the_one_that_was_held(bad):
    lines = ["00,a,1,192", "00,a,7,192", f"15,a,{bad}", "30,a,3,192"]
    content = "time,tag,value,quality\n" + "".join(f"2025-01-01 08:00:{line}\n" for line in lines)
    table = read(content, timed=True, resample="10", missing=["-200"])
    np.testing.assert_array_equal(table.values[:, 0], [1, 1, nan, 3])


def test_what_cannot_be_resampled():
    content = "time,x\n2025-01-01 08:00:10,1\n2025-02-01 08:00:10,2\n"
    assert "no period" in refusal(content, timed=True, resample="1m")
    assert "for a monitor" in refusal(content, resample="1h")
    assert "100 rows" in refusal(content, timed=True, resample="1s", limits=FileLimits(rows=100))
