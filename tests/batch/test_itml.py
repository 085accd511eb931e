import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning

from nearwise.batch import ITML
from nearwise.batch.selectors import SELECTORS
from nearwise.errors import InputError

EXACT = {"tol": 1e-13, "max_iter": 100_000, "random_state": 0}


def solve_primal(gaps, similar, bounds, slack, prior=None):
    """Minimise ITML's objective with BFGS, using no projection and no dual.

    For a given matrix, the best relaxed bound is the pair's distance where it misses the bound,
    so the constrained problem becomes a smooth one in a Cholesky factor.
    """
    width = gaps.shape[1]
    inverse_prior = np.eye(width) if prior is None else np.linalg.inv(prior)
    lower, wanted = np.tril_indices(width), np.where(similar, *bounds)

    def matrix(parameters):
        factor = np.zeros((width, width))
        factor[lower] = parameters
        return factor @ factor.T

    def objective(parameters):
        M = matrix(parameters)
        ratios = np.einsum("ij,jk,ik->i", gaps, M, gaps) / wanted
        missed = ratios[np.where(similar, ratios > 1, ratios < 1)]
        divergence = np.trace(M @ inverse_prior) - np.linalg.slogdet(M)[1]
        return divergence + slack * (missed - np.log(missed) - 1).sum()

    return matrix(minimize(objective, np.eye(width)[lower], jac="3-point", tol=1e-10).x)


def pairs_of(X, triplets):
    anchors, near, far = X[triplets.T]
    return np.vstack([anchors - near, anchors - far]), np.repeat([True, False], len(triplets))


@pytest.mark.parametrize("slack", [0.05, 1.0, 20.0])
def test_fixed_pairs_agree_with_an_independent_solver(blobs, slack):
    X, y = blobs
    a, b, similar = X[:30], X[30:], y[:30] == y[30:]
    fitted = ITML(bounds=(3, 12), slack=slack, scale=False, **EXACT).fit_pairs(a, b, similar)
    expected = solve_primal(a - b, similar, (3, 12), slack)
    assert np.abs(expected - np.eye(4)).max() > 0.1
    np.testing.assert_allclose(fitted.matrix(), expected, atol=1e-6)


@pytest.mark.parametrize("selector", SELECTORS)
def test_fit_reaches_the_optimum_for_the_triplets_it_chose(blobs, selector):
    X, y = blobs[0] * [1, 2, 0.5, 1], blobs[1]
    fitted = ITML(selector=selector, **EXACT).fit(X, y)
    prior = np.diag(1 / X.var(axis=0))
    expected = solve_primal(*pairs_of(X, fitted.triplets_), fitted.bounds_, fitted.slack, prior)
    np.testing.assert_allclose(fitted.matrix(), expected, atol=1e-6)


def test_partial_fit_takes_the_current_metric_as_its_prior(blobs):
    X, y = blobs
    fitted = ITML(**EXACT).fit(X[:30], y[:30])
    prior, bounds = fitted.matrix(), fitted.bounds_
    fitted.partial_fit(X[30:], y[30:])
    expected = solve_primal(*pairs_of(X[30:], fitted.triplets_), bounds, fitted.slack, prior)
    np.testing.assert_allclose(fitted.matrix(), expected, atol=1e-6)


def test_the_default_tolerance_comes_close_to_the_optimum(blobs):
    exact = ITML(**EXACT).fit(*blobs).matrix()
    np.testing.assert_allclose(ITML(random_state=0).fit(*blobs).matrix(), exact, atol=1e-3)


def test_bounds_are_percentiles_of_squared_distances(blobs):
    X, y = blobs
    expected = np.percentile(pdist(X / X.std(axis=0), "sqeuclidean"), [5, 95])
    np.testing.assert_allclose(ITML(random_state=0).fit(X, y).bounds_, expected, rtol=0.15)


def test_pairs_that_already_hold_leave_the_metric_alone():
    fitted = ITML(bounds=(2, 3), scale=False).fit_pairs([[0, 0], [0, 0]], [[1, 0], [0, 2]], [1, 0])
    np.testing.assert_array_equal(fitted.matrix(), np.eye(2))
    assert fitted.n_iter_ == 1


def test_stopping_early_warns(blobs):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ITML(max_iter=1).fit(*blobs)


def test_fit_pairs_forgets_an_earlier_fit(blobs):
    X, y = blobs
    fitted = ITML().fit(X, y).fit_pairs(X[:30, :2], X[30:, :2], y[:30] == y[30:])
    assert fitted.transform(X[:, :2]).shape == (60, 2)
    assert not hasattr(fitted, "triplets_")


@pytest.mark.parametrize(
    ("a", "b", "similar", "message"),
    [
        ([[0, 1]], [[0, 1, 2]], [True], "shapes"),
        ([[0, 1]], [[1, 1]], [True, False], "shapes"),
        ([[0, 1]], [[1, 1]], [-1], "True or False"),
        ([[0, 1]], [[1e200, 1]], [True], "overflow"),
        (pd.DataFrame({"p": [0], "q": [1]}), pd.DataFrame({"q": [0], "p": [1]}), [True], "names"),
    ],
)
def test_malformed_pairs_are_refused(a, b, similar, message):
    with pytest.raises(InputError, match=message):
        ITML().fit_pairs(a, b, similar)


@pytest.mark.parametrize(
    ("rule", "most", "ceiling"), [("capped", 1, 8), ("literal", np.inf, np.inf)]
)
def test_weights_follow_algorithm_1(blobs, rule, most, ceiling):
    X, y = blobs
    rate, margin, bounds = 0.3, 3.0, (2.0, 9.0)
    settings = {"weight_rate": rate, "absolute_margin": margin, "bounds": bounds, "slack": 1}
    fitted = ITML(weight_rule=rule, triplets=6, scale=False, random_state=0, **settings).fit(X, y)
    M, weights = np.eye(4), np.ones(len(X))
    for anchor, *partners in fitted.triplets_:
        for partner, sign, bound in zip(partners, (1, -1), bounds, strict=True):
            z = X[anchor] - X[partner]
            pull = min(0, sign * (1 / (z @ M @ z) - 1 / bound) / 2)
            M = np.linalg.inv(np.linalg.inv(M) - sign * pull * np.outer(z, z))
            loss = max(0, sign * (z @ M @ z - margin)) / (z @ M @ z)
            weights[anchor] = min(ceiling, weights[anchor] * np.exp(rate * min(loss, most)))
    np.testing.assert_allclose(fitted.weights_, weights / weights.sum(), rtol=1e-7)
