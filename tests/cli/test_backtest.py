import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearwise import ProcessMonitor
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
    assert "Faults told: 1 of 1" in out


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
        ("--normal 1..600 --running flow", "fan>0.5"),
        ("--normal 1..600 --running fan>1", "no column 'fan'"),
        ("--normal 1..600 --lags 99", "lags"),
        ("--normal 1..600 --plot a.png", ".html"),
        ("--normal 1..600 --plot nowhere/a.html", "does not exist"),
    ],
)
def test_a_mistake_is_named(run, options, expected):
    status, _, err = run("backtest", saved(plant()), *options.split())
    assert status in (1, 2)
    assert expected in err


def labelled_plant(*faults, rows=1400):
    """A plant without its fault, in which each of these runs of rows has a label."""
    frame = plant(rows).assign(label="ok")
    frame.loc[FAULT, "pressure"] -= 40
    for label, start, stop in faults:
        frame.loc[start : stop - 1, "label"] = label
    return frame


def test_a_monitor_that_is_always_in_alarm_catches_nothing(run):
    frame = labelled_plant(("leak", 1000, 1060))
    frame.loc[650:, "flow"] += 5
    result = run("backtest", saved(frame), *NORMAL, "--json").json
    false = result["false_alarms"]
    assert false["count"] >= 1
    assert false["in_alarm"] == pytest.approx(690 / 740, abs=0.02)
    assert (result["detected"], result["episodes"][0]["outcome"]) == (1, "already in alarm")
    _, out, err = run("backtest", "table.csv", *NORMAL)
    assert re.search(r"told: 0 of 1.*Normal time in alarm: 9\d\.\d%", out, re.DOTALL)
    assert "in alarm for" in err


def test_a_fault_during_an_older_alarm_is_told_if_that_is_announced_again(run):
    frame = labelled_plant(("leak", 1000, 1060))
    frame.loc[650:, "flow"] += 5
    frame.loc[1000:1059, "pressure"] += 400
    options = [*NORMAL, "--false-alarm-rate", 1e-4]
    result = run("backtest", saved(frame), *options, "--json").json
    assert (result["told"], result["notices"], len(result["alarms"])) == (1, 2, 1)
    assert result["false_alarms"]["notices_per_week"] == pytest.approx(7 * 24 * 60 / 740)
    assert "False notices: 1 (13.6 a week)" in run("backtest", "table.csv", *options).out


def test_a_fleet_is_listed_worst_first_and_an_asset_that_fails_is_named(run):
    leaky = labelled_plant(("leak", 1000, 1200))
    leaky.loc[1000:1199, "flow"] += 5
    options = [*NORMAL, "--json"]
    alone = run("backtest", saved(leaky), *options).json
    units = {"calm": labelled_plant(), "leaky": leaky, "new": labelled_plant()[900:]}
    file = saved(pd.concat(frame.assign(unit=name) for name, frame in units.items()))
    result = run("backtest", file, "--asset", "unit", *options).json
    assert [each["asset"] for each in result["assets"]] == ["leaky", "calm"]
    assert result["assets"][0]["alarms"] == alone["alarms"]
    _, out, err = run("backtest", file, "--asset", "unit", *NORMAL)
    assert "Faults told: 1 of 1" in out
    assert "new was not tried. No row lies in" in err


def test_an_alarm_on_the_recovery_has_not_caught_the_fault(run):
    frame = labelled_plant(("cooling", 800, 1220))
    frame.loc[800:1199, "temperature"] -= np.linspace(0, 40, 400)
    options = [
        *NORMAL,
        "--json",
        "--treatment",
        "temperature=difference",
        "--false-alarm-rate",
        1e-5,
    ]
    (episode,) = run("backtest", saved(frame), *options).json["episodes"]
    assert (episode["outcome"], episode["delay_rows"]) == ("on recovery", None)
    assert episode["detected"] < 0.1
    (episode,) = run("backtest", "table.csv", *NORMAL, "--json").json["episodes"]
    assert episode["outcome"] == "caught"


def test_only_the_repeats_of_a_fault_count_as_named(run):
    faults = [("flow", 700, 760), ("pressure", 900, 960), ("flow", 1100, 1150)]
    frame = labelled_plant(*faults)
    for tag, start, stop in faults:
        frame.loc[start : stop - 1, tag] += 30 * frame[tag][:600].std()
    naming = run("backtest", saved(frame), *NORMAL, "--json").json["naming"]
    assert (naming["repeated_rows"], naming["untaught_rows"]) == pytest.approx((50, 60), abs=2)
    assert min(naming["named"], naming["first_candidate"], naming["untaught_unknown"]) > 0.9


def test_the_baseline_is_described(run):
    frame = plant()
    frame.loc[:14, "temperature"] -= np.linspace(60, 20, 15)
    frame.loc[(frame.index // 300) % 2 == 1, "flow"] += 10
    baseline = run("backtest", saved(frame), *NORMAL, "--json").json["baseline"]
    excursion = baseline["excursions"][0]
    assert excursion["start"] <= "2025-03-01T00:05" < excursion["end"]
    assert excursion["tags"][0] == "temperature"
    assert sorted(round(mode["bands"]["flow"]["value"]) for mode in baseline["modes"]) == [12, 22]
    assert 3 < baseline["sensitivity"]["pressure"] < 15
    out = run("backtest", "table.csv", *NORMAL).out
    assert all(part in out for part in ("2 operating modes", "an excursion", "shift that alarms"))


def test_rows_are_not_scored_while_the_process_is_off(run):
    frame = labelled_plant().assign(Fan=1)
    frame.loc[700:799, ["Fan", "flow"]] = 0
    options = [*NORMAL, "--json", "--open-after", 10]
    assert longest(run("backtest", saved(frame), *options).json)["rows"] >= 100
    frame.loc[100:149, "Fan"] = 0
    result = run("backtest", saved(frame), *options, "--running", "fan>0.5", "--settle", 5).json
    assert (result["unscored"], result["scored"], result["alarms"]) == ({"off": 105}, 695, [])
    assert result["baseline"]["rows"] == 600 - 55


def test_every_setting_of_the_monitor_is_a_flag(run):
    flags = run("backtest", "--help").out
    names = [
        name.replace("_", "-").replace("treatments", "treatment")
        for name in ProcessMonitor().settings
    ]
    assert [name for name in names if f"--{name} " not in flags] == []
