import numpy as np
import pytest
from scipy.optimize import minimize

from benchmarks import methods, rivals
from benchmarks.protocol import Dataset, accuracy, cross_validation


@pytest.fixture
def pairs():
    rng = np.random.default_rng(0)
    similar = rng.random(80) < 0.5
    gaps = rng.normal(size=(80, 3))
    gaps[:, 0] *= np.where(similar, 0.5, 2)
    return gaps, similar


def test_each_row_meets_earlier_rows_of_both_kinds_in_order():
    y = np.array([0, 1, 0, 2, 1, 0, 2])
    rows, partners, similar = rivals.stream_pairs(y, seed=0)
    assert (partners < rows).all()
    assert (np.diff(rows) >= 0).all()
    np.testing.assert_array_equal(similar, y[rows] == y[partners])
    assert rows[similar].tolist() == [2, 2, 4, 4, 5, 5, 6, 6]
    assert rows[~similar].tolist() == np.repeat(range(1, 7), 2).tolist()


def test_gaps_take_the_size_asked_for():
    X = 50 * np.random.default_rng(0).normal(size=(30, 4))
    gaps, _ = rivals.stream_gaps(X, np.arange(30) % 3, 0, size=7)
    assert np.square(gaps).sum(axis=1).mean() == pytest.approx(7)


def nearest_without_loss(matrix, threshold, gap, sign):
    """POLA's first projection, by a general solver."""
    start = np.r_[matrix.ravel(), threshold]
    normal = sign * np.r_[-np.outer(gap, gap).ravel(), 1]
    found = minimize(
        lambda v: np.square(v - start).sum() / 2,
        start,
        jac=lambda v: v - start,
        constraints={"type": "ineq", "fun": lambda v: normal @ v - 1, "jac": lambda v: normal},
        tol=1e-12,
    ).x
    return found[:-1].reshape(matrix.shape), found[-1]


def test_pola_is_two_projections(pairs):
    matrix, threshold, clipped = np.zeros((3, 3)), 1.0, 0
    for gap, similar in zip(*pairs, strict=True):
        matrix, threshold = nearest_without_loss(matrix, threshold, gap, 1 if similar else -1)
        values, vectors = np.linalg.eigh(matrix)
        clipped += values[0] < -1e-3
        matrix, threshold = vectors * values.clip(min=0) @ vectors.T, max(1, threshold)
    assert clipped
    assert rivals.pola_steps(*pairs)[1] == pytest.approx(threshold)
    factor = rivals.pola_map(*pairs)
    np.testing.assert_allclose(factor @ factor.T, matrix, atol=1e-6)


@pytest.mark.parametrize("eta", [0.01, 1 / 8, 2])
def test_regression_itml_agrees_with_direct_inverses(pairs, eta):
    gaps, similar = pairs
    identity = np.eye(3)
    M, (near, far) = identity / 3, np.percentile(np.square(gaps).sum(axis=1) / 3, [5, 95])
    for z, alike in zip(gaps, similar, strict=True):
        error, rate = z @ M @ z - (near if alike else far), eta
        if (error > 0) != alike:
            continue
        if error < 0:
            room = z @ (identity + np.linalg.inv(np.linalg.inv(M) - identity)) @ z
            rate = min(eta, 1 / (-2 * error * room))
        M = np.linalg.inv(np.linalg.inv(M) + 2 * rate * error * np.outer(z, z))
    factor = rivals.regression_map(gaps, similar, eta)
    np.testing.assert_allclose(factor @ factor.T, M, atol=1e-7)
    assert 0 < np.linalg.eigvalsh(M)[0] < np.linalg.eigvalsh(M)[-1] < 1


@pytest.mark.parametrize(("solve", "size"), [(rivals.pola_map, 1), (rivals.regression_map, 16)])
def test_a_rival_finds_the_signal_among_noise(solve, size):
    X, y = np.random.default_rng(0).normal(size=(600, 20)), np.arange(600) % 2
    X[:, 0] += 3 * y
    folds = list(cross_validation(Dataset(X, y), 2, 1))
    learned = accuracy(methods.on_narrowed(methods.rival(solve, size)), folds)
    assert learned > accuracy(methods.euclidean(), folds) + 3


def test_regression_itml_stays_finite_when_a_bound_is_out_of_reach():
    gaps = np.tile([[0.5, 0], [0, 20.0]], (40, 1))
    factor = rivals.regression_map(gaps, np.zeros(len(gaps), bool))
    np.testing.assert_allclose(factor @ factor.T, np.diag([1, 0.5]), atol=1e-5)
