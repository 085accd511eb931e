"""The mathematics, each against a plain computation that shares no code with it."""

import numpy as np
import pandas as pd
import pytest

from nearwise import ProcessMonitor
from tests.monitor.rig import biased, fitted, flagged, normal

RIDGE = 1e-5
NORMAL = normal(1000)


def windows(rows):
    z = (rows - NORMAL.mean(axis=0)) / NORMAL.std(axis=0)
    return np.array([np.concatenate([z[t], z[t - 1], z[t - 2]]) for t in range(2, len(z))])


def distance(window, training):
    """Under a covariance that never had the columns which the window lacks."""
    kept = ~np.isnan(window)
    covariance = np.cov(training[:, kept].T, bias=True) + RIDGE * np.eye(kept.sum())
    offset = (window - training.mean(axis=0))[kept]
    return offset @ np.linalg.solve(covariance, offset)


def smoothed(distances, start, cap):
    scores = [start]
    for each in distances:
        scores.append(0.7 * scores[-1] + 0.3 * min(each, cap))
    return scores[1:]


@pytest.mark.parametrize("holes", [0, 0.1])
def test_the_score_is_the_smoothed_capped_distance_of_a_row_with_its_lags(holes):
    rows = np.vstack([normal(60, seed=1), biased(20, 2)])
    rows[np.random.default_rng(0).random(rows.shape) < holes] = np.nan
    monitor = fitted()
    scores = [verdict.score for verdict in monitor.observe_many(rows)]
    training, cap = windows(NORMAL), 2 * monitor.baseline.limit
    distances = [distance(window, training) for window in windows(rows)]
    assert max(distances) > cap
    assert scores[2:] == pytest.approx(smoothed(distances, scores[1], cap), rel=1e-7)


def test_the_limit_is_a_quantile_of_scores_held_out_in_blocks():
    limit, training, distances = fitted().baseline.limit, windows(NORMAL), []
    for block in np.array_split(np.arange(len(training)), 10):
        others = [t for t in range(len(training)) if not block[0] - 10 <= t <= block[-1] + 10]
        distances += [distance(window, training[others]) for window in training[block]]
    scores = smoothed(distances, np.median(distances), 2 * limit)
    assert limit == pytest.approx(np.quantile(scores, 0.99), rel=1e-6)


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_new_normal_rows_pass_the_limit_at_about_the_chosen_rate(rate):
    monitor = fitted(rows=5000, false_alarm_rate=rate)
    assert rate / 2 < flagged(monitor.observe_many(normal(10_000, seed=1))) < 1.5 * rate


@pytest.mark.parametrize("dead", [[], [0]])
def test_one_faulty_tag_takes_all_the_blame_and_is_expected_by_the_others(dead):
    rows, training = biased(20, 2), windows(NORMAL)
    rows[:, dead] = np.nan
    window = windows(rows)[-1]
    parts = fitted().observe_many(rows)[-1].tags
    assert [part.share for part in parts] == [1]

    kept = ~np.isnan(window) & (np.arange(18) % 6 != 2)
    inputs = np.column_stack([training[:, kept], np.ones(len(training))])
    weights = np.linalg.lstsq(inputs, NORMAL[2:, 2])[0]
    assert (parts[0].tag, parts[0].value) == (2, rows[-1, 2])
    assert parts[0].expected == pytest.approx(np.append(window[kept], 1) @ weights, abs=1e-3)


def test_units_and_offsets_do_not_matter():
    gain, offset = np.logspace(-9, 9, 6), np.logspace(-6, 12, 6)
    rows, other = biased(50, 1, by=0.3), ProcessMonitor()
    other.fit_baseline(NORMAL * gain + offset)
    scores = [verdict.score for verdict in other.observe_many(rows * gain + offset)]
    assert scores == pytest.approx([verdict.score for verdict in fitted().observe_many(rows)])


def test_dicts_and_frames_in_any_order_give_the_same_verdicts():
    names, rows = list("abcdef"), biased(30, 1)
    one, many = ProcessMonitor(), ProcessMonitor()
    one.fit_baseline([dict(zip(names, row, strict=True)) for row in NORMAL])
    many.fit_baseline(pd.DataFrame(NORMAL, columns=names)[names[::-1]])
    frame = pd.DataFrame(rows, columns=names)[list("cafbed")]
    verdicts = many.observe_many(frame)
    assert [one.observe(row) for row in frame.to_dict("records")] == verdicts
    assert verdicts[-1].tags[0].tag == "b"


def test_the_baseline_stays_frozen_under_a_fault_that_lasts():
    monitor = fitted()
    limit = monitor.baseline.limit
    assert flagged(monitor.observe_many(biased(3000, 1))[-100:]) == 1
    assert monitor.baseline.limit == limit


@pytest.mark.parametrize(("tags", "rows"), [(1, 200), (2, 200), (3, 400), (52, 600), (500, 1500)])
def test_any_number_of_tags(tags, rows):
    monitor, last, by = fitted(tags, rows), tags - 1, 8 if tags == 1 else 4
    monitor.add_episode(biased(80, last, by, tags, seed=2), "bias")
    assert flagged(monitor.observe_many(normal(200, tags, seed=3))) < 0.1
    verdict = monitor.observe_many(biased(60, last, by, tags))[-1]
    assert (verdict.state, verdict.fault) == ("alarm", "bias")
    assert last in [part.tag for part in verdict.tags[: 2 if tags == 2 else 1]]
    if tags > 3:
        monitor.restart()
        assert monitor.observe_many(biased(60, 0, by, tags))[-1].fault == "unknown"
