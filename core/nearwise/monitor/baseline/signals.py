"""From a row's readings to the standardised signals that a model is fitted on."""

import math
from itertools import compress

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.inputs import MOST_DOUBT, explain
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import Flags, Floats, Tag

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
# A row stays in the window, so this share of its leeway passes to the next.
LEEWAY_KEPT = 0.6
# A tag that is this share of its range beyond it is judged even without an input that it needs.
FAR_OUT = 0.25
# Each argument of a kernel adds to the time of a call, so what is known of the tags goes in one
# table, with these lines.
MEAN, SCALE, DIFFERENCED, ANCHORED, LOWEST, HIGHEST, PATIENCE, FINEST, COARSEST = range(9)
# With inputs, these hold the mean and the scale of a residual, in spreads. Else they hold zeros.
RESIDUAL_MEAN, RESIDUAL_SCALE = range(9, 11)
# The lines of the room for `explain`. The last is NaN for a tag that needs a missing input, else 0.
SPREADS, TERMS, UNKNOWN = range(3)


class Standardizer:
    """Puts rows, whose columns are a model's, at the front of a window.

    Attributes:
        table: What kernels need to know of each watched tag. Its means and scales are those of
            the last row's inputs.
        explained: The levels that those inputs set, or NaN before the first row.
        leeway: What the distance of the window is to be divided by, for its inputs.
        outside: The inputs of the last row that were beyond their range.
        absent: Those that it lacked.
    """

    def __init__(self, model: NormalModel) -> None:
        self._relation = model.relation
        self._moving = len(model.tags)
        self._tags = len(model.watched)
        self.leeway = 1.0
        self.outside: tuple[Tag, ...] = ()
        self.absent: tuple[Tag, ...] = ()
        table = self.table = np.zeros((RESIDUAL_SCALE + 1, self._tags))
        table[MEAN] = model.mean
        table[SCALE] = model.scale
        table[DIFFERENCED] = model.differenced
        table[ANCHORED] = model.differenced | [tag in model.drifting for tag in model.watched]
        table[LOWEST] = model.lowest
        table[HIGHEST] = model.highest
        table[FINEST] = model.finest_steps
        table[COARSEST] = 10 * (model.highest - model.lowest)
        if model.relation is not None:
            table[RESIDUAL_MEAN:] = model.mean, model.scale
        self.explained = np.full(self._moving, np.nan)
        terms = 0 if model.relation is None else model.relation.levels.shape[1]
        self._work = simd.zeros(UNKNOWN + 1, max(self._moving, terms), float)

    def push(self, row: Floats, latest: Floats, window: Floats) -> bool:
        """Tell if the window then has holes. `latest` has each tag's last reading."""
        relation = self._relation
        if relation is None:
            return _push(row, self.table, self._moving, latest, window)
        rest = *relation.arrays, self.explained, self._work, self.table, latest, window
        holes, moves, doubt = _explain_and_push(row, *rest)
        self.outside = relation.outside(row) if doubt else ()
        self.absent = ()
        if math.isnan(doubt):
            inputs = row[self._tags :]
            absent = np.isnan(inputs)
            self.absent = tuple(compress(relation.inputs, absent))
            filled = np.concatenate([row[: self._tags], relation.filled(inputs[None])[0]])
            unknown = relation.needs[absent].any(axis=0) & ~self._is_far_out(row)
            self._work[UNKNOWN, : self._moving][unknown] = np.nan
            holes, moves, doubt = _explain_and_push(filled, *rest)
            self._work[UNKNOWN] = 0
        leeway = (1 + moves) * (1 + doubt if 1 + doubt < MOST_DOUBT else MOST_DOUBT)
        kept = 1 + LEEWAY_KEPT * (self.leeway - 1)
        self.leeway = leeway if leeway > kept else kept
        return holes

    def _is_far_out(self, row: Floats) -> Flags:
        """The tags whose readings no value of an input that the baseline had could explain."""
        lowest, highest, differenced = self.table[[LOWEST, HIGHEST, DIFFERENCED], : self._moving]
        values = row[: self._moving]
        beyond = np.maximum(lowest - values, values - highest)
        return np.asarray((beyond > FAR_OUT * (highest - lowest)) & (differenced == 0))


def standardized(model: NormalModel, stretch: Floats) -> Floats:
    """Consecutive rows as they would stand in a detector's windows."""
    rows = np.empty((len(stretch), len(model.watched)))
    latest = np.full(len(model.watched), np.nan)
    standardizer = Standardizer(model)
    for row, out in zip(np.ascontiguousarray(stretch), rows, strict=True):
        standardizer.push(row, latest, out)
    return rows


@kernel
def _explain_and_push(
    row: Floats,
    scaling: Floats,
    knots: Floats,
    weights: Floats,
    spreads: Floats,
    slopes: Floats,
    levels: Floats,
    work: Floats,
    table: Floats,
    latest: Floats,
    window: Floats,
) -> tuple[bool, float, float]:
    """Standardise by what the inputs `explain`, and `_push` the row, unless one is missing."""
    moves, doubt = explain(row, scaling, knots, weights, spreads, slopes, levels, work)
    if math.isnan(doubt):
        return False, moves, doubt
    for tag in range(len(levels)):
        levels[tag] += work[UNKNOWN, tag]
        table[MEAN, tag] = levels[tag] + work[SPREADS, tag] * table[RESIDUAL_MEAN, tag]
        table[SCALE, tag] = work[SPREADS, tag] * table[RESIDUAL_SCALE, tag]
    return _push(row, table, len(levels), latest, window), moves, doubt


@kernel
def _push(row: Floats, table: Floats, moving: int, latest: Floats, window: Floats) -> bool:
    """Put the standardised row at the front of the window; tell if the window has holes.

    The tags beyond the `moving` ones were constant. They have no scale of their own, so their moves
    count logarithmically, and one that is absent or only rounded has not moved.
    """
    tags = len(latest)
    holes = False
    for lag in range(len(window) // tags - 1, 0, -1):
        newer, older = window[(lag - 1) * tags :], window[lag * tags :]
        for tag in range(tags):
            older[tag] = newer[tag]
            holes |= math.isnan(newer[tag])
    for tag in range(tags):
        value, mean = row[tag], table[MEAN, tag]
        if tag >= moving and (math.isnan(value) or _is_rounded(mean, value)):
            value = mean
        origin = latest[tag] + mean if table[DIFFERENCED, tag] else mean
        z = clip((value - origin) / table[SCALE, tag], -FARTHEST, FARTHEST)
        latest[tag], window[tag] = value, z if tag < moving else math.asinh(z)
        holes |= math.isnan(z)
    return holes


@inline_kernel
def clip(value: float, low: float, high: float) -> float:
    """NaN stays as it is."""
    return low if value < low else high if value > high else value


@inline_kernel
def _is_rounded(exact: float, value: float) -> bool:
    """Whether a value is another to one, two or three decimals."""
    error = abs(value - exact)
    if error < 0.02 * abs(exact):
        for step in (0.1, 0.01, 0.001):
            if error <= step / 2 and is_on_grid(value, step):
                return True
    return False


@inline_kernel
def is_on_grid(value: float, step: float) -> bool:
    """Whether a value is a whole number of steps, but for the error of single precision."""
    steps = value / step
    nearest: float = np.rint(steps)
    return abs(steps - nearest) < 1e-3
