"""From a row's readings to the standardised signals that a model is fitted on."""

import math
from itertools import compress

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import Floats, Tag

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
# A row stays in the window, so this share of its leeway passes to the next.
LEEWAY_KEPT = 0.6
# Each argument of a kernel adds to the time of a call, so what is known of the tags goes in one
# table, with these lines.
MEAN, SCALE, DIFFERENCED, ANCHORED, LOWEST, HIGHEST, PATIENCE, FINEST, COARSEST = range(9)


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
        self._model = model
        self._moving = len(model.tags)
        self._tags = len(model.watched)
        self.leeway = 1.0
        self.outside: tuple[Tag, ...] = ()
        self.absent: tuple[Tag, ...] = ()
        table = self.table = np.zeros((COARSEST + 1, self._tags))
        table[MEAN] = model.mean
        table[SCALE] = model.scale
        table[DIFFERENCED] = model.differenced
        table[ANCHORED] = model.differenced | [tag in model.drifting for tag in model.watched]
        table[LOWEST] = model.lowest
        table[HIGHEST] = model.highest
        table[FINEST] = model.finest_steps
        table[COARSEST] = 10 * (model.highest - model.lowest)
        self.explained = np.full(self._moving, np.nan)
        self._spreads = np.zeros(self._moving)

    def push(self, row: Floats, latest: Floats, window: Floats) -> bool:
        """Tell if the window then has holes. `latest` has each tag's last reading."""
        model = self._model
        if model.relation is not None:
            inputs = row[self._tags :]
            self.outside = self.absent = ()
            leeway, is_odd = model.relation.explain(inputs, self.explained, self._spreads)
            self.leeway = max(leeway, 1 + LEEWAY_KEPT * (self.leeway - 1))
            if is_odd:
                self.outside = tuple(compress(model.inputs, model.relation.outside(inputs)))
                self.absent = tuple(compress(model.inputs, np.isnan(inputs)))
            _recenter(self.explained, self._spreads, model.mean, model.scale, self.table)
        return _push(row, self.table, latest, window, self._moving)


def standardized(model: NormalModel, stretch: Floats) -> Floats:
    """Consecutive rows as they would stand in a detector's windows."""
    rows = np.empty((len(stretch), len(model.watched)))
    latest = np.full(len(model.watched), np.nan)
    standardizer = Standardizer(model)
    for row, out in zip(np.ascontiguousarray(stretch), rows, strict=True):
        standardizer.push(row, latest, out)
    return rows


@kernel
def _recenter(levels: Floats, spreads: Floats, mean: Floats, scale: Floats, table: Floats) -> None:
    for tag in range(len(levels)):
        table[MEAN, tag] = levels[tag] + spreads[tag] * mean[tag]
        table[SCALE, tag] = spreads[tag] * scale[tag]


@kernel
def _push(row: Floats, table: Floats, latest: Floats, window: Floats, moving: int) -> bool:
    """Put the standardised row at the front of the window; tell if the window has holes.

    The tags after the first `moving` were constant. They have no scale of their own, so their
    moves count logarithmically, and one that is absent or only rounded has not moved.
    """
    tags = len(latest)
    holes = False
    for column in range(len(window) - 1, tags - 1, -1):
        window[column] = earlier = window[column - tags]
        holes |= math.isnan(earlier)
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
