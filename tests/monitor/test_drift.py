"""Sudden alarms and drifts, their notices, and accepting a drift."""

import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise.monitor.stream.causes import Causes
from nearwise.monitor.stream.detector import Detector
from tests.core.streams import reloaded
from tests.monitor.rig import biased, fitted, normal
from tests.monitor.test_baseline import FAN, fit
from tests.monitor.test_scores import NORMAL


def creeping(rows=3000, by=0.8, seed=2):
    values = normal(rows, seed=seed)
    values[:, 1] += np.linspace(0, by, rows)
    return values


def notices(verdicts):
    return [(row, verdict.notice) for row, verdict in enumerate(verdicts) if verdict.notice]


@pytest.fixture(scope="module")
def in_drift():
    monitor = fitted(false_alarm_rate=1e-4)
    return monitor, monitor.observe_many(creeping())


@pytest.fixture
def drifted(in_drift):
    return in_drift[0].copy()


def test_a_creep_is_a_drift_that_is_announced_once_and_again_if_it_gets_much_worse(in_drift):
    monitor, verdicts = in_drift
    assert [notice for _, notice in notices(verdicts)] == ["drift"]
    assert {verdict.state for verdict in verdicts} == {"normal", "drift"}
    assert (monitor.alarm.kind, monitor.alarm.notices, monitor.alarm.tags[0].tag) == ("drift", 1, 1)
    further = monitor.copy().observe_many(creeping(seed=3) + 0.8 * np.eye(6)[1])
    assert [notice for _, notice in notices(further)] == ["worse"]


def test_an_offset_is_a_slow_average_of_the_rows_less_the_centre():
    monitor, rows = fitted(false_alarm_rate=1e-6), normal(40, seed=2)
    monitor.observe_many(rows)
    weights = 0.01 * 0.99 ** np.arange(40)[::-1]
    averages = weights @ (rows - NORMAL[2:].mean(axis=0))
    assert list(monitor.offsets.values()) == pytest.approx(averages)


def test_a_step_never_fades_into_a_drift():
    verdicts = fitted().observe_many(biased(3000, 1, by=0.6))
    assert {verdict.state for verdict in verdicts[10:]} == {"alarm"}
    assert [notice for _, notice in notices(verdicts)] == ["alarm"]


def test_a_step_on_a_drift_is_told_blamed_and_named_apart_from_it(drifted):
    drifted.add_episode(biased(80, 4, by=1, seed=5), "leak")
    drift, rows = drifted.alarm, biased(100, 1, by=0.8)
    rows[20:60, 4] += 1
    verdicts = drifted.observe_many(rows)
    during, after = verdicts[59], verdicts[-1]
    assert (during.state, during.alarm.kind, during.drift) == ("alarm", "sudden", drift)
    assert ([part.tag for part in during.alarm.tags], during.fault) == ([4], "leak")
    assert (after.state, after.alarm, during.alarm.reason) == ("drift", drift, "recovered")
    assert [notice for _, notice in notices(verdicts)] == ["alarm"]


@pytest.mark.parametrize(("tag", "by"), [(1, 3), (4, 1.2)], ids=["much worse", "a new cause"])
def test_an_open_alarm_is_announced_again(tag, by):
    rows = biased(800, 1, by=1)
    rows[600:, tag] += by
    verdicts = fitted().observe_many(rows)
    _, (row, notice) = notices(verdicts)
    alarm = verdicts[-1].alarm
    assert (notice, alarm.id, alarm.notices, alarm.noticed) == ("worse", 1, 2, row)
    assert 600 <= row < 610
    assert tag in [part.tag for part in verdicts[row].tags]


@pytest.mark.parametrize("tag", [1, 4])
@pytest.mark.parametrize("start", [5, 10, 18])
@pytest.mark.parametrize(("by", "latest"), [(3.5, 25), (30, 0)], ids=["worse", "far worse"])
def test_an_alarm_that_worsens_just_after_its_notice_is_announced_again(tag, start, by, latest):
    rows = biased(200, 1, by=1)
    rows[start:, tag] += by
    _, (row, notice) = notices(fitted().observe_many(rows))
    assert notice == "worse"
    assert start <= row <= max(start, latest)


@pytest.mark.parametrize("settings", [{}, {"open_after": 1}, {"smoothing": 0.95}])
def test_a_large_step_is_announced_once_though_its_severity_takes_rows_to_rise(settings):
    rows = np.vstack([normal(30, seed=2), biased(200, 1, by=30)])
    verdicts = fitted(false_alarm_rate=1e-4, **settings).observe_many(rows)
    assert [notice for _, notice in notices(verdicts)] == ["alarm"]


