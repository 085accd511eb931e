"""A query's values that lie far outside the range of the rows.

Such a value outweighs all the others in a distance, however little its column tells.
"""

import math

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.scaling import HIGH, LOW, VARIANCE
from nearwise.memory import Memory
from nearwise.prediction.ramps import COLUMN, JUNK, STAKE
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import Trend

MARGIN = 2.0  # In deviations: a value is a stray this far outside its column's range.
IDLE = 0.1  # An idle column has less than this stake, and less than half an even share.
FEWEST_CODED = 4  # Stored rows with one junk value, which is then a code.
CHANCE = 3.5  # In standard errors.


@kernel
def is_plain(statistics: Array, query: Array) -> bool:
    """Tell whether a query has neither a gap nor a stray."""
    odd = 0
    for i in range(len(query)):
        if not statistics[i, LOW] <= query[i] <= statistics[i, HIGH]:
            odd += math.isnan(query[i]) or scaling.is_outside(statistics[i], query[i], MARGIN)
    return odd == 0


@kernel
def are_plain(statistics: Array, queries: Array) -> bool:
    """Tell whether no query has a gap or a stray."""
    plain = 0
    while plain < len(queries) and is_plain(statistics, queries[plain]):
        plain += 1
    return plain == len(queries)


def tamed(scope: Scope, trend: Trend, queries: Array) -> Array:
    """Return the queries with a gap, or a value within reach, for each stray that would mislead."""
    engine = scope.engine
    if not trend.table.size or engine.columns.tokens:
        return queries
    strays = scaling.outside(engine.working.statistics, queries, MARGIN)
    if not strays.any():
        return queries
    rows = np.flatnonzero(scope.visible())
    queries = queries.copy()
    for column in np.flatnonzero(strays.any(0) & ~engine.columns.indicators).tolist():
        values = queries[:, column]
        for value in set(values[strays[:, column]].tolist()):
            alike = strays[:, column] & (values == value)
            values[alike] = _stand_in(scope, trend, rows, column, value)
            strays[alike, column] = False
    return queries


def _stand_in(scope: Scope, trend: Trend, rows: Array, column: int, value: float) -> float:
    """Return what to answer for in place of a stray. NaN makes it a gap."""
    memory = scope.engine.memory
    feature = scope.engine.working.statistics[column]
    deviation = math.sqrt(feature[VARIANCE])
    stored = memory.slots.raw[:, column][rows]
    gaps = abs(stored - value)
    least = np.fmin.reduce(gaps, initial=np.inf)
    if least <= MARGIN * deviation:  # The running range lags behind a long tail or a shift.
        coded = gaps == 0.0
        is_junk = max(feature[LOW] - value, value - feature[HIGH]) > scaling.JUNK * deviation
        is_code = is_junk and np.count_nonzero(coded) >= FEWEST_CODED
        return math.nan if is_code and not _differ(memory, rows, coded) else value
    stake = trend.table[STAKE] @ (trend.table[COLUMN] == column)
    is_idle = stake < min(IDLE, 0.5 / len(scope.engine.columns.features))
    if is_idle or least > JUNK * deviation:
        return math.nan
    # A number goes on along the trend, but the labels' odds are flat out there.
    return value if memory.numbers else float(stored[np.argmax(gaps == least)])


def _differ(memory: Memory, rows: Array, chosen: Array) -> bool:
    """Tell whether some of the rows have other labels or numbers than all do, beyond chance."""
    count = np.count_nonzero(chosen)
    if memory.numbers:
        targets = memory.slots.target[rows]
        gap = abs(targets[chosen].mean() - targets.mean())
        return bool(gap * math.sqrt(count) > CHANCE * targets.std())
    codes = memory.slots.label[rows]
    shares = np.bincount(codes) / len(rows)
    excess = np.bincount(codes, chosen) - count * shares
    return bool((abs(excess) > CHANCE * np.sqrt(count * shares * (1.0 - shares)) + 1.0).any())
