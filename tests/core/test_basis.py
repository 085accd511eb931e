import numpy as np
import pytest
from scipy.linalg import subspace_angles

from nearwise import OnlineLDML
from nearwise.learners.basis import IncrementalSVD, carry
from tests.core.streams import accuracy, fitted


def streamed(rows, keep, block=20, **options):
    svd = IncrementalSVD.empty(rows.shape[1])
    for start in range(0, len(rows), block):
        svd.update(rows[start : start + block], keep, **options)
    return svd


def fading(rows, width, seed=0):
    """Rows off the origin, whose directions have ever less variance."""
    random = np.random.default_rng(seed)
    turn = np.linalg.qr(random.normal(size=(width, width)))[0]
    return random.normal(size=(rows, width)) * 0.8 ** np.arange(width) @ turn + 5


@pytest.mark.parametrize("block", [1, 7, 300])
def test_without_truncation_it_equals_a_batch_svd(block):
    rows = fading(300, 12)
    svd = streamed(rows, 12, block)
    _, values, vectors = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    np.testing.assert_allclose(svd.values, values, rtol=1e-7)
    np.testing.assert_allclose(abs(vectors @ svd.vectors), np.eye(12), atol=1e-6)
    np.testing.assert_allclose(svd.mean, rows.mean(0))


def test_truncated_it_stays_orthonormal_and_near_a_batch_svd():
    rows = fading(5000, 60)
    svd = streamed(rows, 16)
    batch = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:8].T
    assert subspace_angles(svd.vectors[:, :8], batch).max() < 0.01
    np.testing.assert_allclose(svd.vectors.T @ svd.vectors, np.eye(16), atol=1e-9)


def test_old_rows_fade():
    old, new = 3 * fading(1000, 20, 1) - 10, fading(1000, 20, 2)
    svd = streamed(np.vstack([old, new]), 10, horizon=100)
    assert subspace_angles(svd.vectors[:, :3], streamed(new, 10).vectors[:, :5]).max() < 0.2


@pytest.mark.parametrize("same_span", [True, False])
def test_a_carried_metric_is_the_old_one_seen_in_the_new_basis(same_span):
    random = np.random.default_rng(0)
    old, factor = np.linalg.qr(random.normal(size=(9, 4)))[0], random.normal(size=(4, 4))
    new = np.linalg.qr(old @ factor if same_span else random.normal(size=(9, 5)))[0]
    full = np.eye(9) + old @ (factor @ factor.T - np.eye(4)) @ old.T
    carried = carry(factor @ factor.T, new.T @ old)
    np.testing.assert_allclose(carried, new.T @ full @ new, atol=1e-12)
    rebuilt = np.eye(9) + new @ (carried - np.eye(len(carried))) @ new.T
    assert np.allclose(rebuilt, full) == same_span


def test_a_wide_stream_is_learned_in_a_basis():
    random = np.random.default_rng(0)
    causes = random.normal(size=(2500, 12))
    X = causes @ random.normal(size=(12, 200)) + random.normal(size=(2500, 200)) / 3
    y = causes[:, 0] * causes[:, 1] > 0
    learned, plain = (fitted(OnlineLDML(step=s), X[:2000], y[:2000]) for s in (None, 0))
    assert accuracy(learned, X[2000:], y[2000:]) > accuracy(plain, X[2000:], y[2000:]) + 0.08
    assert learned.transform_many(X).shape == (2500, 200)
    assert fitted(OnlineLDML(residual_weight=0), X, y).transform_many(X).shape == (2500, 64)


def test_two_features_that_tell_only_together_are_found_among_many():
    X = np.random.default_rng(0).normal(size=(4500, 200))
    y = X[:, 5] * X[:, 170] > 0
    assert accuracy(fitted(OnlineLDML(), X[:4000], y[:4000]), X[4000:], y[4000:]) > 0.8
