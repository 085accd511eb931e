"""A feature stays usable whatever junk or shifts its past holds, and rounding is no signal."""

import numpy as np
import pytest

from nearwise import OnlineLDML
from tests.core.streams import accuracy, fitted

X = np.random.default_rng(0).normal(size=(2400, 6))
y = X[:, 0] > 0
AGE = np.arange(2400)
CHANCE = np.random.default_rng(1).random(2400)
CHANCE[:3] = 0
CHANCE[2000:] = 1


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(np.where(CHANCE < 0.02, -999, X[:, 0]), id="a code"),
        pytest.param(np.where(CHANCE < 0.3, -999, X[:, 0]), id="a common code"),
        pytest.param(np.where(CHANCE < 0.05, 9999 * np.sign(X[:, 1]), X[:, 0]), id="two codes"),
        pytest.param(np.where(CHANCE < 0.05, 1e9 * X[:, 1], X[:, 0]), id="junk"),
        pytest.param(X[:, 0] + 1e12 * (AGE > 1500), id="a late shift"),
        pytest.param(X[:, 0] + 1e6 * (AGE < 1000), id="a shift back"),
        pytest.param(X[:, 0] * np.where(AGE < 800, 1e4, 1), id="another unit"),
        pytest.param(X[:, 0] * np.where(abs(AGE - 800) < 70, 1e6, 1), id="a spell of junk"),
    ],
)
def test_the_scale_is_that_of_todays_real_values(column):
    rows = np.c_[column, X[:, 1:]]
    learner = fitted(OnlineLDML(), rows[:2000], y[:2000])
    assert learner.metric.to_dict()["gain"][0] == pytest.approx(1, rel=0.2)
    assert accuracy(learner, rows[2000:], y[2000:]) > 0.95


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(AGE + 1.7e9, id="a clock"),
        pytest.param(np.sort(np.exp(X[:, 1])), id="sorted"),
        pytest.param(10.0 ** (AGE % 4), id="doses"),
        pytest.param(100 * (AGE % 3 == 0) + X[:, 1], id="two modes"),
        pytest.param(1e-15 * X[:, 1], id="tiny"),
    ],
)
def test_a_sound_feature_keeps_its_deviation(column):
    gain = fitted(OnlineLDML(), np.c_[column, X], y).metric.to_dict()["gain"][0]
    assert gain == pytest.approx(1 / column.std(), rel=0.2)


def test_a_change_to_a_smaller_unit_is_not_taken_for_junk_where_zeros_break_it_up():
    column = X[:, 1].clip(0)
    rows = np.c_[X[:, 0], column * np.where(AGE < 1000, 1, 1000)]
    learner = fitted(OnlineLDML(), rows[:2000], y[:2000])
    assert learner.metric.to_dict()["gain"][1] == pytest.approx(1e-3 / column.std(), rel=0.2)
    assert accuracy(learner, rows[2000:], y[2000:]) > 0.95


OTHER = np.random.default_rng(2).uniform(1, 100, 2400)


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(OTHER * 0.1 / OTHER, id="a tenth"),
        pytest.param(OTHER * 3e15 / OTHER, id="large"),
        pytest.param(OTHER + 0.1 - OTHER - 0.1, id="zero"),
        pytest.param(OTHER.astype("f") * np.float32(0.1) / OTHER.astype("f"), id="single"),
    ],
)
def test_a_column_that_is_constant_but_for_rounding_plays_no_part(column):
    assert np.ptp(column) > 0
    learner = fitted(OnlineLDML(), np.c_[X, column][:500], y[:500])
    assert learner.distance({0: 1, 6: column[0]}, {0: 1, 6: column[0] * 1.001 + 1e-6}) == 0


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(np.where(AGE == 300, 5.0001, 5), id="once"),
        pytest.param(5 + 1e-4 * np.round(X[:, 1] / 5), id="either way"),
        pytest.param(5 + 1e-4 * (X[:, 1] > 0), id="often"),
        pytest.param(5 + 1e-5 * OTHER / 100, id="jitter"),
    ],
)
def test_a_nearly_constant_column_decides_nothing(column):
    learner = fitted(OnlineLDML(), np.c_[X, column][:800], y[:800])
    for value in (5.0001, 5.001, 6):
        assert accuracy(learner, np.c_[X[2200:], np.full(200, value)], y[2200:]) > 0.94


def test_a_fine_measurement_with_long_tails_is_scaled_as_if_it_lay_around_zero():
    errors = 0.001 * np.random.default_rng(0).standard_t(3, 800)
    distances = []
    for size in (0.0, 50.0):
        learner = fitted(OnlineLDML(), np.c_[X[:800], size + errors], y[:800])
        rows = (dict(enumerate([*X[0], size + error])) for error in (0.0, 0.002))
        distances.append(learner.metric.distance(*rows))
    assert distances[1] == pytest.approx(distances[0], rel=0.1)


def test_a_nearly_constant_column_that_sets_the_label_is_still_read():
    rows = np.c_[X[:, 1:], 5 + 1e-4 * y]
    assert accuracy(fitted(OnlineLDML(), rows[:800], y[:800]), rows[2200:], y[2200:]) == 1
