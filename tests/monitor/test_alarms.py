import pickle
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from river import anomaly

from nearwise import ProcessMonitor
from nearwise.monitor import AnomalyDetector
from nearwise.monitor.stream.clock import StreamClock
from tests.monitor.rig import biased, fitted, normal

# Scores, as shares of the limit: under the deadband, inside it, barely over the limit, well over.
SHARES = {".": 0.5, "-": 0.95, "+": 1.6, "!": 2.6}


def states(pattern, **settings):
    """Feed one unsmoothed tag the values that score as the pattern says."""
    monitor, rows = fitted(1, smoothing=0, lags=0, **settings), normal(1000, 1)
    shares = np.array([[SHARES[mark]] for mark in pattern])
    verdicts = monitor.observe_many(
        rows.mean() + rows.std() * np.sqrt(shares * monitor.baseline.limit)
    )
    return "".join(str(verdict.alarm.id) if verdict.alarm else " " for verdict in verdicts)


@pytest.mark.parametrize(
    ("pattern", "expected", "settings"),
    [
        ("!!.!!-!!", "        ", {}),
        (".!!!..........!!!", "   1111111111   2", {}),
        ("!!!.........-..........", "  11111111111111111111 ", {}),
        ("!!!.........!..........", "  11111111111111111111 ", {}),
        ("+++++++++", "       11", {}),
        ("!--.!", "11  2", {"open_after": 1, "close_after": 2, "deadband": 0}),
    ],
)
def test_delays_and_the_deadband(pattern, expected, settings):
    assert states(pattern, **settings) == expected


def test_an_alarm_sums_up_its_rows():
    rows = np.vstack([normal(20, seed=2), biased(40, 1), normal(40, seed=3)])
    rows[45, 1] += 5
    verdicts = fitted().observe_many(rows)
    over = [verdict for verdict in verdicts if verdict.score > verdict.limit]
    alarm = verdicts[50].alarm
    assert (alarm.id, alarm.start, alarm.fault) == (1, 20, "unknown")
    assert alarm.end == max(verdict.time for verdict in verdicts if verdict.alarm) + 1 < 85
    assert alarm.peak == max(verdict.score for verdict in over)
    assert 45 <= alarm.peak_time <= 47
    assert alarm.tags[0][:2] == (1, rows[45, 1])
    assert [part.share for part in alarm.tags] == [1]
    assert (verdicts[-1].fault, verdicts[-1].tags) == (None, ())


def test_one_spike_does_not_take_the_blame_for_an_alarm():
    rows = biased(60, 1)
    rows[30, 4] = 1e6
    assert fitted().observe_many(rows)[-1].alarm.tags[0].tag == 1


@pytest.mark.parametrize(
    ("period", "pause", "closes"), [(None, 540, 0), (None, 600, 1), (99, 600, 0)]
)
def test_a_gap_of_ten_periods_closes_an_alarm_and_restarts_the_filters(period, pause, closes):
    monitor, row = fitted(period=period), normal(1, seed=2)
    alarm = monitor.observe_many(biased(20, 1), 60 * np.arange(20))[-1].alarm
    (verdict,) = monitor.observe_many(row, [1140 + pause])
    assert alarm.end == (1140 if closes else None)
    assert (verdict.score == fitted().observe_many(row)[0].score) == closes


def test_the_period_is_the_median_of_the_last_fifteen_intervals():
    pace, intervals = StreamClock(), np.random.default_rng(0).integers(1, 5, 500).tolist()
    pace.advance(0)
    for count, interval in enumerate(intervals, 1):
        pace.advance(pace.last + interval)
        assert pace.period == np.median(intervals[:count][-15:])


def test_rows_that_come_in_bursts_have_no_gaps():
    times = np.arange(60) // 20 + np.arange(60) * 1e-6
    assert fitted().observe_many(biased(60, 1), times)[-1].alarm.id == 1


