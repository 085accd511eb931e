from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nearwise.sensor.likeness import Likeness, surprise
from nearwise.sensor.readings import EDGES, WINDOWS, RecentReadings
from nearwise.sensor.regression import KernelRegression, Units

TAGS = 2
rng = np.random.default_rng(0)
PARAMETERS = 0.3 * rng.normal(size=Likeness.size(TAGS))
WINDOWED = rng.normal(size=(21, TAGS, WINDOWS))
WINDOWED[[5, 15, 20], 0, :9] = np.nan
TIMES = np.cumsum(rng.uniform(0.5, 2, 21))
VALUES = rng.normal(size=21)
PLAIN = Units(np.zeros(TAGS), np.ones(TAGS), 0.0, 1.0, 1.0)
NO_DOUBTS = np.zeros((1, TAGS))


def covariance():
    """The module's formula, one pair at a time."""
    likeness = Likeness(PARAMETERS)
    trend, reach, curve, bias, memory, _ = likeness.scalars
    points = WINDOWED.reshape(21, -1) * likeness.weights
    squares = likeness.weights**2
    unknown = [squares[np.isnan(point)].sum() / squares.sum() for point in points]
    points[np.isnan(points)] = 0
    pairs = [
        1
        + trend**2 * a @ b
        + curve**2 * np.exp(-(np.linalg.norm(reach * (a - b)) ** 2) / 2)
        + bias**2 * np.exp(-abs(s - t) / memory)
        for a, s in zip(points, TIMES, strict=True)
        for b, t in zip(points, TIMES, strict=True)
    ]
    return np.reshape(pairs, (21, 21)) + likeness.noise * np.eye(21) + np.diag(unknown)


def regression():
    made = KernelRegression(Likeness(PARAMETERS), PLAIN, WINDOWED[:12], TIMES[:12])
    for windows, time in zip(WINDOWED[12:20], TIMES[12:20], strict=True):
        made.append(windows, time)
    made.set_values(VALUES[:20])
    return made


def test_the_surprise_is_the_negative_log_posterior_and_has_its_gradient():
    def at(parameters):
        return surprise(parameters, WINDOWED.reshape(21, -1), TIMES, VALUES)

    total, gradient = at(PARAMETERS)
    density = multivariate_normal(cov=covariance()).logpdf(VALUES)
    assert total == pytest.approx(
        -density - 21 * np.log(2 * np.pi) / 2 + PARAMETERS @ PARAMETERS / 2
    )
    steps = 1e-6 * np.eye(len(PARAMETERS))
    slopes = [(at(PARAMETERS + step)[0] - at(PARAMETERS - step)[0]) / 2e-6 for step in steps]
    assert gradient == pytest.approx(slopes, abs=1e-5)


def test_an_estimate_is_the_conditional_gaussian():
    full = covariance()
    gains = np.linalg.solve(full[:20, :20], full[:20, 20])
    found = regression().estimate(WINDOWED[20:], NO_DOUBTS, TIMES[20:])
    assert found.values[0] == pytest.approx(gains @ VALUES[:20])
    assert found.deviations[0] ** 2 == pytest.approx(full[20, 20] - gains @ full[:20, 20])


def test_the_slopes_are_those_of_the_estimate():
    made = regression()
    step = np.zeros((TAGS, WINDOWS))
    step[1, 4] = 1e-5
    moved = WINDOWED[3] + [step, -step]
    up, down = made.estimate(moved, NO_DOUBTS, TIMES[[3, 3]]).values
    assert made.slopes()[3, 1, 4] == pytest.approx((up - down) / 2e-5, rel=1e-4)


def test_a_window_is_the_mean_of_its_delays_and_none_looks_ahead():
    ramp = np.arange(5000.0)
    means, doubts = RecentReadings(60 * ramp, ramp[:, None], 5000).windows(60 * 4500, 60)
    exact = [np.mean(4500 - np.arange(*edges)) for edges in pairwise(EDGES)]
    assert (abs(means[0] - exact) <= np.diff(EDGES) / 8).all()
    assert means[0, :4].tolist() == [4500, 4499, 4498, 4497]
    assert not doubts.any()


def test_an_effect_is_what_holding_a_tag_at_its_mean_does():
    made = regression()
    doubts = np.zeros((20, TAGS))
    whole = made.estimate(WINDOWED[:20], doubts, TIMES[:20]).values
    for tag in range(TAGS):
        held = WINDOWED[:20].copy()
        held[:, tag] = 0
        change = whole - made.estimate(held, doubts, TIMES[:20]).values
        assert made.effects()[tag] == pytest.approx(np.var(change))
