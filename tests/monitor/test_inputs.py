"""Inputs, which explain the other tags and never alarm."""

import numpy as np
import pandas as pd
import pytest

from nearwise import ProcessMonitor, snapshot
from nearwise.errors import InputError, SnapshotError
from tests.core.streams import reloaded, saved
from tests.monitor.rig import normal


def curve(sun):
    return 1000 * sun - 400 * sun**2


def solar(rows, seed, sun=None, output=1.0):
    """Power bends over in strong sun, and is noisier there."""
    rng = np.random.default_rng(seed)
    if sun is None:
        sun = 0.55 + 0.45 * np.sin(np.arange(rows) / 20)
    dc = output * curve(sun) + (2 + 20 * sun) * rng.normal(size=rows)
    ac = 0.97 * dc + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"sun": sun, "air": rng.normal(25, 2, rows), "dc": dc, "ac": ac})


@pytest.fixture(scope="module")
def taught():
    monitor = ProcessMonitor(inputs=["sun", "air"])
    monitor.fit_baseline(solar(3000, 0))
    return monitor


@pytest.fixture
def monitor(taught):
    return taught.copy()


def alarming(monitor, rows):
    monitor.restart()
    return np.mean([verdict.state == "alarm" for verdict in monitor.observe_many(rows)[20:]])


@pytest.mark.parametrize("sun", [0.15, 0.5, 0.95])
def test_the_level_follows_a_curve_and_the_limit_its_spread(monitor, sun):
    rows, noise = solar(300, 1, sun), 2 + 20 * sun
    assert monitor.baseline.watched == ("ac", "dc")
    centers = rows.dc - monitor.deviations(rows)[:, 1]
    assert centers.mean() == pytest.approx(curve(sun), abs=noise / 2)
    assert alarming(monitor, rows) < 0.1
    assert alarming(monitor, solar(300, 1, sun, 1 - 5 * noise / curve(sun))) > 0.95


def test_a_dead_inverter_is_blamed_on_its_power_which_is_expected_by_the_sun(monitor):
    rows = solar(30, 1, 0.8, output=0)
    parts = {part.tag: part for part in monitor.observe_many(rows)[-1].alarm.tags}
    assert set(parts) == {"dc", "ac"}
    assert parts["dc"].expected == pytest.approx(curve(0.8), rel=0.08)
    assert monitor.expected(rows)[:, 1] == pytest.approx(curve(0.8), rel=0.03)


def test_an_input_beyond_its_range_is_reported_and_hides_no_large_fault(monitor):
    assert alarming(monitor, solar(200, 1).assign(air=45)) == 0
    assert monitor.observe_many(solar(1, 1).assign(air=45))[0].outside == ("air",)
    assert monitor.observe_many(solar(1, 1))[0].outside == ()
    assert alarming(monitor, solar(200, 1, 0.8, output=0.5).assign(air=45)) == 1


def test_a_missing_input_takes_with_it_only_the_tags_that_need_it(monitor):
    verdict = monitor.observe_many(solar(30, 1, output=0.5).drop(columns="air"))[-1]
    assert (verdict.state, verdict.missing) == ("alarm", ("air",))
    verdict = monitor.observe_many(solar(30, 1).drop(columns="sun"))[-1]
    assert (verdict.state, verdict.missing) == ("no_data", ("sun", "ac", "dc"))


def test_a_process_that_lags_its_input_does_not_alarm_at_each_step():
    def pump(rows, seed, step):
        rng = np.random.default_rng(seed)
        load = np.repeat(50 + step * rng.uniform(-1, 1, rows // 25), 25)
        head = 0.7 * load + 0.3 * np.r_[load[0], load[:-1]] + rng.normal(0, 0.3, rows)
        return np.c_[load, head]

    monitor = ProcessMonitor(inputs=[0])
    monitor.fit_baseline(pump(3000, 0, 20))
    assert alarming(monitor, pump(1000, 1, 19)) < 0.02
    assert alarming(monitor, pump(1000, 1, 19) + np.array([0, 8])) > 0.95


def test_sensitivity_holds_for_tags_that_fall_together(monitor):
    alone, together = monitor.baseline.sensitivity_alone["dc"], monitor.baseline.sensitivity["dc"]
    assert together > 10 * alone
    assert alarming(monitor, solar(300, 1, 0.9, 1 - 2 * alone / curve(0.9))) < 0.1
    assert alarming(monitor, solar(300, 1, 0.9, 1 - 1.2 * together / curve(0.9))) > 0.9


def test_saving_and_marks_keep_the_inputs(monitor):
    rows = solar(80, 1, output=0.7)
    monitor.observe_many(rows[:40])
    assert reloaded(monitor).observe_many(rows[40:]) == monitor.observe_many(rows[40:])
    monitor.mark_normal(solar(100, 2, 0.5, output=0.7))
    assert alarming(reloaded(monitor), solar(100, 3, 0.5, output=0.7)) == 0


def test_a_damaged_relation_is_refused(monitor):
    header, arrays = snapshot.unpack(saved(monitor))
    for name in [name for name in arrays if ".inputs." in name]:
        with pytest.raises(SnapshotError):
            snapshot.restore(header, arrays | {name: np.full(arrays[name].shape, np.nan)})


def test_odd_inputs_are_refused_or_reported():
    for settings in ({"inputs": "sun"}, {"inputs": ["sun"], "treatments": {"sun": "level"}}):
        with pytest.raises(InputError, match="inputs"):
            ProcessMonitor(**settings)
    monitor = ProcessMonitor(inputs=["sun", "tilt", "wind"])
    baseline = monitor.fit_baseline(solar(500, 0).assign(tilt=30.0))
    assert baseline.inputs == ("sun", "tilt")
    assert "so not used: 'wind'" in " ".join(baseline.warnings)
    verdict = monitor.observe_many(solar(30, 1).assign(tilt=35.0))[-1]
    assert (verdict.state, verdict.outside) == ("normal", ("tilt",))


def test_a_reading_that_no_input_could_explain_alarms_while_the_input_is_missing():
    def station(rows, seed):
        return solar(rows, seed).join(pd.DataFrame(normal(rows, seed=seed)).add_prefix("t"))

    monitor = ProcessMonitor(inputs=["sun"], false_alarm_rate=1e-4)
    monitor.fit_baseline(station(3000, 0))
    rows = station(100, 1).drop(columns="sun")
    assert alarming(monitor, rows) == 0
    assert alarming(monitor, rows.assign(dc=rows.dc + 900)) == 1
    assert monitor.alarm.tags[0].tag == "dc"


def test_a_stuck_input_is_reported_beside_the_alarm_that_it_causes(monitor):
    rows = solar(60, 1).assign(sun=0.5)
    assert monitor.observe_many(rows[:29])[-1].frozen == ()
    monitor = reloaded(monitor)
    assert monitor.observe_many(rows[29:])[0].frozen == ("sun",)
    assert "unusually long: 'sun'" in monitor.warnings[0]
    assert monitor.observe_many(solar(1, 1))[0].frozen == monitor.warnings == ()
