"""Which tags are blamed, and what is expected of each."""

import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise_service.demo import plant, tank
from tests.monitor.rig import biased, fitted, normal
from tests.monitor.test_baseline import fit


def pump(rows, load, seed, followers=3):
    """Some tags follow the load, and four hold only noise."""
    rng = np.random.default_rng(seed)
    flow = load + rng.normal(0, 2, (rows, 1))
    return np.c_[flow + rng.normal(0, 0.2, (rows, followers)), rng.normal(size=(rows, 4))]


@pytest.mark.parametrize("followers", [3, 12, 40])
def test_tags_that_move_together_are_blamed_and_noise_is_not(followers):
    monitor = fit(pump(3000, 50, 0, followers))
    parts = monitor.observe_many(pump(100, 80, 1, followers))[-1].alarm.tags
    assert len(parts) == min(followers, 5)
    assert all(part.tag < followers and part.expected < 60 for part in parts)


def test_a_stop_is_blamed_on_the_tags_that_fell_and_not_on_the_few_that_stayed():
    rows = pump(20, 50, 1, followers=6)
    rows[:, :4] = 0
    parts = fit(pump(3000, 50, 0, followers=6)).observe_many(rows)[-1].alarm.tags
    assert {part.tag for part in parts} == {0, 1, 2, 3}


@pytest.mark.parametrize("start", [1_798_783_500, 1_798_794_900, 1_798_834_200])
def test_the_blame_stays_with_a_fault_at_rows_that_fewer_healthy_tags_would_explain(start):
    """While the feed is cool, a fouled cooler looks like two thermometers that read low."""
    monitor = ProcessMonitor(false_alarm_rate=0.001)
    monitor.fit_baseline([tank.simulate(step) for step in range(start - 1200, start)])
    rows = [plant.simulate(step) for step in range(start + 300, start + 300 + plant.FOULING.stop)]
    parts = monitor.observe_many(rows)[-1].alarm.tags
    shares = {list(tank.SENSORS)[part.tag]: part.share for part in parts}
    assert shares["coolant_flow"] + shares["coolant_valve"] > 0.7


def test_a_fault_whose_tags_fall_together_is_named():
    monitor = fit(pump(3000, 50, 0, followers=12))
    monitor.add_episode(pump(60, 30, 1, followers=12), "trip")
    assert monitor.observe_many(pump(40, 28, 2, followers=12))[-1].alarm.fault == "trip"
    assert monitor.observe_many(pump(90, 50, 3, 12) + 9 * np.eye(16)[14])[-1].fault == "unknown"


def test_a_members_share_is_the_rise_in_distance_were_it_left_uncorrected():
    baseline, row = normal(1000, 12), normal(1, 12, seed=1)
    row[0, [2, 7, 9]] += [2, -2.2, 1.9]
    parts = fit(baseline, lags=0, smoothing=0).observe_many(row)[0].tags

    def distance(without):
        kept = [tag for tag in range(12) if tag not in without]
        offset = (row[0] - baseline.mean(axis=0))[kept]
        return offset @ np.linalg.solve(np.cov(baseline[:, kept].T), offset)

    blamed = [part.tag for part in parts]
    rises = np.array([distance({*blamed} - {tag}) - distance(blamed) for tag in blamed])
    assert sorted(blamed) == [2, 7, 9]
    assert [part.share for part in parts] == pytest.approx(rises / rises.sum(), rel=0.01)


def test_the_worst_reading_is_never_a_healthy_one():
    rows = normal(60, seed=2)
    rows[20:40:2, 1] += np.resize([3, -3.5, 2.5], 10)
    (part,) = fitted().observe_many(rows)[40].alarm.tags
    assert part.value - part.expected == pytest.approx(-3.5, abs=0.4)
    assert part.value == rows[int(part.time), 1]


def test_a_faulty_tag_does_not_spoil_what_is_expected_of_the_others():
    healthy, faulty, monitor = normal(50, seed=1), biased(50, 1, by=5), fitted()
    faulty[7, 3] = faulty[9, :5] = np.nan
    expected = monitor.expected(faulty)
    assert np.isnan(expected[9]).all()
    assert np.abs(np.delete(expected - healthy, 9, axis=0)).max() < 0.5
    assert monitor.expected(faulty[::-1]) == pytest.approx(expected[::-1], nan_ok=True)


def test_an_expected_value_is_the_regression_on_the_other_tags():
    baseline, rows = normal(1000), normal(20, seed=1)
    weights = np.linalg.lstsq(np.c_[baseline[2:, 1:], np.ones(998)], baseline[2:, 0])[0]
    expected = fitted(false_alarm_rate=1e-6).expected(rows)[:, 0]
    assert expected == pytest.approx(np.c_[rows[:, 1:], np.ones(20)] @ weights, abs=1e-3)
