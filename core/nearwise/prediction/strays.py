"""A query's values that lie far outside the range of the rows.

Such a value outweighs all the others in a distance, however little its column tells.
"""

import math
from functools import cached_property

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
        is_high = values > engine.working.statistics[column, HIGH]
        for sign, chosen in ((1, strays[:, column] & is_high), (-1, strays[:, column] & ~is_high)):
            if chosen.any():
                side = _Side(scope, trend, rows, column, sign)
                distinct, places = np.unique(values[chosen], return_inverse=True)
                values[chosen] = np.array(list(map(side.stand_in, distinct.tolist())))[places]
    return queries


class _Side:
    """What is stored beyond one end of a column's range. The rows are read once for all strays."""

    def __init__(self, scope: Scope, trend: Trend, rows: Array, column: int, sign: int) -> None:
        self._scope = scope
        self._rows = rows
        feature = scope.engine.working.statistics[column]
        self._deviation = math.sqrt(feature[VARIANCE])
        stake = trend.table[STAKE] @ (trend.table[COLUMN] == column)
        self._is_idle = stake < min(IDLE, 0.5 / len(scope.engine.columns.features))
        self._stored = scope.engine.memory.slots.raw[:, column][rows]
        outward = sign * self._stored
        end = sign * feature[HIGH if sign > 0 else LOW]
        self._far = outward > end + scaling.JUNK * self._deviation
        self._far_values = self._stored[self._far]
        last_inside = outward[outward <= end].max(initial=-np.inf)
        self._outermost = np.unique(self._stored[outward >= last_inside]).astype(float)

    def stand_in(self, value: float) -> float:
        """Return what to answer for in place of a stray. NaN makes it a gap."""
        after = int(self._outermost.searchsorted(value))
        around = self._outermost[max(after - 1, 0) : after + 1].tolist()
        nearest = min(around, key=lambda stored: abs(stored - value), default=math.inf)
        least = abs(nearest - value)
        if least <= MARGIN * self._deviation:  # The running range lags behind a tail or a shift.
            return math.nan if self._is_idle_code(value) else value
        if (self._is_idle or least > JUNK * self._deviation) and not self._has_telling_tail:
            return math.nan
        # A number goes on along the trend, but the labels' odds are flat out there.
        return value if self._scope.engine.memory.numbers else nearest

    def _is_idle_code(self, value: float) -> bool:
        if np.count_nonzero(self._far_values == value) < FEWEST_CODED:
            return False
        return not _stand_out(self._scope, self._rows, self._stored == value)

    @cached_property
    def _has_telling_tail(self) -> bool:
        """Whether the far values are more than one code, and their rows have other outcomes."""
        far = self._far_values
        is_tail = bool((far != far[:1]).any())
        return is_tail and _differ(self._scope.engine.memory, self._rows, self._far)


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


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
    excess = np.bincount(codes[chosen], minlength=len(shares)) - count * shares
    return bool((abs(excess) > CHANCE * np.sqrt(count * shares * (1.0 - shares)) + 1.0).any())
