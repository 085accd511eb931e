"""Baselines with loads, warm-ups, slow tags and stops, and what they say of themselves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from nearwise import ProcessMonitor, snapshot
from nearwise.errors import InputError
from nearwise.monitor import Baseline, baseline_runs, fit_baseline, recording
from nearwise.monitor.baseline.modes import find_modes
from nearwise.monitor.baseline.wandering import effective_samples
from tests.core.streams import reloaded, saved
from tests.monitor.rig import biased, fitted, flagged, normal

FAN = {"tag": 6, "above": 0.5}


def fit(rows, times=None, **settings):
    monitor = ProcessMonitor(**settings)
    monitor.fit_baseline(rows, times)
    return monitor


def over(monitor, rows):
    monitor.restart()
    return flagged(monitor.observe_many(rows)[20:])


@pytest.mark.parametrize("apart", [15, 1000])
@pytest.mark.parametrize("join", [list, np.vstack])
def test_a_standing_fault_is_seen_at_each_of_two_loads(apart, join):
    monitor = fit(join([normal(700), normal(1300, seed=2) + apart]))
    baseline = monitor.baseline
    assert baseline.drifting == ()
    assert [mode.rows for mode in baseline.modes] == pytest.approx([1300, 700], abs=15)
    assert [mode.bands[0].value for mode in baseline.modes] == pytest.approx([50 + apart, 50], 0.01)
    for load in (0, apart):
        assert over(monitor, normal(500, seed=3) + load) < 0.04
        assert over(monitor, biased(500, 1) + load) == 1
        assert monitor.alarm.tags[0].usual.value == pytest.approx(50 + load, abs=0.3)
    assert over(monitor, normal(100, seed=3) + apart / 2) == 1


def test_a_set_point_that_steps_between_stretches_is_neither_drifting_nor_constant():
    monitor = fit([np.c_[normal(500, seed=s), np.full(500, s)] for s in (3, 4)])
    assert (monitor.baseline.drifting, monitor.baseline.constant) == ((), ())
    assert over(monitor, np.c_[normal(100), np.full(100, 4)]) < 0.05
    assert over(monitor, np.c_[normal(100), np.full(100, 5)]) == 1


def test_only_a_gap_makes_modes():
    rng = np.random.default_rng(0)
    smooth = np.c_[rng.uniform(size=3000), np.sin(np.arange(3000) / 99), rng.exponential(size=3000)]
    coarse = np.c_[np.linspace(0, 9, 3000).round(), rng.integers(2, size=3000)]
    assert not find_modes(np.c_[smooth, coarse], 12).any()
    loads = np.repeat([0, 1, 2, 3, 1, 0], 500)
    modes = find_modes(np.c_[smooth[:, 0] + 3 * loads, smooth[:, 2]], 12)
    assert len(set(modes)) == len(set(zip(modes, loads, strict=True))) == 4


def test_effective_samples_are_those_of_an_autoregression():
    values = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=200_000))
    assert effective_samples(values) == pytest.approx(200_000 * 0.1 / 1.9, rel=0.1)


def test_a_warm_up_is_an_excursion_and_one_mark_restores_it():
    rows, times = normal(1500), 1000 + 60.0 * np.arange(1500)
    rows[:60, 2] += np.linspace(30, 3, 60)
    monitor = fit(rows, times)
    (excursion,) = monitor.baseline.excursions
    assert (excursion.start, excursion.tags[0]) == (times[2], 2)
    assert times[59] <= excursion.end <= times[85]
    assert "left out" in monitor.baseline.warnings[0]
    assert monitor.baseline.limit == pytest.approx(fitted(rows=1500).baseline.limit, rel=0.05)
    assert over(monitor, biased(100, 2)) == over(monitor, rows[:60]) == 1
    monitor.mark_normal(rows[times <= excursion.end])
    assert over(monitor, rows[:60]) < 0.1


def test_a_shift_by_the_sensitivity_is_over_the_limit_half_of_the_time():
    monitor = fitted(rows=4000)
    for tag, shift in monitor.baseline.sensitivity_alone.items():
        assert over(monitor, biased(600, tag, 0.5 * shift)) < 0.25
        assert 0.35 < over(monitor, biased(600, tag, shift)) < 0.75
        assert over(monitor, biased(600, tag, -1.6 * shift)) > 0.95
    assert fitted(treatments={0: "difference"}).baseline.sensitivity[0] is None


def test_a_baseline_of_slow_tags_says_that_it_is_nearly_blind():
    walks = np.random.default_rng(1).normal(0.2, 1, (500, 3)).cumsum(axis=0)
    monitor = fit(walks[:400])
    assert "nearly blind" in monitor.baseline.warnings[0]
    assert not any("blind" in warning for warning in fitted().baseline.warnings)
    far = walks[400:] + 2 * monitor.baseline.sensitivity[0] * np.eye(3)[0]
    assert over(monitor, far) == 1


def test_a_totaliser_and_a_clock_never_outgrow_the_baseline():
    total = np.random.default_rng(0).uniform(1, 2, 1300).cumsum()
    rows = np.c_[normal(1300), total, np.arange(1300)]
    monitor = fit(rows[:1000])
    assert (monitor.baseline.drifting, monitor.baseline.ignored) == ((6,), (7,))
    assert over(monitor, rows[1000:] + 1e6 * (np.arange(8) >= 6)) < 0.05


@pytest.mark.parametrize("tags", [[0, 1, 2, 3, 4, 5], [0]])
def test_coarser_rounding_is_allowed_for_and_reported(tags):
    def rounded(rows):
        rows[:, tags] = rows[:, tags].round(0)
        return rows

    monitor = fitted()
    assert over(monitor, normal(2000, seed=1)) < 0.02
    assert monitor.warnings == ()
    assert over(monitor, rounded(normal(1000, seed=1))) < 0.03
    assert "Rounded more coarsely" in monitor.warnings[0]
    rows = rounded(biased(60, 1, by=4))
    assert reloaded(monitor).observe_many(rows) == monitor.observe_many(rows)
    assert monitor.alarm.tags[0].tag == 1
    monitor.observe_many(normal(5))
    assert monitor.warnings == ()


def test_off_rows_and_settling_rows_are_not_scored():
    rows = np.c_[biased(40, 1), np.ones(40)]
    rows[10:20], rows[15, 6] = 0, np.nan
    monitor = fit(np.c_[normal(1000), np.ones(1000)], running=FAN | {"settle": 5})
    verdicts = monitor.observe_many(rows[:17])
    verdicts += reloaded(monitor).observe_many(rows[17:])
    assert [v.state == "off" for v in verdicts] == [10 <= row < 25 for row in range(40)]
    assert {(v.score, v.alarm) for v in verdicts[10:25]} == {(None, None)}
    assert (verdicts[9].alarm.end, verdicts[9].alarm.reason, verdicts[-1].alarm.id) == (
        10,
        "off",
        2,
    )


def test_off_rows_do_not_count_in_a_baseline():
    rows = np.c_[normal(1000), np.zeros(1000)]
    rows[400:500] = 1
    monitor = fit(rows, running={"tag": 6, "below": 0.5, "settle": 10}, treatments={6: "ignore"})
    assert monitor.baseline.limit == fit([rows[:400, :6], rows[510:, :6]]).baseline.limit
    assert monitor.observe_many(rows[450:451])[0].state == "off"
    with pytest.raises(InputError, match="0 rows in which the process runs"):
        monitor.configure(running={"tag": 6, "above": 2})
    assert "running but absent" in fitted(running=FAN).baseline.warnings[0]


@pytest.mark.parametrize(
    "running", ["fan", {"tag": 1}, FAN | {"below": 1}, FAN | {"settle": -1}, FAN | {"above": "on"}]
)
def test_a_bad_running_condition_is_refused(running):
    with pytest.raises(InputError, match=r"running must have|must be a"):
        ProcessMonitor(running=running)


def test_text_is_passed_over_where_it_is_not_needed():
    def table(rows):
        return pd.DataFrame(rows).assign(shift="night")

    with pytest.raises(InputError, match="'shift' is 'night'"):
        fit(table(normal(1000)))
    monitor, rows = fit(table(normal(1000)), treatments={"shift": "ignore"}), biased(30, 1)
    expected = fitted().observe_many(rows)
    assert monitor.observe_many(table(rows).assign(note="x")) == expected
    assert fitted().observe_many(table(rows).to_dict("records")) == expected
    monitor.add_episode(table(rows), "bias")
    assert monitor.similar(table(rows))[0].label == "bias"


def test_a_long_baseline_is_kept_as_runs_from_all_over_it(monkeypatch):
    monkeypatch.setattr(recording, "MOST_CELLS", 18_000)
    rows = np.vstack([normal(18_000), normal(3000, seed=2) + 20])
    monitor = fit(rows)
    assert (monitor.baseline.rows, len(monitor.baseline.modes)) == (3000, 2)
    assert len(saved(monitor)) < rows.nbytes / 4
    assert (
        fit([rows[run] for run in baseline_runs(*rows.shape)]).baseline.limit
        == monitor.baseline.limit
    )


def test_a_baseline_is_a_value_that_several_monitors_can_hold():
    baseline = fit_baseline(normal(1000))
    marked, plain = ProcessMonitor(), ProcessMonitor()
    marked.set_baseline(baseline)
    marked.mark_normal(biased(60, 1))
    marked.observe_many(biased(20, 3))
    plain.set_baseline(marked.baseline)
    assert plain.observe_many(biased(30, 1)) == fitted().observe_many(biased(30, 1))
    assert pickle.loads(pickle.dumps(baseline)) == baseline == plain.baseline


def test_a_fit_made_elsewhere_is_set_in_the_middle_of_a_stream():
    live = fitted()
    settings = live.parameters.changed(lags=1)
    assert not live.baseline.fits(settings)
    assert live.baseline.fits(live.parameters.changed(seed=1))
    baseline = live.baseline.refit(settings)
    live.add_episode(biased(60, 1), "bias")
    alarm = live.observe_many(biased(20, 1))[-1].alarm
    live.set_baseline(Baseline.from_state(*snapshot.unpack(snapshot.pack(*baseline.to_state()))))
    assert (alarm.reason, live.baseline, live.settings["lags"]) == ("baseline", baseline, 1)
    verdict = live.observe_many(biased(40, 1))[-1]
    assert (verdict.alarm.id, verdict.fault) == (2, "bias")


def test_an_excursion_ends_with_its_stretch():
    first = normal(500)
    first[-15:, 1] += 20
    (excursion,) = fit([first, normal(500, seed=2)]).baseline.excursions
    assert excursion[:3] == (485, 499, 15)


@pytest.mark.parametrize("code", [-9999, 1e29])
def test_an_error_code_in_an_excursion_does_not_blind_its_tag(code):
    rows = np.c_[normal(600), np.zeros(600)]
    rows[100:136, 1] = rows[300, 6] = code
    monitor = fit(rows)
    assert [excursion.tags[0] for excursion in monitor.baseline.excursions] == [1, 6]
    assert over(monitor, np.c_[normal(200, seed=1), np.zeros(200)]) < 0.05
    assert over(monitor, np.c_[biased(100, 1), np.zeros(100)]) == 1
    assert over(monitor, np.c_[normal(100, seed=1), np.ones(100)]) == 1


def test_an_error_code_that_lasts_long_enough_to_be_a_mode_is_warned_of():
    rows = normal(600)
    rows[100:200, 1] = 1e12
    assert "usual range is seen in: '1'" in " ".join(fit(rows).baseline.warnings)


def test_a_counter_may_have_been_reset():
    total = np.random.default_rng(0).uniform(1, 2, 900).cumsum()
    total[570:] -= total[569]
    rows = np.c_[normal(900), total]
    assert over(fit(rows[:600]), rows[600:]) < 0.05


def test_a_tag_that_lands_on_a_grid_by_chance_does_not_count_as_rounded():
    baseline, rows = normal(1000, 12), normal(300, 12, seed=1).round(1)
    baseline[:, 0], rows[:, 0] = baseline[:, 0].round(2), normal(300, 12, seed=1)[:, 0].round(2)
    monitor, warnings = fit(baseline), set()
    for row in rows[:, None]:
        monitor.observe_many(row)
        warnings.update(monitor.warnings if monitor.position()[0]["last"] > 20 else ())
    assert len(warnings) == 1
    assert "'0'" not in warnings.pop()
