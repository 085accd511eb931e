import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise.errors import InputError
from nearwise.monitor.baseline import marks
from tests.core.streams import reloaded
from tests.monitor.rig import biased, eventful, fitted, flagged, named, normal
from tests.monitor.test_baseline import over
from tests.monitor.test_scores import NORMAL, distance, smoothed, windows


def test_a_mark_quiets_its_own_load_and_hides_no_fault():
    monitor = fitted()
    monitor.add_episode(biased(80, 1, seed=5), "bias")
    baseline, mark = monitor.baseline, monitor.mark_normal(normal(60, seed=2) + 20)
    assert (monitor.baseline, monitor.marks, monitor.episodes) == (baseline, (mark,), {1: "bias"})
    assert over(monitor, normal(500, seed=3) + 20) < 0.02
    assert over(monitor, normal(100, seed=3) + 10) == 1
    for load in (0, 20):
        assert named(monitor, biased(100, 1) + load) == "bias"
        assert monitor.alarm.tags[0].expected == pytest.approx(50 + load, abs=4)
    with pytest.raises(InputError, match="mark of normal"):
        monitor.rename_episode(mark, "load")


@pytest.mark.parametrize("tag", [0, 1, 5])
def test_a_large_fault_is_explained_in_the_state_that_the_plant_is_in(tag):
    marked, plain = fitted(), fitted()
    marked.mark_normal(biased(40, 4))
    rows = np.vstack([normal(20, seed=2), biased(60, tag, 5)])
    with_mark, without = (each.observe_many(rows)[-1] for each in (marked, plain))
    assert with_mark.tags == without.tags
    assert with_mark.severity == pytest.approx(without.severity, rel=1e-3)
    rows[:, 4] += 2
    leading = marked.observe_many(rows)[-1].tags[0]
    assert leading.tag == tag
    assert leading.usual.value == pytest.approx(np.median(biased(40, 4)[:, tag]))


def test_stepping_into_a_marked_state_and_out_of_it_raises_no_alarm():
    monitor, rows = fitted(), normal(200, seed=2)
    rows[50:110, 4] += 20
    monitor.mark_normal(rows[50:110])
    assert not any(verdict.alarm for verdict in monitor.observe_many(rows))


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("load", [0, 9, 16])
def test_the_distance_is_the_least_from_the_baseline_and_from_the_mark(holes, load):
    marked, rows = np.full((100, 6), 59.0), normal(20, seed=3) + load
    rows[np.random.default_rng(0).random(rows.shape) < holes] = np.nan
    monitor = fitted()
    monitor.mark_normal(marked)
    training = windows(NORMAL)
    moved = training - training.mean(axis=0) + windows(marked)[0]
    least = [min(distance(each, training), distance(each, moved)) for each in windows(rows)]
    scores = [verdict.score for verdict in monitor.observe_many(rows)]
    assert scores[2:] == pytest.approx(smoothed(least, scores[1], 2 * monitor.baseline.limit))


def test_removing_a_mark_equals_never_having_made_it():
    undone, never = fitted(), fitted()
    mark = undone.mark_normal(biased(60, 1))
    for monitor in (undone, never):
        monitor.mark_normal(biased(60, 4))
    undone.remove_episode(mark)
    assert undone.observe_many(*eventful()) == never.observe_many(*eventful())


def test_marks_outlast_a_save_and_a_new_baseline():
    early, late = ProcessMonitor(), fitted()
    for monitor in (early, late):
        monitor.mark_normal(biased(60, 1))
    early.fit_baseline(normal(1000))
    assert reloaded(early).observe_many(*eventful()) == late.observe_many(*eventful())
    assert over(early, biased(200, 1, seed=7)) < 0.03


def test_a_mark_over_two_loads_does_not_quiet_what_lies_between():
    monitor = fitted()
    monitor.mark_normal([normal(200, seed=2) + 20, normal(200, seed=3) + 60])
    assert [over(monitor, normal(200, seed=4) + by) > 0.5 for by in (20, 40, 60)] == [0, 1, 0]