def test_times_of_every_kind():
    monitor, noon = ProcessMonitor(), datetime(2026, 1, 1, 12, tzinfo=UTC)
    times = [noon, np.datetime64("2026-01-01T12:00:01"), pd.Timestamp("2026-01-01 13:00:02+01:00")]
    verdicts = [monitor.observe({"a": 1}, time) for time in [*times, None, "2026-01-01 12:00:04"]]
    assert [verdict.time - noon.timestamp() for verdict in verdicts] == [0, 1, 2, 3, 4]
    assert {verdict.state for verdict in verdicts} == {"no_baseline"}


def test_only_a_change_to_the_limit_closes_an_alarm():
    monitor = fitted()
    alarm = monitor.observe_many(biased(20, 1))[-1].alarm
    monitor.configure(close_after=5, memory=100)
    assert monitor.observe_many(biased(1, 1))[0].alarm is alarm
    monitor.configure(false_alarm_rate=0.1)
    assert (monitor.alarm, alarm.end) == (None, 20)
    assert monitor.baseline.limit == fitted(false_alarm_rate=0.1).baseline.limit


def test_severity_goes_on_rising_where_the_score_has_stopped():
    verdicts = [fitted().observe_many(biased(40, 1, by))[-1] for by in (0, 4, 8)]
    assert verdicts[0].severity == verdicts[0].score / verdicts[0].limit
    assert verdicts[1].score == pytest.approx(verdicts[2].score)
    assert verdicts[2].severity / verdicts[1].severity == pytest.approx(4, rel=0.1)
    assert verdicts[2].alarm.severity >= verdicts[2].severity


@pytest.mark.parametrize("treatments", [{}, {1: "difference"}])
def test_an_alarm_tells_the_worst_value_with_its_time_and_what_is_usual(treatments):
    rows = normal(60, seed=2)
    rows[20:40, 1] = np.r_[np.linspace(40, 0.56, 11), np.linspace(5, 45, 9)]
    monitor = fitted(treatments=treatments)
    part = monitor.observe_many(rows)[30].alarm.tags[0]
    assert (part.tag, part.value, part.time) == (1, 0.56, 30)
    assert part.usual == pytest.approx(np.quantile(normal(1000)[2:, 1], [0.5, 0.005, 0.995]))
    assert part.usual.low <= part.expected <= part.usual.high


def test_an_expected_value_is_one_that_the_plant_has_had():
    lowest, highest = normal(1000).min(axis=0), normal(1000).max(axis=0)
    parts = fitted().observe_many(biased(9, 1, by=-500))[-1].tags
    assert all(lowest[part.tag] <= part.expected <= highest[part.tag] for part in parts)


def test_a_river_detector_scores_without_moving_on():
    detector, twin = AnomalyDetector(baseline_rows=1000), fitted()
    for row in normal(1000):
        assert detector.score_one(dict(enumerate(row))) == 0
        detector.learn_one(dict(enumerate(row)))
    guard, rows = anomaly.ThresholdFilter(detector, 0.5), []
    for row in np.vstack([normal(30, seed=1), biased(30, 1)]):
        x = dict(enumerate(row))
        score, severity = guard.score_one(x), twin.observe(x).severity
        assert score == guard.score_one(x) == pytest.approx(severity / (1 + severity))
        rows.append(guard.classify(score))
        detector.learn_one(x)
    assert rows == [False] * 30 + [True] * 30
    assert detector.clone().baseline_rows == 1000


def test_verdicts_compare_by_all_their_fields_and_pickle_by_public_names():
    verdict = fitted().observe_many(biased(9, 1))[-1]
    assert verdict != verdict._replace(severity=0.5)
    assert verdict.tags[0] != verdict.tags[0]._replace(time=0)
    pickled = pickle.dumps(verdict)
    assert pickle.loads(pickled) == verdict
    assert b"nearwise.monitor" not in pickled
