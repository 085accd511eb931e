from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare

from nearwise._kernels import sumtree
from nearwise.batch.sampling import Sampler, Weights, draw_by_weight, draw_uniformly, reweight

LABELS = np.array([1, 0, 2, 0, 1, 0, 3, 1, 1])


def test_every_triplet_of_an_anchor_is_equally_likely():
    triplets = np.empty((40_000, 3), np.int64)
    draw_uniformly(Sampler.over(LABELS, 0), triplets)
    valid = [
        (i, j, k)
        for i, j, k in product(range(len(LABELS)), repeat=3)
        if i != j and LABELS[i] == LABELS[j] != LABELS[k]
    ]
    drawn, counts = np.unique(triplets, axis=0, return_counts=True)
    np.testing.assert_array_equal(drawn, valid)
    chances = 1 / np.bincount(drawn[:, 0])[drawn[:, 0]]
    assert chisquare(counts, chances / chances.sum() * len(triplets)).pvalue > 0.001


def test_anchors_are_drawn_in_proportion_to_their_weights():
    weights = Weights.uniform(Sampler.over(LABELS, 0), 1.0, "capped")
    weights.tree[:] = sumtree.build(np.arange(1.0, 8.0))
    expected = np.array([1, 2, 0, 3, 4, 5, 0, 6, 7]) / 28
    np.testing.assert_allclose(weights.shares(), expected)
    triplets = np.empty((10_000, 3), np.int64)
    for triplet in triplets:
        draw_by_weight(weights, triplet)
    np.testing.assert_allclose(np.bincount(triplets[:, 0]) / len(triplets), expected, atol=0.015)


@pytest.mark.parametrize(("rule", "share"), [("capped", 8 / 14), ("literal", 1.0)])
def test_enormous_losses_leave_the_weights_usable(rule, share):
    weights = Weights.uniform(Sampler.over(LABELS, 0), 1.0, rule)
    for _ in range(5):
        reweight(weights, 0, 1.0, 1e-320)
    assert weights.shares()[0] == pytest.approx(share)
