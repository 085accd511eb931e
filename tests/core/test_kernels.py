"""The small kernels, against NumPy."""

import numpy as np
import pytest
from scipy.stats import chisquare

from nearwise import OnlineLDML
from nearwise._kernels import rng, simd, sumtree
from nearwise._kernels.jit import kernel
from nearwise.learners import scaling
from nearwise.learners.rules import LOG_SCALE
from nearwise.prediction import blend


@pytest.mark.parametrize("width", [1, 16, 33, 130])
def test_vector_arithmetic(width):
    random = np.random.default_rng(width)
    matrix = simd.pad(random.normal(size=(width + 2, width)), float)
    a, b, vector = matrix[0].copy(), matrix[1], random.normal(size=width + 2)
    assert simd.dot(a, b) == pytest.approx(a @ b)
    assert simd.squared_difference(a, b) == pytest.approx(np.sum((a - b) ** 2))
    vectors = np.array([vector, -vector, vector**2])
    for dtype, error in ((np.float32, 1e-4), (float, 1e-12)):
        outs = matrix[:3].astype(dtype)
        simd.multiply_three(tuple(vectors.astype(dtype)), matrix.astype(dtype), tuple(outs))
        np.testing.assert_allclose(outs, vectors @ matrix, atol=error)
        simd.multiply(vector.astype(dtype), matrix.astype(dtype), outs[1])
        np.testing.assert_allclose(outs[1], vector @ matrix, atol=error)
    simd.add_scaled(a, 0.5, b)
    np.testing.assert_allclose(a, matrix[0] + 0.5 * b)


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (16, 32), (53, 70)])
def test_gaps_on_the_grid_do_not_overflow(rows, width):
    points = simd.pad(np.random.default_rng(0).integers(-16383, 16384, (rows, width)), np.int16)
    point, out = np.full(points.shape[1], 16383, np.int16), np.zeros(simd.padded(rows), np.float32)
    points[0] = -point
    simd.squared_gaps(points, point, out)
    np.testing.assert_allclose(out[:rows], ((points - point.astype(float)) ** 2).sum(1), rtol=1e-6)
    assert np.isnan(out[rows:]).all()


