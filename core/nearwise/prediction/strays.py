"""A query's values that lie far outside the range of the rows.

Such a value outweighs all the others in a distance, however little its column tells.
"""

import math

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.scaling import HIGH, LOW, MEAN, VARIANCE
from nearwise.memory import Memory
from nearwise.prediction.ramps import COLUMN, JUNK, STAKE
from nearwise.prediction.sampling import evenly
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import Trend

MARGIN = 2.0  # In deviations: a value is a stray this far outside its column's range.
IDLE = 0.1  # An idle column has less than this stake, and less than half an even share.
FEWEST_CODED = 4  # Stored rows with one junk value, which is then a code.
CHANCE = 3.5  # In standard errors.
COMPARED = 256  # Rows with a code, and rows without.
CLOSEST = 0.9  # Closer correlations count as equal.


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
    reach = scaling.JUNK * deviation
    far = stored > feature[HIGH] + reach if value > feature[HIGH] else stored < feature[LOW] - reach
    if least <= MARGIN * deviation:  # The running range lags behind a long tail or a shift.
        coded = far & (gaps == 0.0)
        is_code = np.count_nonzero(coded) >= FEWEST_CODED
        return math.nan if is_code and not _stand_out(scope, rows, coded) else value
    stake = trend.table[STAKE] @ (trend.table[COLUMN] == column)
    is_idle = stake < min(IDLE, 0.5 / len(scope.engine.columns.features))
    if is_idle or least > JUNK * deviation:
        tail = far & (stored != _commonest(stored[far]))  # Without a code.
        if not (tail.any() and _differ(memory, rows, far)):
            return math.nan
    # A number goes on along the trend, but the labels' odds are flat out there.
    return value if memory.numbers else float(stored[np.argmax(gaps == least)])


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()]) if len(values) else math.nan


def _stand_out(scope: Scope, rows: Array, chosen: Array) -> bool:
    """Tell whether some of the rows have other outcomes than the rest, or follow another rule."""
    if _differ(scope.engine.memory, rows, chosen):
        return True
    groups = [evenly(rows[chosen], COMPARED), evenly(rows[~chosen], COMPARED)]
    if min(map(len, groups)) < FEWEST_CODED:
        return False
    label = _commonest(scope.engine.memory.slots.label[groups[0]])
    # The inverse tanh of a correlation has a variance of 1 / (n - 3) (Fisher, 1921).
    own, others = (np.arctanh(_correlations(scope, group, label)) for group in groups)
    error = math.sqrt(sum(1.0 / (len(group) - 3) for group in groups))
    return bool((abs(own - others) > CHANCE * error).any())


def _correlations(scope: Scope, rows: Array, label: float) -> Array:
    """Return each column's with the number, or with having this label. NaN if it is constant."""
    memory = scope.engine.memory
    statistics = scope.engine.working.statistics
    outcomes = memory.slots.target[rows] if memory.numbers else memory.slots.label[rows] == label
    outcomes = outcomes - outcomes.mean()
    values = memory.slots.raw[rows]
    unknown = np.isnan(values) | scaling.outside(statistics, values, scaling.JUNK)
    values = np.where(unknown, statistics[:, MEAN], values)
    values -= values[0]  # So that a constant is exactly 0.
    values -= values.mean(0)
    sizes = np.linalg.norm(values, axis=0) * np.linalg.norm(outcomes)
    found = outcomes @ values / np.where(sizes > 0.0, sizes, np.nan)
    return np.asarray(found.clip(-CLOSEST, CLOSEST))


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
