"""Baselines and sensors as real plants have them."""

import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise.errors import InputError
from tests.core.streams import saved
from tests.monitor.rig import biased, fitted, flagged, normal


def fit(rows, **settings):
    monitor = ProcessMonitor(**settings)
    monitor.fit_baseline(rows)
    return monitor


@pytest.mark.parametrize(("tags", "needed"), [(1, 50), (6, 50), (52, 134), (500, 1030)])
def test_a_short_baseline_is_refused_with_the_rows_that_are_enough(tags, needed):
    for rows in (0, 1, needed - 1):
        with pytest.raises(InputError, match=f"has {rows} rows, and needs at least {needed} "):
            fit(normal(needed, tags)[:rows])
    baseline = fit(normal(needed, tags)).baseline
    assert np.isfinite(baseline.limit)
    assert "uses 0 of 2 lags" in " ".join(baseline.warnings)


@pytest.mark.parametrize("rows", [[], np.ones((100, 3)), np.full((100, 3), np.nan), normal(9)])
def test_a_useless_baseline_is_refused_and_the_old_one_stays(rows):
    monitor = fitted()
    before = saved(monitor)
    with pytest.raises(InputError, match="baseline"):
        monitor.fit_baseline(rows)
    assert saved(monitor) == before


def test_a_constant_tag_changes_no_score_until_it_moves_and_is_then_blamed():
    monitor = fit(np.column_stack([normal(1000), np.full(1000, 0.1)]))
    assert monitor.baseline.constant == (6,)
    assert "Constant in the baseline, so a move alarms: '6'." in monitor.baseline.warnings
    rows = normal(50, seed=1)
    expected = [verdict.score for verdict in fitted().observe_many(rows)]
    for still in (0.1, np.nan):
        monitor.restart()
        verdicts = monitor.observe_many(np.column_stack([rows, np.full(50, still)]))
        assert [verdict.score for verdict in verdicts] == pytest.approx(expected)
        assert {(verdict.missing, verdict.frozen) for verdict in verdicts} == {((), ())}
    verdict = monitor.observe_many(np.column_stack([rows, np.full(50, 7)]))[-1]
    assert verdict.state == "alarm"
    assert verdict.tags[0][:3] == (6, 7, 0.1)


def test_a_tag_too_small_to_square_counts_as_constant():
    assert fit(normal(100) * [1, 1, 1, 1, 1, 1e-200]).baseline.constant == (5,)


def test_stretches_may_be_lists_of_dicts():
    stretches = [normal(100), normal(100, seed=1)]
    as_dicts = [[dict(enumerate(row)) for row in stretch] for stretch in stretches]
    assert fit(as_dicts).baseline == fit(stretches).baseline


def test_a_tag_outside_the_baseline_is_passed_over():
    row = dict(enumerate(normal(1)[0]))
    assert fitted().observe(row | {"new": 1e9}) == fitted().observe(row)


