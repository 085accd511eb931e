import numpy as np
import pytest

from nearwise.batch import LDML
from nearwise.batch.ldml import RESIZE_EVERY


@pytest.mark.parametrize("absolute_margin", [0.0, 1.5])
def test_cycles_agree_with_direct_inverses(blobs, absolute_margin):
    X, y = blobs
    settings = {"step": 0.3, "margin": 0.2, "absolute_margin": absolute_margin, "scale": False}
    fitted = LDML(triplets=6, cycles=3, random_state=0, **settings).fit(X, y)
    M, weights = np.eye(4), np.ones(len(X))

    def loss(p, q):
        return absolute_margin + 1.2 * p @ M @ p - q @ M @ q

    for cycle, triplets in enumerate(np.split(fitted.triplets_, 3), start=1):
        for done, (anchor, near, far) in enumerate(triplets):
            if done % RESIZE_EVERY == 0:
                M *= 4 / np.trace(M)
            p, q = X[anchor] - X[near], X[anchor] - X[far]
            if loss(p, q) > 0:
                eta = 0.3 / cycle / max(p @ M @ p, q @ M @ q)
                M = np.linalg.inv(np.linalg.inv(M) + eta * (np.outer(p, p) - np.outer(q, q)))
                gain = np.exp(np.clip(loss(p, q) / (q @ M @ q), 0, 1))
                weights[anchor] = min(8, weights[anchor] * gain)
    np.testing.assert_allclose(fitted.matrix(), M * 4 / np.trace(M), atol=1e-9)
    np.testing.assert_allclose(fitted.weights_, weights / weights.sum())


def test_a_long_cycle_of_large_steps_on_meaningless_labels_stays_finite():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    fitted = LDML(step=0.99, triplets=1000, cycles=1, scale=False, random_state=0).fit(X, y)
    assert np.trace(fitted.matrix()) == pytest.approx(3)


@pytest.mark.parametrize("still", [[0, 0, 1], [1, 1, -1]], ids=["constant", "sum of others"])
def test_a_direction_in_which_no_row_moves_keeps_its_weight(still):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 2)), rng.integers(2, size=2000)
    X = np.c_[X, 0.1 + X @ still[:2]]
    matrix = LDML(step=0.5, scale=False, random_state=0).fit(X, y).matrix()
    np.testing.assert_allclose(matrix @ still, still, atol=1e-6)
    assert np.trace(matrix) == pytest.approx(3)
