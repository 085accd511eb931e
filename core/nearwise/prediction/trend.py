"""The trend: one ridge regression over all rows, on each column and its ramps.

Where the local fit sees a few dozen rows, the trend averages thousands, so it wins on small and
noisy tables, and it alone can extrapolate. For a few labels it is a logistic regression, and for
more a linear discriminant analysis.
"""

import math
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import allocating_kernel, kernel
from nearwise._kernels.simd import Array, allocate
from nearwise.data.keys import from_json
from nearwise.learners import scaling
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import require, take
from nearwise.memory import Memory
from nearwise.memory.slots import NONE
from nearwise.prediction import ramps
from nearwise.prediction.ramps import (
    CHORD,
    COLUMN,
    FIELDS,
    FIRST_VALUE,
    NO_TABLE,
    RAMPED,
    RAMPS,
    STAKE,
)
from nearwise.prediction.regression import Regression
from nearwise.prediction.sampling import evenly, stratified
from nearwise.snapshot import Arrays

TABULATED_ROWS = 384
FEW_LABELS = 8  # With more, a logistic regression takes too long.
MOST_LABELS = 64  # With more there is no trend: it would be slow, and could not part them.
FENCE = 3.0  # A target counts as at most this many ranges outside the range of nearly all.

KernelArrays = tuple[Array, Array, Array, Array]


class Trend:
    """A fitted trend, which never changes.

    Attributes:
        table: How a row is turned into terms; see `ramps`. Its STAKE is how much it matters that a
            column is missing.
        coefficients: A row for each of the labels, or one for a number.
        intercepts: The same.
        labels: Those that it knows.
        shares: Theirs, of the rows.
    """

    def __init__(
        self,
        table: Array,
        coefficients: Array,
        intercepts: Array,
        labels: list[Hashable],
        shares: Array,
    ) -> None:
        self.table = table
        self.coefficients = coefficients
        self.intercepts = intercepts
        self.labels = labels
        self.shares = shares
        self._cached: tuple[list[Hashable], int, KernelArrays] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.table, self.coefficients, self.intercepts, self.labels, self.shares)

    @classmethod
    def flat(cls, table: Array = NO_TABLE) -> Self:
        """Return a trend that is 0 everywhere."""
        return cls(table, np.zeros((0, FIRST_VALUE + table.shape[1])), np.zeros(0), [], np.zeros(0))

    @classmethod
    def fit(cls, engine: Engine, rows: Array, most: int) -> Self:
        """Fit up to `most` of the labelled rows in these slots."""
        memory = engine.memory
        slots = memory.slots
        rows, weights = stratified(memory, rows, most)
        weights /= weights.mean()
        sample = slots.raw[evenly(rows, TABULATED_ROWS)]
        table = ramps.tabulate(engine.published, sample, extends=memory.numbers)
        columns = table[COLUMN].astype(int)
        usual = np.isnan(sample[:, columns]).mean(0) < 0.5
        usual &= engine.working.statistics[columns, scaling.VARIANCE] > 0.0
        codes = memory.codes()
        codes = codes[np.bincount(slots.label[rows], minlength=len(memory.labels))[codes] > 0]
        if len(codes) > MOST_LABELS:
            table[STAKE] *= usual
            return cls.flat(table)

        if memory.numbers:
            targets = _fenced(slots.target[rows])[:, None]
        else:
            targets = (slots.label[rows, None] == codes).astype(float)
        regression = Regression(table, slots.raw, rows, targets, weights)
        table[STAKE] = usual * (table[STAKE] + regression.stakes())
        if memory.numbers:
            coefficients, intercepts = regression.line()
        elif len(codes) <= FEW_LABELS:
            coefficients, intercepts = regression.logistic()
        else:
            coefficients, intercepts = regression.discriminant()
        shares = (weights @ targets / len(rows))[: 0 if memory.numbers else None]
        labels = [] if memory.numbers else [memory.labels[code] for code in codes]
        return cls(table, np.ascontiguousarray(coefficients.T), intercepts, labels, shares)

    def arrays(self, memory: Memory) -> KernelArrays:
        """Return what a kernel needs, and last the memory's code for each label, or NONE."""
        cached = self._cached
        if cached is None or cached[0] is not memory.labels or cached[1] != len(memory.labels):
            codes = np.array([memory.code_of.get(label, NONE) for label in self.labels], np.int64)
            arrays = self.table, self.coefficients, self.intercepts, codes
            cached = self._cached = memory.labels, len(memory.labels), arrays
        return cached[2]

    def probabilities(self, rows: Array) -> Array:
        """Return the probability of each of the labels, for each raw row."""
        out = np.zeros((len(rows), len(self.labels)))
        if self.labels:
            _classify_rows(self.table, self.coefficients, self.intercepts, rows, out)
        return out

    def dump(self) -> Arrays:
        """Return all but the labels."""
        return {
            "trend_table": self.table,
            "trend_coefficients": self.coefficients,
            "trend_intercepts": self.intercepts,
            "trend_shares": self.shares,
        }

    @classmethod
    def restore(cls, engine: Engine, labels: list[Any], arrays: Arrays) -> Self:
        """Undo `dump`."""
        columns = arrays["trend_table"].shape[-1]
        outputs = len(arrays["trend_intercepts"])
        table = take(arrays, "trend_table", float, (FIELDS, columns), 1e300)
        read = table[COLUMN]
        require(columns % RAMPED == 0 and (columns or not outputs), "trend_table")
        require(((read >= 0) & (read < len(engine.columns.names))).all(), "trend_table")
        numbers = engine.memory.numbers
        require((outputs <= 1 and not labels) if numbers else outputs == len(labels), "trend")
        shape = outputs, FIRST_VALUE + columns
        coefficients = take(arrays, "trend_coefficients", float, shape, 1e200)
        intercepts = take(arrays, "trend_intercepts", float, (outputs,), 1e200)
        shares = take(arrays, "trend_shares", float, (len(labels),), 2, least=0)
        known = [from_json(label) for label in labels]
        return cls(table.copy(), coefficients.copy(), intercepts.copy(), known, shares.copy())