@pytest.mark.parametrize(
    "extra",
    [lambda rows: rows[:, 0], lambda rows: np.arange(len(rows)) // 10 == 50],
    ids=["a copy", "a switch that moved once"],
)
def test_a_degenerate_tag_neither_blinds_the_monitor_nor_sets_it_off(extra):
    def widened(rows):
        return np.column_stack([rows, extra(rows)])

    monitor = fit(widened(normal(1000)))
    assert flagged(monitor.observe_many(widened(normal(400, seed=1)))) < 0.05
    assert flagged(monitor.observe_many(widened(biased(100, 1)))) > 0.9


def test_a_drifting_tag_is_found_and_scored_as_told():
    wander = np.cumsum(0.05 + np.random.default_rng(0).normal(0, 0.1, 2000))
    rows = np.column_stack([normal(2000), wander])
    monitor = fit(rows[:1000])
    assert monitor.baseline.drifting == (6,)
    assert monitor.baseline.warnings[0].startswith("Drifting")
    assert flagged(monitor.observe_many(rows[1000:])) < 0.03
    (jump,) = monitor.observe_many(rows[-1:] + 5 * np.eye(7)[6])
    assert jump.tags[0].tag == 6
    assert jump.tags[0].expected == pytest.approx(wander[-1], abs=0.2)

    assert flagged(fit(rows[:1000], treatments={6: "level"}).observe_many(rows[1500:])) > 0.5
    assert fit(rows[:1000], treatments={6: "ignore"}).baseline.ignored == (6,)
    assert "absent from the baseline: 'typo'" in str(fitted(treatments={"typo": "level"}).baseline)


def test_holes_and_error_codes_in_the_baseline_leave_it_about_the_same():
    rows = normal(1000)
    rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
    rows[500, 2] = 1e29
    monitor = fit(np.column_stack([rows, np.where(np.arange(1000) < 100, rows[:, 0], np.nan)]))
    assert monitor.baseline.ignored == (6,)
    assert "taken as missing in: '2'." in " ".join(monitor.baseline.warnings)
    assert monitor.baseline.limit == pytest.approx(fitted().baseline.limit, rel=0.15)
    assert flagged(monitor.observe_many(normal(1000, seed=1))) < 0.04


def test_stretches_come_as_a_list_or_are_cut_at_gaps():
    rows, times = normal(600), np.arange(600.0) + 1000 * (np.arange(600) >= 250)
    cut = ProcessMonitor().fit_baseline(rows, times)
    assert cut.limit == fit([rows[:250], rows[250:]]).baseline.limit != fit(rows).baseline.limit


def test_a_dead_sensor_raises_no_alarm_and_hides_no_other_fault():
    monitor = fitted()
    monitor.add_episode(biased(100, 1, seed=2), "bias")
    rows = np.vstack([normal(500, seed=3), biased(60, 1)])
    rows[:, 5] = np.nan
    verdicts = monitor.observe_many(rows)
    assert flagged(verdicts[:500]) < 0.02
    assert (verdicts[-1].state, verdicts[-1].fault, verdicts[-1].missing) == ("alarm", "bias", (5,))


def test_without_most_tags_there_is_no_score_and_an_alarm_stays_open():
    monitor = fitted()
    monitor.observe_many(biased(20, 1))
    verdict = monitor.observe({0: 50, 1: 50, 2: None, 3: float("nan")})
    assert (verdict.state, verdict.score, verdict.missing) == ("no_data", None, (2, 3, 4, 5))
    assert verdict.alarm is monitor.alarm is not None


def test_a_frozen_sensor_is_reported_and_counts_as_missing_until_it_moves():
    rows = normal(200, seed=1)
    rows[50:150, 3] = rows[50, 3]
    verdicts = fitted().observe_many(rows)
    assert [row for row, verdict in enumerate(verdicts) if verdict.frozen] == list(range(79, 150))
    assert {(v.state, v.frozen, v.missing) for v in verdicts[120:150]} == {("normal", (3,), (3,))}
    assert verdicts[79].alarm.reason == "missing"


def test_a_sensor_stuck_outside_its_range_keeps_its_alarm():
    rows = normal(100, seed=1)
    rows[:, 3] = 0
    verdict = fitted().observe_many(rows)[-1]
    assert (verdict.state, verdict.frozen, verdict.missing) == ("alarm", (3,), ())


def test_a_feed_that_repeats_its_last_row_has_no_data():
    assert fitted().observe_many(np.tile(normal(1), (40, 1)))[-1].state == "no_data"


def test_a_sensor_that_is_slow_in_the_baseline_is_not_frozen():
    rows = normal(1500)
    rows[:, 0] = np.repeat(rows[::50, 0], 50)
    assert not any(verdict.frozen for verdict in fit(rows[:1000]).observe_many(rows[1000:]))


@pytest.mark.parametrize("code", [1e29, -1e150])
def test_one_absurd_value_is_soon_forgotten(code):
    rows = normal(40, seed=1)
    rows[5, 0] = code
    verdicts = fitted().observe_many(rows)
    assert np.isfinite([verdict.score for verdict in verdicts]).all()
    assert verdicts[-1].state == "normal"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.observe({0: "Bad"}), "Feature 0 is 'Bad'"),
        (lambda m: m.observe({0: np.inf}), "finite"),
        (lambda m: m.observe([1, 2]), "dict"),
        (lambda m: m.observe({}, time=5), "not after"),
        (lambda m: m.observe({}, time="noon"), "A time must be"),
        (lambda m: m.observe({}, time=10**400), "A time must be"),
        (lambda m: m.observe_many(normal(3), [100, 102, 101]), "row 2"),
        (lambda m: m.observe_many(normal(3), [100]), "3 rows but 1 times"),
        (lambda m: m.observe_many(normal(3), 100), "times"),
        (lambda m: m.add_episode(normal(9), "unknown"), "name of its own"),
        (lambda m: m.add_episode(normal(9)[:0], "leak"), "at least one row"),
        (lambda m: m.add_episode([{"other": 1}], "leak"), "lack most"),
        (lambda m: m.similar(normal(9), k=0), "`k` must be"),
        (lambda m: m.similar([{"other": 1}]), "No row to compare"),
        (lambda m: m.configure(lags=-1), "`lags` must be a whole number from 0"),
        (lambda m: m.configure(false_alarm_rate=float("nan")), "false_alarm_rate"),
        (lambda m: m.configure(speed=1), "'speed' is not one of"),
        (lambda m: m.configure(treatments={0: "drop"}), "'level', 'difference' or 'ignore'"),
        (lambda m: m.configure(treatments=dict.fromkeys(range(6), "ignore")), "No tag"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    monitor = fitted(rows=200)
    monitor.observe_many(biased(20, 1))
    before = saved(monitor)
    with pytest.raises(InputError, match=message):
        call(monitor)
    assert saved(monitor) == before


@pytest.mark.parametrize("flow", [3.7, 91.3, 1234.5])
def test_a_stopped_pump_is_expected_at_exactly_zero(flow):
    pump = np.repeat([0, 1, 0, 1, 0], 200)[:, None]
    monitor = ProcessMonitor()
    monitor.fit_baseline(np.hstack([normal(1000) + 20 * pump, flow * pump]))
    rows = np.hstack([normal(20, seed=2), np.full((20, 1), flow / 10)])
    leading = monitor.observe_many(rows)[-1].tags[0]
    assert (leading.tag, leading.expected) == (6, 0)
