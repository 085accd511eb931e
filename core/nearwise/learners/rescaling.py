"""Finds the features whose running scale comes from junk, or from rows unlike today's.

A running deviation never forgets. An error code among the first rows, a change of unit or a level
shift would inflate it, and so hide the feature for good. And its guard against junk would take a
change to a smaller unit for junk, and leave that feature to decide everything.
"""

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.junk import find_body
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.scaling import COUNT, FEWEST_VALUES, HIGH, LOW, MEAN, MOVES, STRAYS, VARIANCE
from nearwise.memory import Memory

SAMPLE = 256
NEWEST = 128
LONGEST_WAIT = 1024  # Rows between checks.
FEWEST_UNUSUAL = 4  # Values other than the commonest, which a sparse feature may have too few of.
# How many times a sample's span the running deviation may be, or its gap from the running range.
WHOLE_RATIO, THIRD_RATIO, SHIFT_RATIO = 2.0, 20.0, 100.0


def is_due(statistics: Array, seen: int, checked: int) -> bool:
    """Tell whether to check again: on a schedule, and sooner while a feature is out of reach."""
    waited = seen - checked
    if waited >= min(LONGEST_WAIT, max(FEWEST_VALUES, seen // 3)):
        return True
    return waited >= NEWEST and bool(statistics[:, STRAYS].max(initial=0) >= NEWEST)


def remeasure(statistics: Array, memory: Memory) -> Array:
    """Measure such features again from the stored rows, and return which they were.

    The fewer rows that a sample covers, the stronger its evidence must be. So all stored rows are
    tried, then the newest third, and then the very newest, which show only a shift
    or that most values are out of reach.
    """
    serials = memory.slots.serial[: len(memory)]
    ages = serials.max(initial=0) - serials
    trials = [(np.arange(len(ages)), WHOLE_RATIO)]
    if len(ages) >= 3 * NEWEST:
        trials.append((np.flatnonzero(ages < len(ages) // 3), THIRD_RATIO))
    if len(ages) >= 2 * NEWEST:
        trials.append((np.flatnonzero(ages < NEWEST), np.inf))
    changed = np.zeros(len(statistics), bool)
    for slots, ratio in trials:
        spread = np.linspace(0, len(slots) - 1, min(SAMPLE, len(slots))).astype(int)
        columns = np.ascontiguousarray(memory.slots.raw.take(slots[spread], 0).T)
        columns.sort()
        _remeasure(statistics, columns, ratio, len(slots), changed)
    return changed


@kernel
def _remeasure(statistics: Array, columns: Array, ratio: float, rows: int, changed: Array) -> None:
    """Try each feature on its sorted values in a sample, which stands for this many rows."""
    for i in range(len(columns)):
        feature = statistics[i]
        start, stop = find_body(columns[i])
        body = columns[i, start:stop]
        if len(body) < FEWEST_VALUES or scaling.is_rounding(body[0], body[-1]):
            continue
        low, high = body[0], body[-1]
        apart = max(low - feature[HIGH], feature[LOW] - high)
        shifted = apart > SHIFT_RATIO * max(high - low, feature[HIGH] - feature[LOW])
        inflated = np.sqrt(feature[VARIANCE]) > ratio * (high - low)
        mean = variance = 0.0
        unusual = strays = 0
        reach = scaling.JUNK * np.sqrt(feature[VARIANCE])
        for value in body:
            mean += (value - low) / len(body)
            unusual += value != body[len(body) // 2]
            strays += not feature[LOW] - reach <= value <= feature[HIGH] + reach
        for value in body:
            variance += (value - low - mean) ** 2 / len(body)
        grown = 2 * strays > unusual and variance > reach**2
        if (inflated or ((shifted or grown) and ratio == np.inf)) and unusual >= FEWEST_UNUSUAL:
            feature[COUNT] = min(feature[COUNT], rows)
            feature[MEAN] = low + mean
            feature[VARIANCE] = variance
            feature[LOW] = low
            feature[HIGH] = high
            feature[MOVES] = max(feature[MOVES], scaling.YOUNG_MOVES)
            changed[i] = True
