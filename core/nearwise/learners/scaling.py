"""Each feature's running mean and deviation, guarded against junk values."""

import math

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise.data.bounds import LARGEST
from nearwise.data.encoding import MOST_REPEATS

# One row of statistics a feature. A move is a value that differs from the one before it, and
# STRAYS counts the values running that have been out of reach.
COUNT, MEAN, VARIANCE, LOW, HIGH, LAST, MOVES, TINY_MOVES, STRAYS = range(9)
FIELDS = 9

REACH = 6.0  # A value counts as if at most this many deviations outside the range seen so far.
JUNK = 12.0  # One that is farther than this does not count at all,
LASTING_STRAYS = 16  # unless this many come in a row.
TRUSTED_MOVES = 8  # Before this many moves there is no deviation to judge a value by.
YOUNG_MOVES = 32
FEWEST_VALUES = 16  # From which to judge how a feature is spread.
SPARSE = 0.5  # The largest share of the cells that rows of tokens fill.
NEARLY_CONSTANT = 1e-3  # The range of such a feature, as a share of its size.
WIDEST_SCATTER = 10.0  # In deviations: a wider range comes from a few odd values,
MOST_MOVING = 0.25  # or from a long tail, if more than this share of the values are moves.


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
        else:
            feature[MOVES] += value != feature[LAST]
            feature[LAST] = value
        if feature[LOW] <= value <= feature[HIGH]:
            feature[STRAYS] = 0.0
        else:
            value = _admit(feature, value)
            if math.isnan(value):
                continue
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
    """Widen the range to a plausible value. Clip any other, or return NaN for junk."""
    deviation = math.sqrt(feature[VARIANCE])
    clipped = min(max(value, feature[LOW] - REACH * deviation), feature[HIGH] + REACH * deviation)
    if clipped != value and feature[MOVES] > TRUSTED_MOVES:
        feature[STRAYS] += 1.0
        far = abs(value - clipped) > (JUNK - REACH) * deviation
        return math.nan if far and feature[STRAYS] < LASTING_STRAYS else float(clipped)
    feature[LOW] = min(feature[LOW], value)
    feature[HIGH] = max(feature[HIGH], value)
    feature[STRAYS] = 0.0
    return value


def outside(statistics: Array, rows: Array, margin: float) -> Array:
    """Tell which values are more than so many deviations outside their features' ranges."""
    reach = margin * np.sqrt(statistics[:, VARIANCE])
    beyond = (rows < statistics[:, LOW] - reach) | (rows > statistics[:, HIGH] + reach)
    return np.asarray(beyond & (reach > 0.0))


@inline_kernel
def is_outside(feature: Array, value: float, margin: float) -> bool:
    """Do `outside` for one value."""
    reach = margin * math.sqrt(feature[VARIANCE])
    return bool(reach > 0.0 and (value < feature[LOW] - reach or value > feature[HIGH] + reach))


@kernel
def is_rounding(low: float, high: float) -> bool:
    """Tell whether values in this range are equal but for rounding.

    They are if they differ only in the last digits of double or of single precision. Around 0 there
    are no digits to compare, but what a subtraction leaves is tiny and has only a few bits.
    """
    span = high - low
    size = max(abs(low), abs(high))
    if span <= 1e-13 * size or (span <= 5e-7 * size and size < 1e5):
        return True
    return span < 1e-5 and (span / 2.0 ** math.floor(math.log2(span)) * 1024.0) % 1.0 == 0.0


@kernel
def find_units(
    statistics: Array, indicators: Array, seen: int, each: bool, mean: Array, gain: Array
) -> None:
    """Write what to subtract from features and multiply them by: one gain for each, or for all.

    A feature that has never moved has no unit to measure it in, so its own gain is 0. Indicators
    and tokens are not scaled, which would make a rare one count for more than a common one.
    """
    shared = filled = 0.0
    for i in range(len(mean)):
        shared += statistics[i, VARIANCE]
        filled += statistics[i, COUNT]
    sparse = filled <= SPARSE * seen * len(mean)
    for i in range(len(mean)):
        feature = statistics[i]
        variance = 0.0 if is_still(feature) else _squared_unit(feature)
        variance = variance if each else shared / len(mean)
        token = is_one_hot(feature, seen) or (sparse and is_count(feature[LOW], feature[HIGH]))
        mean[i] = 0.0 if token else feature[MEAN]
        gain[i] = 1.0 / math.sqrt(variance) if variance > 0.0 else 0.0
        if (indicators[i] or token) and (each or variance == 0.0):
            gain[i] = 1.0


@inline_kernel
def _squared_unit(feature: Array) -> float:
    """Return a feature's variance, or its squared range if it only flickers in its last digits.

    Among values of 5, a rare 5.0001 is dozens of deviations away, and would outweigh every other
    feature. It may yet mean something, so it counts for as much as a category's level does.
    """
    span = feature[HIGH] - feature[LOW]
    variance = float(feature[VARIANCE])
    if span > NEARLY_CONSTANT * abs(feature[MEAN]) or feature[COUNT] < FEWEST_VALUES:
        return variance
    # No values in a range vary more than those at its two ends (Bhatia and Davis, 2000).
    most = (feature[HIGH] - feature[MEAN]) * (feature[MEAN] - feature[LOW])
    rests = feature[MOVES] < MOST_MOVING * feature[COUNT]
    flickers = variance > 0.99 * most or (rests and span * span > WIDEST_SCATTER**2 * variance)
    return float(span * span) if flickers else variance


@inline_kernel
def is_still(feature: Array) -> bool:
    """Tell whether a feature has never moved, but for rounding."""
    return feature[VARIANCE] == 0.0 or is_rounding(feature[LOW], feature[HIGH])


@inline_kernel
def is_one_hot(feature: Array, seen: int) -> bool:
    """Tell whether a feature is 1 in some rows and absent from the rest, as if it were 0."""
    return bool(feature[VARIANCE] == 0.0 and feature[MEAN] == 1.0 and feature[COUNT] < seen)


@inline_kernel
def is_count(low: float, high: float) -> bool:
    """Tell whether values in this range could be a word's counts or weights, less their zeros."""
    return low > 0.0 and (high <= 1.0 or (low <= MOST_REPEATS and low % 1.0 == high % 1.0 == 0.0))


def is_sound(statistics: Array) -> bool:
    """Tell whether statistics from outside could have come from `update`."""
    counts, values = statistics[:, [COUNT, VARIANCE, MOVES]], statistics[:, [MEAN, LOW, HIGH]]
    return bool((counts >= 0).all() and (abs(values) <= LARGEST).all())