@pytest.fixture
def spiky():
    monitor, rows = fitted(false_alarm_rate=1e-6), normal(600, seed=2)
    rows[50::100, 1] += 3
    assert [row // 100 for row, _ in notices(monitor.observe_many(rows))] == [0, 1, 2]
    return reloaded(monitor)


def test_a_tag_that_keeps_spiking_is_reported_and_announced_only_now_and_then(spiky):
    rows = normal(1500, seed=3)
    rows[50::100, 1] += 3
    assert len(notices(spiky.observe_many(rows))) == 1
    assert "Spiking" in spiky.warnings[0]


@pytest.mark.parametrize(
    ("tag", "by", "stop"), [(1, 3, 40), (1, 9, 11), (4, 3, 11)], ids=["lasts", "worse", "other"]
)
def test_spikes_hide_nothing_unlike_them(spiky, tag, by, stop):
    rows = normal(40, seed=3)
    rows[10:stop, tag] += by
    assert spiky.observe_many(rows)[20].alarm.start == 610


def test_a_drift_outlasts_a_gap_and_a_stop():
    monitor = fit(np.c_[normal(1000), np.ones(1000)], running=FAN, false_alarm_rate=1e-4)
    drift = monitor.observe_many(np.c_[creeping(), np.ones(3000)])[-1].alarm
    rows = np.c_[biased(60, 1, by=0.8), np.arange(60) >= 20]
    verdicts = monitor.observe_many(rows, 9000 + np.arange(60))
    assert [verdict.state for verdict in verdicts] == ["off"] * 20 + ["drift"] * 40
    assert all(verdict.alarm is drift and not verdict.notice for verdict in verdicts)


def test_a_drift_closes_long_after_the_repair_which_is_no_alarm(drifted):
    verdicts = drifted.observe_many(normal(200, seed=3))
    assert (verdicts[90].state, verdicts[-1].state, notices(verdicts)) == ("drift", "normal", [])


def test_an_accepted_drift_is_the_new_normal_until_it_is_removed(drifted):
    drift, offsets = drifted.alarm, drifted.offsets
    id = drifted.accept_drift()
    assert (drift.reason, drifted.alarm, drifted.accepted[id].offsets) == (
        "accepted",
        None,
        offsets,
    )
    rows = biased(300, 1, by=0.8)
    verdicts = reloaded(drifted).observe_many(rows)
    assert verdicts == drifted.observe_many(rows)
    assert {verdict.state for verdict in verdicts} == {"normal"}
    assert np.abs(drifted.deviations(rows).mean(axis=0) - rows.mean(axis=0) + 50)[1] > 0.6
    drifted.restart()
    assert drifted.observe_many(rows)[-1].state == "normal"
    drifted.remove_episode(id)
    assert {verdict.state for verdict in drifted.observe_many(rows)} == {"normal", "drift"}


def test_a_drift_accepted_since_a_time_is_judged_alike_in_a_replay(drifted, in_drift):
    drifted.accept_drift(since=2999)
    rows = biased(50, 1, by=0.8)
    live = drifted.observe_many(rows)
    drifted.restart()
    again = drifted.observe_many(np.vstack([creeping(), rows]))
    assert [v.score for v in again] == pytest.approx([v.score for v in in_drift[1] + live])
    assert (again[2999].alarm.end, again[2999].alarm.reason) == (2999, "accepted")


def test_an_accepted_drift_lapses_with_the_baselines_rows(drifted):
    id = drifted.accept_drift()
    drifted.configure(lags=1)
    assert list(drifted.accepted) == [id]
    drifted.fit_baseline(normal(500, seed=4))
    assert drifted.accepted == {}
    assert drifted.observe_many(normal(50, seed=5))[-1].state == "normal"


def test_a_restart_can_take_up_a_drift_that_is_under_way(drifted):
    drifted.restart(drifted.offsets)
    assert [notice for _, notice in notices(drifted.observe_many(biased(50, 1, 0.8)))] == ["drift"]


@pytest.mark.parametrize("cut", [10, 21, 45, 70])
def test_saving_during_a_drift_and_an_alarm_changes_no_later_verdict(drifted, cut):
    rows = biased(100, 1, by=0.8)
    rows[20:60, 4] += 1
    drifted.observe_many(rows[:cut])
    assert reloaded(drifted).observe_many(rows[cut:]) == drifted.observe_many(rows[cut:])


@pytest.mark.parametrize("before", [None, biased(100, 1, 0.8, seed=7)], ids=["whole", "before"])
def test_a_mark_of_a_blip_does_not_take_in_the_drift_beneath_it(drifted, before):
    rows = biased(60, 1, by=0.8)
    rows[20:23, 4] += 3
    alarm = drifted.copy().observe_many(rows)[25].alarm
    drifted.mark_normal(rows[20 : int(alarm.end) - 2999], before=before)
    assert "alarm" not in {verdict.state for verdict in drifted.observe_many(rows)}
    assert drifted.baseline.sensitivity_alone[1] < 0.6


def test_a_year_of_seasons_leaves_the_relations_between_tags_tight():
    def year(seed, hot=0):
        rng, hours = np.random.default_rng(seed), np.arange(0, 8760, 6)
        air = 15 - 10 * np.cos(2 * np.pi * hours / 8760) + rng.normal(size=len(hours))
        return np.c_[air, air + 40 + hot + rng.normal(0, 0.5, len(hours))]

    monitor = ProcessMonitor()
    assert monitor.fit_baseline(year(0), 3600 * np.arange(0, 8760, 6)).drifting == ()
    assert np.mean([v.state == "normal" for v in monitor.observe_many(year(1))]) > 0.98
    assert {v.state for v in monitor.observe_many(year(2, hot=5))[10:]} == {"alarm"}


def test_a_running_tag_that_dies_while_the_unit_is_off_is_reported_until_it_looks_normal():
    monitor = fit(np.c_[normal(1000), np.ones(1000)], running=FAN)
    stopped = np.c_[np.zeros((50, 6)), np.r_[0, np.full(49, np.nan)]]
    verdicts = monitor.observe_many(stopped + np.random.default_rng(0).normal(0, 0.01, (50, 7)))
    assert (verdicts[20].state, verdicts[-1].state, verdicts[-1].missing) == (
        "off",
        "no_data",
        (6,),
    )
    started = np.c_[np.vstack([normal(20, seed=2), biased(20, 1)]), np.full(40, np.nan)]
    verdicts = monitor.observe_many(started)
    assert (verdicts[19].state, verdicts[-1].state) == ("normal", "alarm")


@pytest.mark.parametrize("gap", [30, 400])
@pytest.mark.parametrize("first", [3, 30])
def test_a_smaller_fault_on_another_tag_is_announced_and_listed(first, gap):
    monitor, rows = fitted(false_alarm_rate=1e-4), biased(gap + 300, 1, by=first)
    rows[gap:, 4] += 1.2
    monitor.observe_many(rows[: gap + 1])
    verdicts = reloaded(monitor).observe_many(rows[gap + 1 :])
    assert verdicts == monitor.observe_many(rows[gap + 1 :])
    [(row, notice)] = notices(verdicts)
    assert (notice, verdicts[row].tags[0].tag) == ("worse", 4)
    assert row < 10
    assert verdicts[row].tags[0].expected == pytest.approx(rows[gap + 1 + row, 4] - 1.2, abs=0.5)
    assert [part.tag for part in reloaded(monitor).alarm.tags] == [1, 4]


def test_a_new_causes_part_is_what_freeing_it_gains_once_the_told_tags_are_free():
    monitor = fitted(lags=0)
    detector, causes = Detector(monitor.baseline.model, monitor.parameters), Causes(6)
    row = normal(1, seed=2)[0] + [0, 3, -4, 0, 1.5, 0]
    detector.step(row)
    causes.told[[1, 2]] = 1

    def distance(*kept):
        centered = (row - NORMAL.mean(axis=0))[list(kept)]
        return centered @ np.linalg.solve(np.cov(NORMAL[:, kept].T), centered)

    gain = (distance(0, 3, 4, 5) - distance(0, 3, 5)) / detector.limit
    assert causes.untold(detector, is_settling=False) == (4, pytest.approx(gain, rel=0.01))


def test_a_fault_that_is_noisy_but_steady_is_not_announced_again_and_again():
    rows = biased(8000, 1, by=2)
    rows[:, 1] += np.random.default_rng(0).normal(0, 0.7, len(rows))
    assert len(notices(fitted(false_alarm_rate=1e-4).observe_many(rows))) <= 3


def test_a_step_back_to_where_a_repaired_drift_was_is_an_alarm(drifted):
    drifted.observe_many(normal(40, seed=4))
    verdicts = drifted.observe_many(biased(300, 1, by=0.7))
    assert {verdict.state for verdict in verdicts[20:]} == {"alarm"}


def test_an_alarm_whose_tag_is_lost_has_not_recovered():
    monitor, rows = fitted(false_alarm_rate=1e-4), biased(300, 1)
    rows[40:60, 1] = rows[100:200, 1] = np.nan
    verdicts = monitor.observe_many(rows)
    assert [row // 100 for row, _ in notices(verdicts)] == [0, 2]
    assert verdicts[99].alarm.reason == "missing"
    assert 129 <= verdicts[99].alarm.end < 145
