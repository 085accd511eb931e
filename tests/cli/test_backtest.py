import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.tables import FAULT, plant, saved

NORMAL = ["--normal", "..2025-03-01T09:59"]


def longest(result):
    return max(result["alarms"], key=lambda alarm: alarm["rows"])


def test_the_fault_raises_an_alarm_that_names_its_tag(run):
    result = run("backtest", saved(plant()), *NORMAL, "--json").json
    alarm = longest(result)
    assert (result["baseline"]["rows"], result["scored"]) == (600, 800)
    assert "2025-03-01T16:40" <= alarm["start"] <= "2025-03-01T16:45"
    assert alarm["tags"][0]["tag"] == "pressure"
    assert (result["false_alarms"]["basis"], result["false_alarms"]["rows"]) == ("held out", 200)


def test_labels_tell_false_alarms_from_caught_faults(run):
    frame = plant()
    frame["label"] = np.where(frame.index.isin(FAULT), "blocked", "ok")
    frame.loc[700:730, "flow"] += 5
    result = run("backtest", saved(frame), *NORMAL, "--json").json
    false = [alarm for alarm in result["alarms"] if alarm["false"]]
    assert "flow" in [alarm["tags"][0]["tag"] for alarm in false]
    assert result["false_alarms"]["per_week"] == pytest.approx(len(false) * 7 * 24 * 60 / 740)
    [episode] = result["episodes"]
    assert episode["label"] == longest(result)["label"] == "blocked"
    assert episode["delay_rows"] <= 5

    out = run("backtest", "table.csv", *NORMAL).out
    assert re.search(r"2025-03-01 16:4.* pressure high +blocked", out)
    assert "Labelled faults caught: 1 of 1" in out


def test_the_order_and_the_form_of_the_file_do_not_matter(run):
    expected = run("backtest", saved(plant()), *NORMAL, "--json").json["alarms"]
    for frame in (plant()[::-1], plant().melt("time", var_name="tag")):
        assert run("backtest", saved(frame), *NORMAL, "--json").json["alarms"] == expected


def test_stretches_are_read_in_the_zone_of_the_file(run):
    options = ["--timezone", "Asia/Tokyo", "--normal", "1001..1001", "--json"]
    result = run("backtest", saved(plant()), *NORMAL, *options).json
    assert result["baseline"]["rows"] == 601
    assert all(alarm["start"].endswith("+09:00") for alarm in result["alarms"])


def test_rows_without_times(run):
    file = saved(plant().drop(columns="time"))
    result = run("backtest", file, "--normal", "1..600", "--json").json
    assert longest(result)["start"] - 1 in FAULT[:5]
    assert result["alarms_per_week"] is None
    result = run("backtest", file, "--normal", "1..600", "--period", 60, "--json").json
    assert result["alarms_per_week"] == pytest.approx(len(result["alarms"]) * 7 * 24 * 60 / 800)


def test_a_treatment_reaches_the_monitor(run):
    options = ["--treatment", "pressure=difference", "--json"]
    assert longest(run("backtest", saved(plant()), *NORMAL, *options).json)["rows"] < len(FAULT)


def test_the_plot_opens_offline_and_keeps_names_as_text(run):
    frame = plant().rename(columns={"pressure": "</script><b>p"})
    assert run("backtest", saved(frame), *NORMAL).out.endswith("Plot: table-backtest.html\n")
    page = Path("table-backtest.html").read_text(encoding="utf-8")
    assert not re.search(r"<script[^>]* src=", page)
    assert "&lt;b&gt;p" in page
    assert "<b>p" not in page


def test_the_plot_leaves_out_a_long_gap(run):
    frame = plant()
    frame.loc[1200:, "time"] += np.timedelta64(30, "D")
    run("backtest", saved(frame), *NORMAL, "--plot", "plot.html")
    page = Path("plot.html").read_text(encoding="utf-8")
    assert '"bounds":["2025-03-01T19:59:00Z","2025-03-31T20:00:00Z"]' in page


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--normal 2025-03-01", "FROM..TO"),
        ("--normal 2024-01-01..2024-01-02", "No row lies in"),
        ("--normal 01/03/2025..02/03/2025", "like 2026-03-25"),
        ("--normal ..", "nothing to watch"),
        ("--normal 1..3", "rows"),
        ("--normal 1..600 --false-alarm-rate 7", "false_alarm_rate"),
        ("--normal 1..600 --treatment speed=level", "no column 'speed'"),
        ("--normal 1..600 --treatment flow=square", "difference"),
        ("--normal 1..600 --treatment flow", "flow=difference"),
        ("--normal 1..600 --plot a.png", ".html"),
        ("--normal 1..600 --plot nowhere/a.html", "does not exist"),
    ],
)
def test_a_mistake_is_named(run, options, expected):
    status, _, err = run("backtest", saved(plant()), *options.split())
    assert status in (1, 2)
    assert expected in err
