"""Which features tell the labels apart, judged on a sample of the stored rows.

The metric's own weights cannot say: triplets never move along a flag that already parts the labels,
so it gains no weight. Here a feature scores by how much of the outcome's variance it explains.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearwise._kernels.junk import find_body
from nearwise._kernels.simd import Array
from nearwise.data.encoding import MOST_LEVELS

SAMPLED_ROWS = 2048
SAMPLED_CELLS = 2**19  # Wide rows are fewer,
PAIRED_ROWS = 512  # down to those of which every pair is compared.
FEWEST_ROWS = 8
FEWEST_PAIRED = 64  # Rows that share their level with another.
FEATURE_CLIP, NUMBER_CLIP = 4.0, 20.0  # Times the upper quartile of the distances from the median.
SHUFFLES = 6
BANDWIDTH = 0.5  # As a share of the median squared distance.


def sample_size(width: int) -> int:
    """Return how many rows of this width to judge by."""
    return min(SAMPLED_ROWS, max(PAIRED_ROWS, SAMPLED_CELLS // max(1, width)))


class LabelledRows(NamedTuple):
    """Raw rows, and each one's number or the code of its label."""

    rows: Array
    outcomes: Array
    numbers: bool


def telling(
    standardized: Array, embed: Callable[[Array], Array], sample: LabelledRows, owners: Array
) -> Array:
    """Return each column's score, which is 0 unless its feature does clearly better than chance.

    A linear fit gives Pratt's (1987) shares. What that leaves over is put down to the features in
    which near rows differ when it does, which finds curves, and features that matter only together.

    Args:
        standardized: The sample's rows, centred and scaled.
        embed: What gives such rows' images under the metric.
        sample: Their outcomes.
        owners: The number of each column's feature.
    """
    count, width = standardized.shape
    if count < FEWEST_ROWS or not width or len(np.unique(sample.outcomes)) < 2:
        return np.zeros(width)
    # Junk is a missing value. That a row has it may still tell, so it gets a column of its own.
    junk = _junk(sample.rows)
    spoilt = junk.any(0)
    real = np.where(junk, 0.0, standardized)
    rows = _tamed(np.c_[real, junk[:, spoilt]], FEATURE_CLIP)
    features = np.r_[owners, owners[spoilt]]
    scores = _feature_scores(rows, embed(real), _outcomes(sample), features)
    return np.asarray((scores / np.bincount(owners))[owners])


def _junk(rows: Array) -> Array:
    """Tell which of the raw values are junk."""
    junk = np.zeros(rows.shape, bool)
    for i, values in enumerate(np.sort(np.ascontiguousarray(rows.T))):
        start, stop = find_body(values)
        if start < stop:
            junk[:, i] = (rows[:, i] < values[start]) | (rows[:, i] > values[stop - 1])
    return junk