FLAT = Trend.flat()


def _fenced(targets: Array) -> Array:
    """Pull in the few numbers that are wild, since each would bend the trend for every query."""
    ranked = np.sort(targets)
    spared = 1 + len(ranked) // 100
    low = ranked[spared]
    high = ranked[-1 - spared]
    return np.asarray(targets.clip(low - FENCE * (high - low), high + FENCE * (high - low)))


@kernel
def evaluate(
    table: Array, coefficients: Array, intercepts: Array, row: Array, terms: Array, out: Array
) -> None:
    """Write the trend at a raw row: its number, or its labels' log odds."""
    ramps.expand(table, row, terms)
    for i in range(len(intercepts)):
        out[i] = intercepts[i] + simd.dot(coefficients[i], terms)


@kernel
def extension(table: Array, coefficients: Array, row: Array, room: Array) -> float:
    """Return the part of the trend that comes from a raw row's lying outside the rows' range."""
    ramps.beyond(table, row, room)
    total = 0.0
    for i in range(RAMPED):
        if room[i] and table[CHORD, i]:
            total += room[i] * coefficients[FIRST_VALUE + i]
            for ramp in range(RAMPS):
                total += room[i] * table[CHORD, i] * coefficients[ramp * RAMPED + i]
    return total


@kernel
def soften(values: Array) -> None:
    """Turn log odds into probabilities, in place."""
    highest = -np.inf
    for value in values:
        highest = value if value > highest else highest
    total = 0.0
    for i in range(len(values)):
        values[i] = math.exp(values[i] - highest)
        total += values[i]
    for i in range(len(values)):
        values[i] /= total


@allocating_kernel
def _classify_rows(
    table: Array, coefficients: Array, intercepts: Array, rows: Array, out: Array
) -> None:
    terms = allocate(coefficients.shape[1], table)
    for i in range(len(rows)):
        evaluate(table, coefficients, intercepts, rows[i], terms, out[i])
        soften(out[i])
