"""Predictions when labels come late, values are missing, or a row is of a new kind."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nearwise import KNNClassifier, KNNRegressor, OnlineLDML, Scorecard
from tests.core.streams import buried, fitted, labelled_late, payments, reloaded, state


@pytest.mark.parametrize(("fraud", "other"), [(50, 2000), (2000, 50)])
def test_labels_that_come_sooner_for_one_outcome_bias_nothing(fraud, other):
    X, y, chances = payments(9000)
    card = Scorecard()
    delays = np.where(y, fraud, other)[:7000] * np.random.default_rng(1).uniform(0.7, 1.3, 7000)
    learner = labelled_late(X[:7000], y[:7000], delays, card)
    found = KNNClassifier(learner).predict_proba_many(X[7000:])[:, list(learner.labels).index(True)]
    assert found.mean() == pytest.approx(chances[7000:].mean(), rel=0.45)  # Calibration is noisy.
    assert learner._tuning.trend.shares.min() == pytest.approx(chances.mean(), rel=0.15)
    assert card.accuracy["learned"] == pytest.approx(np.mean((found > 0.5) == y[7000:]), abs=0.03)
    assert card.rare[0].share == pytest.approx(y.mean(), rel=0.35)


def test_withheld_labels_change_no_bit_across_a_snapshot():
    X, y, _ = payments(4000)
    whole = labelled_late(X, y, np.where(y, 50, 1500))
    assert whole._tuning.lag.early == [True]
    assert state(labelled_late(X, y, np.where(y, 50, 1500), between=reloaded)) == state(whole)


def sent_when_labelled(delays, rows=5000):
    """Return the order of the rows that have been sent by the time that so many have happened."""
    due = np.arange(len(delays)) + delays
    return np.argsort(due, kind="stable")[: np.count_nonzero(due < rows)]


@pytest.mark.parametrize(
    ("times", "fraud", "other"),
    [
        pytest.param(np.arange(6000) // 500, 50, 2000, id="a month"),
        pytest.param(np.arange(6000) // 500, 2000, 50, id="frauds later"),
        pytest.param(np.arange(6000) / 7, 50, 2000, id="a clock"),
        pytest.param((np.arange(6000) // 500).astype(str), 50, 2000, id="a category"),
    ],
)
def test_a_counter_marks_no_label_when_rows_are_sent_once_labelled(times, fraud, other):
    X, y, chances = payments(6000)
    table = pd.DataFrame(X[:, :2]).assign(time=times)
    sent = sent_when_labelled(np.where(y, fraud, other))
    learner = fitted(OnlineLDML(categorical="auto"), table.iloc[sent], y[sent])
    found = KNNClassifier(learner).predict_proba_many(table[4500:])[True]
    assert 0.5 < found.mean() / chances[4500:].mean() < 1.8


def test_a_counters_lag_survives_a_snapshot_and_goes_with_its_column():
    X, y, _ = payments(3000)
    X[:, 2] = np.arange(3000) // 300
    sent = sent_when_labelled(np.where(y, 50, 1000), 3000)
    whole, cut = OnlineLDML(), OnlineLDML()
    whole.learn_many(X[sent], y[sent])
    for part in np.array_split(sent, 4):
        cut.learn_many(X[part], y[part])
        cut = reloaded(cut)
    assert state(cut) == state(whole)
    whole.drop_features([0])
    assert whole._tuning.lag.columns == [1]
    whole.drop_features([2])
    assert not whole._tuning.lag.starts


@pytest.mark.parametrize(
    "rising",
    [
        pytest.param(lambda time, y, noise: time / 100 + 3 * y + noise, id="a drifting value"),
        pytest.param(lambda time, y, noise: time * (2 + y), id="two paces"),
        pytest.param(lambda time, y, noise: time + 10_000 * y, id="two ranges"),
    ],
)
def test_a_value_that_is_truly_higher_for_one_label_is_no_counter(rising):
    X, y = buried(1500)
    X[:, 2] = rising(np.arange(1500), y == 0, X[:, 2])
    assert not fitted(OnlineLDML(), X, y == 0)._tuning.lag.starts


def test_a_label_that_has_become_common_is_not_taken_for_an_early_one():
    X, y, _ = payments(5000)
    y[3500:] = X[3500:, 0] > 0.5
    assert not labelled_late(X, y, np.full(5000, 300))._tuning.lag.early


@pytest.mark.parametrize(("missing", "error"), [(0, 1.0), (1, 3.0), (2, 0.1)])
def test_the_spread_is_what_a_missing_value_leaves_unknown(missing, error):
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 4))
    X[:, 3] = X[:, 0] + 0.2 * X[:, 3]  # It tells the first column to within 0.2.
    y = 5 * X[:, 0] + 3 * X[:, 1] + 0.1 * random.normal(size=1300)
    model = KNNRegressor(fitted(OnlineLDML(target="number"), X[:1200], y[:1200]))
    X[1200:, missing] = np.nan
    values, spreads = model.predict_many(X[1200:], with_spread=True)
    assert np.std(values - y[1200:]) == pytest.approx(error, rel=0.3)
    assert spreads.mean() == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize("coded", [0.0, 0.3])
def test_a_code_for_a_missing_value_is_a_gap(coded):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 3))
    y = 3 * X[:, 0] + X[:, 1]
    X[random.random(900) < coded, 0] = -999
    model = KNNRegressor(fitted(OnlineLDML(target="number"), X[:800], y[:800]))
    X[800:, 0] = -999
    values, spreads = model.predict_many(X[800:], with_spread=True)
    assert np.std(values - y[800:]) == pytest.approx(3, rel=0.2)
    assert spreads.mean() == pytest.approx(3, rel=0.2)
    assert model.predict_one(dict(enumerate(X[800]))) == pytest.approx(values[0])


@pytest.mark.parametrize("share", [0.03, 0.6])
def test_a_code_whose_rows_follow_another_rule_is_no_gap(share):
    random = np.random.default_rng(0)
    coded = random.random(1000) < share
    X = np.c_[random.normal(size=1000), np.where(coded, 9999, random.integers(0, 30, 1000))]
    y = np.where(coded, -2, 2) * X[:, 0]
    model = KNNRegressor(fitted(OnlineLDML(target="number"), X, y))
    assert model.predict_many(np.array([[1.0, 9999.0]])) == pytest.approx([-2], abs=0.6)


def test_an_amount_among_rare_large_ones_is_no_gap():
    random = np.random.default_rng(0)
    large = random.random(1000) < 0.03
    amounts = np.where(large, random.uniform(1e3, 1e5, 1000), random.uniform(5, 50, 1000))
    learner = fitted(OnlineLDML(), np.c_[amounts, random.normal(size=1000)], large.astype(int))
    for amount in np.linspace(1e4, 1e5, 10):
        assert learner.predict({0: amount, 1: 0.0}).probabilities[1] > 0.5


def test_a_code_that_goes_with_a_label_still_tells_it():
    X, y = buried(900)
    X[(y == 0) & (X[:, 4] > 0), 5] = -999
    learner = fitted(OnlineLDML(), X, y)
    assert learner.predict(dict(enumerate([1.5, 1.5, 0, 0, 1, -999]))).probabilities[0] > 0.9


@pytest.mark.parametrize("grade", [None, "never seen"])
def test_an_unknown_level_may_be_any_of_the_known_ones(grade):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"flow": random.normal(size=600), "grade": random.choice(["a", "b"], 600)})
    learner = fitted(
        OnlineLDML(target="number", categorical="auto"), X, X.flow + 10 * (X.grade == "a")
    )
    query = {"flow": 0.0, "grade": grade}
    answer = learner.predict(query)
    assert (answer.value, answer.spread) == pytest.approx((5, 5), abs=1)
    assert KNNRegressor(learner).predict_one(query) == answer.value
    assert learner.predict({"flow": 0.0, "grade": "a"}).spread < 0.5


def test_a_row_with_no_values_gets_the_labels_shares():
    X, y = buried(400)
    found = KNNClassifier(fitted(OnlineLDML(), X, y)).predict_proba_one({})
    assert found == pytest.approx({label: np.mean(y == label) for label in range(3)})


def test_novelty_is_uniform_on_ordinary_rows_and_high_on_a_new_kind():
    learner = fitted(OnlineLDML(), *buried(3000))
    queries = buried(500, seed=1)[0]
    usual = np.array([answer.novelty for answer in learner.predict_many(queries, explain=False)])
    np.testing.assert_allclose(np.quantile(usual, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.2)
    assert np.mean(usual > 0.99) < 0.05
    queries[:, 4] += 7  # No known label differs in this column.
    odd = np.array([answer.novelty for answer in learner.predict_many(queries, explain=False)])
    assert np.mean(odd > 0.95) > 0.9


def test_an_unknown_level_among_hundreds_gets_the_spread_of_them_all():
    rng = np.random.default_rng(0)
    shops = rng.integers(200, size=2000)
    effects = rng.normal(size=200)
    learner = OnlineLDML(target="number", categorical=["shop"])
    learner.learn_many(pd.DataFrame({"shop": shops, "n": rng.normal(size=2000)}), effects[shops])
    for each in (learner, learner.copy(), pickle.loads(pickle.dumps(learner))):
        new = [each.predict({"shop": shop, "n": 0}).spread for shop in range(900, 910)]
        assert np.median(new) > 0.6
        for shop in shops[-5:]:
            assert each.predict({"shop": shop, "n": 0}).value == pytest.approx(
                effects[shop], abs=0.3
            )