def test_many_marks_are_merged_into_a_bounded_number(monkeypatch):
    monkeypatch.setattr(marks, "MOST_REGIONS", 3)
    monitor, sizes, loads = fitted(), [], (20, 23, 60, 63, 100, 103)
    for load in loads:
        monitor.mark_normal(normal(30, seed=load) + load)
        sizes.append(monitor.nbytes)
    assert sizes[-1] - sizes[-2] < 2 * normal(30).nbytes < sizes[1] - sizes[0]
    assert max(over(monitor, normal(200, seed=4) + load) for load in loads) < 0.05
    assert over(monitor, normal(200, seed=4) + 40) == 1


def test_a_standby_pump_can_be_marked_as_normal():
    monitor = ProcessMonitor()
    monitor.fit_baseline(np.c_[normal(1000), np.zeros(1000)])
    started = np.c_[normal(300, seed=1), np.random.default_rng(0).normal(110, 2, 300)]
    monitor.mark_normal(started[:60])
    assert over(monitor, started[60:]) < 0.05


def test_a_monitor_that_stays_in_alarm_names_the_cause_until_it_is_marked():
    monitor = fitted()
    monitor.observe_many(np.vstack([normal(300, seed=2), biased(250, 3)]))
    assert monitor.warnings == ()
    monitor.observe_many(biased(200, 3))
    (warning,) = reloaded(monitor).warnings
    assert "in alarm for 60% of its recent rows, mostly because of '3'" in warning
    monitor.mark_normal(biased(200, 3))
    assert flagged(monitor.observe_many(biased(300, 3, seed=3))[10:]) < 0.03
    assert (monitor.warnings, monitor.alarm) == ((), None)


def test_a_mark_of_three_rows_quiets_them():
    monitor, rows = fitted(), normal(60, seed=2)
    rows[30:33, 4] += [30, 10, 20]
    monitor.mark_normal(rows[30:33])
    assert not any(verdict.alarm for verdict in monitor.observe_many(rows))


@pytest.mark.parametrize("blip", [[4], [4, 4, 4], [30, -10, 20], [2, 5, 9, 5, 2]])
def test_a_mark_of_a_whole_short_alarm_quiets_it_and_no_other_tag(blip):
    monitor, rows = fitted(), normal(80, seed=2)
    rows[30 : 30 + len(blip), 4] += blip
    alarm = monitor.copy().observe_many(rows)[35].alarm
    monitor.mark_normal(rows[int(alarm.start) : int(alarm.end) + 1])
    assert not any(verdict.alarm for verdict in monitor.observe_many(rows))
    assert over(monitor, biased(100, 1, by=0.8)) == 1


@pytest.mark.parametrize("start", [[], [20, 60, 95], [300, 180, 130]])
def test_a_mark_of_a_standby_pumps_run_quiets_its_start_and_its_stop(start):
    def run(seed):
        current = np.r_[np.zeros(30), start, np.random.default_rng(seed).normal(110, 2, 60)]
        current = np.r_[current, np.zeros(30)]
        return np.c_[normal(len(current), seed=seed), current]

    monitor = ProcessMonitor()
    monitor.fit_baseline(np.c_[normal(1000), np.zeros(1000)])
    alarm = monitor.copy().observe_many(run(1))[40].alarm
    monitor.mark_normal(run(1)[int(alarm.start) : int(alarm.end) + 1])
    assert not any(verdict.alarm for verdict in monitor.observe_many(np.vstack([run(1), run(2)])))


def test_sensitivity_and_a_warning_tell_of_a_tag_that_a_mark_has_blinded():
    monitor = fitted()
    before = monitor.baseline
    monitor.mark_normal(biased(60, 1, by=6))
    after = monitor.baseline
    assert over(monitor, biased(200, 1, by=6, seed=2)) < 0.05
    assert over(monitor, biased(200, 1, by=1.05 * after.sensitivity[1], seed=2)) > 0.9
    assert after.sensitivity[1] > 6 > before.sensitivity[1]
    assert after.sensitivity_alone[3] < 1.6 * before.sensitivity_alone[3]
    assert (before.warnings, after.warnings[0][-8:]) == ((), "in: '1'.")
