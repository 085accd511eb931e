"""Finds the features whose running scale comes from junk, or from rows unlike today's.

A running deviation never forgets. An error code among the first rows, a change of unit or a level
shift would inflate it, and so hide the feature for good. And its guard against junk would take a
change to a smaller unit for junk, and leave that feature to decide everything.
"""

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.scaling import COUNT, HIGH, LOW, MEAN, MOVES, STRAYS, VARIANCE
from nearwise.memory import Memory

SAMPLE = 256
NEWEST = 128
LONGEST_WAIT = 1024  # Rows between checks.
FEWEST_VALUES = 16
FEWEST_UNUSUAL = 4  # Values other than the commonest, which a sparse feature may have too few of.
CODES = 4  # Far values are junk if they are this few distinct ones,
JUNK_SHARE = 0.1  # or this few of the rows.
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
        start, stop = _body(columns[i])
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
            feature[MOVES] = scaling.YOUNG_MOVES
            changed[i] = True


@kernel
def _body(values: Array) -> tuple[int, int]:
    """Return where sorted values start and stop, without missing ones and junk such as -999.

    The body grows outwards from the narrowest half of the values, until it meets a gap that is
    far wider than it is. A value counts once, so a code is found however many rows have it.
    """
    count = 0
    while count < len(values) and values[count] == values[count]:
        count += 1
    distinct = _distinct(values[:count])
    if distinct < 3:
        return 0, count
    reach = 3.0 + 100.0 / (distinct - 1) ** 2  # Few values, like 1, 10 and 100, may lie far apart.
    first, last = _narrowest(values[:count], max(2, distinct // 2))
    while True:
        limit = reach * (values[last] - values[first])
        if first > 0 and values[first] - values[first - 1] <= limit:
            first -= 1
        elif last + 1 < count and values[last + 1] - values[last] <= limit:
            last += 1
        else:
            break
    body = values[first : last + 1]
    is_junk = distinct - _distinct(body) <= CODES or count - len(body) <= JUNK_SHARE * count
    return (first, last + 1) if is_junk else (0, count)


@kernel
def _distinct(values: Array) -> int:
    count = min(1, len(values))
    for i in range(1, len(values)):
        count += values[i] != values[i - 1]
    return count


@kernel
def _narrowest(values: Array, distinct: int) -> tuple[int, int]:
    """Return the ends of the narrowest run of sorted values that holds this many distinct ones."""
    best = 0, len(values) - 1
    first = 0
    held = 1
    for last in range(1, len(values)):
        held += values[last] != values[last - 1]
        while held > distinct:
            first += 1
            held -= values[first] != values[first - 1]
        if held == distinct and values[last] - values[first] < values[best[1]] - values[best[0]]:
            best = first, last
    return best