def _feature_scores(rows: Array, embedded: Array, outcomes: Array, owners: Array) -> Array:
    count, width = rows.shape
    whitened = _whitened(rows)
    slopes = whitened.T @ outcomes
    rest = outcomes - rows @ slopes
    columns = np.bincount(owners)
    surprise = math.log(len(columns)) + 1.0  # Less the logarithm of the chance of a false score.

    shares = np.bincount(owners, (rows.T @ outcomes * slopes).sum(1)) / count
    noise = (rest * rest).sum() / count**2
    freedom = max(1, outcomes.shape[1] - 1)
    margin = 2.0 * np.sqrt(columns * surprise / freedom) + 2.0 * surprise / freedom
    scores = np.where(shares > noise * (columns + margin), shares - noise * columns, 0.0)

    paired = slice(0, count, -(-count // PAIRED_ROWS))
    nearness = _nearness(embedded[paired])
    unlike = _squared_gaps(rest[paired])
    random = np.random.default_rng(0)
    orders = [np.arange(len(unlike)), *(random.permutation(len(unlike)) for _ in range(SHUFFLES))]
    found, *by_chance = (
        np.bincount(owners, _local_scores(rows[paired], nearness, unlike[order][:, order]))
        for order in orders
    )
    variances = np.square(by_chance).mean(0)
    errors = np.sqrt(np.maximum(variances, columns * variances.sum() / width))
    clear = 1.0 + math.sqrt(2.0 * surprise)  # In standard errors.
    scores += np.maximum(0.0, found - clear * errors)

    for feature in np.flatnonzero(columns >= MOST_LEVELS).tolist():
        left, error = _left_to_levels(rows[:, owners == feature], rest)
        if left + noise * columns[feature] > clear * error:
            scores[feature] = max(scores[feature], shares[feature] + left)
    return scores


def _left_to_levels(codes: Array, rest: Array) -> tuple[float, float]:
    """Return the variance that a category's levels explain of what a fit left, and its error.

    A line through the columns cannot tell more levels apart than there are columns. But what two
    rows of one level have in common is that level's part, however few rows it has.
    """
    keys = (codes * np.random.default_rng(0).random(codes.shape[1])).sum(1)
    _, levels, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    paired = int(sizes[sizes > 1].sum())
    if len(sizes) <= codes.shape[1] + 1 or paired < FEWEST_PAIRED:
        return 0.0, math.inf
    sums = np.zeros((len(sizes), rest.shape[1]))
    np.add.at(sums, levels, rest)
    products = (sums * sums).sum(1) - np.bincount(levels, (rest * rest).sum(1))
    weights = (sizes > 1) / np.maximum(1, sizes - 1)
    by_chance = np.linalg.norm(rest.T @ rest / len(rest)) * math.sqrt(2.0 * (weights @ sizes))
    return float(weights @ products) / paired, float(by_chance) / paired


def _outcomes(sample: LabelledRows) -> Array:
    """Return the numbers, or an indicator for each label, centred, with a total variance of 1."""
    if sample.numbers:
        return _tamed(sample.outcomes[:, None], NUMBER_CLIP)
    firsts = np.sort(np.unique(sample.outcomes, return_index=True)[1])
    indicators = (sample.outcomes[:, None] == sample.outcomes[firsts]).astype(float)
    indicators -= indicators.mean(0)
    return np.asarray(indicators / math.sqrt(indicators.var(0).sum()))


def _local_scores(rows: Array, nearness: Array, unlike: Array) -> Array:
    """Return the covariance, over near pairs, of how unlike they are with each column's gap^2."""
    weights = nearness * (unlike - (nearness * unlike).sum(1, keepdims=True))
    weights += weights.T
    pulled = weights.sum(1, keepdims=True) * rows - weights @ rows  # By the weights' Laplacian.
    return np.asarray((rows * pulled).sum(0) / len(rows))


def _squared_gaps(points: Array) -> Array:
    lengths = (points * points).sum(1)
    return np.asarray(np.maximum(0.0, lengths[:, None] + lengths - 2.0 * points @ points.T))


def _tamed(values: Array, clip: float) -> Array:
    """Return columns of mean 0 and deviation 1, in which no far value counts for much."""
    values = values - np.median(values, axis=0)
    usual = np.quantile(abs(values), 0.75, axis=0)
    bound = np.where(usual > 0.0, clip * usual, np.inf)
    values = values.clip(-bound, bound)
    values -= values.mean(0)
    deviations = values.std(0)
    return np.asarray(values / np.where(deviations > 0.0, deviations, 1.0))


def _whitened(rows: Array) -> Array:
    """Multiply rows by the inverse of their covariance, shrunk the more the wider they are."""
    count, width = rows.shape
    ridge = 0.01 * count + width
    if width <= count:
        return np.linalg.solve(rows.T @ rows + ridge * np.eye(width), rows.T).T
    return np.linalg.solve(rows @ rows.T + ridge * np.eye(count), rows)


def _nearness(embedded: Array) -> Array:
    """Return how much each other row counts for a row. A row's weights add up to 1."""
    squares = _squared_gaps(embedded - np.median(embedded, axis=0))
    bandwidth = BANDWIDTH * (np.median(squares) or squares.mean() or 1.0)
    nearness = (bandwidth / (bandwidth + squares) + 1e-100) ** 2
    np.fill_diagonal(nearness, 0.0)
    return np.asarray(nearness / nearness.sum(1, keepdims=True))
