"""The LogDet updates, against direct inverses and a general minimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize

from nearwise._kernels import simd, updates


def divergence(a, b):
    ratio = a @ np.linalg.inv(b)
    return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(a)


def case(size, seed):
    """A factor, its matrix, and two differences."""
    random = np.random.default_rng(seed)
    factor = np.eye(size) + random.normal(size=(size, size)) / (3 * size**0.5)
    return simd.pad(factor, float), factor @ factor.T, *random.normal(size=(2, size))


def image_of(factor, difference):
    image = np.zeros(factor.shape[1])
    return image, updates.measure(factor, difference, image)


def after_triplet(factor, p, q, eta):
    updates.ldml_update(factor, image_of(factor, p)[0], image_of(factor, q)[0], eta)
    return factor @ factor.T


@pytest.mark.parametrize("size", [1, 2, 16, 37])
@pytest.mark.parametrize("step", [0.05, 0.9])
def test_the_triplet_update_equals_a_direct_inverse(size, step):
    factor, matrix, p, q = case(size, size)
    eta = step / max(p @ matrix @ p, q @ matrix @ q)
    expected = np.linalg.inv(np.linalg.inv(matrix) + eta * (np.outer(p, p) - np.outer(q, q)))
    np.testing.assert_allclose(after_triplet(factor, p, q, eta), expected, atol=1e-11)
    assert np.linalg.eigvalsh(expected).min() > 0


def least(objective, matrix):
    """Minimise over positive definite matrices, from this one."""

    def square(flat):
        return flat.reshape(matrix.shape) @ flat.reshape(matrix.shape).T

    start = np.linalg.cholesky(matrix).ravel()
    return square(minimize(lambda flat: objective(square(flat)), start, tol=1e-10).x)


def test_theorem_1_a_step_in_the_basis_is_the_best_step_of_the_compressed_metric():
    factor, small, *_ = case(3, 0)
    random = np.random.default_rng(1)
    basis, (p, q) = np.linalg.qr(random.normal(size=(9, 3)))[0], random.normal(size=(2, 9))

    def full(inner):
        return np.eye(9) + basis @ (inner - np.eye(3)) @ basis.T

    eta = 0.5 / (q @ full(small) @ q)
    stepped = after_triplet(factor, p @ basis, q @ basis, eta)
    assert divergence(full(stepped), full(small)) == pytest.approx(divergence(stepped, small))
    best = least(
        lambda x: divergence(full(x), full(small)) + eta * (p @ full(x) @ p - q @ full(x) @ q),
        small,
    )
    np.testing.assert_allclose(stepped, best, atol=1e-5)


@pytest.mark.parametrize("target", [0.2, 9.0])
@pytest.mark.parametrize("step", [0.03, 2.0])
@pytest.mark.parametrize("rule", ["itml", "lego"])
def test_a_pair_update_minimises_its_objective(rule, step, target):
    factor, matrix, z, _ = case(3, 2)

    def objective(x):
        if rule == "lego":
            return divergence(x, matrix) + step / 2 * (z @ x @ z - target) ** 2
        slack = z @ x @ z / target
        return divergence(x, matrix) + step * (slack - np.log(slack) - 1)

    image, squared = image_of(factor, z)
    ratio = getattr(updates, f"{rule}_ratio")(squared, target, step)
    updates.rank_one_update(factor, image, squared, ratio)
    np.testing.assert_allclose(factor @ factor.T, least(objective, matrix), atol=1e-5)
