"""Each feature's running mean and deviation, guarded against junk values."""

import math

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise.data.bounds import LARGEST

# One row of statistics a feature. A move is a value that differs from the one before it.
COUNT, MEAN, VARIANCE, LOW, HIGH, LAST, MOVES, TINY_MOVES = range(8)
FIELDS = 8

REACH = 6.0  # A value counts as if at most this many deviations outside the range seen so far.
TRUSTED_MOVES = 8  # Before this many moves there is no deviation to judge a value by.
YOUNG_MOVES = 32


def widen(statistics: Array, width: int) -> Array:
    """Return the statistics with empty rows for new features."""
    return np.vstack([statistics, np.zeros((width - len(statistics), FIELDS))])


@kernel
def update(statistics: Array, row: Array) -> None:
    """Take in one row (Welford's update)."""
    for i in range(len(row)):
        value, feature = row[i], statistics[i]
        if math.isnan(value):
            continue
        if feature[MOVES] < YOUNG_MOVES:
            _check_start(feature, value)
        if not feature[LOW] <= value <= feature[HIGH]:
            value = _admit(feature, value)
        feature[COUNT] += 1.0
        rate, gap = 1.0 / feature[COUNT], value - feature[MEAN]
        feature[MEAN] += rate * gap
        feature[VARIANCE] = (1.0 - rate) * (feature[VARIANCE] + rate * gap * gap)


@inline_kernel
def _check_start(feature: Array, value: float) -> None:
    """Count a young feature's moves, and start again if its first values were junk."""
    move = abs(value - feature[LAST])
    if move > 0.0:
        tiny = move < 1e-3 * math.sqrt(feature[VARIANCE])
        feature[TINY_MOVES] = feature[TINY_MOVES] + 1.0 if tiny else 0.0
        feature[MOVES] += 1.0
    if feature[COUNT] == 0.0 or feature[TINY_MOVES] == 2.0:
        feature[:] = 0.0
        feature[MEAN] = feature[LOW] = feature[HIGH] = value
    feature[LAST] = value


@inline_kernel
def _admit(feature: Array, value: float) -> float:
    """Widen the range to a plausible value; clip any other, and leave the range as it is."""
    reach = REACH * math.sqrt(feature[VARIANCE])
    clipped = min(max(value, feature[LOW] - reach), feature[HIGH] + reach)
    if clipped != value and feature[MOVES] > TRUSTED_MOVES:
        return float(clipped)
    feature[LOW], feature[HIGH] = min(feature[LOW], value), max(feature[HIGH], value)
    return value


@kernel
def find_units(
    statistics: Array, indicators: Array, seen: int, each: bool, mean: Array, gain: Array
) -> None:
    """Write what to subtract from features and multiply them by: one gain for each, or for all.

    A feature that has never moved has no unit to measure it in, so its own gain is 0. Indicators
    are not scaled, which would make a rare level count for more than a common one.
    """
    shared = 0.0
    for i in range(len(mean)):
        shared += statistics[i, VARIANCE]
    for i in range(len(mean)):
        variance = statistics[i, VARIANCE] if each else shared / len(mean)
        one_hot = is_one_hot(statistics[i], seen)
        mean[i] = 0.0 if one_hot else statistics[i, MEAN]
        gain[i] = 1.0 / math.sqrt(variance) if variance > 0.0 else 0.0
        if (indicators[i] or one_hot) and (each or variance == 0.0):
            gain[i] = 1.0


@inline_kernel
def is_one_hot(feature: Array, seen: int) -> bool:
    """Tell whether a feature is 1 in some rows and absent from the rest, as if it were 0."""
    return bool(feature[VARIANCE] == 0.0 and feature[MEAN] == 1.0 and feature[COUNT] < seen)


def is_sound(statistics: Array) -> bool:
    """Tell whether statistics from outside could have come from `update`."""
    counts, values = statistics[:, [COUNT, VARIANCE, MOVES]], statistics[:, [MEAN, LOW, HIGH]]
    return bool((counts >= 0).all() and (abs(values) <= LARGEST).all())
