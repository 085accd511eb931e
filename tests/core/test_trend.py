"""The trend, the rank fit and the blend, beside independent computations."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import r2_score

from nearwise import KNNClassifier, KNNRegressor, OnlineLDML
from nearwise.prediction import blend, kriging, ramps, regression
from nearwise.prediction.blend import Blend
from nearwise.prediction.ramps import CENTRE, COLUMN, FIRST_VALUE, GAIN, HEIGHT, KNOT, RAMPED, RAMPS
from nearwise.prediction.regression import Regression
from nearwise.prediction.scope import Scope
from tests.core.streams import buried, fitted, reloaded, row


def curved(rows, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    return X, abs(X[:, 0]) + 2 * X[:, 1] + noise * random.normal(size=rows)


def expanded(X, y):
    """A table for some rows, their terms, and weights with a mean of 1."""
    metric = fitted(OnlineLDML(target="number"), X, y)._engine.published
    table = ramps.tabulate(metric, X, extends=True)
    terms = np.empty((len(X), FIRST_VALUE + table.shape[1]))
    ramps.expand_rows(table, X, np.arange(len(X)), np.ones(len(X)), terms)
    return table, terms, np.resize([0.5, 1.5], len(X))


def test_a_ramp_rises_from_one_quantile_to_the_next():
    X, y = curved(301)
    table, terms, _ = expanded(X, y)
    for place, column in enumerate(table[COLUMN, :4].astype(int)):
        knots = np.quantile(X[:, column], np.linspace(0, 1, RAMPS + 1))
        for ramp in range(RAMPS):
            expected = np.interp(X[:, column], knots[ramp : ramp + 2], [0, 1])
            np.testing.assert_allclose(terms[:, ramp * RAMPED + place], expected, atol=1e-6)


def test_the_line_is_the_ridge_regression_that_cross_validation_favours():
    X, y = curved(200)
    table, terms, weights = expanded(X, y)
    slopes, intercept = Regression(table, X, np.arange(200), y[:, None], weights).line()
    centred = (terms - np.average(terms, 0, weights)) * np.sqrt(weights)[:, None]
    fits = {}
    for ridge in regression.RIDGES:
        fit = Ridge(ridge).fit(terms, y, weights).predict(terms)
        hat = centred @ np.linalg.solve(centred.T @ centred + ridge * np.eye(112), centred.T)
        freedom = 1 + regression.FREEDOM * hat.trace()
        fits[weights @ (y - fit) ** 2 / (200 - freedom) ** 2] = fit
    np.testing.assert_allclose(terms @ slopes[:, 0] + intercept, fits[min(fits)], atol=1e-6)


@pytest.mark.parametrize("labels", [2, 3])
def test_the_log_odds_of_few_labels_are_a_logistic_regression(labels, monkeypatch):
    monkeypatch.setattr(regression, "RIDGES", np.array([10.0]))
    X, y = curved(600, noise=2)
    table, terms, weights = expanded(X, y)
    y = np.digitize(y, [2, 0][: labels - 1])
    truths = np.eye(labels)[y]
    slopes, intercepts = Regression(table, X, np.arange(600), truths, weights).logistic()
    shares = np.average(truths, 0, weights)
    penalty = 10.0 * (1 - shares @ shares) / (labels - 1)
    penalty /= 2 if labels == 2 else 1  # scikit-learn fits only the difference of two.
    peer = LogisticRegression(C=1 / penalty, tol=1e-8, max_iter=500).fit(terms, y, weights)
    found = softmax(terms @ slopes + intercepts, 1)
    np.testing.assert_allclose(found, peer.predict_proba(terms), atol=0.02)


def test_those_of_many_labels_are_a_discriminant_analysis(monkeypatch):
    monkeypatch.setattr(regression, "RIDGES", np.array([1e-4]))
    X, y = buried(6000, width=2)
    table, terms, _ = expanded(X, y)
    fit = Regression(table, X, np.arange(6000), np.eye(3)[y], np.ones(6000))
    slopes, intercepts = fit.discriminant()
    expected = LinearDiscriminantAnalysis().fit(terms, y).predict_proba(terms)
    np.testing.assert_allclose(softmax(terms @ slopes + intercepts, 1), expected, atol=0.02)


def test_the_rank_fit_is_kriging_on_weighted_ranks():
    X, y = curved(300)
    learner = fitted(OnlineLDML(target="number"), X, y)
    trend = learner._tuning.trend
    table = trend.table
    mix = kriging.Mix(np.array([[0.3], [0.3]]), np.array([[0, 0, 1, 0, 0, 0.0]]))
    query = np.full((1, 4), 0.2)
    fit = kriging.krige(Scope(learner._engine), trend, mix, query, weights=True)
    points = np.vstack([X[fit.neighbors[0]], query])
    ranks = np.transpose(
        [
            np.interp(
                (points[:, column] - table[CENTRE, place]) * table[GAIN, place],
                table[KNOT : KNOT + RAMPS + 1, place],
                np.cumsum([0, *table[HEIGHT:, place]]),
            )
            for place, column in enumerate(table[COLUMN, :4].astype(int))
        ]
    )
    gaps = cdist(ranks, ranks, "cityblock")
    covariances = 1 + 1 / (1 + gaps / (2 * gaps[-1, :-1].mean() + 0.01))
    weights = np.linalg.solve(covariances[:-1, :-1] + 0.3 * np.eye(46), covariances[-1, :-1])
    np.testing.assert_allclose(fit.weights[0], weights + (1 - weights.sum()) / 46, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_shares_are_those_that_err_least_together(seed):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(40, 5)) + random.normal(size=(40, 1)) * [1, 1, 2, 3, 1]
    products = errors.T @ errors
    doubted = products + 0.1 * products.diagonal().min() * np.eye(5)
    whole = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    best = minimize(
        lambda s: s @ doubted @ s / 40, [0.2] * 5, bounds=[(0, 1)] * 5, constraints=whole
    )
    shares = np.zeros(5)
    blend._find_shares(products, 0.1, shares)
    np.testing.assert_allclose(shares, best.x, atol=2e-3)


def test_a_ridge_lies_between_the_two_that_do_best():
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 1)) * np.r_[1, 9, np.tile([3, 1, 1, 3], 4)]
    mixed = Blend(numbers=True)
    mixed.add_numbers(values, np.ones(500), np.zeros(500), np.ones(500))
    np.testing.assert_allclose(mixed.ridges, np.sqrt(blend.RIDGES[1] * blend.RIDGES[2]))
    assert mixed.shares[0] == 0


@pytest.mark.parametrize("shape", ["line", "waves"])
def test_the_blend_is_not_clearly_behind_its_best_part(shape):
    random = np.random.default_rng(1)
    X = random.normal(size=(2200, 10))
    noise = random.normal(size=2200)
    y = X.sum(1) + 3 * noise if shape == "line" else 5 * np.sin(X[:, 0] * X[:, 1]) + noise / 4
    learner = fitted(OnlineLDML(target="number"), X[:1400], y[:1400])
    tuning = learner._tuning
    parts = kriging.krige(Scope(learner._engine), tuning.trend, tuning.blend.trial(), X[1400:])
    scores = [r2_score(y[1400:], part) for part in parts.scores[:, 1:, 0].T]
    scores.append(LinearRegression().fit(X[:1400], y[:1400]).score(X[1400:], y[1400:]))
    assert r2_score(y[1400:], KNNRegressor(learner).predict_many(X[1400:])) > max(scores) - 0.03
    assert min(scores) < max(scores) - 0.1


def test_a_number_is_the_trends_part_and_its_weighted_rows():
    X, y = curved(1000)
    learner = fitted(OnlineLDML(target="number"), X, y)
    queries = 2 * curved(20, seed=1)[0]
    queries[0, 1] = np.nan
    answers = learner.predict_many(queries)
    for answer in answers:
        near = y[[neighbor.id for neighbor in answer.neighbors]]
        assert answer.value == pytest.approx(answer.trend + near @ answer.weights)
    assert max(abs(answer.trend) for answer in answers) > 1
    assert reloaded(learner).predict_many(queries) == answers


@pytest.mark.parametrize("rows", [150, 1500])
def test_a_number_extrapolates_and_its_spread_widens(rows):
    random = np.random.default_rng(0)
    X = random.random((rows, 3))
    y = 3 * X[:, 0] + X[:, 1] + 0.1 * random.normal(size=rows)
    model = KNNRegressor(fitted(OnlineLDML(target="number"), X, y))
    values, spreads = model.predict_many([[0.5, 0.5, 0.5], [2, 0.5, 0.5]], with_spread=True)
    np.testing.assert_allclose(values, [2, 6.5], rtol=0.07)
    assert spreads[1] > 2 * spreads[0]


def test_log_odds_do_not_run_off_along_a_column_that_counts_the_rows():
    X, y = buried(1000, width=2)
    learner = fitted(OnlineLDML(), np.c_[X, np.arange(1000)], y)
    soon, later = learner._tuning.trend.probabilities(np.array([[1, 1, 1400.0], [1, 1, 4000]]))
    np.testing.assert_array_equal(soon, later)


def test_a_rare_label_gets_about_its_true_probability():
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 4))
    chances = 1 / (1 + np.exp(4.5 - 1.5 * X[:, 0] + 1.3 * X[:, 1]))
    model = KNNClassifier(fitted(OnlineLDML(), X[:6000], (random.random(8000) < chances)[:6000]))
    found = np.array([model.predict_proba_one(row(x))[True] for x in X[6000:]])
    assert found.mean() == pytest.approx(chances[6000:].mean(), rel=0.3)
    assert r2_score(chances[6000:], found) > 0.85
