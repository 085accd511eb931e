from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearwise.batch import boundary


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(boundary, "BLOCK_CELLS", 420)


def test_disorder_counts_the_triplets_in_the_wrong_order(blobs):
    X, y = np.round(blobs[0]), blobs[1]  # Whole numbers give ties, which are not disorder.
    distances, rows = cdist(X, X), range(len(X))
    expected = [
        sum(
            y[j] == y[i] != y[k] and distances[i, k] < distances[i, j]
            for j, k in product(rows, rows)
        )
        for i in rows
    ]
    np.testing.assert_array_equal(boundary.disorder(X, y), expected)


@pytest.mark.parametrize("skip", [0, 3])
def test_hardest_triplets_cross_the_farthest_classmates_with_the_nearest_others(blobs, skip):
    X, y = blobs
    expected = []
    for anchor, order in enumerate(cdist(X, X).argsort(axis=1)):
        near = order[y[order] == y[anchor]][::-1][skip : skip + 2]
        far = order[y[order] != y[anchor]][skip : skip + 2]
        expected += product([anchor], near, far)
    np.testing.assert_array_equal(boundary.hardest_triplets(X, y, np.full(60, 4), skip), expected)


def test_an_anchor_with_few_partners_skips_none_and_repeats_them():
    X, y = np.array([[0.0], [1.0], [5.0], [9.0]]), np.array([0, 0, 1, 1])
    triplets = boundary.hardest_triplets(X, y, np.array([3, 0, 0, 0]), skip=3)
    assert triplets.tolist() == [[0, 1, 2], [0, 1, 3], [0, 1, 2]]