@pytest.mark.parametrize("edge", [2000, 16383])
@pytest.mark.parametrize("width", [2, 6, 72])
def test_a_scan_of_a_tile_gives_the_same_gaps_up_to_a_ceiling(width, edge):
    points = np.random.default_rng(0).integers(-edge, edge + 1, (simd.TILE, width), np.int16)
    points[0], points[-1] = -edge, edge
    tile = points.reshape(simd.TILE, -1, 2).transpose(1, 0, 2).reshape(width // 2, -1).copy()
    expected = ((points - points[-1].astype(int)) ** 2).sum(1).clip(max=simd.FARTHEST)
    out = np.zeros(simd.TILE, np.uint32)
    for limit in (0, int(np.median(expected)), simd.FARTHEST):
        bits = simd.scan_tile(tile, tile, points[-1], limit, out)
        assert [bits >> i & 1 for i in range(simd.TILE)] == (expected <= limit).tolist()
        np.testing.assert_array_equal(out, expected)


def test_rounding_to_the_grid():
    values, out = np.linspace(-20.3, 20.1, 32, dtype=np.float32), np.zeros(32, np.int16)
    simd.round_to_grid(values / 4, 4.0, 15.0, out)
    np.testing.assert_array_equal(out, values.clip(-15, 15).round())


def test_a_sum_tree_draws_by_weight():
    weights = np.array([1.0, 0, 3, 2, 0, 9, 1])
    tree, state = sumtree.build(weights), rng.seeded(0)
    weights[5] = 4
    sumtree.assign(tree, 5, 4.0)
    counts = np.bincount([sumtree.draw(tree, rng.uniform(state)) for _ in range(5500)])
    assert not counts[weights == 0].any()
    assert chisquare(counts[weights > 0], 500 * weights[weights > 0]).pvalue > 0.01
    assert sumtree.draw(tree, 1 - 2**-53) == 6


def test_whole_numbers_are_drawn_evenly():
    state = rng.seeded(1)
    counts = np.bincount([rng.below(state, 7) for _ in range(7000)])
    assert len(counts) == 7
    assert chisquare(counts).pvalue > 0.01


def observed(rows):
    statistics = np.zeros((rows.shape[1], scaling.FIELDS))
    for row in rows:
        scaling.update(statistics, row)
    return statistics[:, scaling.MEAN], np.sqrt(statistics[:, scaling.VARIANCE])


def test_the_running_scale_equals_the_batch_one():
    rows = np.random.default_rng(0).normal([0, 1e9, -3], [1e-9, 1, 50], (500, 3))
    rows[::7, 1] = np.nan
    mean, deviation = observed(rows)
    np.testing.assert_allclose(mean, np.nanmean(rows, 0))
    np.testing.assert_allclose(deviation, np.nanstd(rows, 0), rtol=1e-6)


@pytest.mark.parametrize("place", [0, 1, 5, 20, 499])
def test_one_junk_value_leaves_the_scale_alone(place):
    rows = np.random.default_rng(0).normal(size=(500, 1))
    rows[place] = 1e29
    assert observed(rows)[1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("size", [1, 15, 16, 17, 19, 52, 64])
def test_a_triangular_product_skips_only_zeros(size):
    random = np.random.default_rng(size)
    vector, matrix = random.normal(size=size), np.tril(random.normal(size=(size, size)))
    out = simd.zeros(1, size, float)[0]
    simd.multiply(vector, simd.pad(matrix, float), out, True)
    np.testing.assert_allclose(out[:size], vector @ matrix, atol=1e-12)


def test_a_constant_index_counts_from_the_end_and_a_computed_one_from_the_start():
    @kernel
    def swap(table, row):
        table[row, 0], table[-1][-2] = table[-1][-2], table[row, 0]

    table = np.arange(9.0).reshape(3, 3)
    swap(table, 1)
    assert table.tolist() == [[0, 1, 2], [7, 4, 5], [6, 3, 8]]


def test_the_log_losses_are_those_of_the_probabilities():
    random = np.random.default_rng(0)
    scores = random.normal(size=(9, 4)) * (random.random((9, 4)) < 0.4)
    truths, weights = random.integers(4, size=9), random.random(9)
    losses = np.ones(len(blend.POWERS))
    blend._add_log_losses(scores, truths, weights, losses.copy(), losses)
    for shape, loss in enumerate(losses):
        tuned = blend.Blend(numbers=False)
        tuned._shape = np.array([blend.POWERS[shape], blend.SOFTNESSES[shape]])
        given = tuned.probabilities(scores)[range(9), truths]
        assert loss == pytest.approx(1 - weights @ np.log(given))


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("shift", [-0.8, 0.5])
def test_renormalizing_enlarges_a_feature_as_often_as_it_moves(robust, shift):
    random = np.random.default_rng(0)
    learner = OnlineLDML(robust=robust)
    learner.learn_many(random.normal(size=(50, 4)) * [1, 1, 0, 1], random.integers(2, size=50))
    working, matrix = learner._engine.working, np.cov(random.normal(size=(4, 20)))
    working.running[LOG_SCALE], working.activity[:] = shift, [0.5, 0.25, 0.0, 0.125]
    growth = np.exp(-shift / 2 * (2 * working.activity if robust and shift < 0 else np.ones(4)))
    expected = matrix * np.outer(growth, growth) + 1e-5 * np.eye(4)
    expected[2], expected[:, 2], expected[2, 2] = 0, 0, 1  # This feature has never moved.
    working.renormalize(matrix, learner._engine.settings, learner.seen)
    assert working.matrix() == pytest.approx(expected, abs=1e-6)
    assert working.running[LOG_SCALE] == 0
