import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Three overlapping labels of unequal size in two columns, beside two columns of noise."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [30, 20, 10]))
    X = rng.normal(size=(len(y), 4))
    X[:, :2] += np.array([[0, 0], [3, 0], [0, 3]])[y]
    return X, y
